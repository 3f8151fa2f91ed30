//! A sweep for the terminal: one table for each kernel and GPU, with the toolkits side by side.

use super::report::{KernelReport, Report, VariantReport};
use crate::system::labels::Labels;
use crate::system::output::{count, known, table};
use regtune_core::code::names;
use regtune_core::hardware::occupancy::percent;
use regtune_core::tuning::settings::Settings;
use std::cmp::Reverse;
use std::collections::HashMap;

const FRONTIER_MARK: &str = "*";

/// Without `all`, a table has only the kernel as it is and the frontier.
pub fn render(report: &Report, all: bool) -> String {
    let has_several_files = report.kernels.iter().any(|kernel| kernel.file != report.kernels[0].file);
    let labels = Labels::of(report.kernels.iter().map(|kernel| &*kernel.name));
    let mut text = String::new();
    for builds in side_by_side(&report.kernels) {
        let KernelReport { name, file, occupancy_arch, threads, .. } = builds[0];
        let file = if has_several_files { format!(" in {file}") } else { String::new() };
        text += &format!("{}{file} on {occupancy_arch}, {threads} threads a block\n", &labels[name]);
        text += &comparison(report, &builds, all);
        text.extend(builds.iter().map(|build| remarks(report, build)));
        text += "\n";
    }
    text.extend(report.notes.iter().map(|note| format!("note: {note}.\n")));
    let versions: Vec<&str> = report.toolkits.iter().map(|toolkit| &*toolkit.ptxas_version).collect();
    format!(
        "{text}{FRONTIER_MARK} The frontier: no other setting is better in occupancy, spills or shared memory, and as good in the rest.\n\
         Nothing was timed: these are the figures of ptxas {} and the occupancy they allow.\n\
         Neither says which variant is fastest. `regtune tune` measures that on a GPU.\n",
        versions.join(" and ")
    )
}

/// The builds of each kernel for one GPU, one for each toolkit that has it.
fn side_by_side(kernels: &[KernelReport]) -> Vec<Vec<&KernelReport>> {
    let (mut groups, mut places, mut copies) = (Vec::<Vec<_>>::new(), HashMap::new(), HashMap::new());
    for kernel in kernels {
        let key = (&kernel.file, names::stable_across_toolkits(&kernel.name), kernel.occupancy_arch);
        // Several modules of a file can hold the same name.
        let copy = *copies.entry((key.clone(), kernel.toolkit)).and_modify(|copy| *copy += 1).or_insert(0);
        let place = *places.entry((key, copy)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(kernel);
    }
    groups
}

fn comparison(report: &Report, builds: &[&KernelReport], all: bool) -> String {
    let builds: Vec<&KernelReport> =
        builds.iter().copied().filter(|build| !build.variants.is_empty()).collect();
    if builds.is_empty() {
        return String::new();
    }
    let variants = || builds.iter().flat_map(|build| &build.variants);
    let mut shown: Vec<&VariantReport> = Vec::new();
    for variant in variants().filter(|variant| all || variant.frontier || variant.settings.is_empty()) {
        if !shown.iter().any(|other| other.settings == variant.settings) {
            shown.push(variant);
        }
    }
    shown[1..].sort_by_key(|VariantReport { resources, .. }| {
        (resources.blocks_per_sm, resources.shared_bytes, Reverse(resources.registers))
    });

    let lacks_spills = variants().any(|variant| variant.resources.spill_store_bytes.is_none());
    let mut header = vec!["settings".to_owned()];
    for build in &builds {
        let mut titles = ["regs", "occupancy", "spill st/ld", "shared", ""].map(String::from);
        if lacks_spills {
            titles[2] = "stack".into();
        }
        if report.toolkits.len() > 1 {
            titles = titles.map(|title| format!("\n{title}"));
            titles[0].insert_str(0, &report.toolkits[build.toolkit].ptxas_version);
        }
        header.extend(titles);
    }
    if report.toolkits.len() > 1 {
        header[0].insert_str(0, "ptxas\n");
    }
    let row = |settings: &Settings| {
        let figures = builds.iter().flat_map(|build| cells(build.variant(settings), lacks_spills));
        [settings.to_string()].into_iter().chain(figures).collect()
    };
    let numbers: Vec<usize> = (1..header.len()).collect();
    let header: Vec<&str> = header.iter().map(String::as_str).collect();
    let mut text = table(&header, &numbers, shown.iter().map(|variant| row(&variant.settings)));

    let is_hidden = |variant: &&VariantReport| !shown.iter().any(|row| row.settings == variant.settings);
    if let hidden @ 1.. = variants().filter(is_hidden).count() {
        text += &format!("--all shows {} off the frontier.\n", count(hidden, "variant"));
    }
    let merged: usize = variants().map(|variant| variant.same_code.len()).sum();
    if all && merged > 0 {
        text +=
            &format!("Not shown: {} with the same machine code as a row above.\n", count(merged, "setting"));
    }
    text
}

fn cells(variant: Option<&VariantReport>, lacks_spills: bool) -> [String; 5] {
    let Some(VariantReport { resources, frontier, .. }) = variant else {
        return ["-", "-", "-", "-", ""].map(String::from);
    };
    let local = match (resources.spill_store_bytes, resources.spill_load_bytes) {
        (Some(0), Some(0)) if !lacks_spills => "0".into(),
        (Some(stores), Some(loads)) if !lacks_spills => format!("{stores}/{loads}"),
        _ => known(resources.stack_bytes),
    };
    let occupancy = match resources.blocks_per_sm {
        0 => "cannot launch".into(),
        _ => format!("{}%", percent(resources.occupancy)),
    };
    let mark = if *frontier { FRONTIER_MARK } else { "" };
    [resources.registers.to_string(), occupancy, local, resources.shared_bytes.to_string(), mark.into()]
}

fn remarks(report: &Report, build: &KernelReport) -> String {
    let ptxas = format!("ptxas {}", report.toolkits[build.toolkit].ptxas_version);
    let skipped = build.reason.as_ref().map(|reason| format!("Skipped: {reason}.\n"));
    let refused = build.not_compiled.first().map(|first| {
        let settings = count(build.not_compiled.len(), "setting");
        format!("{ptxas} refused {settings}, such as {}: {}\n", first.settings, first.message)
    });
    let differs = build.built_by.as_ref().map(|builder| {
        format!("The file's own code is from {builder}, and differs from what {ptxas} makes of it.\n")
    });
    [skipped, refused, differs].into_iter().flatten().collect()
}
