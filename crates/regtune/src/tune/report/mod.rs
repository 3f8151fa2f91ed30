//! The result of tuning. JSON is this value as it stands; the terminal shows a summary of it.

pub mod answer;
mod curve;
pub mod libraries;
pub mod limit;
mod next_step;
mod patch_note;
pub mod summary;
pub mod text;
mod trust;

pub use curve::curve;
pub use next_step::next_step;
pub use patch_note::{WITHOUT_SOURCE, is_about_applying, patch_command, patch_note};
pub use summary::{Summary, measured_speedup};
pub use trust::{Comparison, assumptions, command_line};

use crate::compile::variants::{Refusal, Resources};
use crate::explain::{Excerpt, Finding};
use crate::system::labels::Labels;
use regtune_core::code::names;
use regtune_core::measure::capture::{Kernel, Language, Manifest, Shape};
use regtune_core::measure::deviation::Tolerance;
use regtune_core::measure::statistics::Speedup;
use regtune_core::tuning::Settings;
use regtune_core::tuning::closure::kokkos::{self, Dispatch};
use regtune_core::tuning::language::spelled_in;
use regtune_core::tuning::paste::Paste;
use regtune_gpu::{Cache, DeviceInfo};
use serde::{Deserialize, Serialize};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub format_version: u32,
    #[serde(flatten)]
    pub summary: Summary,
    /// What the patch or the lines to paste still assume.
    #[serde(default)]
    pub assumptions: Vec<String>,
    /// It has only the kernels that were finished until then, and no patch.
    #[serde(default)]
    pub interrupted: bool,
    pub command: Vec<String>,
    pub device: DeviceInfo,
    pub ptxas_version: String,
    pub stopped_early: bool,
    pub kernels: Vec<KernelReport>,
    /// How many more ran, but were not selected or not reached.
    pub other_kernels: usize,
    /// Those of the other kernels that installed libraries ship.
    #[serde(default)]
    pub libraries: Vec<libraries::Library>,
    /// The diff, where the source is known. `--patch` writes its exact bytes.
    pub patch: Option<String>,
    /// Where `patch -p1` applies it, as seen from the working directory.
    #[serde(default)]
    pub patch_folder: Option<String>,
    /// What `--patch` called it.
    #[serde(default)]
    pub patch_file: Option<String>,
    /// None unless the patched program was run.
    #[serde(default)]
    pub comparison: Option<Comparison>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Faster,
    Keep,
    /// Its output cannot be checked, so nothing is suggested.
    Unverified,
    #[default]
    Skipped,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KernelReport {
    /// In the manifest. Two kernels can have one name.
    #[serde(skip)]
    pub index: usize,
    pub name: String,
    pub demangled: String,
    /// Of the program's GPU time, from 0 to 1.
    pub share: f64,
    pub launches: u64,
    pub language: Language,
    pub verdict: Verdict,
    pub reason: String,
    /// For `keep`, what the register limits did in each direction.
    pub curve: Option<String>,
    /// How near its main launch comes to the card's peaks.
    #[serde(default)]
    pub limit: Option<limit::Limit>,
    /// Whether more effort is worthwhile, and where.
    #[serde(default)]
    pub next_step: Option<String>,
    /// What following the verdict gives: 1 for `keep`, and unknown unless there is a verdict.
    pub speedup: Option<f64>,
    pub speedup_interval: Option<[f64; 2]>,
    pub settings: Option<Settings>,
    /// Its edits are in a patch that was built, run and compared with the original program.
    pub confirmed: bool,
    /// They are in the patch, whether that was run or not.
    #[serde(default)]
    pub patched: bool,
    #[serde(default)]
    pub assumptions: Vec<String>,
    /// Of the inputs on which its settings were verified once more. 0 if that could not be done, and
    /// None if it was not needed.
    #[serde(default)]
    pub perturbed_bytes: Option<u64>,
    pub paste: Vec<Paste>,
    /// The best variant, timed afresh, whatever the verdict.
    pub best: Option<Best>,
    /// For a kernel that has a register limit today, the speedup of removing it. It is from the race.
    pub without_limits: Option<f64>,
    /// What each lever in the settings adds to the others.
    pub contributions: Vec<Contribution>,
    pub constants: Option<ConstantsReport>,
    /// Of settings that change rounding, as a fraction of the largest value that differs.
    pub largest_error: Option<f64>,
    /// Gains that were measured, and cannot go into the patch.
    pub advice: Vec<Advice>,
    pub not_tried: Vec<NotTried>,
    /// From the machine code as it is. Nothing in them is measured.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Its source as it is, with live registers by line. Empty without line information.
    #[serde(default)]
    pub listing: Vec<Excerpt>,
    /// Where it is written: "src/solver.cu:12".
    pub source: Option<String>,
    /// What its author passes to `Kokkos::parallel_for` as its name.
    #[serde(default)]
    pub label: Option<String>,
    /// The tiles or teams that were timed in the program itself.
    #[serde(default)]
    pub trials: Vec<Trial>,
    pub in_program: Option<InProgram>,
    pub measured: Vec<Measured>,
    pub compiler: Option<Compiler>,
    pub self_check: Option<SelfCheck>,
    /// The kernel as it is comes first.
    pub variants: Vec<VariantReport>,
    pub not_compiled: Vec<Refusal>,
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Best {
    pub settings: Settings,
    #[serde(flatten)]
    pub speedup: Speedup,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Contribution {
    pub settings: Settings,
    /// None if the others do not work without it.
    pub speedup: Option<f64>,
}

/// A fast path pays only for the values that it checks for.
#[derive(Clone, Serialize, Deserialize)]
pub struct ConstantsReport {
    /// Of the best settings that have no fast path.
    pub speedup_without: f64,
    /// Of the patched kernel on its general path, which other arguments take.
    pub general_path_speedup: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Advice {
    pub lever: String,
    pub settings: Settings,
    /// On top of what the verdict gives.
    #[serde(flatten)]
    pub speedup: Speedup,
    pub reason: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NotTried {
    pub lever: String,
    pub reason: String,
}

/// The mean time of a launch in the program itself, without and with the patch.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct InProgram {
    pub microseconds: f64,
    pub patched_microseconds: f64,
    pub speedup: f64,
}

/// From one run of the program, so it has no interval. The time is the mean of a launch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub settings: Settings,
    pub microseconds: f64,
    pub speedup: f64,
}

/// Of one launch, without warm-up and stray delays.
pub fn mean_microseconds<'a>(kernels: impl Iterator<Item = &'a Kernel>) -> Option<f64> {
    let (time, launches) = kernels
        .fold((0, 0), |(time, launches), own| (time + own.steady_nanoseconds(), launches + own.launches()));
    (launches > 0).then(|| time as f64 / launches as f64 / 1e3)
}

/// One recorded launch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    #[serde(flatten)]
    pub shape: Shape,
    pub cache: Cache,
    /// None if no comparison could be trusted.
    pub verification: Option<Verification>,
    pub program_microseconds: f64,
    pub microseconds: f64,
    pub best_microseconds: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Verification {
    /// Empty when variants must give the same bits.
    pub tolerances: Vec<Tolerance>,
    pub written_bytes: Option<u64>,
    pub poisoned_bytes: u64,
    /// The launch changed nothing, so variants were compared with the original from other starting values.
    #[serde(default)]
    pub outputs_reset: bool,
}

/// Present when the local ptxas does not reproduce the program's code.
#[derive(Clone, Serialize, Deserialize)]
pub struct Compiler {
    pub built_by: String,
    /// Of recompiling alone. The kernel's own speedup is on top of this.
    #[serde(flatten)]
    pub speedup: Speedup,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SelfCheck {
    pub runs: u32,
    pub called_faster: u32,
    pub lowest_speedup: f64,
    pub highest_speedup: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct VariantReport {
    pub settings: Settings,
    #[serde(flatten)]
    pub resources: Resources,
    pub same_code: Vec<Settings>,
    pub status: Status,
    pub detail: Option<String>,
    /// From the race, which gives slow variants few samples. It has no interval.
    pub speedup: Option<f64>,
    pub microseconds: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Verified,
    /// It ran, and its output could not be checked.
    Unverified,
    WrongOutput,
    Fault,
    Hang,
    /// The driver refused it, or the largest block would not fit.
    CannotLaunch,
    NotRun,
}

/// Gives the kernels that Kokkos knows by a label that label.
pub fn labelled<'a>(kernels: &'a [KernelReport], mut names: Labels<'a>) -> Labels<'a> {
    for kernel in kernels {
        if let Some(label) = &kernel.label {
            names.prefer(&kernel.name, format!("\"{label}\" in {}", names::authors_word(&kernel.name)));
        }
    }
    names
}

/// As the report's table has them.
fn names_of(kernels: &[KernelReport]) -> Labels<'_> {
    labelled(kernels, Labels::of(kernels.iter().map(|kernel| &*kernel.name)))
}

impl KernelReport {
    /// Skipped, until a measurement says otherwise.
    pub fn new(manifest: &Manifest, index: usize) -> Self {
        let kernel = &manifest.kernels[index];
        Self {
            index,
            name: kernel.name.clone(),
            demangled: names::demangle(&kernel.name),
            share: manifest.share(kernel),
            launches: kernel.launches(),
            language: kernel.language(),
            ..Self::default()
        }
    }

    /// The index of the variant whose code these settings give.
    pub fn variant_with(&self, settings: &Settings) -> Option<usize> {
        self.variants.iter().rposition(|own| own.settings == *settings || own.same_code.contains(settings))
    }

    /// In the terms of its language or its library.
    pub fn spelled(&self, settings: &Settings) -> String {
        match Dispatch::of(&self.name) {
            Some(_) => kokkos::spelled(settings),
            None => spelled_in(self.language, settings),
        }
    }

    /// The mean time of a launch, as it is and with the verdict's edits.
    pub fn microseconds(&self) -> [Option<f64>; 2] {
        let is_faster = self.verdict == Verdict::Faster;
        if let Some(main) = self.measured.first() {
            return [Some(main.microseconds), main.best_microseconds.filter(|_| is_faster)];
        }
        let own = self.in_program.filter(|_| !self.trials.is_empty());
        [own.map(|own| own.microseconds), own.filter(|_| is_faster).map(|own| own.patched_microseconds)]
    }

    /// Whether its settings were timed in the program, and never replayed.
    pub fn is_from_trial(&self) -> bool {
        self.settings.as_ref().is_some_and(|own| own.any(|lever| lever.is_observed))
    }

    /// Older saved results have only `confirmed`, for every kernel in the patch.
    pub fn is_patched(&self) -> bool {
        self.patched || self.confirmed
    }

    /// Its variants were timed, and their output was checked.
    pub fn is_examined(&self) -> bool {
        matches!(self.verdict, Verdict::Faster | Verdict::Keep)
    }

    /// Otherwise its edits are in a patch or meant for one, and `paste` may be only a part of them.
    pub fn is_pasted(&self) -> bool {
        !self.is_patched() && self.source.is_none()
    }

    /// For a run that hands over no patch after all.
    pub fn forget_patch(&mut self) {
        (self.patched, self.confirmed, self.in_program) = (false, false, None);
    }

    pub fn verdict_in_words(&self) -> &'static str {
        match self.verdict {
            Verdict::Faster if self.confirmed && self.in_program.is_some() => "faster, confirmed",
            Verdict::Faster if self.is_patched() && self.in_program.is_none() => "faster, not run",
            Verdict::Faster => "faster",
            Verdict::Keep => "keep",
            Verdict::Unverified => "unverified",
            Verdict::Skipped => "skipped",
        }
    }

    pub fn conclude(&mut self, verdict: Verdict, reason: String) {
        let speedup = match verdict {
            Verdict::Faster => self.best.as_ref().map(|best| (best.settings.clone(), best.speedup)),
            Verdict::Keep => Some((Settings::default(), Speedup::NONE)),
            Verdict::Unverified | Verdict::Skipped => None,
        };
        self.settings = speedup.as_ref().map(|(settings, _)| settings.clone());
        self.speedup = speedup.as_ref().map(|(_, speedup)| speedup.estimate);
        self.speedup_interval = speedup.map(|(_, speedup)| speedup.interval);
        if verdict != Verdict::Faster {
            (self.confirmed, self.paste, self.contributions, self.constants, self.largest_error) =
                Default::default();
            self.limit.iter_mut().for_each(|limit| limit.after = None);
        }
        (self.verdict, self.reason) = (verdict, reason);
    }
}
