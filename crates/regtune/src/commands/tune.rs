//! `regtune tune`.

use super::Status;
use super::capture::{Running, devices};
use super::source::{self, Built, Source};
use crate::compile::project::Project;
use crate::device;
use crate::device::capture::{Capture, Program, Runner};
use crate::device::replay::RealGpu;
use crate::device::selection::Selection;
use crate::html;
use crate::sweep::is_source;
use crate::system::document;
use crate::system::output_file::{OutputFile, starts_with_any};
use crate::system::{output, process, transcript};
use crate::tools::ptxas::Ptxas;
use crate::tools::toolkit::Toolkit;
use crate::tune::{self, Shard, ShardResults};
use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use regtune_core::tuning::Lever;
use regtune_core::tuning::levers::LEVERS;
use regtune_gpu::Cache;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Find the fastest settings for each hot kernel by measuring on the GPU, and write them as a patch
#[derive(clap::Args)]
#[command(
    override_usage = "regtune tune [OPTIONS] -- PROGRAM [ARGS]...\n       regtune tune [OPTIONS] FILE.cu [-- ARGS...]\n       regtune tune [OPTIONS] CAPTURE",
    after_help = "Examples:
  regtune tune -- ./solver 4096
  regtune tune --build make --patch fast.patch -- ./solver 4096
  regtune tune --patch fast.patch --without constants solver.cu -- 4096
  regtune tune --save tuned.json --html tuned.html solver.capture
  regtune tune --shard 1/4 solver.capture    (and so on, then: regtune tune --merge solver.capture)"
)]
pub struct Arguments {
    /// A folder made by `regtune capture`, or a .cu file that is a whole program
    #[arg(value_name = "CAPTURE|FILE.cu", required_unless_present = "command")]
    input: Option<PathBuf>,
    #[command(flatten)]
    source: source::Flags,
    /// Write the edits as a diff for `git apply` or `patch -p1`
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// Another run of the program, as a shell command. Its launches count too, and the patch must keep its results
    #[arg(long, value_name = "CMD", conflicts_with_all = ["shard", "merge"])]
    also: Vec<String>,
    /// The project's own tests, which the patched build must pass
    #[arg(long, value_name = "CMD", requires = "build", conflicts_with = "shard")]
    check: Option<String>,
    /// For testing regtune: leave out these proofs
    #[arg(long, value_delimiter = ',', hide = true)]
    skip_proofs: Vec<tune::Proof>,
    /// For testing regtune: patch with every lever, whether it gains or not
    #[arg(long, hide = true)]
    force_edits: bool,
    /// For benchmarking regtune: do not find what limits each kernel
    #[arg(long, hide = true)]
    skip_limits: bool,
    /// Write the results as JSON, for `regtune check --tuned` and `regtune diff`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Tune only this part of a capture's kernels, counted from 1, and leave the results in its folder
    #[arg(long, value_name = "I/N", conflicts_with_all = ["command", "patch", "merge"])]
    shard: Option<Shard>,
    /// Put the results of a capture's shards together. It needs no GPU
    #[arg(long, conflicts_with_all = ["command", "device", "only", "without", "tolerance", "kernel", "top", "min_share"])]
    merge: bool,
    /// Try only these levers
    #[arg(long, value_name = "LEVERS", value_delimiter = ',', value_parser = lever())]
    only: Vec<&'static dyn Lever>,
    /// Leave these levers out
    #[arg(long, value_name = "LEVERS", value_delimiter = ',', value_parser = lever(), hide_possible_values = true)]
    without: Vec<&'static dyn Lever>,
    /// Also try edits that change rounding, and allow this relative error, such as 1e-6
    #[arg(long, value_name = "ERROR", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Also build in arguments that never changed, whatever their type, although other values gain nothing by it
    #[arg(long, conflicts_with = "merge")]
    exact_values: bool,
    /// The time for searching, such as 90s or 5m. The 8 hottest kernels, or all of --top, get a round regardless
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    budget: Duration,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    running: Running,
    /// What the L2 cache holds when a sample starts
    #[arg(long, value_enum, default_value_t = CacheChoice::Auto)]
    cache: CacheChoice,
    /// The GPU to replay on [default: one like the program's]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    /// Check this machine's noise: tune each kernel N times against copies of itself
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    against_itself: Option<u32>,
    /// The CUDA toolkit to use, best the one that built the program
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// List every variant
    #[arg(long)]
    variants: bool,
    #[command(flatten)]
    html: html::Flag,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The program and its arguments. It runs twice, and again to prove a patch
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CacheChoice {
    /// Whichever gives the time closest to the program's own
    Auto,
    /// What the previous launch on the same data left
    Warm,
    /// None of the kernel's data
    Cold,
}

fn lever() -> impl TypedValueParser<Value = &'static dyn Lever> {
    let named = |name: String| {
        *LEVERS.iter().find(|own| own.info().name == name).expect("one of the possible values")
    };
    PossibleValuesParser::new(LEVERS.iter().map(|lever| lever.info().name)).map(named)
}

