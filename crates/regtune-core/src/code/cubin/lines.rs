//! What `-lineinfo` adds to a cubin: the source line of each instruction with the calls that were
//! inlined there, and its line in the PTX.
//!
//! nvdisasm prints either lines or life ranges, and takes half a second to start, so the lines
//! are read here.

use super::elf_error;
use crate::code::bytes::{ReadError, Span};
use crate::code::escapes;
use gimli::{DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineRow, LittleEndian, Reader};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;

/// NVIDIA's extension. Its operands are the row of the call, from 1 in each sequence, and the
/// callee's name in `.debug_str`.
const INLINED_CALL: u8 = 0x90;
const SET_FUNCTION_NAME: u8 = 0x91;
/// The low bits of an address, which are the offset in its section.
const SECTION_BITS: u32 = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    /// As the compiler recorded it.
    pub file: Arc<str>,
    pub line: u32,
}

impl Place {
    /// Whether it is in a header of the toolkit or the system.
    pub fn is_in_toolkit(&self) -> bool {
        // nvcc names its own headers through `bin/..`, except those of CUB, Thrust and libcu++.
        const FOLDERS: [&str; 7] = [
            "/bin/../",
            "/include/cccl/",
            "-linux/include/",
            "/usr/include/",
            "/usr/lib/",
            "/usr/local/cuda",
            "NVIDIA GPU Computing Toolkit",
        ];
        FOLDERS.iter().any(|folder| self.file.contains(folder))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub place: Place,
    /// The symbol of the inlined function that holds the line.
    pub inlined: Option<Arc<str>>,
}

struct Row {
    offset: u64,
    frame: Frame,
    /// An earlier row.
    call: Option<usize>,
}

/// The rows of one code section, in the order of their offsets.
#[derive(Default)]
pub struct Lines(Vec<Row>);

#[derive(Default)]
pub struct LineTable {
    /// By the name of the function that owns the section.
    sections: HashMap<String, Lines>,
    /// The size that each file had when it was compiled, if it was recorded.
    pub files: HashMap<Arc<str>, Option<u64>>,
}

impl Lines {
    /// The innermost first. Empty if the instruction has no line.
    pub fn frames(&self, offset: u64) -> Vec<&Frame> {
        let last = self.0.partition_point(|row| row.offset <= offset).checked_sub(1);
        let rows = std::iter::successors(last, |&row| self.0[row].call).map(|row| &self.0[row].frame);
        rows.filter(|frame| frame.place.line > 0).collect()
    }

    /// Where the function is defined.
    pub fn start(&self) -> Option<&Place> {
        self.0.iter().map(|row| &row.frame.place).find(|place| place.line > 0)
    }

    /// Each offset at which a line begins, with that line.
    pub fn starts(&self) -> impl Iterator<Item = (u64, u32)> {
        self.0.iter().map(|row| (row.offset, row.frame.place.line))
    }
}

impl LineTable {
    /// The lines of the source. Empty for a cubin that has none.
    pub fn of_source(cubin: &[u8]) -> Result<Self, ReadError> {
        Self::read(cubin, ".debug_line")
    }

    /// The lines of [`embedded_ptx`](super::embedded_ptx).
    pub fn of_ptx(cubin: &[u8]) -> Result<Self, ReadError> {
        Self::read(cubin, ".nv_debug_line_sass")
    }

    pub fn lines(&self, function: &str) -> Option<&Lines> {
        self.sections.get(function).filter(|lines| lines.start().is_some())
    }

    pub fn sections(&self) -> impl Iterator<Item = (&str, &Lines)> {
        self.sections.iter().map(|(name, lines)| (name.as_str(), lines))
    }

