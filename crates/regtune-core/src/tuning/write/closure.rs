//! Writes the settings of one lambda or functor, and leaves alone the others that its launcher runs.
//!
//! A call of Kokkos that launches only this closure gets the setting on its policy:
//! `parallel_for(regtune::tiled<32, 8>(policy), ...)`. Elsewhere the closure's type carries the
//! setting, and the launcher is edited once to ask for it.

use super::conditions;
use super::head::LIMIT_ATTRIBUTES;
use super::header::{self, Call, Helper};
use crate::code::source::{EditSet, Overlap, SourceFile};
use crate::hardware::shape::Dim3;
use crate::tuning::closure::own::OwnLauncher;
use crate::tuning::closure::sites::PolicySite;
use crate::tuning::closure::{Launcher, Wrapper, needs_library_edited};
use crate::tuning::{Hindrance, Kernel, KernelSource, Plan};
use std::ops::Range;
use std::path::Path;

/// The member that keeps a functor's settings from the classes that derive from it.
const OWNER: &str = "regtune_owner";

#[derive(Clone, Copy)]
pub enum Setting {
    Bounds {
        threads: u32,
        min_blocks: u32,
    },
    Tile(Dim3),
    Team(u32),
    /// Of a project's own launcher, whose launch `write/launch` edits.
    Block(Dim3),
}

impl Setting {
    fn template_arguments(self, kernel: &Kernel) -> String {
        match self {
            Self::Bounds { threads, min_blocks } => {
                format!("{}, {threads}, {min_blocks}", kernel.module().target.number())
            }
            Self::Tile(Dim3 { x, y, z: 1 }) => format!("{x}, {y}"),
            Self::Tile(block) | Self::Block(block) => block.to_string().replace('x', ", "),
            Self::Team(threads) => threads.to_string(),
        }
    }
}

pub fn write(kernel: &Kernel, setting: Setting, plan: &mut Plan) -> Result<(), Hindrance> {
    let source = kernel.source?;
    let arguments = setting.template_arguments(kernel);
    plan.launch.renames_kernel = true;
    let sites = match &kernel.closure().ok_or("it runs no lambda")?.launcher {
        Launcher::Library(library) => return Err(needs_library_edited(library).into()),
        Launcher::Own(launcher) => {
            if matches!(setting, Setting::Bounds { .. }) {
                ask_for_bounds(launcher, plan)?;
            }
            return carry(source, setting, &arguments, plan);
        }
        Launcher::Kokkos(_) => kernel.policy_sites()?,
    };
    let helper = match setting {
        Setting::Bounds { .. } => Helper::Bounded,
        Setting::Team(_) => Helper::TeamsOf,
        Setting::Tile(_) | Setting::Block(_) => Helper::Tiled,
    };
    for site @ PolicySite { file, policy, .. } in &sites {
        let (helper, edit) = match &site.carrier {
            None => (helper, wrap(file, policy, helper.name(), &arguments)),
            Some(carrier) => {
                let carrier = format!("decltype({})", file.text(carrier.clone()));
                (Helper::PolicyFor, wrap(file, policy, Helper::PolicyFor.name(), &carrier).once())
            }
        };
        plan.helper_calls.push(Call::new(helper, source, file, policy.start));
        plan.edit(edit)?;
    }
    if sites.iter().any(|site| site.carrier.is_some()) {
        carry(source, setting, &arguments, plan)?;
    }
    Ok(())
}

/// For a build in which each call's kernel has the bound `first_mark` plus the call's place in the list.
pub fn marking(source: &KernelSource, sites: &[PolicySite], first_mark: u32) -> Result<EditSet, Overlap> {
    let opening = |index: usize| format!("regtune::marked<{}>(", first_mark + index as u32);
    let marks = sites
        .iter()
        .enumerate()
        .map(|(index, site)| site.file.wrap(site.policy.clone(), opening(index), ")"));
    let calls = Vec::from_iter(
        sites.iter().map(|site| Call::new(Helper::Marked, source, &site.file, site.policy.start)),
    );
    EditSet::merged([header::edits(&Vec::from_iter(&calls))?].into_iter().chain(marks))
}

/// For a build in which these kernels' policies take their block from the file at `path`.
pub fn on_trial(kernels: &[&Kernel], path: &Path) -> Result<EditSet, Hindrance> {
    let escaped: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
    let (mut edits, mut calls) = (EditSet::default(), Vec::new());
    for kernel in kernels {
        for PolicySite { file, policy, .. } in kernel.policy_sites()? {
            edits
                .merge(file.wrap(policy.clone(), "regtune::on_trial(", format!(", \"{escaped}\")")).once())?;
            calls.push(Call::new(Helper::OnTrial, kernel.source?, file, policy.start));
        }
    }
    edits.merge(header::edits(&Vec::from_iter(&calls))?)?;
    Ok(edits)
}

