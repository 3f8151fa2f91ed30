//! Writes a launch map at a kernel's launch sites.
//!
//! Host code is compiled once for all architectures. So unless a new block is safe on all, these edits
//! ask which code the GPU runs, and switch together with the edits that `__CUDA_ARCH__` guards.

use super::closure::{self, Setting};
use super::conditions::ON_EVERY_GPU;
use super::head::ALWAYS_FITTING_THREADS;
use super::header::{Call, Helper};
use super::resize::{self, Resize};
use crate::code::ptx::facts::Extent;
use crate::code::source::{EditSet, LaunchSite, SourceFile};
use crate::hardware::shape::Dim3;
use crate::tuning::closure::Launcher;
use crate::tuning::launch::{LaunchMap, Merging, Regrouping};
use crate::tuning::restructure::Factor;
use crate::tuning::restructure::coarsening::AXES;
use crate::tuning::rules::templates::{self, AtSite};
use crate::tuning::{Hindrance, Kernel, Plan};
use std::ops::Range;

/// The sites that may launch a measured instance, and can be edited. Some do so only under a condition.
pub(super) fn sites<'a>(
    kernel: &'a Kernel,
) -> impl Iterator<Item = (&'a SourceFile, &'a LaunchSite, Option<String>)> {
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
        Ok(_) if kernel.closure().is_some() => return hindrance_for_closure(kernel),
        Ok(_) if sites(kernel).next().is_none() => templates::UNMEASURED,
        Ok(_) => return kernel.rules.fixed_residency.clone(),
    };
    Some(reason.into())
}

fn hindrance_for_closure(kernel: &Kernel) -> Option<String> {
    let Launcher::Own(launcher) = &kernel.closure()?.launcher else { return None };
    if kernel.rules.has_unmeasured_instances {
        return Some(templates::UNMEASURED.into());
    }
    for (file, site, _) in sites(kernel) {
        if file
            .definition_around(site.name)
            .is_some_and(|own| file.words(own.body.clone()).any(|word| word == "regroup_for"))
        {
            return Some(format!("an earlier patch chooses the block at {}", file.place(site.name)));
        }
        if launcher.instance_at(file, site).is_none() {
            return Some(format!(
                "the launch at {} does not show the type of its lambda",
                file.place(site.name)
            ));
        }
    }
    kernel.rules.fixed_residency.clone()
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

pub fn write(kernel: &Kernel, plan: &mut Plan) -> Result<(), Hindrance> {
    if let Some(closure) = kernel.closure() {
        return write_for_closure(kernel, &closure.launcher, plan);
    }
    let mut launch = LaunchMap { merging: plan.launch.new_merging(), ..plan.launch.clone() };
    if !plan.is_for_patch() {
        // The replay sees to these, so that estimates which differ only in them share their source.
        (launch.regrouping, launch.carveout_percent) = (None, None);
    }
    if launch == LaunchMap::default() {
        return Ok(());
    }
    if let Some(reason) = hindrance(kernel) {
        return Err(Hindrance(reason));
    }
    let only_regroups = launch == LaunchMap { regrouping: launch.regrouping, ..LaunchMap::default() };
    let in_place = plan.resizable.zip(launch.regrouping).filter(|_| only_regroups);
    for (index, (file, site, is_measured)) in sites(kernel).enumerate() {
        let resize = match (in_place, &is_measured) {
            (Some((dimensions, regrouping)), None) => {
                resize::at_site(kernel, file, site, &dimensions, regrouping.to)
            }
            _ => Resize::AtRunTime,
        };
        match resize {
            Resize::OtherBlock => {}
            Resize::InPlace(changes) => {
                plan.resizes.extend(changes);
                plan.note(ON_EVERY_GPU);
            }
            Resize::AtRunTime => {
                let mut writer = SiteWriter::new(kernel, file, site, index);
                writer.write(&launch, is_measured)?;
                let edits = writer.finish(plan)?;
                plan.edit(edits)?;
            }
        }
    }
    Ok(())
}

/// The edit to the launch is the same for every closure, since it asks the closure's type for the block.
fn write_for_closure(kernel: &Kernel, launcher: &Launcher, plan: &mut Plan) -> Result<(), Hindrance> {
    let (Launcher::Own(launcher), Some(regrouping)) = (launcher, plan.launch.regrouping) else {
        return Ok(());
    };
    if let Some(reason) = hindrance(kernel) {
        return Err(Hindrance(reason));
    }
    for (index, (file, site, _)) in sites(kernel).enumerate() {
        let mut writer = SiteWriter::new(kernel, file, site, index);
        let (closure, instance) = launcher.instance_at(file, site).ok_or("its launch has changed")?;
        let (variable, target) = (writer.variable("launch"), kernel.module().target.number());
        let [grid, block] = [&site.grid, &site.block].map(|part| writer.text(part));
        let from = format!("/*from*/ {}", dim3(regrouping.from));
        let limits = [vec![from], writer.extents(regrouping)].concat().join(", ");
        writer.lines.push(format!(
            "const auto {variable} = regtune::regroup_for<{closure}>({instance}, {target}, {grid}, {block}, {limits});"
        ));
        writer.moved = vec![
            (site.grid.clone(), format!("{variable}.grid")),
            (site.block.clone(), format!("{variable}.block")),
        ];
        writer.helpers.push(Helper::RegroupFor);
        let edits = writer.finish(plan)?;
        plan.edit(edits.once())?;
    }
    closure::write(kernel, Setting::Block(regrouping.to), plan)
}

struct SiteWriter<'a> {
    kernel: &'a Kernel<'a>,
    file: &'a SourceFile,
    site: &'a LaunchSite,
    /// Tells its variables from those of the kernel's other sites.
    ordinal: String,
    /// What comes before the launch.
    lines: Vec<String>,
    /// Expressions of the launch, each with what now stands for it.
    moved: Vec<(Range<usize>, String)>,
    helpers: Vec<Helper>,
}

