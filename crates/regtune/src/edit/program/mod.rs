//! Judges any edit by building and running the program on both sides of it.

mod doubts;
mod pairs;
mod runs;

pub use runs::Commands;

use super::Judge;
use super::builds::Build;
use super::replaying::{Difference, Outcome, Replay, Rival, Traces};
use super::report::{Change, Report, TimedIn};
use crate::compile::project::is_cpp;
use crate::device::capture::Capture;
use crate::device::replay::Replayer;
use crate::system::output;
use crate::tune::instance::Instance;
use anyhow::{Result, ensure};
use pairs::Pair;
use regtune_core::code::names;
use regtune_core::measure::capture::{Kernel, Recording};

impl Judge<'_> {
    /// The project is built without the edit.
    pub fn on_program(&self, commands: &mut Commands) -> Result<Report> {
        let mut report = Report::new(self, TimedIn::Program);
        let before = commands.run_original(self)?;
        let written = || self.project.times_of_writing(&before.capture.manifest.command);
        let written_before = written();
        if !self.change.after.is_empty() {
            output::note("building with the edit");
            let status = self.project.rebuild_with(&self.change.after)?;
            ensure!(status.success(), "the build with the edit failed with {status}");
        }
        let is_rebuilt = written() != written_before;
        let Some((mut after, ranking)) = commands.run_edited(self, &mut report)? else {
            return Ok(report.concluded());
        };
        let mut pairs = pairs::of(self, &before, &after)?;
        let is_rounded = commands.compare(self, &before, &after, &pairs, &mut report);
        // Where the results differ, an unedited kernel may be the first to show it.
        let is_wanted = |kernel: &Kernel| {
            report.difference.is_some()
                || pairs.iter().any(|own| own.row.name == kernel.name && own.row.change != Change::Unchanged)
        };
        after.capture = commands.record(ranking.only(is_wanted))?;

        self.replay_all(&before.capture, &after.capture, &mut pairs, &mut report)?;
        report.gpu_time = pairs::times(&before, &after, |_| true, |_| true);
        if self.change.after.keys().any(|path| is_cpp(path)) {
            doubts::note_unseen_edit(&pairs, is_rebuilt, &mut report);
        }
        doubts::note_dropped_work(&pairs, &mut report);
        doubts::note_unawaited_work(&before, &after, &mut report);
        let may_reach_host = !self.change.places_on_host().is_empty();
        doubts::note_weak_evidence(&pairs, is_rounded, may_reach_host, &mut report);
        pairs.sort_by_key(|own| std::cmp::Reverse(own.nanoseconds));
        report.kernels = pairs.into_iter().map(|own| own.row).collect();
        Ok(report.concluded())
    }

    /// The pairs are in the order in which their kernels first run.
    fn replay_all(
        &self,
        before: &Capture,
        after: &Capture,
        pairs: &mut [Pair],
        report: &mut Report,
    ) -> Result<()> {
        let mut replayer = Replayer::new(self.gpu, before.folder.clone(), self.ordinal);
        let changed = pairs.iter().filter(|own| own.row.change != Change::Unchanged).count();
        let program_differs = report.difference.is_some();
        for pair in pairs {
            let name = names::short(&pair.row.name);
            let outcome = match pair.row.change {
                Change::Unchanged | Change::Gone => None,
                _ => Some(self.replay_pair(before, after, pair, &mut replayer)?),
            };
            let difference = match outcome {
                Some(Outcome::Same(gaps)) => {
                    pair.row.replayed = true;
                    report.unchecked.extend(gaps.iter().map(|gap| format!("{name}: {gap}.")));
                    continue;
                }
                Some(Outcome::DiffersElsewhere(own)) => Some(own),
                // Beside other changes, a kernel may rightly have got another job.
                Some(Outcome::DiffersAsRecorded(own))
                    if program_differs || changed == 1 && pair.has_same_inputs(before, after) =>
                {
                    Some(own)
                }
                Some(Outcome::DiffersAsRecorded(own)) => {
                    pair.differs_by_itself = true;
                    report.unchecked.push(format!(
                        "{name}: by itself it {}, so only the whole program checks it.",
                        own.account
                    ));
                    None
                }
                Some(Outcome::Unchecked(reason)) => {
                    report
                        .unchecked
                        .push(format!("{name}: only the whole program checks it, because {reason}."));
                    None
                }
                None => None,
            };
            let in_first_launch = || {
                pair.after
                    .filter(|_| program_differs)
                    .and_then(|index| new_output(before, &after.manifest.kernels[index]))
            };
            if let Some(own) = difference.or_else(in_first_launch) {
                report.add_difference(Some(&pair.row.name), own.buffer, own.account);
                break;
            }
        }
        Ok(())
    }

    fn replay_pair(
        &self,
        before: &Capture,
        after: &Capture,
        pair: &Pair,
        replayer: &mut Replayer,
    ) -> Result<Outcome> {
        let unchecked = |reason: &str| Ok(Outcome::Unchecked(reason.into()));
        let (Some(old), Some(new)) = (pair.before, pair.after) else { return unchecked("it is new") };
        let [original, successor] = [(before, old), (after, new)]
            .map(|(capture, index)| Instance::find(capture, index, self.device.arch, None));
        let (original, successor) = match (original?, successor?) {
            (Ok(original), Ok(successor)) => (original, successor),
            (Err(reason), _) | (_, Err(reason)) => return unchecked(&reason),
        };
        let [Some(old_build), Some(new_build)] = &pair.builds else {
            return unchecked("its code cannot be read");
        };
        let (recorded, relaunched) = (&original.kernel.recordings[0], &successor.kernel.recordings[0]);
        if !new_build.has_parameters_of(old_build) {
            return unchecked("its parameters have changed");
        }
        if new_build.changed_table(old_build).is_some() {
            return unchecked("a variable that it uses starts with other values");
        }
        if numbers(recorded, old_build) != numbers(relaunched, old_build) {
            return unchecked("it is given other arguments");
        }
        let symbol = &original.kernel.name;
        let renamed;
        let edited = if *symbol == successor.kernel.name {
            new_build
        } else {
            let module = successor.unit.ptx.with_names_swapped(symbol, &successor.kernel.name)?;
            renamed = Build::assemble(&successor.unit, &module, symbol, self.ptxas)?;
            match &renamed {
                Ok(build) => build,
                Err(reason) => return unchecked(reason),
            }
        };
        output::note(format!("replaying {}", names::short(symbol)));
        let (traces, mut gaps) = (Traces::of(self, &original)?, Vec::new());
        let has_same_shapes = pairs::launches(original.kernel) == pairs::launches(successor.kernel);
        // Where the launches have changed, only the main ones are known to correspond.
        for recording in 0..if has_same_shapes { original.kernel.recordings.len() } else { 1 } {
            let shape = Some(relaunched.shape).filter(|_| !has_same_shapes);
            match (Replay { judge: self, original: &original, traces: &traces, recording, edited, shape })
                .run(replayer, Rival::Nothing)?
                .0
            {
                Outcome::Same(own) => gaps.extend(own),
                other => return Ok(other),
            }
        }
        gaps.sort();
        gaps.dedup();
        Ok(Outcome::Same(gaps))
    }
}

