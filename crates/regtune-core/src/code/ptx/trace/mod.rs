//! Rewrites a kernel so that it notes which bytes it writes, and which it reads before that.
//!
//! A byte that is written and was not read first can be poisoned without changing the result. Each
//! 16 bytes of a buffer have a 32-bit cell: bit N says that byte N was read first, and bit 16 + N
//! that it was written. A read that is missed here can only lead to poison that changes the
//! original's result, which the replay checks for.

mod bulk;

pub use bulk::{TENSORS_BYTES, TENSORS_VARIABLE, stored_tensors};

use super::facts::Body;
use super::instruction::integer;
use super::{Bounds, Edits, Function, Instruction, Module};

/// The variable that receives four u64: the address and length of the [`Region`] table for reads,
/// and then of that for writes.
pub const TABLE_VARIABLE: &str = "regtune_regions";

/// Start, end and address of the cells of one buffer. The table is sorted and not empty.
pub type Region = [u64; 3];

pub const BYTES_PER_CELL: u64 = 16;

const MARK: &str = include_str!("mark.ptx");

const READ: u32 = 0;
const WRITE: u32 = 16;

/// What a traced kernel notes.
#[derive(Clone, Copy)]
pub enum Noting {
    ReadsAndWrites,
    /// Only loads. One of a float sets the write bit of its first byte, and one of a double that of its
    /// second. Any other sets the read bits of its bytes.
    Floats,
}

/// Traces `functions`, which are the module's own. `registers` keeps a traced kernel launchable
/// wherever the original is.
pub fn traced(module: &Module, functions: &[&Function], registers: u32, noting: Noting) -> String {
    let mut edits = prepared(module, functions, registers, Reads::BeforeWrites);
    let mut instructions = functions.iter().flat_map(|function| module.instructions(function));
    let stores_tensors = instructions.any(|own| bulk::stores_tensor(&own));
    for body in functions.iter().map(|function| Body::of(module, function)) {
        for (at, instruction) in body.instructions.iter().enumerate() {
            let marks = match noting {
                // What is read through the read-only cache is not written at all. But the trial of a
                // tensor must leave it alone.
                Noting::ReadsAndWrites if instruction.has("nc") && !stores_tensors => None,
                Noting::ReadsAndWrites => marks(instruction),
                Noting::Floats => float_marks(&body, at),
            };
            if let Some(marks) = marks {
                edits.insert(instruction.span.start, marks);
            }
        }
    }
    edits.apply()
}

/// Which reads set the bits of their bytes.
pub(super) enum Reads {
    BeforeWrites,
    All,
}

/// Declares what marks call, and makes room for that.
pub(super) fn prepared<'a>(
    module: &'a Module,
    functions: &[&Function],
    registers: u32,
    reads: Reads,
) -> Edits<'a> {
    let mut edits = Edits::of(module);
    let mut instructions = functions.iter().flat_map(|function| module.instructions(function));
    let (hiding_writes, load) = match reads {
        Reads::BeforeWrites => ("0xffff", "ld.volatile.global"),
        // A stale cell then only sets a bit twice, so the L1 cache may serve it.
        Reads::All => ("0", "ld.global.ca"),
    };
    edits.declare(&MARK.replace("HIDING_WRITES", hiding_writes).replace("LOAD_CELL", load));
    if instructions.any(|own| bulk::marks(&own).is_some()) {
        edits.declare(bulk::FUNCTIONS);
    }
    for entry in functions.iter().filter(|function| function.is_entry) {
        edits.set_bounds(entry, Bounds { max_registers: Some(registers), ..Bounds::default() });
        edits.remove_shared_spilling(entry);
    }
    edits
}

/// The calls that note what an instruction reads and writes.
pub(super) fn marks(instruction: &Instruction) -> Option<String> {
    bulk::marks(instruction).or_else(|| access_marks(instruction))
}

fn float_marks(body: &Body, at: usize) -> Option<String> {
    let load =
        Some(&body.instructions[at]).filter(|own| own.may_access_global() && own.name().starts_with("ld"))?;
    let element = |(index, (bytes, is_float)): (u32, (u32, bool))| match is_float {
        true => mark(load, index * bytes, bytes / 4, WRITE),
        false => mark(load, index * bytes, (1 << bytes.min(16)) - 1, READ),
    };
    (0..).zip(body.loaded_elements(at)).map(element).collect()
}

fn access_marks(instruction: &Instruction) -> Option<String> {
    let is_async_copy = instruction.name() == "cp" && instruction.has("global") && !instruction.has("bulk");
    let (bytes, shifts): (u32, &[u32]) = match instruction.name() {
        "cp" if is_async_copy => (integer(instruction.operands().get(2)?)?.try_into().ok()?, &[READ]),
        _ if !instruction.may_access_global() => return None,
        "ld" | "ldu" => (instruction.access_bytes()?, &[READ]),
        "st" => (instruction.access_bytes()?, &[WRITE]),
        _ => (instruction.access_bytes()?, &[READ, WRITE]),
    };
    // The widest access is 32 bytes, or two cells.
    let parts =
        (0..bytes.min(32)).step_by(16).flat_map(|part| shifts.iter().map(move |&shift| (part, shift)));
    parts.map(|(part, shift)| mark(instruction, part, (1 << bytes.min(16)) - 1, shift)).collect()
}

/// Sets the bits of `mask` for the bytes from `part` of an access on.
fn mark(access: &Instruction, part: u32, mask: u32, shift: u32) -> Option<String> {
    let (base, offset) = access.addresses().last()?;
    let address = (base, offset.wrapping_add(part.into()));
    Some(call_with_address(access, "regtune_mark", address, &format!("{mask}, {shift}")))
}

/// Calls `function` whenever `access` runs, with the address and then the other arguments.
fn call_with_address(
    access: &Instruction,
    function: &str,
    (base, offset): (&str, i64),
    others: &str,
) -> String {
    format!(
        "{{ .reg .b64 regtune_address; mov.u64 regtune_address, {base}; \
         add.s64 regtune_address, regtune_address, {offset}; \
         {guard} call {function}, (regtune_address, {others}); }}\n",
        guard = access.guard,
    )
}
