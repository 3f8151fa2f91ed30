//! Takes one target from its search to its verdict.
//!
//! The search's finalists are weighed on every recorded launch of every instance. The best is made as
//! small as it can be, and timed afresh on each.

use super::evidence::{Decision, Evidence};
use super::forced;
use super::limit;
use super::main_launch::{self, none_faster};
use super::perturbed;
use super::target::Target;
use super::testbed::{Halt, Step, Testbed, keep};
use super::variants::Variants;
use crate::device::replay::Replayer;
use crate::tune::report::{Best, Verdict};
use crate::tune::tuner::Proof;
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::ptx::trace::Noting;
use regtune_core::tuning::search::{Experiments, Results};
use regtune_core::tuning::verdict::{self, Gain, Objection, Part};
use regtune_core::tuning::{Fidelity, Settings};

/// Each one after the first leaves out what failed on perturbed data.
const MOST_SEARCHES: usize = 3;

/// The vectors have an element for each instance.
struct Judge<'a, 'b, 'g> {
    target: &'a Target<'a>,
    replayer: &'b mut Replayer<'g>,
    variants: Vec<Variants<'a>>,
    traced: Vec<Vec<u8>>,
    evidence: Vec<Evidence>,
}

pub fn judge(target: &Target, replayer: &mut Replayer) -> Result<(Decision, Vec<Evidence>)> {
    let traced = target
        .instances
        .par_iter()
        .map(|as_is| as_is.instance.traced(target.tuner.ptxas, Noting::ReadsAndWrites));
    let mut judge = Judge {
        target,
        replayer,
        variants: target.instances.iter().map(|as_is| Variants::new(target, as_is)).collect(),
        traced: traced.collect::<Result<_>>()?,
        evidence: target.instances.iter().map(|_| Evidence::default()).collect(),
    };
    let decision = match judge.decide() {
        Ok(settings) => Decision::Edit(settings),
        Err(Halt::Verdict(verdict, reason)) => Decision::Leave(verdict, reason),
        Err(Halt::Fatal(error)) => return Err(error),
    };
    for (evidence, variants) in judge.evidence.iter_mut().zip(judge.variants) {
        (evidence.variants, evidence.not_compiled) = (variants.reports(), variants.refused);
    }
    judge.evidence[0].left_out = target.bans();
    Ok((decision, judge.evidence))
}

