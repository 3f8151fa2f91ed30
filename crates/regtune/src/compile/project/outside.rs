//! Finds uses of a kernel in files that its own compilation does not read: other targets, tests and
//! files that this build leaves out.

use super::Project;
use super::compile::{COMPILED, has_extension};
use regtune_core::code::source::SourceFile;
use regtune_core::tuning::KernelSource;
use regtune_core::tuning::closure::sites::PolicySite;
use regtune_core::tuning::write::header::HEADER_NAME;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use walkdir::{DirEntry, WalkDir};

pub(super) const HEADERS: [&str; 10] = ["cuh", "h", "hpp", "hh", "hxx", "inl", "inc", "ipp", "tpp", "tcc"];

pub fn is_cpp(path: &Path) -> bool {
    has_extension(path, &COMPILED) || has_extension(path, &HEADERS)
}

impl Project {
    /// The first place where such a file may use the kernel.
    pub(super) fn outside_use(&self, source: &KernelSource) -> Option<String> {
        let name = source.name();
        for path in self.files_beyond(source) {
            let Some(bytes) =
                fs::read(path).ok().filter(|bytes| String::from_utf8_lossy(bytes).contains(name))
            else {
                continue;
            };
            let file = SourceFile::new(path.clone(), &bytes);
            let is_launch_or_address =
                |&token: &usize| file.word(token) == name && file.word(token + 1) != "(";
            let in_macro = || file.macros().iter().find(|own| own.may_name(name)).map(|own| own.token);
            if let Some(token) = (0..file.tokens.len()).find(is_launch_or_address).or_else(in_macro)
                && !means_another(&file, name, source)
            {
                return Some(file.place(token));
            }
        }
        None
    }

    /// Those of the kernel's files that are usually compiled, and that a file beyond them includes.
    /// A closure has no name to search for, so for one the headers count too.
    pub(super) fn included_outside(&self, source: &KernelSource) -> Vec<PathBuf> {
        let mut included = Vec::new();
        for path in self.files_beyond(source) {
            let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
            let lines: Vec<&str> = text.lines().filter(|line| line.contains("include")).collect();
            let is_named = |own: &&Arc<SourceFile>| {
                let name = own.path.file_name().unwrap_or_default().to_string_lossy();
                (has_extension(&own.path, &COMPILED) || source.closure.is_some())
                    && lines.iter().any(|line| line.split(['"', '<', '>', '/']).any(|part| part == name))
            };
            included.extend(source.files.iter().filter(is_named).map(|own| own.path.clone()));
        }
        included
    }

    /// Those of the calls of Kokkos, each with the function that holds its lambda if that stands in the call.
    pub fn kokkos_labels(&self) -> Vec<(String, Option<String>)> {
        let mut labels = Vec::new();
        for path in self.source_files() {
            let Some(bytes) =
                fs::read(path).ok().filter(|bytes| String::from_utf8_lossy(bytes).contains("parallel_"))
            else {
                continue;
            };
            let file = Arc::new(SourceFile::new(path.clone(), &bytes));
            for site in PolicySite::candidates(&file) {
                let holder =
                    file.definition_around(site.body.start).filter(|_| file.word(site.body.end - 1) == "}");
                labels.extend(site.label.map(|label| (label, holder.map(|own| file.word(own.name).into()))));
            }
        }
        labels
    }

    /// The one that an earlier patch brought.
    pub(super) fn helper_header(&self) -> Option<Arc<SourceFile>> {
        let path = self.source_files().iter().find(|path| path.ends_with(HEADER_NAME))?;
        Some(Arc::new(SourceFile::new(path.clone(), &fs::read(path).ok()?)))
    }

    fn files_beyond(&self, source: &KernelSource) -> impl Iterator<Item = &PathBuf> {
        self.source_files().iter().filter(|path| source.files.iter().all(|own| own.path != **path))
    }

    pub(super) fn source_files(&self) -> &[PathBuf] {
        self.source_files.get_or_init(|| {
            let is_users = |entry: &DirEntry| {
                let name = entry.file_name().to_string_lossy();
                let is_installed =
                    ["site-packages", "dist-packages", "node_modules", "CMakeFiles"].contains(&&*name);
                entry.depth() == 0 || !name.starts_with('.') && !is_installed
            };
            let files =
                WalkDir::new(self.tree()).sort_by_file_name().into_iter().filter_entry(is_users).flatten();
            files
                .filter(|entry| entry.file_type().is_file())
                .map(DirEntry::into_path)
                .filter(|path| is_cpp(path))
                .collect()
        })
    }
}

/// Whether the name cannot be the kernel's there: the file, or one beside it that it includes, defines
/// its own, or the file neither declares the kernel nor launches anything of that name.
fn means_another(file: &SourceFile, name: &str, source: &KernelSource) -> bool {
    let defines =
        |own: &SourceFile| own.definitions().iter().any(|definition| own.word(definition.name) == name);
    let folder = file.path.parent().unwrap_or(Path::new(""));
    let includes = (0..file.tokens.len()).filter(|&token| file.directive_name(token) == "include");
    let included: Vec<&str> =
        includes.filter_map(|token| file.word(token).split(['"', '<', '>']).nth(1)).collect();
    let has_own = |include: &&str| {
        let path = folder.join(include).canonicalize().ok().filter(|path| *path != source.file.path);
        path.and_then(|path| Some(SourceFile::new(path.clone(), &fs::read(path).ok()?)))
            .is_some_and(|own| defines(&own))
    };
    let is_ours = |include: &&str| {
        source
            .files
            .iter()
            .any(|own| own.path.file_name() == Path::new(include).file_name() && own.has_word(name))
    };
    let may_see_kernel = included.iter().any(is_ours)
        || !file.declarations(name).is_empty()
        || !file.launch_sites(name).is_empty();
    defines(file) || included.iter().any(has_own) || !may_see_kernel
}
