//! Writes a launch map at a kernel's launch sites.
//!
//! Host code is compiled once for all architectures, so these edits check the GPU when they run.

use crate::code::names;
use crate::code::ptx::facts::Extent;
use crate::code::source::{EditSet, LaunchSite, SourceFile};
use crate::hardware::shape::Dim3;
use crate::tuning::launch::LaunchMap;
use crate::tuning::{Hindrance, Kernel};

pub const HELPERS: &str = include_str!("launch_helpers.cuh");

pub fn hindrance(kernel: &Kernel) -> Option<String> {
    let source = match kernel.source {
        Ok(source) => source,
        Err(reason) => return Some(reason.into()),
    };
    let is_namesake = |symbol: &str| names::unqualified(symbol) == source.name();
    if kernel.module().entries().filter(|entry| is_namesake(&entry.name)).count() > kernel.instances.len()
        || source.declarations().any(|(.., is_own)| !is_own)
    {
        return Some("another kernel has the same name, so their launches cannot be told apart".into());
    }
    let uneditable =
        "its launch is not a plain `kernel<<<...>>>(...);`  statement in a source file of the project";
    kernel
        .unseen_instances()
        .or(source.launch_sites().next().is_none().then_some(uneditable))
        .map(String::from)
}

/// Whether every launch site can evaluate this argument a second time, for the bounds check.
pub fn can_repeat_argument(kernel: &Kernel, parameter: Option<usize>) -> bool {
    let (Ok(source), Some(index)) = (kernel.source, parameter) else { return true };
    source.launch_sites().all(|(file, site)| {
        site.arguments.len() == kernel.entry().parameters.len() && file.is_pure(site.arguments[index].clone())
    })
}

pub fn edits(kernel: &Kernel, launch: &LaunchMap) -> Result<EditSet, Hindrance> {
    if *launch == LaunchMap::default() {
        return Ok(EditSet::default());
    }
    let source = kernel.source?;
    let on_gpu = format!("if (current_gpu_is({}, {}))", kernel.gpu.major(), kernel.gpu.minor());
    let mut edits = Vec::new();
    for (file, site) in source.launch_sites() {
        let mut lines = Vec::new();
        if let Some(regrouping) = launch.regrouping {
            let mut extents: Vec<String> = regrouping
                .extents
                .iter()
                .map(|extent| extent.map_or("0".into(), |extent| extent_text(file, &site, extent)))
                .collect();
            while extents.pop_if(|last| last == "0").is_some() {}
            let arguments = [vec![dim3(regrouping.from), dim3(regrouping.to)], extents].concat().join(", ");
            let [grid, block] = ["tuned_grid", "tuned_block"].map(|name| file.unused_name(name));
            lines.push(format!(
                "dim3 {grid} = {}, {block} = {};",
                file.text(site.grid.clone()),
                file.text(site.block.clone())
            ));
            lines.push(format!("{on_gpu} regroup_threads({grid}, {block}, {arguments});"));
            edits.extend([file.replace(site.grid.clone(), grid), file.replace(site.block.clone(), block)]);
        }
        if let Some(percent) = launch.carveout_percent {
            lines.push(format!("{on_gpu} cudaFuncSetAttribute({}, cudaFuncAttributePreferredSharedMemoryCarveout, {percent});", file.text(site.kernel.clone())));
        }
        // The braces keep it one statement, as the body of a loop or an `if` must be.
        let indent = file.indent(site.statement.start);
        let inner = format!("\n{indent}{}", file.indent_step());
        let opening = format!("{{{inner}{}{inner}", lines.join(&inner));
        edits.push(file.wrap(site.statement.clone(), opening, format!("\n{indent}}}")));
        // An earlier patch may have brought the helpers already.
        if !file.has_word("regroup_threads") {
            let place = file.preamble_end(site.statement.start);
            let helpers = if file.is_start(place) { format!("{HELPERS}\n") } else { format!("\n{HELPERS}") };
            edits.push(file.insert(place, helpers).once());
        }
    }
    Ok(EditSet::merged(edits)?)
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
