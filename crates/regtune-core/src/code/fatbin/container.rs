//! The fatbin container. NVIDIA does not document it; the layout is as observed in CUDA 11 to 13.

use super::payload::{Codec, Compressed, Group, Payload};
use super::{Image, ImageKind};
use crate::code::bytes::{ReadError, Span};
use crate::hardware::arch::Arch;

/// The magic number, version 1 and a header size of 16. The size of the entries follows.
pub const MAGIC: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
const CONTAINER_HEADER_BYTES: u64 = 16;

/// Where the fields of an entry's header are.
mod field {
    pub const KIND: u64 = 0;
    /// Inside a group, this is the image's position in the decompressed data.
    pub const HEADER_SIZE: u64 = 4;
    pub const PADDED_SIZE: u64 = 8;
    pub const COMPRESSED_SIZE: u64 = 16;
    /// The place of an (offset, length) pair that locates the options.
    pub const OPTIONS: u64 = 20;
    pub const ARCH: u64 = 28;
    /// An (offset, length) pair.
    pub const SOURCE_NAME: u64 = 32;
    pub const FLAGS: u64 = 40;
    pub const UNCOMPRESSED_SIZE: u64 = 56;
    pub const GROUP_COUNT: u64 = 64;
    pub const GROUP_TABLE: usize = 72;
}

/// Entries from before compression end after their flags.
const SHORTEST_ENTRY_HEADER: u64 = 48;
const ENTRY_HEADER_BYTES: u64 = 64;

const KIND_GROUP: u16 = 0x100;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_SUFFIX_A: u64 = 0x10_0000;
const FLAG_SUFFIX_F: u64 = 0x20_0000;

/// The entries of the container that `start` begins with, and what follows it.
pub fn split(start: Span<'_>) -> Result<(Span<'_>, Span<'_>), ReadError> {
    let header = start.part(0, CONTAINER_HEADER_BYTES, "a fatbin header")?;
    if !header.bytes.starts_with(&MAGIC) {
        return Err(start.error("corrupt, or from before CUDA 4: expected a fatbin header"));
    }
    let entries = start.part(CONTAINER_HEADER_BYTES, header.u64(8)?, "the fatbin")?;
    Ok((entries, start.after(header.len() + entries.len())))
}

pub fn images(mut entries: Span<'_>) -> Result<Vec<Image<'_>>, ReadError> {
    let mut images = Vec::new();
    // Past the limit, the caller refuses the file.
    while entries.len() > 0 && images.len() <= super::MAX_IMAGES {
        let header_size = entries.u32(field::HEADER_SIZE)?.into();
        if header_size < SHORTEST_ENTRY_HEADER {
            return Err(entries.error(format!("corrupt: a fatbin entry's header has {header_size} bytes")));
        }
        let header = entries.part(0, header_size, "a fatbin entry's header")?;
        let stored = entries.part(header_size, header.u64(field::PADDED_SIZE)?, "a fatbin entry")?;
        match (header.u16(field::KIND)?, payload(header, stored)?) {
            (KIND_GROUP, payload) => read_group(header, &payload, &mut images)?,
            (_, payload) => images.push(image(header, payload)?),
        }
        entries = entries.after(header.len() + stored.len());
    }
    Ok(images)
}

fn payload<'a>(header: Span<'a>, stored: Span<'a>) -> Result<Payload<'a>, ReadError> {
    let codec = match header.u64(field::FLAGS)? {
        flags if flags & FLAG_ZSTD != 0 => Codec::Zstd,
        flags if flags & FLAG_LZ4 != 0 => Codec::Lz4,
        _ => return Ok(Payload::Plain(stored)),
    };
    let stored = stored.part(0, header.u32(field::COMPRESSED_SIZE)?.into(), "a compressed image")?;
    Ok(Payload::Compressed(Compressed { codec, stored, size: header.u64(field::UNCOMPRESSED_SIZE)? }))
}

fn image<'a>(header: Span<'a>, payload: Payload<'a>) -> Result<Image<'a>, ReadError> {
    let kind = match header.u16(field::KIND)? {
        1 => ImageKind::Ptx,
        2 => ImageKind::Cubin,
        8 => ImageKind::LtoIr,
        other => ImageKind::Unknown(other),
    };
    let suffix = match header.u64(field::FLAGS)? {
        flags if flags & FLAG_SUFFIX_A != 0 => Some('a'),
        flags if flags & FLAG_SUFFIX_F != 0 => Some('f'),
        _ => None,
    };
    let ptxas_options = match header.u32(field::OPTIONS)? {
        pair if pair != 0 && kind == ImageKind::Ptx => located(header, pair.into())?.text().trim().to_owned(),
        _ => String::new(),
    };
    let arch = Arch::from_number(header.u32(field::ARCH)?).with_suffix(suffix);
    Ok(Image {
        kind,
        arch,
        ptxas_options,
        container: 0,
        offset: header.offset,
        in_fatbin_section: true,
        already_linked: false,
        payload,
    })
}

/// The part of `header` that the (offset, length) pair at `pair` points to.
fn located(header: Span<'_>, pair: u64) -> Result<Span<'_>, ReadError> {
    header.part(header.u32(pair)?.into(), header.u32(pair + 4)?.into(), "a fatbin entry's text")
}

/// `nvcc --concat` compresses several images together, and lists their headers in the group's.
fn read_group<'a>(header: Span<'a>, all: &Payload<'a>, images: &mut Vec<Image<'a>>) -> Result<(), ReadError> {
    let Payload::Compressed(compressed) = *all else {
        return Err(header.error("corrupt: a group of images is not compressed"));
    };
    let group = Group::new(compressed);
    let mut previous_end = 0;
    let mut table = header.after(field::GROUP_TABLE);
    for _ in 0..header.u32(field::GROUP_COUNT)?.min(super::MAX_IMAGES as u32 + 1) {
        let inner = table.part(0, grouped_header_size(table)?, "a grouped entry's header")?;
        let start = u64::from(inner.u32(field::HEADER_SIZE)?);
        let end = start.saturating_add(inner.u64(field::PADDED_SIZE)?);
        if start != previous_end || end > compressed.size {
            return Err(inner.error("corrupt: the images of a group do not lie back to back within it"));
        }
        images.push(image(inner, Payload::Grouped(group.clone(), start as usize..end as usize))?);
        table = table.after(inner.len());
        previous_end = end;
    }
    Ok(())
}

/// A grouped header does not state its size. It ends after its last string and a NUL, padded to 8.
fn grouped_header_size(header: Span<'_>) -> Result<u64, ReadError> {
    let mut size = ENTRY_HEADER_BYTES;
    for pair in [field::SOURCE_NAME, header.u32(field::OPTIONS)?.into()] {
        if pair != 0 && header.u32(pair)? != 0 {
            let end = u64::from(header.u32(pair)?) + u64::from(header.u32(pair + 4)?);
            size = size.max((end + 1).next_multiple_of(8));
        }
    }
    Ok(size)
}
