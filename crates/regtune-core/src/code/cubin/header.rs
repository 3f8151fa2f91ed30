//! What a cubin says about how it was built. ABI 7 has it in the ELF header, ABI 8 in a note.

use super::attributes;
use super::elf::Elf;
use crate::code::bytes::{ReadError, Span};
use crate::hardware::arch::Arch;

const FIRST_ABI_WITH_NOTES: u8 = 8;
const ABI_7_FLAG_SUFFIX_A: u32 = 0x800;
const ABI_8_FLAG_SUFFIX_A: u32 = 0x8;
const NOTE_TOOL: u32 = 2000;
/// After the note's header and name comes a word with its version and the target of the PTX.
const CUDA_NOTE_TARGET: u64 = 24;
/// The first toolkit, as in `e_version`, that marks spill instructions.
const FIRST_TO_MARK_SPILLS: u32 = 126;

pub struct Build {
    pub arch: Arch,
    pub ptx_target: Option<Arch>,
    pub toolkit_version: Option<String>,
    pub ptxas_options: Option<String>,
    pub marks_spills: bool,
}

struct ToolNote {
    tool: String,
    version: String,
    options: String,
}

pub fn read(elf: &Elf<'_>) -> Result<Build, ReadError> {
    let notes = tool_notes(elf.section(".note.nv.tkinfo").map(|notes| notes.data).unwrap_or_default())?;
    let note = notes.iter().find(|note| note.tool == "ptxas");
    let noted_version = note.or(notes.first()).and_then(|note| note.version.rsplit_once(", V"));
    let header_version = (elf.version >= 10).then(|| format!("{}.{}", elf.version / 10, elf.version % 10));
    let is_abi_8 = elf.abi_version >= FIRST_ABI_WITH_NOTES;
    let (number, flag_a) =
        if is_abi_8 { (elf.flags >> 8, ABI_8_FLAG_SUFFIX_A) } else { (elf.flags, ABI_7_FLAG_SUFFIX_A) };
    let arch = Arch::from_number(number & 0xff);

    let compatibility = attributes::read(elf.section(".nv.compat"))?;
    let specific =
        compatibility.iter().any(|found| found.id == attributes::ARCH_SPECIFIC && found.value == 1);
    let family_target = format!("{arch}f");
    let suffix = if arch.major() >= 9 && (specific || elf.flags & flag_a != 0) {
        Some('a')
    } else {
        notes.iter().any(|note| note.options.split(' ').any(|word| word == family_target)).then_some('f')
    };
    let ptx_target = match elf.section(".note.nv.cuinfo") {
        Some(note) => note.data.u32(CUDA_NOTE_TARGET).ok().map(|word| word >> 16),
        None if is_abi_8 => None,
        None => Some(elf.flags >> 16 & 0xff),
    };
    Ok(Build {
        arch: arch.with_suffix(suffix),
        ptx_target: ptx_target.filter(|&number| number > 0).map(Arch::from_number),
        toolkit_version: noted_version.map(|(_, version)| version.to_owned()).or(header_version),
        ptxas_options: note.map(|note| note.options.trim().to_owned()),
        marks_spills: is_abi_8 || elf.version >= FIRST_TO_MARK_SPILLS,
    })
}

fn tool_notes(mut rest: Span<'_>) -> Result<Vec<ToolNote>, ReadError> {
    let mut notes = Vec::new();
    while rest.len() > 0 {
        let body_start = 12 + u64::from(rest.u32(0)?).next_multiple_of(4);
        let body = rest.part(body_start, rest.u32(4)?.into(), "a note")?;
        if rest.u32(8)? == NOTE_TOOL {
            // A version, then the places of: object name, tool, tool version, branch, options.
            let text = |word: u64| Ok::<_, ReadError>(body.after(24 + body.u32(word * 4)? as usize).text());
            notes.push(ToolNote { tool: text(2)?, version: text(3)?, options: text(5)? });
        }
        rest = rest.after(body_start as usize + body.len().next_multiple_of(4));
    }
    Ok(notes)
}