/// Puts a helper around the tokens, or gives new arguments to the one that an earlier patch put there.
fn wrap(file: &SourceFile, tokens: &Range<usize>, helper: &str, arguments: &str) -> EditSet {
    match Wrapper::nest(file, tokens).into_iter().find(|own| own.name == helper) {
        Some(earlier) => file.replace(earlier.template_arguments, arguments),
        None => file.wrap(tokens.clone(), format!("regtune::{helper}<{arguments}>("), ")"),
    }
}

/// Makes the setting a part of the closure's type.
fn carry(source: &KernelSource, setting: Setting, arguments: &str, plan: &mut Plan) -> Result<(), Hindrance> {
    let KernelSource { file, definition, .. } = source;
    let (helper, member, kind) = match setting {
        Setting::Bounds { .. } => ("with_bounds", "regtune_bounds", "Bounds"),
        _ => ("with_block", "regtune_block", "Block"),
    };
    let start = definition.head.start;
    if let Some(lambda) = source.wrapped_lambda() {
        plan.helper_calls.push(Call::new(Helper::Tuned, source, file, start));
        return plan.edit(wrap(file, &lambda, helper, arguments));
    }
    let is_in_class = file.word_before(definition.name) != "::";
    let class = file
        .bracket_around(start)
        .filter(|_| is_in_class)
        .and_then(|brace| Some(brace..file.partner(brace)?));
    let class = class.ok_or("its operator() is defined outside its class")?;
    if file
        .definitions()
        .iter()
        .filter(|own| class.contains(&own.name) && file.word(own.name) == "operator")
        .count()
        > 1
    {
        return Err("its class has other operators, which would get the setting too".into());
    }
    plan.helper_calls.push(Call::new(Helper::SettingsOf, source, file, start));
    if !file.words(class.clone()).any(|word| word == OWNER) {
        let name = class_name(file, class.start).ok_or("its class has no plain name")?;
        plan.edit(
            file.insert_lines(start, &format!("{}using {OWNER} = {name};", file.indent(start))).once(),
        )?;
    }
    let value = format!("regtune::{kind}<{arguments}>");
    plan.edit(match class.clone().find(|&at| file.word(at) == member) {
        Some(name) => file.replace(
            name + 2..(name..class.end).find(|&at| file.word(at) == ";").unwrap_or(class.end),
            value,
        ),
        None => file.insert_lines(start, &format!("{}using {member} = {value};", file.indent(start))),
    })
}

fn class_name(file: &SourceFile, brace: usize) -> Option<&str> {
    let head = (0..brace).rev().take_while(|&at| !matches!(file.word(at), ";" | "{" | "}"));
    let is_name = |&at: &usize| {
        matches!(file.word_before(at), "struct" | "class")
            && matches!(file.word(at + 1), "{" | ":" | "<" | "final")
    };
    head.into_iter().find(is_name).map(|at| file.word(at))
}

/// The author's own bounds stay for every closure that has none.
fn ask_for_bounds(launcher: &OwnLauncher, plan: &mut Plan) -> Result<(), Hindrance> {
    let source @ KernelSource { file, definition, .. } = &launcher.source;
    if launcher.asks_closure_for_bounds() {
        return Ok(());
    }
    let declared = conditions::attributes(file, &definition.head, &LIMIT_ATTRIBUTES).pop();
    let declared = declared.map_or(Vec::new(), |own| file.split_at_commas(own.start + 2..own.end - 1, false));
    let mut given = vec![launcher.type_name.clone()];
    given.extend(declared.iter().take(2).map(|own| match own.len() {
        1 => file.text(own.clone()).into(),
        _ => format!("({})", file.text(own.clone())),
    }));
    let bounds = format!("regtune::bounds_for<{}>", given.join(", "));
    let mut arguments = vec![format!("{bounds}::threads"), format!("{bounds}::blocks")];
    arguments.extend(declared.iter().skip(2).map(|own| file.text(own.clone()).into()));
    let attribute = format!("__launch_bounds__({})", arguments.join(", "));
    plan.helper_calls.push(Call::new(Helper::BoundsFor, source, file, definition.head.start));
    let on_device = Some("defined(__CUDA_ARCH__)");
    plan.edit(
        conditions::replace_attribute(
            file,
            &definition.head,
            &LIMIT_ATTRIBUTES,
            Some(&attribute),
            on_device,
        )?
        .once(),
    )
}
