//! Where host files keep their fatbin containers.

use super::payload::Payload;
use super::{Found, Image, ImageKind, container};
use crate::code::bytes::{ReadError, Span};
use crate::code::cubin;
use object::read::archive::ArchiveFile;
use object::{FileKind, Object, ObjectKind, ObjectSection, ReadCache};
use std::io::{Read, Seek};

const COFF_OPTIONAL_HEADER_SIZE: u64 = 16;
const ARCHIVE_MAGICS: [&[u8]; 2] = [b"!<arch>\n", b"!<thin>\n"];

pub fn is_host_file(file: &[u8]) -> bool {
    is_archive(file) || is_object(file)
}

/// Whether a program or shared library has fatbins. Only its headers are read, since it may be very large.
pub fn has_section(file: impl Read + Seek) -> bool {
    object::File::parse(&ReadCache::new(file)).is_ok_and(|own| own.section_by_name(".nv_fatbin").is_some())
}

fn is_archive(file: &[u8]) -> bool {
    ARCHIVE_MAGICS.iter().any(|magic| file.starts_with(magic))
}

fn is_object(file: &[u8]) -> bool {
    match FileKind::parse(file) {
        Ok(FileKind::Pe32 | FileKind::Pe64 | FileKind::MachO32 | FileKind::MachO64 | FileKind::CoffBig) => {
            true
        }
        // Only two bytes identify COFF, but an object also states that it has no optional header.
        Ok(FileKind::Coff) => Span::whole(file).u16(COFF_OPTIONAL_HEADER_SIZE) == Ok(0),
        _ => file.starts_with(b"\x7fELF"),
    }
}

pub fn read_file<'a>(file: Span<'a>, found: &mut Found<'a>) -> Result<(), ReadError> {
    if !is_archive(file.bytes) {
        return read_member(file, found);
    }
    let mut position = file;
    let corrupt = |at: Span<'_>, error| at.error(format!("truncated or corrupt archive: {error}"));
    let archive = ArchiveFile::parse(file.bytes).map_err(|error| corrupt(position, error))?;
    if archive.is_thin() {
        return Err(file.error("a thin archive holds no code; give the object files that it lists"));
    }
    for member in archive.members() {
        let (start, length) = member.map_err(|error| corrupt(position, error))?.file_range();
        let member = file.part(start, length, "an archive member")?;
        if member.offset < position.offset {
            return Err(member.error("corrupt archive: members overlap"));
        }
        read_member(member, found)?;
        position = file.after(member.offset + member.len());
    }
    Ok(())
}

fn read_member<'a>(file: Span<'a>, found: &mut Found<'a>) -> Result<(), ReadError> {
    if cubin::is_cubin(file.bytes) {
        let in_file =
            |error: ReadError| ReadError { offset: error.offset.saturating_add(file.offset), ..error };
        found.add_container(vec![Image {
            kind: ImageKind::Cubin,
            arch: cubin::architecture(file.bytes).map_err(in_file)?,
            ptxas_options: String::new(),
            container: 0,
            offset: file.offset,
            in_fatbin_section: true,
            already_linked: false,
            payload: Payload::Plain(file),
        }])
    } else if file.bytes.starts_with(&container::MAGIC[..4]) {
        read_section(file, false, found)
    } else if is_object(file.bytes) {
        read_object(file, found)
    } else {
        scan(file, found)
    }
}

fn read_object<'a>(file: Span<'a>, found: &mut Found<'a>) -> Result<(), ReadError> {
    let object = object::File::parse(file.bytes).map_err(|error| cubin::elf_error(file, error))?;
    let mut sections = Vec::new();
    for section in object.sections() {
        // Windows executables cut names to eight characters.
        let before_linking = match section.name_bytes() {
            Ok(b".nv_fatbin" | b".nv_fatb" | b"__nv_fatbin") => false,
            Ok(b"__nv_relfatbin" | b"__nv_rel") => true,
            _ => continue,
        };
        if let Some((start, length)) = section.file_range().filter(|&(_, length)| length > 0) {
            sections.push((file.part(start, length, "the fatbin section")?, before_linking));
        }
    }
    sections.sort_by_key(|(section, _)| section.offset);
    let linked = object.kind() != ObjectKind::Relocatable && sections.iter().any(|(_, before)| !before);
    let mut rest = file;
    for (section, before_linking) in sections {
        let Some(gap) = section.offset.checked_sub(rest.offset) else {
            return Err(section.error("corrupt: fatbin sections overlap"));
        };
        scan(Span { bytes: &rest.bytes[..gap], ..rest }, found)?;
        read_section(section, linked && before_linking, found)?;
        rest = rest.after(gap + section.len());
    }
    scan(rest, found)
}

/// Reads containers that lie back to back. `superseded` means that their cubins were linked into others.
fn read_section<'a>(mut rest: Span<'a>, superseded: bool, found: &mut Found<'a>) -> Result<(), ReadError> {
    while let Some(padding) = rest.bytes.iter().position(|&byte| byte != 0) {
        let (entries, after) = container::split(rest.after(padding))?;
        let mut images = container::images(entries)?;
        images.retain(|image| !(superseded && image.kind == ImageKind::Cubin));
        images.iter_mut().for_each(|image| image.already_linked = superseded);
        found.add_container(images)?;
        rest = after;
    }
    Ok(())
}

/// Finds containers among other data, as libraries that load their own kernels keep them.
fn scan<'a>(mut rest: Span<'a>, found: &mut Found<'a>) -> Result<(), ReadError> {
    let finder = memchr::memmem::Finder::new(&container::MAGIC);
    while let Some(start) = finder.find(rest.bytes) {
        let candidate = rest.after(start);
        // Code that handles fatbins holds the magic number too, so what does not parse is not an error.
        rest = match container::split(candidate).map(|(entries, after)| (container::images(entries), after)) {
            Ok((Ok(mut images), after)) => {
                images.iter_mut().for_each(|image| image.in_fatbin_section = false);
                found.add_container(images)?;
                after
            }
            Ok((Err(_), after)) => after,
            Err(_) => candidate.after(container::MAGIC.len()),
        };
    }
    Ok(())
}