impl<'a> SiteWriter<'a> {
    fn new(kernel: &'a Kernel, file: &'a SourceFile, site: &'a LaunchSite, index: usize) -> Self {
        let ordinal = if index == 0 { String::new() } else { format!("_{}", index + 1) };
        Self { kernel, file, site, ordinal, lines: Vec::new(), moved: Vec::new(), helpers: Vec::new() }
    }

    fn write(&mut self, launch: &LaunchMap, is_measured: Option<String>) -> Result<(), Hindrance> {
        let (file, site) = (self.file, self.site);
        let name = launch.second_kernel.as_deref().unwrap_or(file.word(site.name));
        let launched = file.text_with(site.kernel.clone(), |token| (token == site.name).then(|| name.into()));
        // Where the compiler deduces the instance, a measured one is asked in its place.
        let is_spelled_out = templates::is_spelled_out(self.kernel, file, site);
        let asked = match templates::measured_arguments(self.kernel).first() {
            Some(arguments) if !is_spelled_out => templates::spelled(file, site, name, arguments),
            _ => launched.clone(),
        };
        let target = self.kernel.module().target.number();
        let mut conditions = Vec::from_iter(is_measured);
        let target_if_measured =
            conditions.first().map_or(target.to_string(), |own| format!("{own} ? {target} : 0"));
        let carveout = launch.carveout_percent.map(|percent| {
            format!(
                "cudaFuncSetAttribute({launched}, cudaFuncAttributePreferredSharedMemoryCarveout, {percent});"
            )
        });
        if launch.second_kernel.is_some() || carveout.is_some() {
            let block = self.repeatable(site.block.clone(), "const dim3 ", "block");
            self.helpers.push(Helper::RunsTunedCode);
            conditions.push(format!("regtune::runs_tuned_code({asked}, {target}, {block})"));
            if launch.second_kernel.is_some() && !is_spelled_out {
                let size = ["x", "y", "z"].map(|axis| format!("dim3({block}).{axis}")).join(" * ");
                conditions.push(format!("{size} <= {ALWAYS_FITTING_THREADS}"));
            }
        }
        conditions.extend(self.overlap_check(launch)?);
        let shared_bytes = self.dynamic_shared_bytes(launch);
        if let Some(bytes) = shared_bytes.as_ref().filter(|_| launch.checks_room) {
            self.helpers.push(Helper::HasRoom);
            conditions.push(format!("regtune::has_room({asked}, {bytes})"));
        }
        let condition = conditions.join(" && ");
        if launch.merging.is_some() && launch.regrouping.is_none() {
            self.make_grid_repeatable();
        }

        let mut shape = [&site.grid, &site.block].map(|part| self.text(part));
        let mut regrouping = None;
        if let Some(own) = launch.regrouping {
            let variable = self.variable("launch");
            self.helpers.push(Helper::Regroup);
            regrouping = Some(format!(
                "const auto {variable} = regtune::regroup({asked}, {target_if_measured}, {}, {}, {});",
                shape[0],
                shape[1],
                self.regrouping_arguments(own)
            ));
            shape = ["grid", "block"].map(|part| format!("{variable}.{part}"));
        }
        let added =
            launch.merging.map(|own| self.merge(own, &mut shape[0], regrouping.is_some())).transpose()?;
        if launch.second_kernel.is_none() {
            self.lines.extend(carveout.map(|call| format!("if ({condition}) {call}")));
            if regrouping.is_some() || added.is_some() {
                self.lines.extend(regrouping);
                self.moved.retain(|(tokens, _)| *tokens != site.block && *tokens != site.grid);
                self.moved.extend([site.grid.clone(), site.block.clone()].into_iter().zip(shape));
            }
            if let Some((last, added)) = site.arguments.last().zip(added) {
                self.moved.push((last.clone(), format!("{}, {added}", file.text(last.clone()))));
            }
            return Ok(());
        }
        let texts = |parts: &[Range<usize>]| parts.iter().map(|part| self.text(part)).collect::<Vec<_>>();
        let options: Vec<_> =
            shared_bytes.into_iter().chain(texts(&site.options).into_iter().skip(1)).collect();
        let configuration = [shape.to_vec(), options].concat().join(", ");
        let arguments = [texts(&site.arguments), Vec::from_iter(added)].concat().join(", ");
        let second_launch = format!("{launched}<<<{configuration}>>>({arguments});");
        self.lines.push(format!("if ({condition}) {{"));
        let actions = carveout.into_iter().chain(regrouping).chain([second_launch]);
        self.lines.extend(actions.map(|action| format!("{}{action}", file.indent_step())));
        self.lines.push("} else".into());
        Ok(())
    }

