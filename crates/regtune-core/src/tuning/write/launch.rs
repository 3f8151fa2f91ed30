//! Writes a launch map at a kernel's launch sites.
//!
//! Host code is compiled once for all architectures. So these edits ask which code the GPU runs, and
//! switch together with the edits that `__CUDA_ARCH__` guards.

use super::head::ALWAYS_FITTING_THREADS;
use crate::code::ptx::facts::Extent;
use crate::code::source::{EditSet, LaunchSite, SourceFile};
use crate::hardware::shape::Dim3;
use crate::tuning::launch::{LaunchMap, Regrouping};
use crate::tuning::rules::templates::{self, AtSite};
use crate::tuning::{Hindrance, Kernel};
use std::ops::Range;

/// Each is added to a file that calls it, unless an earlier patch brought it.
pub const HELPERS: [(&str, &str); 3] = [
    ("runs_tuned_code", include_str!("helpers/runs_tuned_code.cuh")),
    ("regroup_threads", include_str!("helpers/regroup_threads.cuh")),
    ("lie_apart", include_str!("helpers/lie_apart.cuh")),
];

/// The sites that may launch a measured instance, and can be edited.
fn sites<'a>(kernel: &'a Kernel) -> impl Iterator<Item = (&'a SourceFile, &'a LaunchSite, Option<String>)> {
    kernel.rules.uses.editable_sites().filter_map(|(file, site)| {
        match templates::at_site(kernel, file, site) {
            AtSite::Measured => Some((*file, site, None)),
            AtSite::MeasuredIf(condition) => Some((*file, site, Some(condition))),
            AtSite::Unmeasured | AtSite::Unknown => None,
        }
    })
}

pub fn hindrance(kernel: &Kernel) -> Option<String> {
    let reason = match kernel.source {
        Err(reason) => reason,
        Ok(_) if kernel.rules.uses.has_namesake => {
            "something else has the same name, so their launches cannot be told apart"
        }
        Ok(_) if kernel.rules.uses.editable_sites().next().is_none() => {
            "its launch is not a plain `kernel<<<...>>>(...);` statement in a source file of the project"
        }
        Ok(_) if sites(kernel).next().is_none() => templates::UNMEASURED,
        Ok(_) => return kernel.rules.fixed_residency.clone(),
    };
    Some(reason.into())
}

/// Whether every site can ask about the very instance that it launches.
pub fn knows_instances(kernel: &Kernel) -> bool {
    sites(kernel).all(|(file, site, _)| templates::is_spelled_out(kernel, file, site))
}

/// Whether every launch site can evaluate this argument a second time, for the bounds check.
pub fn can_repeat_argument(kernel: &Kernel, parameter: Option<usize>) -> bool {
    let Some(index) = parameter else { return true };
    !kernel.rules.hidden.parameters
        && sites(kernel).all(|(file, site, _)| {
            site.arguments.len() == kernel.entry().parameters.len()
                && file.is_pure(site.arguments[index].clone())
        })
}

pub fn edits(kernel: &Kernel, launch: &LaunchMap) -> Result<EditSet, Hindrance> {
    let mut edits = EditSet::default();
    if *launch == LaunchMap::default() {
        return Ok(edits);
    }
    if let Some(reason) = hindrance(kernel) {
        return Err(Hindrance(reason));
    }
    for (file, site, is_measured) in sites(kernel) {
        let mut writer = SiteWriter { kernel, file, site, lines: Vec::new(), moved: Vec::new() };
        writer.write(launch, is_measured)?;
        edits.merge(writer.finish()?)?;
    }
    Ok(edits)
}

struct SiteWriter<'a> {
    kernel: &'a Kernel<'a>,
    file: &'a SourceFile,
    site: &'a LaunchSite,
    /// What comes before the launch.
    lines: Vec<String>,
    /// The expressions that were moved there, each with the variable that stands for it.
    moved: Vec<(Range<usize>, String)>,
}

