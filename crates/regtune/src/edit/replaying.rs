//! Runs an edited kernel on a launch of the original: as recorded, and with other data and arguments.

use super::Judge;
use super::builds::Build;
use crate::device::gpu_turn;
use crate::device::replay::{Bench, Entrant, Launch, Perturbed, Preparation, Rejection, Replayer, Version};
use crate::tune::instance::Instance;
use anyhow::Result;
use regtune_core::code::ptx::Facts;
use regtune_core::code::ptx::trace::Noting;
use regtune_core::measure::capture::{Recording, Shape};
use regtune_core::measure::deviation::Rounding;
use regtune_core::measure::racing::{self, Duel};
use regtune_gpu::{Checks, Error, LaunchChange};

const EDITED: Version = Version(2);

/// Smaller numbers are flags and handles rather than sizes.
const LEAST_SIZE: u64 = 16;
/// When the arguments do not pass together, this many are changed one by one.
const MOST_ARGUMENTS: usize = 6;

pub enum Outcome {
    /// With what could not be varied.
    Same(Vec<String>),
    /// On the launch as it was recorded, where a kernel may also have been given another job.
    DiffersAsRecorded(Difference),
    /// It does the original's job on that launch, but not on others.
    DiffersElsewhere(Difference),
    /// Why the replay cannot tell.
    Unchecked(String),
}

pub struct Difference {
    /// None if it faults or hangs.
    pub buffer: Option<String>,
    /// It completes a sentence that starts with the kernel's name.
    pub account: String,
}

/// The builds of the original that find its reads and writes, and its floating-point inputs.
pub struct Traces {
    accesses: Vec<u8>,
    floats: Vec<u8>,
}

impl Traces {
    pub fn of(judge: &Judge, original: &Instance) -> Result<Self> {
        let (accesses, floats) = rayon::join(
            || original.traced(judge.ptxas, Noting::ReadsAndWrites),
            || original.traced(judge.ptxas, Noting::Floats),
        );
        Ok(Self { accesses: accesses?, floats: floats? })
    }
}

pub struct Replay<'a> {
    pub judge: &'a Judge<'a>,
    pub original: &'a Instance<'a>,
    pub traces: &'a Traces,
    pub recording: usize,
    /// Under the original's symbol.
    pub edited: &'a Build,
    /// Where the edit has changed the launch.
    pub shape: Option<Shape>,
}

/// What the edit is timed against.
pub enum Rival<'a> {
    Nothing,
    Original,
    /// The unedited source, compiled as the edited one is.
    Recompiled(&'a Build),
}

