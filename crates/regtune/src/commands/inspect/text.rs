//! The report for people: a summary, the table, the findings, and what was assumed.

use crate::inspect::{Finding, Kernel, Origin, Report, Rule, Severity, ThreadsFrom};
use crate::system::labels::Labels;
use crate::system::output::{self, count};
use rayon::prelude::*;
use regtune_core::code::names;
use regtune_core::hardware::occupancy::percent;
use regtune_core::review::listing::ASSUMED_THREADS;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

/// Beyond this many rows, a template gets one row for all its instances, and the table is cut.
const MAX_ROWS: usize = 25;
/// Beyond this many findings, each kind gets one line.
const MAX_FINDINGS: usize = 8;
const UNKNOWN: &str = "?";

/// A kernel, and how many rows it stands for.
type Row<'a> = (&'a Kernel, usize);

pub fn render(report: &Report, all: bool) -> String {
    let families = families(&report.kernels);
    let condensed = !all && report.kernels.len() > MAX_ROWS;
    let rows: Vec<Row<'_>> = if condensed {
        families.iter().take(MAX_ROWS).map(|family| (family[0], family.len())).collect()
    } else {
        families.iter().flatten().map(|&kernel| (kernel, 1)).collect()
    };
    let mut notes = assumptions(&rows);
    if condensed {
        notes.push(format!(
            "Showing {} of {}. +N counts other instances and architectures; --kernel or --all lists them.",
            rows.len(),
            count(families.len(), "name")
        ));
    }
    let table = if rows.is_empty() { String::new() } else { table(&rows) };
    let parts = [summary(report, Counting::Kernels), table, findings(report, all), lines(notes)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}

/// Groups values by key. Groups and their members keep the order of first appearance.
fn grouped<K: Hash + Eq, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<Vec<V>> {
    let (mut groups, mut index_of) = (Vec::<Vec<V>>::new(), HashMap::new());
    for (key, value) in pairs {
        let index = *index_of.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(value);
    }
    groups
}

fn families(kernels: &[Kernel]) -> Vec<Vec<&Kernel>> {
    let distinct: HashSet<&str> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    let family: HashMap<&str, String> =
        distinct.into_par_iter().map(|name| (name, names::group(name))).collect();
    grouped(kernels.iter().map(|kernel| (&family[kernel.name.as_str()], kernel)))
}

/// What a summary counts. It must agree with the table that goes with it.
#[derive(Clone, Copy)]
pub enum Counting {
    Kernels,
    /// A page has a row for each architecture and file of a kernel.
    Builds,
}

