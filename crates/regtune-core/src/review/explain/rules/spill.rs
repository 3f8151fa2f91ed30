//! Values that did not fit into the registers.

use super::{Context, Finding, Rule, Severity, WHOLE_LINE};
use crate::code::ptxas_options::MAX_REGISTERS;
use crate::plural::count;
use crate::tuning::settings::Limit;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Default)]
struct Spills {
    loop_depth: u32,
    stores: usize,
    loads: usize,
}

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let mut by_line: BTreeMap<_, Spills> = BTreeMap::new();
    let (mut stored, mut loaded) = (0, 0);
    for (at, instruction) in context.located.code.instructions.iter().enumerate() {
        // Spills to shared memory are there because the user asked.
        if instruction.is_spill && matches!(instruction.name(), "STL" | "LDL") {
            let line = by_line.entry(context.located.place(at)).or_default();
            line.loop_depth = line.loop_depth.max(instruction.loop_depth);
            let (instructions, bytes) = if instruction.is_load() {
                (&mut line.loads, &mut loaded)
            } else {
                (&mut line.stores, &mut stored)
            };
            *instructions += 1;
            *bytes += instruction.access_bytes();
        }
    }
    let mut lines = Vec::from_iter(by_line);
    lines.sort_by_key(|(_, spills)| Reverse((spills.loop_depth, spills.stores + spills.loads)));
    let Some((_, worst)) = lines.first() else { return Vec::new() };

    let depth = |depth| if depth == 0 { "outside loops".into() } else { format!("at loop depth {depth}") };
    let message = format!(
        "{stored} bytes of spill stores and {loaded} of spill loads, {}{}",
        if worst.loop_depth == 0 { "all " } else { "the deepest " },
        depth(worst.loop_depth)
    );
    let sites = lines.iter().map(|(place, Spills { loop_depth, stores, loads })| {
        let label =
            format!("{} and {} {}", count(*stores, "store"), count(*loads, "load"), depth(*loop_depth));
        context.site(*place, WHOLE_LINE).label(label)
    });
    let finding = Finding::new(Rule::Spill, Severity::Warning, message, sites);
    let registers = context.subject.kernel.registers;
    vec![match limit(context) {
        Some(limit) if context.row.register_cap.is_some_and(|cap| registers + 8 > cap) => finding
            .cause(format!("{limit} allows {registers} registers, and more values than that are live."))
            .fix("loosen the cap, or keep fewer values live at the peak. Spills can be worth their occupancy: `regtune tune` measures it.")
            .effect(context.effect_of_settings("without the cap", &Limit::Removed.into())),
        _ if registers >= 248 => finding
            .cause("more values are live than the 255 registers that a thread can have.")
            .fix("keep fewer values live at the peak: unroll less, give each thread a smaller tile, or split the kernel."),
        _ => finding
            .cause(format!("ptxas chose to stay at {registers} registers, or saves them around a call."))
            .fix("allow more registers with __maxnreg__ or __launch_bounds__(threads, 1). `regtune tune` measures whether that pays.")
            .effect(context.effect_of_settings("with __maxnreg__(255)", &Limit::MaxRegisters(255).into())),
    }]
}

/// What caps the registers, as the user wrote it.
fn limit(context: &Context) -> Option<String> {
    let row = context.row;
    let attribute = context.body().and_then(|body| body.function.bounds.max_registers);
    let option = || MAX_REGISTERS.take_from(&mut context.subject.ptxas_options.to_vec());
    Some(match (attribute, row.max_threads, row.min_blocks) {
        (Some(cap), ..) => format!("__maxnreg__({cap})"),
        (_, Some(threads), Some(blocks)) => format!("__launch_bounds__({threads}, {blocks})"),
        (_, Some(_), None) => "its __launch_bounds__".into(),
        _ => option().or(row.register_cap.map(|_| "its register cap".into()))?,
    })
}
