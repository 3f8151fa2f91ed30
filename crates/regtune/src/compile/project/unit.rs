//! One source file with all that it includes, compiled to PTX with and without edits.

use super::compile::{Compile, Outcome, has_extension};
use super::outside::HEADERS;
use crate::system::memo::Memo;
use crate::system::{process, sandbox};
use anyhow::{Context, Result};
use regtune_core::code::names::{stable_across_folders, unqualified};
use regtune_core::code::ptx::Module;
use regtune_core::code::source::{EditSet, Line, SourceFile};
use regtune_core::hardware::arch::Arch;
use regtune_core::tuning::KernelSource;
use regtune_core::tuning::write::header;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// PTX, or nvcc's first error.
pub type CompiledSource = std::result::Result<Arc<Module>, String>;

pub struct TranslationUnit {
    pub(super) compile: Compile,
    pub(super) target: Arch,
    /// Compiled with line information, under the names that this compilation gave.
    lined: Module,
    /// What it includes from outside the system and the toolkit, spelled as the compiler found it.
    inputs: Vec<PathBuf>,
    /// Those of them that a patch can change.
    pub files: Vec<Arc<SourceFile>>,
    compiled: Memo<EditSet, CompiledSource>,
}

pub fn first_error(messages: &str) -> String {
    let line = messages.lines().find(|line| line.contains("error") || line.contains("fatal"));
    line.or(messages.lines().next()).unwrap_or("nvcc failed without a message").trim().into()
}

impl TranslationUnit {
    /// `tree` is where the files are read, and `root` where the user has them.
    pub fn compile(
        compile: Compile,
        target: Arch,
        tree: &Path,
        root: &Path,
    ) -> Result<std::result::Result<Self, String>> {
        let scratch = process::scratch_folder()?;
        let (ptx, dependencies) = (scratch.path().join("unit.ptx"), scratch.path().join("unit.d"));
        let extra = ["-lineinfo".into(), "-MD".into(), "-MF".into(), dependencies.clone().into()];
        if !compile.folder.is_dir() {
            return Ok(Err(format!("{} does not exist", compile.folder.display())));
        }
        if let Err(complaint) =
            compile.ptx(&compile.folder, |argument| argument.into(), target, &extra, &ptx)?
        {
            return Ok(Err(first_error(&complaint)));
        }
        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let toolkit = compile.toolkit().unwrap_or("/usr".into());
        let is_users = |path: &PathBuf| {
            path.canonicalize().is_ok_and(|real| {
                if real.starts_with(tree) {
                    !real.starts_with(&toolkit) || tree.starts_with(&toolkit)
                } else {
                    !real.starts_with("/usr") && !real.starts_with(&toolkit)
                }
            })
        };
        let inputs: BTreeSet<PathBuf> = prerequisites(&read(&dependencies)?)
            .into_iter()
            .map(|path| compile.folder.join(path))
            .filter(is_users)
            .collect();

        // A file that the build generated or changed is not the user's to patch, nor is one that pip installed.
        let editable = |path: PathBuf| {
            let inside = path.strip_prefix(tree).ok()?;
            if inside.iter().any(|folder| folder == "site-packages" || folder == "dist-packages") {
                return None;
            }
            let bytes = fs::read(&path).ok()?;
            (fs::read(sandbox::outside(&root.join(inside))).ok()? == bytes)
                .then(|| Arc::new(SourceFile::new(path, &bytes)))
        };
        let real: BTreeSet<PathBuf> = inputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let files = real.into_iter().filter_map(editable).collect();
        Ok(Ok(Self {
            lined: Module::parse(&read(&ptx)?)?,
            inputs: inputs.into_iter().collect(),
            files,
            compile,
            target,
            compiled: Memo::default(),
        }))
    }

    pub fn has_exactly(&self, kernels: &[String]) -> bool {
        self.lined.entries().map(|entry| stable_across_folders(&entry.name)).collect::<BTreeSet<_>>()
            == kernels.iter().cloned().collect()
    }

    pub(super) fn has_kernel(&self, symbol: &str) -> bool {
        let name = stable_across_folders(symbol);
        self.lined.entries().any(|entry| stable_across_folders(&entry.name) == name)
    }