pub fn summary(report: &Report, counting: Counting) -> String {
    let kernels = &report.kernels;
    let fails = |finding: &Finding| matches!(finding.rule, Rule::BuildFailed | Rule::CalleeExceedsCap);
    let verdict = if report.findings.iter().any(fails) { "The build fails. " } else { "" };
    if kernels.is_empty() {
        let lacks_figures = report.findings.iter().any(|finding| finding.rule == Rule::CompilerWarning);
        let remedy = if lacks_figures { " Build with -Xptxas -v to get them into the log." } else { "" };
        return format!("{verdict}No kernels to list.{remedy}\n");
    }
    let distinct = |keep: &dyn Fn(&Kernel) -> bool| {
        let names = kernels.iter().filter(|kernel| keep(kernel)).map(|kernel| &kernel.name);
        match counting {
            Counting::Kernels => names.collect::<HashSet<_>>().len(),
            Counting::Builds => names.count(),
        }
    };
    let archs: BTreeSet<_> = kernels.iter().filter_map(|kernel| kernel.arch).collect();
    let archs: Vec<String> = archs.iter().map(ToString::to_string).collect();
    let targets = if archs.is_empty() { String::new() } else { format!(" for {}", archs.join(", ")) };

    let spilling = distinct(&Kernel::spills);
    let unknown = distinct(&|kernel| !kernel.spills() && kernel.callee_spill_store_bytes.is_none());
    let failing = distinct(&|kernel| kernel.blocks_per_sm == Some(0));
    let facts = [
        (failing > 0).then(|| format!("{failing} cannot launch")),
        (spilling > 0).then(|| format!("{spilling} with spills")),
        (spilling + unknown == 0).then(|| "no spills".to_owned()),
        (unknown > 0).then(|| format!("spills are unknown for {unknown}")),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().collect();
    let all = match counting {
        Counting::Kernels => count(distinct(&|_| true), "kernel"),
        Counting::Builds => crate::html::rows_in_words(kernels.iter().map(|kernel| &kernel.name)),
    };
    format!("{verdict}{all}{targets}: {}.\n", facts.join("; "))
}

struct Column {
    title: &'static str,
    is_number: bool,
    cell: fn(&Kernel) -> Option<String>,
}

const COLUMNS: [Column; 10] = [
    Column { title: "arch", is_number: false, cell: |kernel| Some(kernel.arch?.to_string()) },
    Column { title: "regs", is_number: true, cell: |kernel| Some(kernel.registers?.to_string()) },
    Column {
        title: "shared",
        is_number: true,
        cell: |kernel| sum(kernel.shared_bytes, kernel.dynamic_shared_bytes),
    },
    Column {
        title: "const",
        is_number: true,
        cell: |kernel| sum(kernel.constant_bytes, kernel.module_constant_bytes),
    },
    Column { title: "stack", is_number: true, cell: |kernel| Some(kernel.stack_bytes?.to_string()) },
    Column { title: "spill st/ld", is_number: true, cell: spills },
    Column { title: "bounds", is_number: true, cell: bounds },
    Column { title: "block", is_number: true, cell: block },
    Column {
        title: "occupancy",
        is_number: true,
        cell: |kernel| Some(format!("{}%", percent(kernel.occupancy?))),
    },
    Column { title: "limited by", is_number: false, cell: limiters },
];

fn sum(first: Option<u32>, second: Option<u32>) -> Option<String> {
    match (first?, second) {
        (first, Some(second @ 1..)) => Some(format!("{first}+{second}")),
        (first, _) => Some(first.to_string()),
    }
}

fn spills(kernel: &Kernel) -> Option<String> {
    let own = match (kernel.spill_store_bytes?, kernel.spill_load_bytes?) {
        (0, 0) => "0".into(),
        (stores, loads) => format!("{stores}/{loads}"),
    };
    match kernel.callee_spill_store_bytes.zip(kernel.callee_spill_load_bytes) {
        Some((stores @ 1.., loads)) => Some(format!("{own} + {stores}/{loads}")),
        _ => Some(own),
    }
}

fn bounds(kernel: &Kernel) -> Option<String> {
    let threads = kernel.required_threads.or(kernel.max_threads).map(|threads| match kernel.min_blocks {
        Some(blocks) => format!("({threads}, {blocks})"),
        None => format!("({threads})"),
    });
    let parts: Vec<String> =
        threads.into_iter().chain(kernel.register_cap.map(|cap| format!("≤{cap}r"))).collect();
    Some(parts.join(" "))
}

fn block(kernel: &Kernel) -> Option<String> {
    let mark = if kernel.threads_from? == ThreadsFrom::Assumed { "*" } else { "" };
    Some(format!("{}{mark}", kernel.threads?))
}

/// At full occupancy nothing is worth naming.
fn limiters(kernel: &Kernel) -> Option<String> {
    let limiting = kernel.limiters.iter().flatten().filter(|_| kernel.occupancy < Some(1.0));
    Some(limiting.map(ToString::to_string).collect::<Vec<_>>().join(", "))
}

/// Columns with nothing to say are left out.
fn table(rows: &[Row<'_>]) -> String {
    let says_something = |column: &&Column| {
        rows.iter().any(|(kernel, _)| (column.cell)(kernel).is_some_and(|cell| !cell.is_empty()))
    };
    let columns: Vec<&Column> = COLUMNS.iter().filter(says_something).collect();
    let has_several_files = rows.iter().any(|(kernel, _)| kernel.file != rows[0].0.file);

    let titles = columns.iter().map(|column| column.title);
    let header: Vec<&str> =
        ["kernel"].into_iter().chain(titles).chain(has_several_files.then_some("file")).collect();
    let numbers: Vec<usize> = (1..=columns.len()).filter(|index| columns[index - 1].is_number).collect();
    let names = Labels::of(rows.iter().map(|(kernel, _)| &*kernel.name));
    let cells = |&(kernel, instances): &Row<'_>| {
        let others = if instances > 1 { format!(" +{}", instances - 1) } else { String::new() };
        let figures = columns.iter().map(|column| (column.cell)(kernel).unwrap_or_else(|| UNKNOWN.into()));
        let name = format!("{}{others}", &names[&kernel.name]);
        [name].into_iter().chain(figures).chain(has_several_files.then(|| kernel.file.clone())).collect()
    };
    output::table(&header, &numbers, rows.iter().map(cells))
}

/// The most serious first. Kernels with the same finding share a line.
fn findings(report: &Report, all: bool) -> String {
    let of_files = report.findings.iter().map(|finding| (finding, None));
    let of_kernels = report
        .kernels
        .iter()
        .flat_map(|kernel| kernel.findings.iter().map(move |finding| (finding, Some(kernel))));
    let findings = of_files.chain(of_kernels);
    let mut groups = grouped(findings.clone().map(|found| (found.0, found)));
    if groups.is_empty() {
        return String::new();
    }
    if !all && groups.len() > MAX_FINDINGS {
        groups = grouped(findings.map(|found| ((found.0.rule, found.0.severity), found)));
    }
    groups.sort_by_key(|group| Reverse(group[0].0.severity));
    let shown = report.kernels.iter().take(if all { usize::MAX } else { MAX_ROWS });
    let names =
        Labels::of(groups.iter().filter_map(|group| group[0].1).chain(shown).map(|kernel| &*kernel.name));
    lines(groups.iter().map(|group| finding_line(group, &names)))
}

fn finding_line(group: &[(&Finding, Option<&Kernel>)], names: &Labels) -> String {
    let (finding, first) = group[0];
    let severity = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        _ => "note",
    };
    let (same, similar) = match group.len() - 1 {
        0 => Default::default(),
        others if group.iter().all(|(other, _)| *other == finding) => {
            (format!(" and {others} more"), String::new())
        }
        others => (String::new(), format!(" (--all shows {others} more like this.)")),
    };
    let subject = first.map(|kernel| {
        let arch = kernel.arch.map(|arch| format!(" ({arch})")).unwrap_or_default();
        format!("{}{arch}{same}: ", &names[&kernel.name])
    });
    format!("{severity}: {}{}{similar}", subject.unwrap_or_default(), finding.message)
}