impl Replay<'_> {
    pub fn run(&self, replayer: &mut Replayer, rival: Rival) -> Result<(Outcome, Option<Duel>)> {
        let _turn = gpu_turn::take(self.judge.device)?;
        let unchecked = |reason: String| Ok((Outcome::Unchecked(reason), None));
        let mut bench = match replayer.prepare(self.launch(), None, &self.traces.accesses)? {
            Preparation::Ready(bench) => *bench,
            Preparation::Failed(error) => {
                return unchecked(format!("the original fails in the replay: {error}"));
            }
        };
        match &bench.checks {
            Checks::Passed(_) => {}
            Checks::Blind => return unchecked("the recorded launch changes no memory".into()),
            Checks::Unstable(own) | Checks::Unfaithful(own) => {
                return unchecked(format!("the original does not repeat its own result in {}", own.buffer));
            }
        }
        let baseline = match rival {
            Rival::Nothing => None,
            Rival::Original => Some(Version::ORIGINAL),
            Rival::Recompiled(build) => {
                let entrant =
                    Entrant { cubin: build.cubin.clone(), launch: LaunchChange::default(), rounding: None };
                if !bench.admit(Version::RECOMPILED, entrant)? {
                    return unchecked("the unedited source does not give the capture's results. Capture again, or give the flags of its build".into());
                }
                Some(Version::RECOMPILED)
            }
        };
        bench.admit(EDITED, self.entrant())?;
        if let Some(Rejection::Failed(error @ (Error::Capture(_) | Error::Driver { .. }))) =
            bench.rejections.get(&EDITED)
        {
            return unchecked(format!("it cannot be launched as the original was: {error}"));
        }
        if let Some(difference) = self.difference(&bench, "") {
            return Ok((Outcome::DiffersAsRecorded(difference), None));
        }
        let duel = match baseline {
            Some(baseline) => {
                bench.choose_cache(None, self.recorded().nanoseconds)?;
                racing::duel(&mut bench, baseline, EDITED)?
            }
            None => None,
        };
        if let Some(difference) = self.difference(&bench, " when it is run again") {
            return Ok((Outcome::DiffersElsewhere(difference), None));
        }
        Ok((self.vary(replayer)?, duel))
    }

    /// One run with everything changed settles the usual case. Otherwise each change is tried alone.
    fn vary(&self, replayer: &mut Replayer) -> Result<Outcome> {
        if self.traces.accesses.is_empty() || self.traces.floats.is_empty() {
            return Ok(Outcome::Same(vec!["its inputs could not be varied".into()]));
        }
        let mut changes = self.other_arguments();
        let mut gaps = Vec::new();
        if self.edited.parameter_types.iter().any(|own| own == "b8") && !self.judge.keeps_arguments {
            gaps.push("the numbers in the structs that it is given were not varied".to_owned());
        }
        let all = self.run_varied(replayer, &changes)?;
        if let Varied::Same { has_new_data } = all {
            gaps.extend((!has_new_data).then(|| NO_FLOATS.to_owned()));
            return Ok(Outcome::Same(gaps));
        }
        match if changes.is_empty() { all } else { self.run_varied(replayer, &[])? } {
            Varied::Differs(difference) => return Ok(Outcome::DiffersElsewhere(difference)),
            Varied::Same { has_new_data: true } => {}
            Varied::Same { has_new_data: false } => gaps.push(NO_FLOATS.into()),
            Varied::Unsteady => {
                gaps.push("its data was not varied, because the original is not steady then".into())
            }
        }
        gaps.extend(
            changes
                .drain(changes.len().min(MOST_ARGUMENTS)..)
                .map(|own| format!("argument {} was not varied", own.index + 1)),
        );
        for change in changes.chunks(1) {
            match self.run_varied(replayer, change)? {
                Varied::Differs(difference) => return Ok(Outcome::DiffersElsewhere(difference)),
                Varied::Same { .. } => {}
                Varied::Unsteady => gaps.push(format!(
                    "argument {} was not varied, because the original fails then",
                    change[0].index + 1
                )),
            }
        }
        Ok(Outcome::Same(gaps))
    }

    fn run_varied(&self, replayer: &mut Replayer, changes: &[OtherArgument]) -> Result<Varied> {
        let facts = Facts::of(&self.original.unit.ptx, self.original.entry());
        let (mut perturbed, code) = Perturbed::new(&facts, &self.traces.floats, &self.traces.accesses);
        perturbed.arguments = changes.iter().map(|own| (own.index, own.bytes.clone())).collect();
        let Preparation::Ready(mut bench) = replayer.prepare(self.launch(), Some(perturbed), &code)? else {
            return Ok(Varied::Unsteady);
        };
        let Checks::Passed(oracle) = &bench.checks else { return Ok(Varied::Unsteady) };
        let has_new_data = oracle.perturbed_bytes > 0;
        let condition = match changes {
            [only] => format!(
                " when argument {} is {}. If that never happens, pass --fixed-arguments",
                only.index + 1,
                only.text
            ),
            _ => " when its floating-point inputs are changed a little".into(),
        };
        bench.admit(EDITED, self.entrant())?;
        if let Some(difference) = self.difference(&bench, &condition) {
            return Ok(Varied::Differs(difference));
        }
        bench.verify_on_new_data(EDITED)?;
        let difference =
            self.difference(&bench, " in its second launch, as if it kept something from the first");
        Ok(difference.map_or(Varied::Same { has_new_data }, Varied::Differs))
    }

    /// A smaller size keeps the original within its buffers, and shows a tail that the recorded one hides.
    fn other_arguments(&self) -> Vec<OtherArgument> {
        let mut changes = Vec::new();
        let arguments = self.recorded().arguments.iter().zip(&self.edited.parameter_types).enumerate();
        for (index, (bytes, kind)) in arguments.filter(|_| !self.judge.keeps_arguments) {
            let Some((bytes, text)) = other_value(kind, bytes) else { continue };
            changes.push(OtherArgument { index, bytes, text });
        }
        changes
    }

    fn difference(&self, bench: &Bench, condition: &str) -> Option<Difference> {
        Some(match bench.rejections.get(&EDITED)? {
            Rejection::WrongOutput(mismatch) => {
                let recording = self.recorded();
                let place = recording.buffers.iter().position(|own| own.describe() == mismatch.buffer);
                let buffer = place.map_or(mismatch.buffer.clone(), |index| recording.describe_buffer(index));
                Difference {
                    account: format!("leaves other values in {buffer}{condition}"),
                    buffer: Some(buffer),
                }
            }
            Rejection::Failed(error) => {
                Difference { buffer: None, account: format!("fails ({error}){condition}") }
            }
        })
    }

    fn recorded(&self) -> &Recording {
        &self.original.kernel.recordings[self.recording]
    }

    fn launch(&self) -> Launch {
        self.original.launch(self.recording)
    }

    fn entrant(&self) -> Entrant {
        let stores_doubles = self.launch().stores_doubles;
        Entrant {
            cubin: self.edited.cubin.clone(),
            launch: LaunchChange { shape: self.shape, ..LaunchChange::default() },
            rounding: self.judge.tolerance.map(|relative| Rounding { relative, stores_doubles }),
        }
    }
}

