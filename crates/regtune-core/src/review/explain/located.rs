//! Ties machine code and PTX to the source.

use super::library::Library;
use crate::code::cubin::lines::{Frame, LineTable, Lines, Place};
use crate::code::sass::{self, Code};
use crate::code::{cubin, ptx};
use regex::Regex;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

/// A kernel's machine code with its lines.
pub(super) struct LocatedCode<'a> {
    pub code: &'a Code,
    pub lines: Option<&'a Lines>,
    pub library: &'a Library,
    /// For each instruction, the innermost first and on through the calls that lead to it.
    pub frames: Vec<Vec<&'a Frame>>,
    /// In a library's kernel, the first line with code of the longest function of the user's that it calls.
    pub callable: Option<&'a Place>,
}

impl<'a> LocatedCode<'a> {
    pub fn new(code: &'a Code, lines: Option<&'a Lines>, library: &'a Library) -> Self {
        let frames_of = |at| {
            // The compiler's helpers have no lines of their own, and show whichever came last.
            let path = code.call_path(at).filter(|&at| !sass::is_helper(&code.routine_of(at).name));
            path.filter_map(|at| Some(lines?.frames(code.instructions[at].offset))).flatten().collect()
        };
        let frames = (0..code.instructions.len()).map(frames_of).collect();
        let located = Self { code, lines, library, frames, callable: None };
        Self { callable: located.find_callable(), ..located }
    }

    /// The line to name for an instruction.
    pub fn place(&self, at: usize) -> Option<&'a Place> {
        self.frames[at].get(self.library.own_frame(&self.frames[at])).map(|frame| &frame.place)
    }

    /// Whether the `__global__` function is a library's.
    pub fn is_library_kernel(&self) -> bool {
        self.lines.and_then(Lines::start).is_some_and(|start| self.library.holds(start))
    }

    fn find_callable(&self) -> Option<&'a Place> {
        if !self.is_library_kernel() {
            return None;
        }
        let mut functions: BTreeMap<Option<&str>, Vec<&Place>> = BTreeMap::new();
        for frames in &self.frames {
            if let Some(outermost) = frames.iter().rfind(|frame| !self.library.holds(&frame.place)) {
                functions.entry(outermost.inlined.as_deref()).or_default().push(&outermost.place);
            }
        }
        functions.into_values().max_by_key(Vec::len)?.into_iter().min()
    }
}

/// Where the instructions of a PTX module come from.
pub struct PtxPlaces {
    /// Each holds from its offset in the text until the next.
    marks: BTreeMap<usize, Place>,
}

impl PtxPlaces {
    /// From the `.loc` lines.
    pub fn of(module: &ptx::Module, library: &Library) -> Self {
        static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?-u)\.loc\s+((\d+)\s+(\d+)\s+\d+)(?:,[ -~]*inlined_at\s+(\d+\s+\d+\s+\d+))?";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let files: HashMap<u32, Arc<str>> =
            module.files().into_iter().map(|(number, path)| (number, path.into())).collect();
        let mut latest: HashMap<&str, Place> = HashMap::new();
        let mut mark = |found: regex::Captures<'_>| {
            let text = |group| found.get(group).map(|part| &module.text()[part.range()]);
            let line = text(3)?.parse().ok().filter(|&line| line > 0)?;
            let own = Place { file: files.get(&text(2)?.parse().ok()?)?.clone(), line };
            let caller = text(4).and_then(|call| latest.get(call));
            let place =
                caller.filter(|caller| library.holds(&own) && !library.holds(caller)).cloned().unwrap_or(own);
            latest.insert(text(1)?, place.clone());
            Some((found.get_match().start(), place))
        };
        Self { marks: LOCATION.captures_iter(module.text()).filter_map(&mut mark).collect() }
    }

    /// The PTX inside a cubin. Its lines are tied to instructions, and those to the source.
    pub fn embedded(cubin: &[u8], source: &LineTable, library: &Library) -> Option<(ptx::Module, Self)> {
        // For a linker's inputs no fix is compiled, so some findings on their PTX would be false.
        let whole = cubin::embedded_ptx(cubin).ok()?.into_iter().find(|own| own.is_whole_program)?;
        let module = ptx::Module::parse(&whole.text).ok()?;
        let starts: Vec<usize> =
            [0].into_iter().chain(module.text().match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut marks = BTreeMap::new();
        for (function, ptx_lines) in LineTable::of_ptx(cubin).ok()?.sections() {
            let Some(source_lines) = source.lines(function) else { continue };
            for (offset, line) in ptx_lines.starts() {
                let frames = source_lines.frames(offset);
                let start = line.checked_sub(1).and_then(|line| starts.get(line as usize));
                if let (Some(&start), Some(frame)) = (start, frames.get(library.own_frame(&frames))) {
                    marks.insert(start, frame.place.clone());
                }
            }
        }
        Some((module, Self { marks }))
    }

    pub(super) fn place(&self, instruction: &ptx::Instruction<'_>) -> Option<&Place> {
        self.marks.range(..instruction.span.end).next_back().map(|(_, place)| place)
    }
}
