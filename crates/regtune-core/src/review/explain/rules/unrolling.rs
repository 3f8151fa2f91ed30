//! A loop whose unrolled copies hold a large part of the registers with their loads.

use super::{Context, Finding, Place, Rule, Severity};
use crate::hardware::occupancy::Limiter;
use std::collections::{BTreeMap, BTreeSet};

const LEAST_REGISTERS: usize = 24;
const LEAST_LOADS: usize = 8;

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let is_limited = context.row.limiters.as_deref() == Some(&[Limiter::Registers]);
    Vec::from_iter(is_limited.then(|| finding(context)).flatten())
}

fn finding(context: &Context) -> Option<Finding> {
    let (located, code) = (context.located, context.located.code);
    let peak = code.peak()?;
    // A value that leaves its loop belongs to an array in registers, which needs the unrolling.
    let load_within_loop = |register| {
        let load = code
            .maker(peak, register)
            .filter(|&at| code.instructions[at].is_load() && !code.instructions[at].is_spill)?;
        let (made, used) = (located.place(load)?, located.place(code.next_user(peak, register)?)?);
        let lines = context.subject.sources.loop_around(made)?;
        let head = Place { file: made.file.clone(), line: *lines.start() };
        (used.file == made.file && lines.contains(&used.line)).then_some((head, load))
    };
    let mut loops: BTreeMap<Place, Vec<usize>> = BTreeMap::new();
    for (head, load) in code.instructions[peak].occupied().filter_map(load_within_loop) {
        loops.entry(head).or_default().push(load);
    }
    let (head, loads) = loops.into_iter().max_by_key(|(_, loads)| loads.len())?;
    let (registers, live) = (loads.len(), code.instructions[peak].live_registers as usize);
    let loads = BTreeSet::from_iter(loads);

    // Copies outnumber the subscripts that the source has; a long body without unrolling does not.
    let lines = context.subject.sources.loop_around(&head)?;
    let text = lines.filter_map(|line| context.subject.sources.text(&Place { line, ..head.clone() }));
    let subscripts: usize = text.map(|text| text.matches('[').count()).sum();
    if registers < LEAST_REGISTERS.max(live / 3) || loads.len() < LEAST_LOADS.max(4 * subscripts) {
        return None;
    }
    let message = format!("this unrolled loop holds {registers} of the {live} registers at the peak");
    let finding = Finding::new(
        Rule::HeavyUnrolling,
        Severity::Note,
        message,
        [context.site(Some(&head), r"\bfor\b")],
    )
    .cause(format!("{} of its loads are started before their values are used.", loads.len()))
    .fix("try #pragma unroll 4. Early loads also hide latency: `regtune tune` measures which is faster.");
    Some(finding)
}
