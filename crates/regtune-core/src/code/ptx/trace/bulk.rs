//! Accesses that move many bytes in one instruction: matrices, bulk copies and tensors.
//!
//! A tensor map does not show which bytes a copy reaches. So only the start of each tensor is noted,
//! and the replay finds the rest by trial.

use super::{READ, WRITE, call_with_address};
use crate::code::ptx::Instruction;
use std::ops::Range;

pub(super) const FUNCTIONS: &str = include_str!("bulk.ptx");

/// The starts of the tensors that are read, and then of those that are written. Free slots are 0.
pub const TENSORS_VARIABLE: &str = "regtune_tensors";
pub const TENSORS_BYTES: u64 = 1024;

pub(super) fn marks(instruction: &Instruction) -> Option<String> {
    match instruction.name() {
        "wmma" if !instruction.has("shared") => matrix_marks(instruction),
        "cp" if instruction.has("bulk") && instruction.has("global") && !instruction.has("prefetch") => {
            copy_marks(instruction)
        }
        _ => None,
    }
}

pub(super) fn stores_tensor(instruction: &Instruction) -> bool {
    instruction.has("tensor") && leads_to_global(instruction)
}

/// A copy names the space of its destination first.
fn leads_to_global(copy: &Instruction) -> bool {
    copy.modifiers().find(|own| matches!(*own, "global" | "shared")) == Some("global")
}

fn copy_marks(copy: &Instruction) -> Option<String> {
    let (operands, is_outward) = (copy.operands(), leads_to_global(copy));
    let side = usize::from(!is_outward);
    let shifts: &[u32] = match (is_outward, copy.has("reduce")) {
        (false, _) => &[READ],
        (true, false) => &[WRITE],
        (true, true) => &[READ, WRITE],
    };
    if copy.has("tensor") {
        let map = operands.get(side)?.strip_prefix('[')?.split(',').next()?.trim();
        let half = if shifts == [WRITE] { TENSORS_BYTES / 2 } else { 0 };
        return Some(call_with_address(copy, "regtune_note_tensor", (map, 0), &half.to_string()));
    }
    let (address, bytes) = (copy.addresses().nth(side)?, operands.get(2)?);
    let mark = |shift| call_with_address(copy, "regtune_mark_range", address, &format!("{bytes}, {shift}"));
    Some(shifts.iter().map(mark).collect())
}

fn matrix_marks(access: &Instruction) -> Option<String> {
    let [m, n, k] = access.modifiers().find_map(matrix_shape)?;
    let (height, width) = match access.modifiers().nth(1)? {
        "a" => (m, k),
        "b" => (k, n),
        "c" | "d" => (m, n),
        _ => return None,
    };
    // A column-major matrix lies in memory as its transpose would.
    let (rows, length) = if access.has("col") { (width, height) } else { (height, width) };
    let bits: u32 = access.modifiers().last()?.trim_start_matches(char::is_alphabetic).parse().ok()?;
    let stride = access.operands().get(2).map_or(length.to_string(), |own| (*own).into());
    let (row_bytes, shift) = (length * bits / 8, if access.has("store") { WRITE } else { READ });
    let arguments = format!("{stride}, {bits}, {rows}, {row_bytes}, {shift}");
    Some(call_with_address(access, "regtune_mark_matrix", access.addresses().next()?, &arguments))
}

/// From `m16n16k16` and the like.
fn matrix_shape(modifier: &str) -> Option<[u32; 3]> {
    let sides =
        modifier.strip_prefix('m')?.split(['n', 'k']).map(|side| side.parse::<u8>().ok().map(u32::from));
    sides.collect::<Option<Vec<u32>>>()?.try_into().ok()
}

/// The addresses that stores through tensor maps may reach, from the contents of [`TENSORS_VARIABLE`].
/// A tensor is taken to end where the next begins. One that is also read is left out.
pub fn stored_tensors(table: &[u8], allocations: &[Range<u64>]) -> Vec<Range<u64>> {
    let starts = Vec::from_iter(table.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
    let (read, written) = starts.split_at(starts.len() / 2);
    let extent = |&start: &u64| {
        let allocation = allocations.iter().find(|own| own.contains(&start))?;
        let later = starts.iter().copied().filter(|&other| other > start);
        Some(start..later.fold(allocation.end, u64::min))
    };
    written.iter().filter(|start| !read.contains(start)).filter_map(extent).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::ptx::instruction::{Statement, statements};

    fn call_for(code: &str) -> String {
        let Some(Statement::Instruction(instruction)) = statements(code, 0..code.len()).next() else {
            panic!()
        };
        let marks = marks(&instruction).unwrap_or_default();
        let base = marks.split("mov.u64 regtune_address, ").nth(1).and_then(|rest| rest.split(';').next());
        let calls = marks.split("call regtune_").skip(1).map(|call| call.split(';').next().unwrap());
        Vec::from_iter(calls).join(" ").replace("regtune_address", base.unwrap_or_default())
    }

    #[test]
    fn each_access_is_noted_with_its_extent() {
        for (code, call) in [
            (
                "wmma.store.d.sync.aligned.row.m32n8k16.global.f32 [%rd1], {%f1, %f2}, %r3;",
                "mark_matrix, (%rd1, %r3, 32, 32, 32, 16)",
            ),
            (
                "wmma.load.a.sync.aligned.col.m32n8k16.bf16 {%r1}, [%rd1];",
                "mark_matrix, (%rd1, 32, 16, 16, 64, 0)",
            ),
            (
                "wmma.load.b.sync.aligned.col.m8n8k128.global.b1 {%r1}, [%rd1], 256;",
                "mark_matrix, (%rd1, 256, 1, 8, 16, 0)",
            ),
            ("wmma.load.c.sync.aligned.row.m16n16k16.shared.f32 {%f1}, [%r1], %r2;", ""),
            ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {%f1}, {%r1}, {%r2}, {%f2};", ""),
            (
                "cp.async.bulk.global.shared::cta.bulk_group [%rd1], [%r1], %r2;",
                "mark_range, (%rd1, %r2, 16)",
            ),
            (
                "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r1], [%rd2], 64, [%r2];",
                "mark_range, (%rd2, 64, 0)",
            ),
            (
                "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%rd1], [%r1], 32;",
                "mark_range, (%rd1, 32, 0) mark_range, (%rd1, 32, 16)",
            ),
            (
                "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd1, {%r1, %r2}], [%r3];",
                "note_tensor, (%rd1, 512)",
            ),
            (
                "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%r1], [%rd2, {%r2}], [%r3];",
                "note_tensor, (%rd2, 0)",
            ),
            ("cp.async.bulk.prefetch.L2.global [%rd1], 64;", ""),
            ("cp.async.bulk.commit_group;", ""),
        ] {
            assert_eq!(call_for(code), call, "{code}");
        }
    }

    #[test]
    fn a_stored_tensor_ends_at_the_next_or_with_its_allocation() {
        let table = [[300_u64, 700, 0, 0], [100, 400, 700, 5000]].concat();
        let table = Vec::from_iter(table.into_iter().flat_map(u64::to_le_bytes));
        assert_eq!(stored_tensors(&table, &[100..500, 600..900]), [100..300, 400..500]);
    }
}