    /// What the tuned kernel is launched with, if the launch names any.
    fn dynamic_shared_bytes(&mut self, launch: &LaunchMap) -> Option<String> {
        let tokens = self.site.options.first()?.clone();
        if !launch.checks_room {
            return Some(self.text(&tokens));
        }
        let bytes = self.repeatable(tokens, "const size_t ", "shared_bytes");
        if !launch.merging.is_some_and(|own| own.splits_dynamic_shared) {
            return Some(bytes);
        }
        self.helpers.push(Helper::PartOf);
        Some(format!("regtune::merged_bytes({bytes}, {})", self.cells()))
    }

    /// An argument may change what the grid is worked out from.
    fn make_grid_repeatable(&mut self) {
        let (file, site) = (self.file, self.site);
        if !site.arguments.iter().chain([&site.grid]).all(|own| file.is_pure(own.clone())) {
            self.evaluate_before(site.grid.clone(), "const dim3 ", "grid");
        }
    }

    /// Changes the grid's text, and returns the argument that gives its old size.
    fn merge(&mut self, merging: Merging, grid: &mut String, is_dim3: bool) -> Result<String, Hindrance> {
        if self.site.arguments.len() != self.kernel.entry().parameters.len() {
            return Err("a launch leaves out an argument that has a default".into());
        }
        self.helpers.push(Helper::Merged);
        let (axis, is_moved) = (AXES[merging.axis], self.moved.iter().any(|(own, _)| *own == self.site.grid));
        let blocks =
            if is_dim3 || is_moved { format!("{grid}.{axis}") } else { format!("dim3({grid}).{axis}") };
        *grid = format!("regtune::merged({grid}, '{axis}', {})", self.cells());
        Ok(blocks)
    }

