//! Reads an edit as the contents of its files before and after: from a diff, or from git's work tree.

use crate::compile::project::{Files, is_cpp};
use crate::system::{document, input, process};
use anyhow::{Context, Result, bail, ensure};
use regex::bytes::RegexBuilder;
use regtune_core::code::source::{SourceFile, Sources};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

/// Both have the same paths.
#[derive(Default)]
pub struct Change {
    pub before: Files,
    pub after: Files,
}

impl Change {
    /// What differs from git's HEAD, staged or not. A file that git does not know is the same on both sides.
    pub fn uncommitted(folder: &Path) -> Result<Self> {
        let top = git(folder, &["rev-parse", "--show-toplevel"])?.map_err(|_| {
            anyhow::anyhow!("{} is in no git repository, so name a diff as EDIT", folder.display())
        })?;
        let top = Path::new(OsStr::from_bytes(top.trim_ascii_end())).canonicalize()?;
        let names = git(
            &top,
            &["diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", "HEAD", "--"],
        )?
        .map_err(|complaint| anyhow::anyhow!("git cannot compare with HEAD: {complaint}"))?;
        let mut change = Self::default();
        for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            let path = top.join(OsStr::from_bytes(name));
            let object = [b"HEAD:", name].concat();
            // With filters, so that line ends are those of a checkout.
            let before =
                git(&top, &["cat-file".as_ref(), "--filters".as_ref(), OsStr::from_bytes(&object)])?.ok();
            change.add(path.clone(), before, on_disk(&path)?);
        }
        Ok(change)
    }

    /// For each file of C++ in which the edit may change what the host does, the first such place.
    pub fn places_on_host(&self) -> Vec<String> {
        let mut places = Vec::new();
        for (path, before) in self.before.iter().filter(|(path, _)| is_cpp(path)) {
            let files = [before, &self.after[path]]
                .map(|text| Arc::new(SourceFile::new(path.clone(), text.as_deref().unwrap_or_default())));
            places.extend(files[0].edit_of_host_code(&files[1], &Sources::new(&files)));
        }
        places
    }

    /// A diff's names may start from any of `bases`, with or without a first folder such as `a/`.
    /// If it is applied already, the files on disk are the edited side.
    pub fn from_diff(path: &Path, bases: &[&Path]) -> Result<Self> {
        let content = input::content(path).with_context(|| format!("cannot read {}", path.display()))?;
        let diff = as_git_wrote_it(content);
        if diff.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let mut complaint: Option<String> = None;
        for direction in ["--no-reverse", "--reverse"] {
            for (strip, base) in
                ["-p1", "-p0"].into_iter().flat_map(|strip| bases.iter().map(move |base| (strip, base)))
            {
                match Self::apply(&diff, base, [strip, direction])? {
                    Ok(change) if direction == "--reverse" => {
                        return Ok(Self { before: change.after, after: change.before });
                    }
                    Ok(change) => return Ok(change),
                    // From a wrong base, all files are missing.
                    Err(own) if complaint.as_ref().is_none_or(|known| known.contains("No such file")) => {
                        complaint = Some(own)
                    }
                    Err(_) => {}
                }
            }
        }
        bail!("{} does not apply here: {}", path.display(), complaint.unwrap_or_default())
    }

    /// In a copy of the files that it names, so that git sees no repository and touches nothing.
    fn apply(diff: &[u8], base: &Path, options: [&str; 2]) -> Result<std::result::Result<Self, String>> {
        let scratch = process::scratch_folder()?;
        let (copy, file) = (scratch.path().join("copy"), scratch.path().join("edit.diff"));
        fs::create_dir(&copy).and_then(|()| fs::write(&file, diff))?;
        let apply = |more: &[&str]| {
            let mut words = Vec::from_iter(
                [&["apply", "--ignore-whitespace", "--whitespace=nowarn", options[0]], more]
                    .concat()
                    .into_iter()
                    .map(OsStr::new),
            );
            words.push(file.as_os_str());
            git(&copy, &words)
        };
        let mut names = BTreeSet::new();
        // A renamed file is listed under its new name only.
        for direction in ["--no-reverse", "--reverse"] {
            let list = match apply(&["--numstat", "-z", direction])? {
                Ok(list) => list,
                Err(complaint) => return Ok(Err(complaint)),
            };
            let rows =
                list.split(|&byte| byte == 0).filter_map(|row| row.splitn(3, |&byte| byte == b'\t').nth(2));
            names.extend(rows.map(|name| PathBuf::from(OsStr::from_bytes(name))));
        }
        let mut before = Vec::new();
        for name in &names {
            if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
                return Ok(Err(format!("{} lies outside the project", name.display())));
            }
            before.push(on_disk(&base.join(name))?);
            if let Some(Some(contents)) = before.last() {
                fs::create_dir_all(copy.join(name).with_file_name(""))
                    .and_then(|()| fs::write(copy.join(name), contents))?;
            }
        }
        if let Err(complaint) = apply(&[options[1]])? {
            return Ok(Err(complaint));
        }
        let mut change = Self::default();
        for (name, before) in names.iter().zip(before) {
            let path: PathBuf = base.join(name).components().collect();
            change.add(path.canonicalize().unwrap_or(path), before, on_disk(&copy.join(name))?);
        }
        Ok(Ok(change))
    }

    fn add(&mut self, path: PathBuf, before: Option<Vec<u8>>, after: Option<Vec<u8>>) {
        if before != after {
            self.before.insert(path.clone(), before);
            self.after.insert(path, after);
        }
    }

    pub fn ensure_within(&self, root: &Path) -> Result<()> {
        match self.before.keys().find(|path| !path.starts_with(root)) {
            Some(path) => bail!(
                "the edit changes {}, which is outside {}. Name a folder that holds both with --root",
                path.display(),
                root.display()
            ),
            None => Ok(()),
        }
    }
}

