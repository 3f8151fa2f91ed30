//! Recovers the spill bytes that `ptxas -v` prints, from the instructions that ptxas marks as spills.

use crate::bytes::{ReadError, Span};
use std::ops::Range;

const ANNOTATION_SPILL: u32 = 1;

const OPCODE_MASK: u128 = 0xfff;
const STORE_LOCAL: u128 = 0x387;
const LOAD_LOCAL: u128 = 0x983;
const STORE_SHARED: u128 = 0x388;
const LOAD_SHARED: u128 = 0x984;
const WIDTH_SHIFT: u32 = 73;
/// By the three width bits: unsigned and signed bytes and halves, then words.
const WIDTHS: [u32; 7] = [1, 1, 2, 2, 4, 8, 16];

#[derive(Clone, Copy, Default)]
pub struct Spills {
    pub store_bytes: u32,
    pub load_bytes: u32,
}

/// Adds up the spills to local memory within `own`, the kernel's code without its callees'.
/// Gives None if an instruction is not understood, because a partial sum would be a wrong one.
pub fn count(annotations: &[Span<'_>], code: Span<'_>, own: Range<u64>) -> Result<Option<Spills>, ReadError> {
    let mut spills = Spills::default();
    for list in annotations {
        for at in (0..list.len() as u64).step_by(8) {
            if list.u32(at)? != ANNOTATION_SPILL {
                // Other kinds may have another size, so the rest cannot be found.
                return Ok(None);
            }
            let offset = list.u32(at + 4)?.into();
            if !own.contains(&offset) {
                continue;
            }
            let instruction = u128::from_le_bytes(code.array(offset)?);
            let Some(&width) = WIDTHS.get((instruction >> WIDTH_SHIFT) as usize & 7) else { return Ok(None) };
            match instruction & OPCODE_MASK {
                STORE_LOCAL => spills.store_bytes = spills.store_bytes.saturating_add(width),
                LOAD_LOCAL => spills.load_bytes = spills.load_bytes.saturating_add(width),
                STORE_SHARED | LOAD_SHARED => {}
                _ => return Ok(None),
            }
        }
    }
    Ok(Some(spills))
}
