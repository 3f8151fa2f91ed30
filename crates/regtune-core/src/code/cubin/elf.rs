//! The ELF layer of a cubin: its header, sections by name, and function symbols.

use crate::code::bytes::{ReadError, Span};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use std::collections::HashMap;

const CLASS_OFFSET: usize = 4;
const MACHINE_OFFSET: u64 = 18;
/// Set in `st_other` for a `__global__` function.
const ENTRY_FLAG: u8 = 0x10;

/// A linker adds a suffix for each of its inputs.
pub const EMBEDDED_PTX: &[u8] = b".nv_debug_ptx_txt";

pub struct Elf<'a> {
    pub abi_version: u8,
    pub version: u32,
    pub flags: u32,
    pub relocatable: bool,
    /// The place to name in an error about a missing section.
    pub section_table: Span<'a>,
    pub sections: HashMap<&'a [u8], Section<'a>>,
    pub functions: Vec<Function<'a>>,
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    /// Empty for memory that takes no room in the file.
    pub data: Span<'a>,
    pub size: u64,
    pub flags: u64,
    pub info: u32,
}

pub struct Function<'a> {
    pub name: &'a [u8],
    pub symbol: u32,
    pub is_kernel: bool,
    /// None for a function that another file defines.
    pub section: Option<usize>,
    pub start: u64,
    pub size: u64,
}

pub fn is_cubin(file: &[u8]) -> bool {
    file.starts_with(&elf::ELFMAG) && Span::whole(file).u16(MACHINE_OFFSET) == Ok(elf::EM_CUDA.0)
}

/// The `object` crate's errors have no offset. Most come from the section table, which is last in the file.
pub(crate) fn elf_error(file: Span<'_>, error: object::Error) -> ReadError {
    let table = FileHeader64::<LE>::parse(file.bytes).map(|header| header.e_shoff(LE) as usize);
    let offset = file.offset.saturating_add(table.unwrap_or(0));
    ReadError { offset, problem: format!("truncated or corrupt: {error} (there are {} bytes)", file.len()) }
}

impl<'a> Elf<'a> {
    pub fn parse(cubin: &'a [u8]) -> Result<Self, ReadError> {
        let file = Span::whole(cubin);
        if !is_cubin(cubin) {
            Err(file.error("not a cubin: there is no CUDA ELF header"))
        } else if cubin[CLASS_OFFSET] == elf::ELFCLASS32.0 {
            Self::parse_class::<FileHeader32<LE>>(file)
        } else {
            Self::parse_class::<FileHeader64<LE>>(file)
        }
    }

    fn parse_class<H: FileHeader<Endian = LE>>(file: Span<'a>) -> Result<Self, ReadError> {
        let corrupt = |error| elf_error(file, error);
        let header = H::parse(file.bytes).map_err(corrupt)?;
        let table = header.sections(LE, file.bytes).map_err(corrupt)?;
        // Names and attributes that overlap would make the work grow with the square of the size.
        let mut budget = file.len() * 4;
        let mut spend = |bytes: usize| {
            budget =
                budget.checked_sub(bytes).ok_or_else(|| file.error("corrupt: sections or names overlap"))?;
            Ok::<_, ReadError>(())
        };

        let mut sections = HashMap::with_capacity(table.len());
        for section in table.iter() {
            let name = table.section_name(LE, section).map_err(corrupt)?;
            spend(name.len())?;
            // Only these are read. Others, such as shared memory, may state a size and have no bytes.
            let has_data = [
                b".nv.info".as_slice(),
                b".text.",
                b".note.nv.",
                b".nv.compat",
                b".nv.callgraph",
                EMBEDDED_PTX,
            ];
            let data = match section.file_range(LE) {
                Some((start, length)) if has_data.iter().any(|prefix| name.starts_with(prefix)) => {
                    file.part(start, length, "a section")?
                }
                _ => Span::default(),
            };
            spend(data.len())?;
            let (size, flags) = (section.sh_size(LE).into(), section.sh_flags(LE).0);
            sections.insert(name, Section { data, size, flags, info: section.sh_info(LE) });
        }

        let symbols = table.symbols(LE, file.bytes, elf::SHT_SYMTAB).map_err(corrupt)?;
        let mut functions = Vec::new();
        for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC) {
            let section = symbols.symbol_section(LE, symbol, index).map_err(corrupt)?;
            let name = symbols.symbol_name(LE, symbol).map_err(corrupt)?;
            spend(name.len())?;
            functions.push(Function {
                name,
                symbol: index.0 as u32,
                is_kernel: symbol.st_other().0 & ENTRY_FLAG != 0,
                section: section.map(|index| index.0),
                start: symbol.st_value(LE).into(),
                size: symbol.st_size(LE).into(),
            });
        }
        Ok(Self {
            abi_version: header.e_ident().abi_version,
            version: header.e_version(LE),
            flags: header.e_flags(LE).0,
            relocatable: header.e_type(LE) != elf::ET_EXEC,
            section_table: file.after(header.e_shoff(LE).into() as usize),
            sections,
            functions,
        })
    }

    pub fn section(&self, name: &str) -> Option<Section<'a>> {
        self.sections.get(name.as_bytes()).copied()
    }

    /// A function's own section, such as `.text.NAME`.
    pub fn section_of(&self, prefix: &str, function: &[u8]) -> Option<Section<'a>> {
        self.sections.get([prefix.as_bytes(), function].concat().as_slice()).copied()
    }
}