impl<'a, 'g> Judge<'a, '_, 'g> {
    fn decide(&mut self) -> Step<Settings> {
        let parts = self.parts();
        for _ in 0..MOST_SEARCHES {
            if self.target.tuner.options.forces_edits {
                let settings = forced::settings(&mut self.open(parts[0])?.0)?;
                if self.holds_on_other_data(&settings)? {
                    return Ok(settings);
                }
                continue;
            }
            let (settings, gain) = self.search(&parts)?;
            let may_stand = gain.own.is_worthwhile() || parts.len() > 1;
            if may_stand {
                limit::count_while_loaded(self.target, self.replayer, &settings)?;
            }
            if !may_stand || self.holds_on_other_data(&settings)? {
                return self.confirm(&parts, &settings, gain).map(|()| settings);
            }
            self.evidence.fill_with(Evidence::default);
        }
        keep("its best variants change the results when the inputs are not those that were recorded")
    }

    /// If not, what is to blame is banned.
    fn holds_on_other_data(&mut self, settings: &Settings) -> Step<bool> {
        for instance in (0..self.variants.len()).filter(|_| self.target.tuner.options.makes(Proof::Perturbed))
        {
            match perturbed::verify(
                self.replayer,
                &mut self.variants[instance],
                &self.traced[instance],
                settings,
            )? {
                perturbed::Outcome::Passed(bytes) => self.evidence[instance].perturbed_bytes = bytes,
                perturbed::Outcome::Failed(bans) => {
                    bans.into_iter().for_each(|ban| self.target.ban(ban));
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn search(&mut self, parts: &[Part]) -> Step<(Settings, Gain)> {
        let offers = self.target.offers();
        let (mut testbed, evidence) = self.open(parts[0])?;
        let finalists = main_launch::explore(&mut testbed, &offers, evidence)?;
        if parts.len() == 1 || finalists.is_empty() {
            return main_launch::choose(&mut testbed, &offers, &finalists, evidence);
        }
        let weighed = self.weigh(parts, finalists)?;
        let (mut testbed, evidence) = self.open(parts[0])?;
        main_launch::choose(&mut testbed, &offers, &weighed, evidence)
    }

    /// The main launch first.
    fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for (instance, as_is) in self.target.instances.iter().enumerate() {
            let kernel = as_is.instance.kernel;
            for (recording, own) in kernel.recordings.iter().enumerate() {
                let nanoseconds = kernel.nanoseconds_with(own.shape).unwrap_or_default().max(1) as f64;
                parts.push(Part { instance, recording, nanoseconds });
            }
        }
        parts
    }

    fn open(&mut self, Part { instance, recording, .. }: Part) -> Step<(Testbed<'a, '_, 'g>, &mut Evidence)> {
        let testbed =
            Testbed::open(self.replayer, &mut self.variants[instance], &self.traced[instance], recording)?;
        Ok((testbed, &mut self.evidence[instance]))
    }

    /// Opens a launch other than the main one. It too must be able to tell right from wrong.
    fn open_other(&mut self, part: Part) -> Step<(Testbed<'a, '_, 'g>, &mut Evidence)> {
        let (mut testbed, evidence) = self.open(part)?;
        if let Some(doubt) = testbed.doubt() {
            let grid = testbed.measured(None).shape.grid;
            return Err(Halt::Verdict(Verdict::Unverified, format!("with grid {grid}, {doubt}")));
        }
        testbed.fidelity = Fidelity::Exact;
        Ok((testbed, evidence))
    }

    fn weigh(&mut self, parts: &[Part], on_main: Results) -> Step<Results> {
        let finalists: Vec<Settings> = on_main.keys().cloned().collect();
        let mut results = vec![(parts[0], on_main)];
        for &part in &parts[1..] {
            results.push((part, self.open_other(part)?.0.race(&finalists)?));
        }
        let weighed = verdict::weigh(&results);
        if weighed.is_empty() {
            return keep(
                "the variants that gain on the main launch lose, or are rejected, on another shape or instance",
            );
        }
        Ok(weighed)
    }

    /// Times the settings afresh on the other parts.
    fn confirm(&mut self, parts: &[Part], settings: &Settings, on_main: Gain) -> Step<()> {
        let mut gains = vec![(parts[0], on_main)];
        for &part in &parts[1..] {
            let (mut testbed, evidence) = self.open_other(part)?;
            let Some((duel, gain)) = main_launch::time_afresh(&mut testbed, settings, evidence)? else {
                return keep(format!(
                    "{settings} is rejected with grid {}",
                    testbed.measured(None).shape.grid
                ));
            };
            evidence.measured.push(testbed.measured(Some(&duel)));
            gains.push((part, gain));
        }
        for (evidence, gain) in self.evidence.iter_mut().zip(verdict::by_instance(&gains)) {
            evidence.best = Some(Best { settings: settings.clone(), speedup: gain.own });
        }
        match verdict::objection(&gains) {
            None => Ok(()),
            Some(Objection::NoGain) => keep(none_faster(self.variants[0].reports().len())),
            Some(Objection::GainsOnMainLaunchOnly) => {
                keep("the best variant gains on the main launch shape, but not over all of them")
            }
            Some(Objection::SlowsAnInstance) => {
                keep(format!("{settings} slows another instance of its template"))
            }
            Some(Objection::OnlyUndoesRecompiling) => {
                keep("the best variant only wins back what the local compiler loses")
            }
        }
    }
}
