//! Judges an edit to kernels' bodies on a capture, and runs nothing else.

use super::Judge;
use super::builds::Build;
use super::replaying::{Outcome, Replay, Rival, Traces};
use super::report::{Change, KernelChange, Report, Side, TimedIn, Times};
use crate::compile::project::is_cpp;
use crate::device::capture::Capture;
use crate::device::replay::Replayer;
use crate::system::output;
use crate::tune::instance::Instance;
use anyhow::{Result, anyhow, bail};
use rayon::prelude::*;
use regtune_core::code::names;
use regtune_core::code::ptx::Module;
use regtune_core::measure::statistics::Speedup;
use std::path::Path;

const NEEDS_PROGRAM: &str = "Give --build and the program in place of the capture";

/// A kernel of the capture, compiled from both sides of the edit.
struct Compiled<'a> {
    index: usize,
    /// The error says why it cannot be replayed.
    original: Result<&'a Instance<'a>, String>,
    before: Build,
    /// None if the edit removes or renames it.
    after: Option<Build>,
}

impl Judge<'_> {
    pub fn on_capture(&self, capture: &Capture, replayer: Replayer) -> Result<Report> {
        let mut report = Report::new(self, TimedIn::Replay);
        self.note_what_no_replay_shows(&mut report);
        if !report.doubts.is_empty() || self.change.after.is_empty() {
            return Ok(report.concluded());
        }
        let found = (0..capture.manifest.kernels.len())
            .map(|index| Instance::find(capture, index, self.device.arch, None));
        let instances = found.collect::<Result<Vec<_>>>()?;
        // With one kernel there is no doubt which is edited, so its traces need not wait for nvcc.
        let (compiled, _) = rayon::join(
            || self.compile(capture, &instances),
            || if let [Ok(only)] = &instances[..] { Traces::of(self, only).ok() } else { None },
        );
        let (mut replayer, mut parts) = (replayer, Vec::new());
        for own in compiled? {
            let kernel = &capture.manifest.kernels[own.index];
            let is_unchanged = own.after.as_ref().is_some_and(|after| after.has_code_of(&own.before));
            let change = match &own.after {
                None => Change::Gone,
                Some(_) if is_unchanged => Change::Unchanged,
                Some(_) => Change::Edited,
            };
            let sides = [Some(&own.before), own.after.as_ref()]
                .map(|build| Some(Side::of(kernel, Some(build?.resources))));
            let mut row = KernelChange::new(&kernel.name, change, sides);
            if !is_unchanged {
                self.replay(&own, &mut replayer, &mut row, &mut report)?;
            }
            parts.extend(row.times.map(|times| (kernel.total_nanoseconds() as f64, times.speedup)));
            report.kernels.push(row);
        }
        if !parts.is_empty() {
            let total = capture.manifest.total_nanoseconds() as f64;
            parts.push((total - parts.iter().map(|(time, _)| time).sum::<f64>(), Speedup::NONE));
            let speedup = Speedup::overall(&parts);
            report.gpu_time =
                Some(Times { microseconds: [total / 1e3, total / 1e3 / speedup.estimate], speedup });
        }
        Ok(report.concluded())
    }

    fn note_what_no_replay_shows(&self, report: &mut Report) {
        let is_prose = |path: &Path| path.extension().is_some_and(|own| own == "md" || own == "rst");
        for path in self.change.after.keys().filter(|path| !is_cpp(path) && !is_prose(path)) {
            let name = self.project.name_of(path);
            report
                .doubts
                .push(format!("A replay shows nothing of the edit to {}. {NEEDS_PROGRAM}.", name.display()));
        }
        for place in self.change.places_on_host() {
            report
                .doubts
                .push(format!("The edit at {place} may change what the host does. {NEEDS_PROGRAM}."));
        }
    }

    /// The kernels that the program launched, and whose source reads an edited file.
    fn compile<'a>(
        &self,
        capture: &Capture,
        instances: &'a [Result<Instance, String>],
    ) -> Result<Vec<Compiled<'a>>> {
        output::note("compiling both sides of the edit");
        let Some(any) = instances.iter().flatten().next() else {
            bail!("the capture has no kernel that can be replayed. {NEEDS_PROGRAM}")
        };
        let readers = self.project.readers(&self.change.after, any.unit.source_target())?;
        let hint = "Give its flags with --nvcc-flags, or its build with --compile-commands";
        let readers = readers
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
            .map_err(|own| anyhow!("the source does not compile: {own}. {hint}"))?;
        let mut all = Vec::new();
        for reader in &readers {
            let unit = &instances
                .iter()
                .flatten()
                .find(|own| reader.has_kernel(&own.kernel.name))
                .unwrap_or(any)
                .unit;
            let module = |files, side: &str| {
                self.project
                    .ptx_with(reader, files, &unit.ptx)?
                    .map_err(|own| anyhow!("the source does not compile {side} the edit: {own}"))
            };
            let (before, after) =
                rayon::join(|| module(&self.change.before, "without"), || module(&self.change.after, "with"));
            let (before, after) = (before?, after?);
            // The files on disk may be the edited ones, which can lack a kernel of the capture.
            let own: Vec<String> =
                before.entries().map(|entry| names::stable_across_folders(&entry.name)).collect();
            let is_own = |index: &usize| {
                own.contains(&names::stable_across_folders(&capture.manifest.kernels[*index].name))
            };
            let indices = Vec::from_iter((0..instances.len()).filter(is_own));
            let compile = |index: usize| {
                let symbol = &capture.manifest.kernels[index].name;
                let build = |module: &Module| {
                    let build = module
                        .function(symbol)
                        .map(|_| Build::assemble(unit, module, symbol, self.ptxas))
                        .transpose()?;
                    build
                        .transpose()
                        .map_err(|own| anyhow!("ptxas cannot compile {}: {own}", names::short(symbol)))
                };
                let (old, new) = rayon::join(|| build(&before), || build(&after));
                let original = instances[index].as_ref().map_err(String::clone);
                let (old, after) = (old?, new?);
                let before = old.ok_or_else(|| {
                    anyhow!("{} has another symbol in the capture. {NEEDS_PROGRAM}", names::short(symbol))
                })?;
                Ok(Compiled { index, original, before, after })
            };
            all.extend(indices.into_par_iter().map(compile).collect::<Result<Vec<_>>>()?);
        }
        if all.is_empty() && self.change.after.keys().any(|path| is_cpp(path)) {
            bail!("no kernel of the capture is compiled from the edited files. {hint}");
        }
        all.sort_by_key(|own| own.index);
        Ok(all)
    }

    fn replay(
        &self,
        own: &Compiled,
        replayer: &mut Replayer,
        row: &mut KernelChange,
        report: &mut Report,
    ) -> Result<()> {
        let name = names::short(&row.name);
        let Some(edited) = own.after.as_ref().filter(|after| after.has_parameters_of(&own.before)) else {
            report
                .doubts
                .push(format!("The edit renames {name} or changes its parameters. {NEEDS_PROGRAM}."));
            return Ok(());
        };
        if let Some(table) = edited.changed_table(&own.before) {
            let table = names::demangle(table);
            report.doubts.push(format!(
                "The edit changes the values of {table}, which the capture holds. {NEEDS_PROGRAM}."
            ));
            return Ok(());
        }
        let original = match &own.original {
            Ok(original) => *original,
            Err(reason) => {
                report.doubts.push(format!("The edit changes {name}, but {reason}."));
                return Ok(());
            }
        };
        output::note(format!("replaying {name}"));
        let (traces, mut duels) = (Traces::of(self, original)?, Vec::new());
        let is_as_shipped = original.unit.is_reproduced_by(&own.before.cubin, &row.name);
        for (index, recording) in original.kernel.recordings.iter().enumerate() {
            let rival = if is_as_shipped { Rival::Original } else { Rival::Recompiled(&own.before) };
            let replay =
                Replay { judge: self, original, traces: &traces, recording: index, edited, shape: None };
            match replay.run(replayer, rival)? {
                (Outcome::Same(gaps), duel) => {
                    report.unchecked.extend(gaps.iter().map(|gap| format!("{name}: {gap}.")));
                    duels.extend(duel.map(|duel| {
                        (original.kernel.nanoseconds_with(recording.shape).unwrap_or(1) as f64, duel.speedup)
                    }));
                }
                (Outcome::DiffersAsRecorded(own) | Outcome::DiffersElsewhere(own), _) => {
                    report.add_difference(Some(&row.name), own.buffer, own.account);
                    return Ok(());
                }
                (Outcome::Unchecked(reason), _) => {
                    report.doubts.push(format!("{name} cannot be checked, because {reason}."));
                    return Ok(());
                }
            }
        }
        report.unchecked.dedup();
        if original.kernel.shapes.len() > original.kernel.recordings.len() {
            report.unchecked.push(format!(
                "{name}: only {} of its {} launch shapes were recorded.",
                duels.len(),
                original.kernel.shapes.len()
            ));
        }
        let (speedup, before) = (Speedup::overall(&duels), original.kernel.total_nanoseconds() as f64 / 1e3);
        (row.replayed, row.times) =
            (true, Some(Times { microseconds: [before, before / speedup.estimate], speedup }));
        Ok(())
    }
}