    /// So that an edit may include a header which the file did not.
    pub(super) fn with_neighbouring_headers(mut self) -> Self {
        let folders: BTreeSet<PathBuf> = self.inputs.iter().map(|input| input.with_file_name("")).collect();
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        self.inputs.extend(entries.filter(|path| has_extension(path, &HEADERS) && path.is_file()));
        self
    }

    /// Whether it has one declaration of a kernel with this name, and no definition.
    pub fn only_declares(&self, name: &str) -> bool {
        let declarations: usize = self.files.iter().map(|file| file.declarations(name).len()).sum();
        declarations == 1 && !self.lined.entries().any(|entry| unqualified(&entry.name) == name)
    }

    /// The PTX with line information, under the names that the program has.
    pub fn lined(&self, shipped: &Module) -> Result<Module> {
        renamed(self.lined.text(), shipped)
    }

    /// Those of `files` that have a `.file` number.
    pub fn numbered(&self, lined: &Module, files: &[Arc<SourceFile>]) -> HashMap<u32, Arc<SourceFile>> {
        let file_at = |path: &String| {
            let real = self.compile.folder.join(path).canonicalize().ok()?;
            files.iter().find(|file| file.path == real).cloned()
        };
        lined.files().iter().filter_map(|(&number, path)| Some((number, file_at(path)?))).collect()
    }

    /// Where `kernel` is written, as far as this unit can tell.
    pub fn source_of(&self, lined: &Module, kernel: &str) -> std::result::Result<KernelSource, String> {
        let (paths, numbered) = (lined.files(), self.numbered(lined, &self.files));
        let location = lined.function(kernel).and_then(|entry| lined.location(entry));
        let (number, line) = location.ok_or("nvcc gave no line for it")?;
        let path = paths.get(&number).map_or("", |path| path.rsplit('/').next().unwrap_or(path));
        let file = numbered
            .get(&number)
            .ok_or(format!(
                "it is written in {path}, which is generated or lies outside the project. --root names the folder that may be patched"
            ))?
            .clone();
        let definition = file
            .definition_at_line(Line(line))
            .filter(|definition| file.word(definition.name) == unqualified(kernel))
            .ok_or(format!("its definition at {path}:{line} is made by a macro"))?;
        let others = lined.entries().filter(|entry| lined.location(entry) != location);
        let lines_of_others =
            others.flat_map(|entry| lined.instructions_by_line(entry).into_keys()).collect();
        Ok(KernelSource {
            lines_of_others,
            ..KernelSource::new(file, definition, self.files.clone(), numbered)
        })
    }

    /// The PTX of the edited source, under the names that the program has.
    pub fn ptx(&self, edits: &EditSet, shipped: &Module) -> Result<CompiledSource> {
        self.compiled.get(edits.clone(), || self.compile_ptx(edits, shipped))
    }

    fn compile_ptx(&self, edits: &EditSet, shipped: &Module) -> Result<CompiledSource> {
        let scratch = process::scratch_folder()?;
        let path = scratch.path().join("unit.ptx");
        Ok(
            match self
                .in_overlay(edits, |compile, folder, map| compile.ptx(folder, map, self.target, &[], &path))?
            {
                Ok(()) => Ok(Arc::new(renamed(&String::from_utf8_lossy(&fs::read(path)?), shipped)?)),
                Err(complaint) => Err(first_error(&complaint)),
            },
        )
    }

