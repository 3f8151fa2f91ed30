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
    SettingsOf,
    Tuned,
    BoundsFor,
    RegroupFor,
    OnCuda,
    Tiled,
    TeamsOf,
    Bounded,
    PolicyFor,
    /// This and the next serve builds that regtune makes for itself.
    Marked,
    OnTrial,
}

/// Which builds can read a helper.
#[derive(Clone, Copy, PartialEq)]
enum Section {
    Any,
    Device,
    Kokkos,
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
            Self::SettingsOf => ("settings_of", include_str!("helpers/settings_of.hpp")),
            Self::Tuned => ("with_bounds", include_str!("helpers/tuned.hpp")),
            Self::BoundsFor => ("bounds_for", include_str!("helpers/bounds_for.cuh")),
            Self::RegroupFor => ("regroup_for", include_str!("helpers/regroup_for.cuh")),
            Self::OnCuda => ("on_cuda", include_str!("helpers/on_cuda.hpp")),
            Self::Tiled => ("tiled", include_str!("helpers/tiled.hpp")),
            Self::TeamsOf => ("teams_of", include_str!("helpers/teams_of.hpp")),
            Self::Bounded => ("bounded", include_str!("helpers/bounded.hpp")),
            Self::PolicyFor => ("policy_for", include_str!("helpers/policy_for.hpp")),
            Self::Marked => ("marked", include_str!("helpers/marked.hpp")),
            Self::OnTrial => ("on_trial", include_str!("helpers/on_trial.hpp")),
        }
    }

    /// All that it calls, directly or not.
    fn needs(self) -> &'static [Self] {
        match self {
            Self::Regroup => &[Self::RunsTunedCode],
            Self::Tuned | Self::BoundsFor => &[Self::SettingsOf],
            Self::RegroupFor => &[Self::SettingsOf, Self::RunsTunedCode, Self::Regroup],
            Self::Tiled | Self::TeamsOf | Self::Bounded => &[Self::OnCuda],
            Self::PolicyFor => &[Self::SettingsOf, Self::OnCuda, Self::Tiled, Self::TeamsOf, Self::Bounded],
            Self::Marked => &[Self::OnCuda, Self::Bounded],
            Self::OnTrial => &[Self::OnCuda, Self::Tiled, Self::TeamsOf],
            _ => &[],
        }
    }

    fn section(self) -> Section {
        match self {
            Self::SettingsOf | Self::Tuned => Section::Any,
            _ if self >= Self::OnCuda => Section::Kokkos,
            _ => Section::Device,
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
        Self {
            helper,
            file: source.shared(file),
            include_at: file.preamble_end(token),
            existing_header: source.helper_header.clone(),
            neighbours: source.files.clone(),
        }
    }
}

/// Host compilers may read a file that includes it.
pub fn text(helpers: &BTreeSet<Helper>) -> String {
    let mut text = String::new();
    for (section, opening, closing) in [
        (Section::Any, "#include <type_traits>", ""),
        (Section::Device, "#if defined(__CUDACC__) || defined(__HIPCC__)", "#endif\n"),
        (Section::Kokkos, "#if __has_include(<Kokkos_Core.hpp>)\n#include <Kokkos_Core.hpp>", "#endif\n"),
    ] {
        let own = helpers.iter().filter(|helper| helper.section() == section);
        let texts: Vec<&str> = own.map(|helper| helper.name_and_text().1).collect();
        if !texts.is_empty() {
            text += &format!(
                "{opening}\nnamespace regtune {{\n{}}}  // namespace regtune\n{closing}",
                texts.join("\n")
            );
        }
    }
    text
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
    missing.extend(calls.iter().flat_map(|call| call.helper.needs()));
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
