//! Rewrites a kernel so that it notes which bytes it writes, and which it reads before that.
//!
//! A byte that is written and was not read first can be poisoned without changing the result. Each
//! 16 bytes of a buffer have a 32-bit cell: bit N says that byte N was read first, and bit 16 + N
//! that it was written. An access that is missed here (a bulk copy, say) can only lead to poison
//! that changes the original's result, which the replay checks for.

use super::instruction::integer;
use super::{Bounds, Edits, Function, Instruction, Module};

/// The variable that receives four u64: the address and length of the [`Region`] table for reads,
/// and then of that for writes.
pub const TABLE_VARIABLE: &str = "regtune_regions";

/// Start, end and address of the cells of one buffer. The table is sorted and not empty.
pub type Region = [u64; 3];

pub const BYTES_PER_CELL: u64 = 16;

const MARK: &str = include_str!("trace_mark.ptx");

/// Traces `functions`, which are the module's own. `registers` keeps a traced kernel launchable
/// wherever the original is.
pub fn traced(module: &Module, functions: &[&Function], registers: u32) -> String {
    let mut edits = Edits::of(module);
    edits.declare(MARK);
    for entry in functions.iter().filter(|function| function.is_entry) {
        edits.set_bounds(entry, Bounds { max_registers: Some(registers), ..Bounds::default() });
        edits.remove_shared_spilling(entry);
    }
    for instruction in functions.iter().flat_map(|function| module.instructions(function)) {
        if let Some(marks) = marks(&instruction) {
            edits.insert(instruction.span.start, marks);
        }
    }
    edits.apply()
}

fn marks(instruction: &Instruction) -> Option<String> {
    const READ: u32 = 0;
    const WRITE: u32 = 16;
    let is_async_copy = instruction.name() == "cp" && instruction.has("global") && !instruction.has("bulk");
    let (bytes, shifts): (u32, &[u32]) = match instruction.name() {
        "cp" if is_async_copy => (integer(instruction.operands().get(2)?)?.try_into().ok()?, &[READ]),
        // What is read through the read-only cache is not written at all.
        _ if !instruction.may_access_global() || instruction.has("nc") => return None,
        "ld" | "ldu" => (instruction.access_bytes()?, &[READ]),
        "st" => (instruction.access_bytes()?, &[WRITE]),
        _ => (instruction.access_bytes()?, &[READ, WRITE]),
    };
    let (base, offset) = instruction.addresses().last()?;
    let mut text = String::new();
    // The widest access is 32 bytes, or two cells.
    for (part, shift) in
        (0..bytes.min(32)).step_by(16).flat_map(|part| shifts.iter().map(move |shift| (part, shift)))
    {
        text += &format!(
            "{{ .reg .b64 regtune_address; mov.u64 regtune_address, {base}; \
             add.s64 regtune_address, regtune_address, {offset}; \
             {guard} call regtune_mark, (regtune_address, {mask}, {shift}); }}\n",
            offset = offset.wrapping_add(part.into()),
            guard = instruction.guard,
            mask = (1_u32 << bytes.min(16)) - 1,
        );
    }
    Some(text)
}