    /// Runs nvcc on a mirror of the inputs that has the edits. The mirror repeats each file's whole
    /// path, so that relative includes work as they do for the user.
    pub fn in_overlay(
        &self,
        edits: &EditSet,
        run: impl FnOnce(&Compile, &Path, &dyn Fn(&str) -> OsString) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let overlay = process::scratch_folder()?;
        let mirrored = |path: &Path| overlay.path().join(path.strip_prefix("/").unwrap_or(path));
        let place = |input: &PathBuf| {
            let (copy, real) = (mirrored(input), input.canonicalize()?);
            // Collecting the components would drop the folders that `..` steps out of.
            copy.ancestors()
                .skip(1)
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .filter(|folder| !folder.exists())
                .try_for_each(fs::create_dir)?;
            match self.files.iter().find(|file| file.path == real) {
                _ if copy.exists() => Ok(()),
                Some(file) => fs::write(copy, file.edited(edits)),
                None => symlink(real, copy),
            }
        };
        // An edited file names such a header by its way from there.
        let place_whole_files = |input: &PathBuf| {
            let (copy, real) = (mirrored(input), input.canonicalize()?);
            let is_edited = edits.changes(&real) || edits.whole_files.contains_key(&real);
            for (path, contents) in edits.whole_files.iter().filter(|_| is_edited) {
                let way = header::path_from(&real, path);
                if way.iter().filter(|step| *step == "..").count() + 2 > input.components().count() {
                    // The file is reached through a link, and the way would lead out of the mirror.
                    continue;
                }
                let place = copy.with_file_name("").join(way);
                fs::create_dir_all(place.with_file_name(""))?;
                // What is there may be a link to the user's own file.
                let _ = fs::remove_file(&place);
                fs::write(place, contents)?;
            }
            Ok(())
        };
        let folder = mirrored(&self.compile.folder);
        fs::create_dir_all(&folder)
            .and_then(|()| self.inputs.iter().try_for_each(place))
            .and_then(|()| self.inputs.iter().try_for_each(place_whole_files))
            .context("cannot copy the source; free some space or set TMPDIR")?;
        let map = |argument: &str| {
            let (option, path) = argument.split_at(argument.find('/').unwrap_or(0));
            let is_path = path.starts_with('/')
                && (option.is_empty()
                    || option == "-I"
                    || option.starts_with('-') && !option.starts_with("-D") && option.ends_with('='));
            let copy = mirrored(Path::new(path));
            if is_path && copy.exists() {
                [option.as_ref(), copy.as_os_str()].into_iter().collect()
            } else {
                argument.into()
            }
        };
        let outcome = run(&self.compile, &folder, &map)?;
        Ok(outcome.map_err(|complaint| complaint.replace(&*overlay.path().to_string_lossy(), "")))
    }
}

/// Anonymous namespaces and file-local variables are named after their file's path. This gives
/// them the names that they have in the program.
fn renamed(ptx: &str, shipped: &Module) -> Result<Module> {
    let symbols = |module: &Module| -> Vec<String> {
        module
            .entries()
            .map(|entry| entry.name.clone())
            .chain(module.variables.iter().map(|variable| variable.name.clone()))
            .collect()
    };
    let module = Module::parse(ptx)?;
    let known: BTreeSet<String> = symbols(shipped).into_iter().collect();
    let strangers: Vec<String> =
        symbols(&module).into_iter().filter(|symbol| !known.contains(symbol)).collect();
    if strangers.is_empty() {
        return Ok(module);
    }
    let by_stable_name: HashMap<String, &String> =
        known.iter().map(|symbol| (stable_across_folders(symbol), symbol)).collect();
    let rename = |text: String, symbol: &String| {
        by_stable_name
            .get(&stable_across_folders(symbol))
            .map(|own| text.replace(symbol, own))
            .unwrap_or(text)
    };
    Ok(Module::parse(&strangers.iter().fold(ptx.into(), rename))?)
}

/// The real paths of all that a compilation reads; none if nvcc cannot tell.
pub fn includes(compile: &Compile) -> Result<Option<BTreeSet<PathBuf>>> {
    let scratch = process::scratch_folder()?;
    let rule = scratch.path().join("unit.d");
    if !compile.folder.is_dir() || compile.dependencies(&rule)?.is_err() {
        return Ok(None);
    }
    let paths = prerequisites(&String::from_utf8_lossy(&fs::read(rule)?));
    Ok(Some(paths.into_iter().filter_map(|path| compile.folder.join(path).canonicalize().ok()).collect()))
}

/// The files after the colon of a Make rule.
fn prerequisites(rule: &str) -> Vec<String> {
    let list = rule.split_once(" : ").map_or("", |(_, list)| list).replace("\\\n", " ").replace("\\ ", "\0");
    list.split_whitespace()
        .map(|path| path.replace('\0', " ").replace("\\#", "#").replace("$$", "$"))
        .collect()
}