fn assumptions(rows: &[Row<'_>]) -> Vec<String> {
    let any = |test: fn(&Kernel) -> bool| rows.iter().any(|(kernel, _)| test(kernel));
    let mut notes = Vec::new();
    if any(|kernel| kernel.threads_from == Some(ThreadsFrom::Assumed)) {
        notes.push(format!("* The block size is assumed: {ASSUMED_THREADS}, or the largest that fits. Give yours with --threads."));
    }
    if any(|kernel| kernel.threads_from == Some(ThreadsFrom::Bound)) {
        notes
            .push("A kernel with launch bounds is assumed to run with as many threads as they allow.".into());
    }
    let mut calculated = rows.iter().filter(|(kernel, _)| kernel.occupancy.is_some());
    let elsewhere =
        calculated.find(|(kernel, _)| kernel.occupancy_arch != kernel.arch.map(|arch| arch.plain()));
    let device = elsewhere.and_then(|(kernel, _)| kernel.occupancy_arch).map(|arch| format!(" for {arch}"));
    if any(|kernel| kernel.occupancy.is_some()) {
        let lacks_dynamic = any(|kernel| kernel.dynamic_shared_bytes.is_none());
        let without = if lacks_dynamic { ", without dynamic shared memory" } else { "" };
        notes.push(format!(
            "Occupancy is calculated{}{without}. More is not always faster.",
            device.unwrap_or_default()
        ));
    }
    if any(|kernel| kernel.origin == Origin::Compiled) {
        notes.push(
            "Compiled for this report. Another --arch, toolkit or set of flags gives other figures.".into(),
        );
    }
    notes
}
