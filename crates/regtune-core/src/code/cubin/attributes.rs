//! The records in `.nv.info` sections. NVIDIA does not document them, so unknown ones are skipped.

use super::elf::Section;
use crate::code::bytes::{ReadError, Span};

pub const MAX_THREADS: u8 = 0x05;
pub const REQUIRED_THREADS: u8 = 0x10;
pub const FRAME_SIZE: u8 = 0x11;
pub const STACK_SIZE: u8 = 0x12;
pub const REGISTER_CAP: u8 = 0x1b;
pub const REGISTERS: u8 = 0x2f;
pub const SHARED_SPILL_AREA: u8 = 0x32;
pub const BARRIERS: u8 = 0x4c;
pub const ANNOTATIONS: u8 = 0x55;
/// In `.nv.compat`: 1 for an `a` target.
pub const ARCH_SPECIFIC: u8 = 0x09;

const FORMAT_WITH_PAYLOAD: u8 = 4;

pub struct Attribute<'a> {
    pub id: u8,
    pub value: u16,
    pub payload: Span<'a>,
}

/// The records of a section, which may be absent.
pub fn read(section: Option<Section<'_>>) -> Result<Vec<Attribute<'_>>, ReadError> {
    let mut rest = section.map(|section| section.data).unwrap_or_default();
    let mut attributes = Vec::new();
    while rest.len() > 0 {
        let [format, id, low, high] = rest.array(0)?;
        let value = u16::from_le_bytes([low, high]);
        let length = if format == FORMAT_WITH_PAYLOAD { value } else { 0 };
        let payload = rest.part(4, length.into(), "an attribute")?;
        attributes.push(Attribute { id, value, payload });
        rest = rest.after(4 + payload.len());
    }
    Ok(attributes)
}
