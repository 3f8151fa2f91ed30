//! Edits at a kernel's launch sites: the block shape, and the carve-out, which assumes nothing.
//!
//! Host code is compiled once for all architectures, so these check the GPU when they run.

use super::shape::Regrouping;
use super::{Context, KernelSource, Offer};
use crate::code::names;
use crate::code::ptx::thread_index::Extent;
use crate::code::source::{EditSet, LaunchSite, Overlap, SourceFile};
use crate::hardware::shape::Dim3;
use crate::tuning::settings::{Edit, Lever, Settings};

const HELPERS: &str = include_str!("launch_helpers.cuh");

/// The driver's own choice is the smallest size that does not limit occupancy.
const CARVEOUTS: [u32; 4] = [0, 25, 50, 100];

pub fn carveouts(context: &Context) -> Offer {
    let choices = CARVEOUTS.into_iter().filter(|&percent| {
        context.usage.block.shared_bytes > 0 && context.recording.carveout_percent != Some(percent)
    });
    Offer::new(Lever::Carveout, choices.map(Edit::Carveout)).hindered(hindrance(context))
}

fn sites(source: &KernelSource) -> impl Iterator<Item = (&SourceFile, LaunchSite)> {
    source
        .files
        .iter()
        .flat_map(|file| file.launch_sites(source.name()).into_iter().map(move |site| (&**file, site)))
}

pub fn hindrance(context: &Context) -> Option<String> {
    let source = match context.source {
        Ok(source) => source,
        Err(reason) => return Some(reason.into()),
    };
    let is_namesake = |symbol: &str| names::unqualified(symbol) == source.name();
    if context.ptx.entries().filter(|entry| is_namesake(&entry.name)).count() > context.instances().len()
        || source.declarations().any(|(.., is_own)| !is_own)
    {
        return Some("another kernel has the same name, so their launches cannot be told apart".into());
    }
    let uneditable =
        "its launch is not a plain `kernel<<<...>>>(...);`  statement in a source file of the project";
    context.unseen_instances().or(sites(source).next().is_none().then_some(uneditable)).map(String::from)
}

/// Whether every launch site can evaluate this argument a second time, for the bounds check.
pub fn can_repeat_argument(context: &Context, parameter: Option<usize>) -> bool {
    let (Ok(source), Some(index)) = (context.source, parameter) else { return true };
    sites(source).all(|(file, site)| {
        site.arguments.len() == context.entry.parameters.len() && file.is_pure(site.arguments[index].clone())
    })
}

pub fn write(context: &Context, source: &KernelSource, settings: &Settings) -> Result<EditSet, Overlap> {
    let regrouped = settings.block().and_then(|block| Some((Regrouping::of(context).ok()?, block)));
    if regrouped.is_none() && settings.carveout().is_none() {
        return Ok(EditSet::default());
    }
    let on_gpu = format!("if (current_gpu_is({}, {}))", context.gpu.major(), context.gpu.minor());
    let mut edits = Vec::new();
    for (file, site) in sites(source) {
        let mut lines = Vec::new();
        if let Some((regrouping, block)) = regrouped {
            let mut extents: Vec<String> = regrouping
                .extents(block)
                .iter()
                .map(|extent| extent.map_or("0".into(), |extent| extent_text(file, &site, extent)))
                .collect();
            while extents.pop_if(|last| last == "0").is_some() {}
            let arguments = [vec![dim3(regrouping.from), dim3(block)], extents].concat().join(", ");
            let [grid, block] = ["tuned_grid", "tuned_block"].map(|name| file.unused_name(name));
            lines.push(format!(
                "dim3 {grid} = {}, {block} = {};",
                file.text(site.grid.clone()),
                file.text(site.block.clone())
            ));
            lines.push(format!("{on_gpu} regroup_threads({grid}, {block}, {arguments});"));
            edits.extend([file.replace(site.grid.clone(), grid), file.replace(site.block.clone(), block)]);
        }
        if let Some(percent) = settings.carveout() {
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
    EditSet::merged(edits)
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