impl SiteWriter<'_> {
    fn write(&mut self, launch: &LaunchMap, is_measured: Option<String>) -> Result<(), Hindrance> {
        let (file, site) = (self.file, self.site);
        let [grid, block] = ["tuned_grid", "tuned_block"].map(|name| file.unused_name(name));
        self.lines.push(format!(
            "dim3 {grid} = {}, {block} = {};",
            file.text(site.grid.clone()),
            file.text(site.block.clone())
        ));
        self.moved.extend([(site.grid.clone(), grid.clone()), (site.block.clone(), block.clone())]);

        let name = launch.second_kernel.as_deref().unwrap_or(file.word(site.name));
        let launched = file.text_with(site.kernel.clone(), |token| (token == site.name).then(|| name.into()));
        let mut conditions = Vec::from_iter(is_measured);
        let mut actions = Vec::new();
        if let Some(regrouping) = launch.regrouping {
            conditions.push(self.runs_tuned_code(name, &launched, &dim3(regrouping.to)));
            actions.push(format!(
                "regroup_threads({grid}, {block}, {});",
                self.regrouping_arguments(regrouping)
            ));
        }
        if launch.regrouping.is_none() || launch.second_kernel.is_some() {
            conditions.push(self.runs_tuned_code(name, &launched, &block));
        }
        if let Some(percent) = launch.carveout_percent {
            actions.push(format!(
                "cudaFuncSetAttribute({launched}, cudaFuncAttributePreferredSharedMemoryCarveout, {percent});"
            ));
        }
        if launch.second_kernel.is_some() {
            if !templates::is_spelled_out(self.kernel, file, site) {
                conditions.push(format!("{block}.x * {block}.y * {block}.z <= {ALWAYS_FITTING_THREADS}"));
            }
            if let Some(apart) = &launch.apart {
                let pointers =
                    apart.written.iter().chain(&apart.read).map(|&index| self.repeatable_argument(index));
                let pointers = pointers.collect::<Result<Vec<_>, _>>()?.join(", ");
                conditions.push(format!("lie_apart({}, {{{pointers}}})", apart.written.len()));
            }
            let texts = |parts: &[Range<usize>]| parts.iter().map(|part| self.text(part)).collect::<Vec<_>>();
            let configuration = [vec![grid, block], texts(&site.options)].concat().join(", ");
            actions.push(format!("{launched}<<<{configuration}>>>({});", texts(&site.arguments).join(", ")));
        }

        let (condition, step) = (conditions.join(" && "), file.indent_step());
        if let [only] = &actions[..]
            && launch.second_kernel.is_none()
        {
            self.lines.push(format!("if ({condition}) {only}"));
            return Ok(());
        }
        self.lines.push(format!("if ({condition}) {{"));
        self.lines.extend(actions.iter().map(|action| format!("{step}{action}")));
        self.lines.push(if launch.second_kernel.is_some() { "} else" } else { "}" }.into());
        Ok(())
    }

    /// Where the compiler deduces the instance, a measured one is asked in its place.
    fn runs_tuned_code(&self, name: &str, launched: &str, block: &str) -> String {
        let asked = match templates::measured_arguments(self.kernel).first() {
            Some(arguments) if !templates::is_spelled_out(self.kernel, self.file, self.site) => {
                templates::spelled(self.file, self.site, name, arguments)
            }
            _ => launched.into(),
        };
        format!("runs_tuned_code({asked}, {}, {block})", self.kernel.module().target.number())
    }

    fn regrouping_arguments(&self, Regrouping { from, to, extents }: Regrouping) -> String {
        let mut extents: Vec<String> =
            extents.map(|own| own.map_or("0".into(), |own| extent_text(self.file, self.site, own))).into();
        while extents.pop_if(|last| last == "0").is_some() {}
        [vec![dim3(from), dim3(to)], extents].concat().join(", ")
    }

    /// One that may have an effect is evaluated once, beforehand.
    fn repeatable_argument(&mut self, index: usize) -> Result<String, Hindrance> {
        let tokens =
            self.site.arguments.get(index).ok_or("a launch leaves out a pointer that has a default")?;
        if !self.file.is_pure(tokens.clone()) {
            if may_point_into_temporary(self.file, tokens.clone()) {
                return Err("a launch passes a pointer that may live no longer than its statement".into());
            }
            let name = self.file.unused_name(&format!("tuned_{}", self.kernel.parameter_name(index)));
            self.lines.push(format!("auto &&{name} = {};", self.file.text(tokens.clone())));
            self.moved.push((tokens.clone(), name));
        }
        Ok(self.text(tokens))
    }

    fn text(&self, tokens: &Range<usize>) -> String {
        let variable = self.moved.iter().find(|(own, _)| own == tokens);
        variable.map_or(self.file.text(tokens.clone()), |(_, name)| name).into()
    }

    fn finish(self) -> Result<EditSet, Hindrance> {
        let Self { file, site, lines, moved, .. } = self;
        let statement = site.statement.clone().ok_or("its launch is no statement")?;
        // The braces keep it one statement, as the body of a loop or an `if` must be.
        let (indent, step) = (file.indent(statement.start), file.indent_step());
        let (inner, extra) = (
            format!("\n{indent}{step}"),
            if lines.last().is_some_and(|last| last.ends_with("else")) { step } else { "" },
        );
        let opening = format!("{{{inner}{}{inner}{extra}", lines.join(&inner));
        let mut edits = vec![file.wrap(statement.clone(), opening, format!("\n{indent}}}"))];
        edits.extend(moved.into_iter().map(|(tokens, name)| file.replace(tokens, name)));
        let place = file.preamble_end(statement.start);
        for (name, helper) in HELPERS {
            if lines.iter().any(|line| line.contains(&format!("{name}("))) && !file.has_word(name) {
                let text = if file.is_start(place) { format!("{helper}\n") } else { format!("\n{helper}") };
                edits.push(file.insert(place, text).once());
            }
        }
        Ok(EditSet::merged(edits)?)
    }
}

/// As `make().data()` and `address_of(make())` do.
fn may_point_into_temporary(file: &SourceFile, tokens: Range<usize>) -> bool {
    let is_call = |&opening: &usize| {
        let callee = file.name_before(opening).filter(|name| tokens.contains(name));
        matches!(file.word(opening), "(" | "{")
            && callee.is_some_and(|name| !file.word(name).ends_with("_cast"))
    };
    let calls: Vec<usize> = tokens.clone().filter(is_call).collect();
    let is_looked_into = |&opening: &usize| {
        file.partner(opening).is_some_and(|closing| matches!(file.word(closing + 1), "." | "->" | "["))
    };
    calls.len() > 1 || calls.iter().any(is_looked_into)
}

fn dim3(dim: Dim3) -> String {
    format!("dim3({})", dim.to_string().replace('x', ", "))
}

fn extent_text(file: &SourceFile, site: &LaunchSite, Extent { parameter, offset }: Extent) -> String {
    let Some(argument) = parameter.map(|index| file.text(site.arguments[index].clone())) else {
        return offset.to_string();
    };
    match offset {
        0 => argument.into(),
        _ => format!("({argument}) {} {}LL", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
    }
}