pub fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|error| *error > 0.0 && *error < 1.0)
        .ok_or("expected a number between 0 and 1, such as 1e-6")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds = units
        .into_iter()
        .find_map(|(unit, seconds)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * seconds));
    seconds
        .filter(|seconds| *seconds < 1e9)
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a time such as 90s or 5m")
}

impl Arguments {
    fn source_file(&self) -> Option<&Path> {
        self.input.as_deref().filter(|input| is_source(input) && !input.is_dir())
    }

    /// Of all commands that run the program, whose files a copy of the project must hold.
    fn words(&self) -> Vec<OsString> {
        self.command.iter().cloned().chain(self.also.iter().chain(&self.check).map(OsString::from)).collect()
    }

    fn options(&self) -> Result<tune::Options> {
        let is_allowed = |lever: &dyn Lever| lever.info().is_exact || self.tolerance.is_some();
        if let Some(lever) = self.only.iter().find(|&&lever| !is_allowed(lever)) {
            bail!("{} changes rounding, so it needs --tolerance", lever.info().name);
        }
        let is_on = |lever: &&'static dyn Lever| {
            (self.only.is_empty() || self.only.contains(lever) || !lever.info().has_gain)
                && !self.without.contains(lever)
                && is_allowed(*lever)
        };
        let levers: Vec<_> = LEVERS.iter().copied().filter(is_on).collect();
        ensure!(
            levers.iter().any(|lever| lever.info().has_gain && !lever.info().needs_limit),
            "no lever is left to try; shared-spilling works only beside registers"
        );
        let cache = match self.cache {
            CacheChoice::Auto => None,
            CacheChoice::Warm => Some(Cache::Warm),
            CacheChoice::Cold => Some(Cache::Cold),
        };
        Ok(tune::Options {
            cache,
            device: self.device,
            levers,
            tolerance: self.tolerance,
            builds_in_values: self.exact_values,
            budget: self.budget,
            against_itself: self.against_itself,
            check: self.check.clone(),
            skipped_proofs: self.skip_proofs.clone(),
            forces_edits: self.force_edits,
            skips_limits: self.skip_limits,
        })
    }

    fn saved_capture(&self) -> Result<Option<Capture>> {
        let Some(folder) = self.input.as_deref().filter(|_| self.source_file().is_none()) else {
            ensure!(
                self.shard.is_none() && !self.merge,
                "--shard and --merge work on a capture. Make one with `regtune capture`"
            );
            return Ok(None);
        };
        ensure!(
            !folder.is_file(),
            "{0} is not a capture folder. To tune a program, write: regtune tune -- {0}",
            folder.display()
        );
        ensure!(self.also.is_empty(), "--also needs the program itself after --, not a capture");
        ensure!(self.command.is_empty(), "give either a capture or a program after --, not both");
        let capture = Capture::open_busiest(folder)?;
        if self.merge { Ok(()) } else { capture.check_contents() }.map(|()| Some(capture))
    }

    /// The program as it is run: the project's build of it, where there is one.
    fn program(&self, built: &Built) -> Program {
        let own = built.project.as_ref().and_then(Project::built_program);
        let command = own.map(OsString::from).into_iter().chain(self.command.clone()).collect();
        let is_compared = built.project.as_ref().is_some_and(Project::can_build);
        Program { is_compared, ..self.running.program(command, built.sandbox.clone()) }
    }

    /// The program of `app.cu` is called `./app` there.
    fn other_program(&self, built: &Built, command: &str) -> Result<Program> {
        let mut command = command.to_owned();
        if let Some(own) = built.project.as_ref().and_then(Project::built_program) {
            let name = format!("./{}", own.file_name().unwrap_or_default().display());
            ensure!(
                command.split_whitespace().any(|word| word == name),
                "--also must run the program as {name}"
            );
            let path = shlex::try_quote(&own.to_string_lossy())?.into_owned();
            let words = command.split(' ').map(|word| if word == name { &path } else { word });
            command = words.collect::<Vec<_>>().join(" ");
        }
        Ok(Program {
            command: vec!["sh".into(), "-c".into(), command.into()],
            reads_input: false,
            ..self.program(built)
        })
    }
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let options = arguments.options()?;
    transcript::set_live(arguments.running.show_output);
    let mut source = arguments.source.source(arguments.source_file())?;
    ensure!(
        source.is_some() || arguments.patch.is_none(),
        "--patch needs the source. Add --build CMD or --compile-commands FILE, or name a .cu file"
    );
    let patch_file = arguments
        .patch
        .as_deref()
        .map(|path| OutputFile::new(path, "a patch", "--patch", starts_with_any(&["--- ", "diff "])))
        .transpose()?;
    let results_file = arguments
        .save
        .as_deref()
        .map(|path| OutputFile::new(path, "a result of tune", "--save", |_| is_result(path)))
        .transpose()?;
    let page_file = arguments.html.open()?;
    process::supervise_after(|| source.as_mut().map_or(Ok(()), Source::confine))?;
    let saved = arguments.saved_capture()?;
    let merged = saved.as_ref().filter(|_| arguments.merge);
    let merged = merged
        .map(|capture| ShardResults::merged(&capture.folder, capture.manifest.kernels.len()))
        .transpose()?;
    let devices = merged.as_ref().map_or_else(devices, |results| Ok(vec![results.device.clone()]))?;
    let gpu = device::numbered(&devices, arguments.device.unwrap_or(0))?;
    let toolkit =
        Toolkit::locate(arguments.toolkit.as_deref())?.for_program(arguments.command.first().map(Path::new));
    let built = match source {
        Some(source) => source.build(gpu.arch, &toolkit, &arguments.words(), arguments.patch.is_some())?,
        None => Built::default(),
    };
    let toolkit = toolkit.preferring(built.project.as_ref().and_then(Project::toolkit));
    let ptxas = Ptxas::find(&toolkit)?;

    let selection = arguments
        .selection
        .with_labels(|| built.project.as_ref().map(Project::kokkos_labels).unwrap_or_default());

    let tuner = tune::Tuner {
        selection: &selection,
        options: &options,
        toolkit: &toolkit,
        ptxas: &ptxas,
        devices: &devices,
        gpu: &RealGpu,
        project: built.project.as_ref(),
    };
    let (mut report, diff) = match (&saved, arguments.shard, &merged) {
        (Some(capture), _, Some(results)) => tuner.merge(capture, results),
        (Some(capture), Some(shard), _) => tuner.tune_shard(capture, shard),
        (Some(capture), ..) => tuner.tune_capture(capture, None),
        (None, ..) => {
            let program = arguments.program(&built);
            let scratch = program.scratch_folder()?;
            let others = arguments.also.iter().map(|command| arguments.other_program(&built, command));
            let (others, cupti) = (others.collect::<Result<Vec<_>>>()?, toolkit.cupti()?);
            let runner = |program| Runner::new(program, gpu, &cupti, scratch.path());
            let also = arguments
                .also
                .iter()
                .zip(&others)
                .map(|(text, program)| Ok((text.clone(), runner(program)?)));
            tuner.tune_program(&mut runner(&program)?, &mut also.collect::<Result<Vec<tune::Also>>>()?)
        }
    }?;

    report.notes.extend(ptxas.notes_on_stand_ins().iter().map(|note| format!("{note}.")));
    if report.interrupted {
        // Files from an earlier, whole run are worth more than this part of one.
        return print(&report, &arguments).map(|()| Status::Done);
    }
    if let Some(file) = patch_file {
        file.write(&diff)?;
    }
    report.patch_file = arguments.patch.as_ref().map(|path| path.to_string_lossy().into_owned());
    if let Some(file) = results_file {
        file.write_json(&report)?;
    }
    report.notes.extend(tune::report::patch_note(&report));
    print(&report, &arguments)?;
    page_file.write(|| html::tune::page(&report))?;
    Ok(Status::Done)
}

fn print(report: &tune::report::Report, arguments: &Arguments) -> Result<()> {
    if arguments.json {
        output::json(report)
    } else {
        output::text(&tune::report::text::render(report, arguments.variants))
    }
}

fn is_result(path: &Path) -> bool {
    let is_tuned = |text: String| document::kind(&text).is_ok_and(|kind| kind == document::Kind::Tuned);
    document::is_document_file(path) && document::read_text(path).is_ok_and(is_tuned)
}