/// The arguments of a launch but its pointers and structs, whose addresses differ from run to run.
fn numbers<'a>(recording: &'a Recording, build: &Build) -> Vec<Option<&'a Vec<u8>>> {
    let arguments = recording.arguments.iter().zip(&build.parameter_types).enumerate();
    arguments
        .map(|(index, (bytes, kind))| {
            Some(bytes).filter(|_| kind != "b8" && recording.buffer_of_argument(index).is_none())
        })
        .collect()
}

/// A buffer that the kernel's first launch leaves as no kernel's first launch does in the original.
fn new_output(before: &Capture, kernel: &Kernel) -> Option<Difference> {
    let recording = kernel.recordings.first()?;
    let known: Vec<_> = before
        .manifest
        .recordings()
        .flat_map(|own| &own.buffers)
        .map(|own| (own.bytes, own.digests_after()))
        .collect();
    let is_new = |index: &usize| {
        let buffer = &recording.buffers[*index];
        let rivals = || known.iter().filter(|(bytes, _)| *bytes == buffer.bytes);
        !buffer.changed.is_empty()
            && rivals().next().is_some()
            && rivals().all(|(_, digests)| *digests != buffer.digests_after())
    };
    let buffer = recording.describe_buffer((0..recording.buffers.len()).find(is_new)?);
    Some(Difference {
        account: format!("is the first to leave values that the original does not, in {buffer}"),
        buffer: Some(buffer),
    })
}