/// Undoes what saving or pasting did to a diff. Each change shows in lines that no plain diff has.
fn as_git_wrote_it(content: Vec<u8>) -> Vec<u8> {
    // The sign, what is replaced, and its replacement.
    const DAMAGES: [(&str, &str, &[u8]); 4] = [
        // Colours, as `git diff --color` writes them.
        (r"^\x1b\[", r"\x1b\[[0-9;]*m", b""),
        // No-break spaces, from a web page.
        (r"^\u{a0}", r"\u{a0}", b" "),
        // Other line ends, which the headings then have too.
        (r"(?-u)^@@ .*\r$", r"\r$", b""),
        // Lines that a terminal filled up with spaces.
        (r"^\+\+\+ \S+ +$", r" +$", b""),
    ];
    let pattern =
        |text: &str| RegexBuilder::new(text).multi_line(true).build().expect("the pattern is valid");
    let mut diff = match encoding_rs::Encoding::for_bom(&content) {
        Some(_) => document::decode(&content).into_owned().into_bytes(),
        None => content,
    };
    for (sign, damaged, repaired) in DAMAGES {
        if pattern(sign).is_match(&diff) {
            diff = pattern(damaged).replace_all(&diff, repaired).into_owned();
        }
    }
    if !diff.ends_with(b"\n") {
        diff.push(b'\n');
    }
    diff
}

fn on_disk(path: &Path) -> Result<Option<Vec<u8>>> {
    let Ok(kind) = fs::symlink_metadata(path) else { return Ok(None) };
    ensure!(
        kind.is_file(),
        "the edit changes {}, which is a link, a folder or a submodule. Give a diff of plain files",
        path.display()
    );
    fs::read(path).map(Some).with_context(|| format!("cannot read {}", path.display()))
}

/// Its output, or the first line of its complaint.
fn git(folder: &Path, words: &[impl AsRef<OsStr>]) -> Result<std::result::Result<Vec<u8>, String>> {
    let mut command = Command::new("git");
    command.args(words).current_dir(folder).env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
    if folder.to_string_lossy().contains(process::SCRATCH_PREFIX) {
        command.env("GIT_CEILING_DIRECTORIES", folder.with_file_name(""));
    }
    let output = process::output(&mut command).context("`regtune try` needs git, to read the edit")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.lines().next().unwrap_or_default().trim_start_matches("error: ");
    Ok(if output.status.success() { Ok(output.stdout) } else { Err(complaint.into()) })
}
