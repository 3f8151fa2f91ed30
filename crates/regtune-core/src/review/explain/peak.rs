//! What fills the registers at the peak, and why more are allocated than are ever live.

use super::located::LocatedCode;
use super::report::{Gap, Peak, ValueKind, Values};
use super::sources::Sources;
use crate::code::cubin::lines::Place;
use crate::code::sass::{self, Code};
use crate::hardware::arch::{Limits, WARP_SIZE};
use std::collections::{BTreeMap, BTreeSet};

const STACK_POINTER: usize = 1;

pub(super) fn describe(located: &LocatedCode, peak: usize, sources: &Sources) -> Peak {
    let code = located.code;
    let instruction = &code.instructions[peak];
    let mut groups: BTreeMap<_, (u32, BTreeSet<&Place>)> = BTreeMap::new();
    for register in instruction.occupied() {
        let maker = code.maker(peak, register);
        let user = code.next_user(peak, register);
        let kind = kind(code, peak, register, maker, user);
        let is_value = !matches!(kind, ValueKind::StackPointer | ValueKind::CallScratch);
        let place = |at: Option<usize>| place_seen_from(located, peak, at.filter(|_| is_value)?);
        let (registers, users) = groups.entry((kind, place(maker))).or_default();
        *registers += 1;
        users.extend(place(user));
    }
    let values = groups.into_iter().map(|((kind, made_at), (registers, users))| Values {
        registers,
        kind,
        made_at: made_at.cloned(),
        text: made_at.and_then(|place| sources.text(place)).map(String::from),
        next_used_at: users.into_iter().cloned().collect(),
    });
    let mut values: Vec<Values> = values.collect();
    values.sort_by_key(|values| std::cmp::Reverse(values.registers));

    let frames = &located.frames[peak];
    // The calls by which a library reaches the user's code are the same for all of its lines.
    let outermost = frames.iter().rposition(|frame| !located.library.holds(&frame.place));
    let frames = &frames[..outermost.map_or(frames.len(), |at| at + 1)];
    Peak {
        place: located.place(peak).cloned(),
        called_from: frames
            .iter()
            .skip(located.library.own_frame(frames) + 1)
            .map(|frame| frame.place.clone())
            .collect(),
        helper: Some(code.routine_of(peak).name.clone()).filter(|name| sass::is_helper(name)),
        offset: instruction.offset,
        instruction: format!("{} {}", instruction.opcode, instruction.operands).trim_end().into(),
        loop_depth: instruction.loop_depth,
        values,
    }
}

fn kind(code: &Code, peak: usize, register: usize, maker: Option<usize>, user: Option<usize>) -> ValueKind {
    // Code without a stack may use R1 like any other register.
    let sets_up_stack =
        code.instructions.iter().take(4).any(|first| first.operands.starts_with("R1, c[0x0]"));
    match maker.map(|at| &code.instructions[at]) {
        _ if register == STACK_POINTER && sets_up_stack => ValueKind::StackPointer,
        _ if code.is_call_scratch(peak, register) => ValueKind::CallScratch,
        None if code.instructions[peak].name() == "CALL" && user == Some(peak) => ValueKind::CallScratch,
        None => ValueKind::Elsewhere,
        Some(maker) if maker.is_spill => ValueKind::Refilled,
        Some(maker) if maker.name() == "LDC" => ValueKind::Constant,
        Some(maker) if maker.is_load() => ValueKind::Loaded,
        Some(_) if user.is_some_and(|at| code.instructions[at].addresses_with(register)) => {
            ValueKind::Address
        }
        Some(_) => ValueKind::Computed,
    }
}

/// An instruction's line in the innermost call that it shares with the peak. Its own line may be
/// in a small function that is inlined everywhere, and its outermost may be the whole kernel.
fn place_seen_from<'a>(located: &LocatedCode<'a>, peak: usize, at: usize) -> Option<&'a Place> {
    let frames = &located.frames[at][located.library.own_frame(&located.frames[at])..];
    let shared =
        frames.iter().rev().zip(located.frames[peak].iter().rev()).take_while(|(own, peak)| own == peak);
    frames.iter().rev().nth(shared.count()).or(frames.first()).map(|frame| &frame.place)
}

pub(super) fn gap(code: &Code, peak_live: u32, registers: u32, limits: Option<&Limits>) -> Gap {
    let span = code.register_span().min(registers).max(peak_live);
    let unit =
        limits.filter(|limits| !limits.allocates_registers_per_block).map(|limits| limits.register_unit);
    Gap {
        unpacked: span - peak_live,
        reserved: registers.saturating_sub(span),
        rounding: unit
            .and_then(|unit| Some(registers.checked_next_multiple_of(unit / WARP_SIZE)? - registers)),
    }
}