    /// The factor, which is in the kernel's namespace.
    fn cells(&self) -> String {
        let scope: String = self.file.words(self.site.kernel.start..self.site.name).collect();
        scope + &Factor::Cells.name_for(self.file.word(self.site.name))
    }

    fn overlap_check(&mut self, launch: &LaunchMap) -> Result<Option<String>, Hindrance> {
        let Some(apart) = &launch.apart else { return Ok(None) };
        self.helpers.push(Helper::LieApart);
        let pointers = apart.written.iter().chain(&apart.read).map(|&index| self.repeatable_argument(index));
        let pointers = pointers.collect::<Result<Vec<_>, _>>()?.join(", ");
        Ok(Some(format!("regtune::lie_apart({}, {{{pointers}}})", apart.written.len())))
    }

    fn regrouping_arguments(&self, regrouping: Regrouping) -> String {
        let blocks = format!("/*from*/ {}, /*to*/ {}", dim3(regrouping.from), dim3(regrouping.to));
        [vec![blocks], self.extents(regrouping)].concat().join(", ")
    }

    fn extents(&self, Regrouping { extents, .. }: Regrouping) -> Vec<String> {
        let mut extents: Vec<String> =
            extents.map(|own| own.map_or("0".into(), |own| extent_text(self.file, self.site, own))).into();
        while extents.pop_if(|last| last == "0").is_some() {}
        extents
    }

    fn variable(&self, role: &str) -> String {
        self.file.unused_name(&format!("{}_{role}{}", self.file.word(self.site.name), self.ordinal))
    }

    fn repeatable_argument(&mut self, index: usize) -> Result<String, Hindrance> {
        let tokens =
            self.site.arguments.get(index).ok_or("a launch leaves out a pointer that has a default")?;
        if may_point_into_temporary(self.file, tokens.clone()) {
            return Err("a launch passes a pointer that may live no longer than its statement".into());
        }
        Ok(self.repeatable(tokens.clone(), "auto &&", &self.kernel.parameter_name(index)))
    }

    /// An expression that may have an effect is evaluated once, beforehand.
    fn repeatable(&mut self, tokens: Range<usize>, type_name: &str, role: &str) -> String {
        if !self.file.is_pure(tokens.clone()) {
            self.evaluate_before(tokens.clone(), type_name, role);
        }
        self.text(&tokens)
    }

    fn evaluate_before(&mut self, tokens: Range<usize>, type_name: &str, role: &str) {
        let name = self.variable(role);
        self.lines.push(format!("{type_name}{name} = {};", self.text(&tokens)));
        self.moved.push((tokens, name));
    }

    fn text(&self, tokens: &Range<usize>) -> String {
        let variable = self.moved.iter().find(|(own, _)| own == tokens);
        variable.map_or(self.file.text(tokens.clone()), |(_, name)| name).into()
    }

    /// Notes the helpers that it calls, and returns the edits.
    fn finish(self, plan: &mut Plan) -> Result<EditSet, Hindrance> {
        let Self { kernel, file, site, lines, moved, helpers, .. } = self;
        let (source, statement) =
            (kernel.source?, site.statement.clone().ok_or("its launch is no statement")?);
        plan.helper_calls
            .extend(helpers.into_iter().map(|helper| Call::new(helper, source, file, statement.start)));
        let before =
            if lines.is_empty() { EditSet::default() } else { file.precede_statement(statement, &lines)? };
        let replacements = moved.into_iter().map(|(tokens, name)| file.replace(tokens, name));
        Ok(EditSet::merged([before].into_iter().chain(replacements))?)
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

/// As it is written where a `dim3` is expected.
pub(super) fn dim3(dim: Dim3) -> String {
    if dim.y == 1 && dim.z == 1 {
        return dim.x.to_string();
    }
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