    fn read(cubin: &[u8], name: &str) -> Result<Self, ReadError> {
        let corrupt = |error| elf_error(Span::whole(cubin), error);
        let elf = object::File::parse(cubin).map_err(corrupt)?;
        let mut table = Self::default();
        let Some(section) = elf.section_by_name(name) else { return Ok(table) };
        // Every sequence starts at address 0, and only its relocation says in which section. So each
        // section gets an address range of its own. What the linker dropped stays below the first.
        let (mut data, mut owners) = (section.data().map_err(corrupt)?.to_vec(), vec![None]);
        let mut relocate = |at: u64, relocation: object::Relocation| {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
            let symbol = elf.symbol_by_index(symbol).ok()?;
            let code = elf.section_by_index(symbol.section_index()?).ok()?;
            let start = symbol.address().wrapping_add_signed(relocation.addend()) as u32;
            let address = (owners.len() as u64) << SECTION_BITS | u64::from(start);
            *data.get_mut(at as usize..)?.first_chunk_mut()? = address.to_le_bytes();
            owners.push(code.name().ok().and_then(|name| name.strip_prefix(".text.")));
            Some(())
        };
        for (at, relocation) in section.relocations() {
            relocate(at, relocation);
        }
        let names = elf.section_by_name(".debug_str").and_then(|names| names.data().ok()).unwrap_or_default();
        table.add_programs(&data, names, &owners).map_err(|error| ReadError {
            offset: section.file_range().map_or(0, |(start, _)| start as usize),
            problem: format!("corrupt line information: {error}"),
        })?;
        Ok(table)
    }

    /// A linked cubin has one program for each object.
    fn add_programs(&mut self, data: &[u8], names: &[u8], owners: &[Option<&str>]) -> gimli::Result<()> {
        let mut position = 0;
        while position < data.len() {
            let mut program =
                DebugLine::new(data, LittleEndian).program(DebugLineOffset(position), 8, None, None)?;
            let header = program.header().clone();
            position += header.unit_length() + usize::from(header.format().initial_length_size());
            let files = self.add_files(&header);
            // The header ends with where this object's names start.
            let header_bytes = &data[..position - header.raw_program_buf().len()];
            let base = header_bytes.last_chunk().map_or(0, |base| u32::from_le_bytes(*base));
            let name = |offset: u64| {
                let start = Span::whole(names).after((base as usize).saturating_add(offset as usize));
                Arc::<str>::from(start.text())
            };

            let (mut row, mut instructions) = (LineRow::new(&header), header.instructions());
            let mut rows = Vec::new();
            let (mut call, mut inlined) = (None, None);
            while let Some(instruction) = instructions.next_instruction(&header)? {
                match instruction {
                    LineInstruction::UnknownExtended(code, mut operands) if code.0 == INLINED_CALL => {
                        call = (operands.read_uleb128()? as usize)
                            .checked_sub(1)
                            .filter(|&row| row < rows.len());
                        let offset = operands.read_uleb128()?;
                        inlined = call.map(|_| name(offset));
                    }
                    LineInstruction::UnknownExtended(code, mut operands) if code.0 == SET_FUNCTION_NAME => {
                        let offset = operands.read_uleb128()?;
                        inlined = call.map(|_| name(offset));
                    }
                    _ => {}
                }
                if !row.execute(instruction, &mut program)? {
                    continue;
                }
                if row.end_sequence() {
                    let owner = owners.get((row.address() >> SECTION_BITS) as usize).copied().flatten();
                    self.add_sequence(owner, std::mem::take(&mut rows));
                    (call, inlined) = (None, None);
                } else {
                    let file = files.get(row.file_index() as usize).unwrap_or(&files[0]).clone();
                    let place = Place { file, line: row.line().map_or(0, |line| line.get() as u32) };
                    rows.push(Row {
                        offset: row.address() % (1 << SECTION_BITS),
                        frame: Frame { place, inlined: inlined.clone() },
                        call,
                    });
                }
                row.reset(&header);
            }
        }
        Ok(())
    }

    /// The paths by their number, which starts at 1.
    fn add_files(
        &mut self,
        header: &gimli::LineProgramHeader<EndianSlice<'_, LittleEndian>>,
    ) -> Vec<Arc<str>> {
        let text = |value| match value {
            gimli::AttributeValue::String(text) => EndianSlice::<LittleEndian>::to_string_lossy(&text),
            _ => "".into(),
        };
        let mut paths = vec![Arc::from("")];
        for file in header.file_names() {
            let name = text(file.path_name());
            let folder = file.directory(header).filter(|_| !name.starts_with('/'));
            let path: Arc<str> = escapes::line_table_path(folder.map(text).as_deref(), &name).into();
            self.files.insert(path.clone(), Some(file.size()).filter(|&size| size > 0));
            paths.push(path);
        }
        paths
    }

    fn add_sequence(&mut self, owner: Option<&str>, rows: Vec<Row>) {
        let Some(function) = owner else { return };
        let Lines(all) = self.sections.entry(function.into()).or_default();
        let before = all.len();
        all.extend(rows.into_iter().map(|row| Row { call: row.call.map(|call| call + before), ..row }));
    }
}
