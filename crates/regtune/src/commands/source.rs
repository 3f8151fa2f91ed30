//! Where `tune` and `try` get the source from, and where they build and run.

use crate::compile::project::{Files, Project, Root};
use crate::sweep::with_architecture;
use crate::system::output;
use crate::system::sandbox::{Confinement, Guard, Limit, Places, Sandbox};
use crate::tools::toolkit::Toolkit;
use anyhow::{Context, Result, bail, ensure};
use regtune_core::hardware::arch::Arch;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Flags {
    /// The command that builds the program. What it and the program write is discarded
    #[arg(long, value_name = "CMD")]
    build: Option<String>,
    /// Take the nvcc commands from here [default: compile_commands.json in . or build]
    #[arg(long, value_name = "FILE", conflicts_with = "build")]
    compile_commands: Option<PathBuf>,
    /// Flags for compiling a .cu file that no build is given for
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, default_value = "-O2")]
    nvcc_flags: String,
    /// The folder whose files may be patched [default: the repository or project around this one]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// How the build and the program are kept from your files [default: the best that works here]
    #[arg(long, value_name = "FORM", env = "REGTUNE_CONFINE")]
    confine: Option<Confinement>,
    /// Let the build and the program really write in this folder
    #[arg(long, value_name = "DIR")]
    allow_write: Vec<PathBuf>,
}

enum Kind<'a> {
    OneFile(&'a Path),
    Build(&'a str),
    Database(PathBuf),
    /// The `.cu` files that read these, with `--nvcc-flags`.
    Readers(Option<&'a Files>),
}

/// The source, before anything is built.
pub struct Source<'a> {
    flags: &'a Flags,
    kind: Kind<'a>,
    root: Root,
    guard: Option<(Guard, Places)>,
    /// What the first build has in place of the user's files.
    replaced: Option<&'a Files>,
}

/// The project, unless its database was of no use; and the sandbox in which its program runs.
#[derive(Default)]
pub struct Built {
    pub project: Option<Project>,
    pub sandbox: Option<Arc<Sandbox>>,
}

impl Flags {
    /// `file` is the `.cu` file that is the whole program, if one was named.
    pub fn source<'a>(&'a self, file: Option<&'a Path>) -> Result<Option<Source<'a>>> {
        ensure!(
            file.is_none() || self.build.is_none() && self.compile_commands.is_none(),
            "regtune builds a .cu file itself. With --build or --compile-commands, name the program after --"
        );
        let root = Root::find(".".as_ref(), self.root.as_deref())?;
        let usual_database = || {
            let names = ["compile_commands.json", "build/compile_commands.json"];
            names.into_iter().map(PathBuf::from).find(|path| path.is_file())
        };
        let kind = match (file, &self.build) {
            (Some(file), _) => Some(Kind::OneFile(file)),
            (None, Some(command)) => Some(Kind::Build(command)),
            (None, None) => self.compile_commands.clone().or_else(usual_database).map(Kind::Database),
        };
        Ok(kind.map(|kind| Source { flags: self, kind, root, guard: None, replaced: None }))
    }

    /// Without a build or a database, `--nvcc-flags` compile single files.
    pub fn source_or_flags(&self) -> Result<Source<'_>> {
        if let Some(source) = self.source(None)? {
            return Ok(source);
        }
        let root = Root::find(".".as_ref(), self.root.as_deref())?;
        Ok(Source { flags: self, kind: Kind::Readers(None), root, guard: None, replaced: None })
    }

    pub fn has_build(&self) -> bool {
        self.build.is_some()
    }
}

impl<'a> Source<'a> {
    pub fn root(&self) -> &Root {
        &self.root
    }

    pub fn starting_from(self, files: &'a Files) -> Self {
        Self { replaced: Some(files), ..self }
    }

    /// Names the files whose readers are wanted, where no build says what is compiled.
    pub fn reading(mut self, files: &'a Files) -> Self {
        if let Kind::Readers(own) = &mut self.kind {
            *own = Some(files);
        }
        self
    }

    /// Settles the confinement, which must be done while the process has one thread.
    pub fn confine(&mut self) -> Result<()> {
        let held = match self.kind {
            Kind::Build(_) => &self.root.folder,
            // Only its program runs in the sandbox.
            Kind::OneFile(_) => &self.root.working_folder,
            Kind::Database(_) | Kind::Readers(_) => return Ok(()),
        };
        let places = Places::new(held.clone(), self.root.working_folder.clone(), &self.flags.allow_write)?;
        self.guard = Some((Guard::take(&places, self.flags.confine)?, places));
        Ok(())
    }

    /// `words` are the program and its arguments. With `is_needed`, a database must be of use.
    pub fn build(self, gpu: Arch, toolkit: &Toolkit, words: &[OsString], is_needed: bool) -> Result<Built> {
        let Self { flags, kind, root, guard, replaced } = self;
        let nvcc_flags = || {
            let given = shlex::split(&flags.nvcc_flags).context("--nvcc-flags has an open quote")?;
            anyhow::Ok(with_architecture(&given, Some(gpu)))
        };
        let sandbox = |words: &[OsString], limit| {
            let (guard, places) = guard.context("the confinement was not settled")?;
            Sandbox::new(guard, places, words, limit)
        };
        match kind {
            Kind::Build(command) => {
                let sandbox = match sandbox(&[words, &[command.into()]].concat(), Limit::PROJECT)? {
                    Ok(sandbox) => Arc::new(sandbox),
                    Err(excess) => bail!(
                        "--build has to work in a copy here, and {excess}. Run it in the project's own folder, or use --compile-commands"
                    ),
                };
                for (path, contents) in replaced.into_iter().flatten() {
                    sandbox.replace_file(&sandbox.counterpart(path), contents.as_deref())?;
                }
                let project = Project::from_build(root, sandbox.clone(), command, gpu)?;
                Ok(Built { project: Some(project), sandbox: Some(sandbox) })
            }
            Kind::OneFile(file) => {
                let sandbox = sandbox(words, Limit::SMALL)?.inspect_err(|excess| {
                    output::note(format!(
                        "warning: the program runs among your files, because {excess} to copy"
                    ));
                });
                let project = Project::from_file(root, toolkit.tool("nvcc")?, file, &nvcc_flags()?, gpu)?;
                Ok(Built { project: Some(project), sandbox: sandbox.ok().map(Arc::new) })
            }
            Kind::Readers(files) => {
                let project = Project::from_flags(
                    root,
                    toolkit.tool("nvcc")?,
                    &nvcc_flags()?,
                    files.unwrap_or(&Files::new()),
                );
                Ok(Built { project: Some(project), sandbox: None })
            }
            Kind::Database(path) => match Project::from_database(root, &path) {
                Ok(project) => Ok(Built { project: Some(project), sandbox: None }),
                // A database that happens to lie here need not be about this program.
                Err(error) if flags.compile_commands.is_none() && !is_needed => {
                    output::note(format!("going on without the source: {error:#}"));
                    Ok(Built::default())
                }
                Err(error) => Err(error),
            },
        }
    }
}