const NO_FLOATS: &str = "it reads no floating-point data, and other data is not varied";

enum Varied {
    Same {
        has_new_data: bool,
    },
    Differs(Difference),
    /// The original gives no steady result then.
    Unsteady,
}

struct OtherArgument {
    index: usize,
    bytes: Vec<u8>,
    /// "1023 in place of 1024".
    text: String,
}

/// For a parameter of this PTX type. None for pointers, structs, and integers that are no sizes.
fn other_value(kind: &str, bytes: &[u8]) -> Option<(Vec<u8>, String)> {
    let nudged = |old: f64| if old == 0.0 { 0.0123 } else { old * 0.987 };
    let described =
        |new: Vec<u8>, values: [String; 2]| Some((new, format!("{} in place of {}", values[0], values[1])));
    match kind {
        "f32" => {
            let old = f32::from_le_bytes(bytes.try_into().ok()?);
            let new = nudged(old.into()) as f32;
            described(new.to_le_bytes().into(), [new, old].map(|own| own.to_string()))
        }
        "f64" => {
            let old = f64::from_le_bytes(bytes.try_into().ok()?);
            described(nudged(old).to_le_bytes().into(), [nudged(old), old].map(|own| own.to_string()))
        }
        "u32" | "s32" | "u64" | "s64" => {
            let mut word = [0; 8];
            word.get_mut(..bytes.len())?.copy_from_slice(bytes);
            let old = Some(u64::from_le_bytes(word)).filter(|own| (LEAST_SIZE..1 << 31).contains(own))?;
            // An odd size is a multiple of no vector's or tile's width.
            let new = old - 1 - old % 2;
            described(new.to_le_bytes()[..bytes.len()].into(), [new, old].map(|own| own.to_string()))
        }
        _ => None,
    }
}
