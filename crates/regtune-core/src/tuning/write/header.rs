//! The helpers that edits call. They stand once in the project, in a header of their own.

use crate::code::source::{EditSet, Offset, Overlap, SourceFile};
use crate::tuning::KernelSource;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const HEADER_NAME: &str = "regtune_helpers.cuh";

const OPENING: &str = "// Helpers for the edits that regtune made.\n#pragma once\n";

/// Each comes after those that it calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helper {
    RunsTunedCode,
    Regroup,
    LieApart,
    IntegerDivisor,
    FloatDivisor,
    Merged,
    PartOf,
    HasRoom,
    Stage,
    Fetch,
}

impl Helper {
    pub fn name(self) -> &'static str {
        self.name_and_text().0
    }

    fn name_and_text(self) -> (&'static str, &'static str) {
        match self {
            Self::RunsTunedCode => ("runs_tuned_code", include_str!("helpers/runs_tuned_code.cuh")),
            Self::Regroup => ("regroup", include_str!("helpers/regroup.cuh")),
            Self::LieApart => ("lie_apart", include_str!("helpers/lie_apart.cuh")),
            Self::IntegerDivisor => ("integer_divisor", include_str!("helpers/integer_divisor.cuh")),
            Self::FloatDivisor => ("float_divisor", include_str!("helpers/float_divisor.cuh")),
            Self::Merged => ("merged", include_str!("helpers/merged.cuh")),
            Self::PartOf => ("part_of", include_str!("helpers/part_of.cuh")),
            Self::HasRoom => ("has_room", include_str!("helpers/has_room.cuh")),
            Self::Stage => ("stage", include_str!("helpers/stage.cuh")),
            Self::Fetch => ("fetch", include_str!("helpers/fetch.cuh")),
        }
    }
}

/// One place that calls a helper.
#[derive(Clone)]
pub struct Call {
    helper: Helper,
    file: Arc<SourceFile>,
    /// Where the header must be included.
    include_at: Offset,
    existing_header: Option<Arc<SourceFile>>,
    /// Those that may be read before the header.
    neighbours: Vec<Arc<SourceFile>>,
}

impl Call {
    pub fn new(helper: Helper, source: &KernelSource, file: &SourceFile, token: usize) -> Self {
        let existing_header = source.helper_header.clone();
        Self {
            helper,
            file: source.shared(file),
            include_at: file.preamble_end(token),
            existing_header,
            neighbours: source.files.clone(),
        }
    }
}

/// Host compilers may read a file that includes it.
pub fn text(helpers: &BTreeSet<Helper>) -> String {
    let texts: Vec<&str> = helpers.iter().map(|helper| helper.name_and_text().1).collect();
    let guard = "#if defined(__CUDACC__) || defined(__HIPCC__)";
    format!("{guard}\nnamespace regtune {{\n{}}}  // namespace regtune\n#endif\n", texts.join("\n"))
}

/// The header, and its `#include` in each file. A new one goes into the deepest folder that holds them all.
pub fn edits(calls: &[&Call]) -> Result<EditSet, Overlap> {
    let mut edits = EditSet::default();
    let Some(first) = calls.first() else { return Ok(edits) };
    let existing = first.existing_header.as_deref();
    let path = match existing {
        Some(header) => header.path.clone(),
        None => {
            let holds_all = |folder: &&Path| calls.iter().all(|call| call.file.path.starts_with(folder));
            first.file.path.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("")).join(HEADER_NAME)
        }
    };
    for call in calls.iter().filter(|call| !includes_header(&call.file)) {
        let name = path_from(&call.file.path, &path);
        let name: String = name.as_os_str().as_encoded_bytes().iter().copied().map(char::from).collect();
        edits.merge(call.file.insert(call.include_at, format!("#include \"{name}\"\n")).once())?;
    }

    let mut missing: BTreeSet<Helper> = calls.iter().map(|call| call.helper).collect();
    if missing.contains(&Helper::Regroup) {
        missing.insert(Helper::RunsTunedCode);
    }
    missing.retain(|helper| existing.is_none_or(|header| !header.has_word(helper.name())));
    let mut contents = existing.map_or(OPENING.into(), |header| header.edited(&EditSet::default()));
    if !missing.is_empty() {
        contents.extend(shielded(&text(&missing), calls).bytes());
    }
    edits.whole_files.insert(path, contents);
    Ok(edits)
}

/// Sets aside the project's macros that have the name of something in the text, such as `T`.
fn shielded(text: &str, calls: &[&Call]) -> String {
    let code = SourceFile::new(PathBuf::new(), text.as_bytes());
    let words: BTreeSet<&str> = code.words(0..code.tokens.len()).collect();
    let macros = calls.iter().flat_map(|call| &call.neighbours).flat_map(|file| file.macros());
    // Those with CUDA's own names port it to another compiler.
    let is_in_the_way =
        |name: &&str| words.contains(name) && !name.starts_with("__") && !name.starts_with("cuda");
    let names: BTreeSet<&str> = macros.map(|own| own.name.as_str()).filter(is_in_the_way).collect();
    let pushes = names.iter().map(|name| format!("#pragma push_macro(\"{name}\")\n#undef {name}\n"));
    let pops = names.iter().map(|name| format!("#pragma pop_macro(\"{name}\")\n"));
    pushes.chain([text.into()]).chain(pops).collect()
}

fn includes_header(file: &SourceFile) -> bool {
    (0..file.tokens.len())
        .any(|at| file.directive_name(at) == "include" && file.word(at).contains(HEADER_NAME))
}

/// What `file` calls `header` in an `#include`.
pub fn path_from(file: &Path, header: &Path) -> PathBuf {
    let mut way = PathBuf::new();
    for folder in file.ancestors().skip(1) {
        if let Ok(down) = header.strip_prefix(folder) {
            return way.join(down);
        }
        way.push("..");
    }
    header.into()
}
