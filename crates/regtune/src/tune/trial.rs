//! Takes one target from its search to its verdict.
//!
//! The search runs on the hottest kernel's main launch. Its finalists are built exactly, and weighed
//! on every recorded launch of every member. The best is made as small as it can be, and timed afresh.

use super::lab::{Brief, Halt, Lab, Step};
use super::report::{Best, Compiler, ConstantsReport, Contribution, KernelReport, NotTried, Verdict};
use super::shelf::{Fidelity, RECOMPILED, Shelf};
use super::{advice, self_check};
use crate::device::replay::{ORIGINAL, Replayer};
use crate::system::output::count;
use regtune_core::measure::racing::Duel;
use regtune_core::measure::statistics::Speedup;
use regtune_core::tuning::levers::Offer;
use regtune_core::tuning::levers::language::{pastes_in, spelled_in};
use regtune_core::tuning::levers::registers::pastes;
use regtune_core::tuning::search::{self, Lab as _, Results};
use regtune_core::tuning::settings::{Lever, Limit, Settings};
use std::collections::BTreeMap;

/// No kernel may get slower than this for another's sake.
pub const LEAST_SPEEDUP: f64 = 0.98;

/// A member's variants, its traced build and its report.
pub struct Entry<'a> {
    pub shelf: Shelf<'a>,
    pub traced: Vec<u8>,
    pub report: KernelReport,
}

pub struct Trial<'a, 'b> {
    pub replayer: &'b mut Replayer,
    pub brief: &'b Brief<'b>,
    /// The hottest first.
    pub entries: &'b mut [Entry<'a>],
}

/// A recorded launch: the member, its recording, and the time that it stands for.
type Part = (usize, usize, f64);

/// Fresh speedups on one part. They differ only if the local compiler makes other code than was shipped.
#[derive(Clone, Copy)]
struct Gain {
    own: Speedup,
    over_shipped: Speedup,
}

fn keep<T>(reason: impl Into<String>) -> Step<T> {
    Err(Halt::Verdict(Verdict::Keep, reason.into()))
}

impl<'a> Trial<'a, '_> {
    /// Fills in the reports, and returns the settings if they are to be used.
    pub fn run(mut self) -> anyhow::Result<Option<Settings>> {
        let outcome = self.decide();
        for Entry { shelf, report, .. } in self.entries.iter_mut() {
            (report.variants, report.not_compiled) = (shelf.reports.clone(), shelf.refused.clone());
        }
        let (verdict, reason) = match outcome {
            Ok(settings) => return Ok(Some(settings)),
            Err(Halt::Fatal(error)) => return Err(error),
            Err(Halt::Verdict(verdict, reason)) => (verdict, reason),
        };
        let shared = format!(
            "it shares its source with {}: {reason}",
            regtune_core::code::names::short(&self.entries[0].report.name)
        );
        self.entries[1..].iter_mut().for_each(|entry| entry.report.conclude(verdict, shared.clone()));
        self.entries[0].report.conclude(verdict, reason);
        Ok(None)
    }

    fn open(&mut self, member: usize, recording: usize) -> Step<(Lab<'a, '_>, &mut KernelReport)> {
        let Entry { shelf, traced, report } = &mut self.entries[member];
        Ok((Lab::open(self.replayer, self.brief, shelf, traced, recording)?, report))
    }

    /// Opens a launch other than the main one. It too must be able to tell right from wrong.
    fn open_other(&mut self, (member, recording, _): Part) -> Step<(Lab<'a, '_>, &mut KernelReport)> {
        let (mut lab, report) = self.open(member, recording)?;
        lab.fidelity = Fidelity::Exact;
        match lab.doubt() {
            Some(doubt) => Err(Halt::Verdict(
                Verdict::Unverified,
                format!("with grid {}, {doubt}", lab.measured(None).shape.grid),
            )),
            None => Ok((lab, report)),
        }
    }

    fn parts(&self) -> Vec<Part> {
        let kernels = self.entries.iter().map(|entry| entry.shelf.member.kernel).enumerate();
        let parts = kernels.flat_map(|(member, kernel)| {
            let recordings = kernel.recordings.iter().enumerate();
            recordings.map(move |(index, recording)| {
                (member, index, kernel.nanoseconds_with(recording.shape).unwrap_or_default().max(1) as f64)
            })
        });
        parts.collect()
    }

    fn decide(&mut self) -> Step<Settings> {
        let (brief, parts) = (self.brief, self.parts());
        let mut offers = brief.context.offers();
        offers.retain(|offer| brief.levers.contains(&offer.lever));

        let (mut lab, report) = self.open(0, 0)?;
        let finals = search(&mut lab, brief, &offers, report)?;
        let (settings, gain) = if parts.len() == 1 || finals.is_empty() {
            settle(&mut lab, brief, &offers, &finals, report)?
        } else {
            let weighed = self.weigh(&parts, finals)?;
            if weighed.is_empty() {
                return keep(
                    "the variants that gain on the main launch lose, or are rejected, on another shape or instance",
                );
            }
            let (mut lab, report) = self.open(0, 0)?;
            settle(&mut lab, brief, &offers, &weighed, report)?
        };
        self.conclude(&parts, &settings, gain).map(|()| settings)
    }

    /// The finalists' speedups over all parts, without those that fail anywhere or slow a member.
    fn weigh(&mut self, parts: &[Part], on_main: Results) -> Step<Results> {
        let finalists: Vec<Settings> = on_main.keys().cloned().collect();
        let mut speedups = vec![on_main];
        for &part in &parts[1..] {
            speedups.push(self.open_other(part)?.0.race(&finalists)?);
        }
        let overall = |settings: &Settings, member: Option<usize>| {
            let chosen = parts
                .iter()
                .zip(&speedups)
                .filter(|((own, ..), _)| member.is_none_or(|member| member == *own));
            let parts: Vec<(f64, Speedup)> = chosen
                .map(|(&(.., time), results)| {
                    Some((time, Speedup { estimate: *results.get(settings)?, ..Speedup::NONE }))
                })
                .collect::<Option<_>>()?;
            Some(Speedup::overall(&parts).estimate)
        };
        let harms_none = |settings: &Settings| {
            (0..self.entries.len())
                .all(|member| overall(settings, Some(member)).is_some_and(|speedup| speedup >= LEAST_SPEEDUP))
        };
        Ok(finalists
            .into_iter()
            .filter(harms_none)
            .filter_map(|settings| overall(&settings, None).map(|speedup| (settings, speedup)))
            .collect())
    }

    /// Times the settings afresh on the other parts, and gives each member its verdict.
    fn conclude(&mut self, parts: &[Part], settings: &Settings, on_main: Gain) -> Step<()> {
        let mut by_member: BTreeMap<usize, Vec<(f64, Gain)>> =
            BTreeMap::from([(0, vec![(parts[0].2, on_main)])]);
        for &part in &parts[1..] {
            let (mut lab, report) = self.open_other(part)?;
            let Some(duel) = fresh_duel(&mut lab, settings, report)? else {
                return keep(format!("{settings} is rejected with grid {}", lab.measured(None).shape.grid));
            };
            report.measured.push(lab.measured(Some(&duel)));
            by_member.entry(part.0).or_default().push((part.2, gain(&mut lab, settings, &duel)?));
        }
        let overall = |pick: fn(&Gain) -> Speedup| -> Vec<Speedup> {
            by_member
                .values()
                .map(|parts| {
                    Speedup::overall(
                        &parts.iter().map(|(time, gain)| (*time, pick(gain))).collect::<Vec<_>>(),
                    )
                })
                .collect()
        };
        let (speedups, over_shipped) = (overall(|gain| gain.own), overall(|gain| gain.over_shipped));
        for (entry, &speedup) in self.entries.iter_mut().zip(&speedups) {
            entry.report.best = Some(Best { settings: settings.clone(), speedup });
        }
        if !speedups.iter().any(Speedup::is_worthwhile) {
            return keep(match on_main.own.is_worthwhile() {
                true => "the best variant gains on the main launch shape, but not over all of them".into(),
                false => none_faster(&self.entries[0].shelf),
            });
        } else if speedups.iter().any(|speedup| speedup.estimate < LEAST_SPEEDUP) {
            return keep(format!("{settings} slows another instance of its template"));
        } else if speedups
            .iter()
            .zip(&over_shipped)
            .any(|(own, shipped)| own.is_worthwhile() && !shipped.is_worthwhile())
        {
            return keep("the best variant only wins back what the local compiler loses");
        }

        for (member, (Entry { shelf, report, .. }, speedup)) in
            self.entries.iter_mut().zip(speedups).enumerate()
        {
            let own = shelf.member;
            let covered = by_member[&member].iter().map(|(time, _)| time).sum::<f64>()
                / own.kernel.total_nanoseconds() as f64;
            report.notes.extend((covered < 0.9).then(|| {
                format!(
                    "The launch shapes that were measured take {:.0}% of this kernel's time.",
                    100.0 * covered
                )
            }));
            report.confirmed = own.origin.is_ok();
            if settings.levers().into_iter().all(|lever| lever <= Lever::UsageLevel) {
                let in_cuda = pastes(settings, &own.unit.ptx, own.entry(), &own.unit.options);
                report.paste = pastes_in(own.kernel.language(), settings, own.entry(), in_cuda);
            }
            match speedup.is_worthwhile() {
                true => report.conclude(
                    Verdict::Faster,
                    format!("{} is faster", spelled_in(own.kernel.language(), settings)),
                ),
                false => report.conclude(
                    Verdict::Keep,
                    "it gains less than 2% from the edits that another instance of its template gets".into(),
                ),
            }
        }
        self.note_reach(settings);
        Ok(())
    }

    /// Says what else the settings change.
    fn note_reach(&mut self, settings: &Settings) {
        let member = self.entries[0].shelf.member;
        let (neighbours, unmeasured) =
            (member.unit.ptx.entries().count() - 1, member.family.len() - self.entries.len());
        let note = if settings.uses(Lever::UsageLevel) {
            (neighbours > 0).then(|| {
                format!("The flag also changes {} in the same file.", count(neighbours, "other kernel"))
            })
        } else {
            (unmeasured > 0).then(|| format!("The edit also applies to {} of the template. Their blocks fit, but their speed may change.", count(unmeasured, "other instance")))
        };
        self.entries[0].report.notes.extend(note);
    }
}

fn none_faster(shelf: &Shelf) -> String {
    match shelf.reports.len() - 1 {
        0 => "no setting that is safe here changes its machine code".into(),
        variants => format!("none of {} is 2% faster", count(variants, "variant")),
    }
}

/// Explores on the main launch, and returns the finalists' speedups from exact builds.
fn search(lab: &mut Lab, brief: &Brief, offers: &[Offer], report: &mut KernelReport) -> Step<Results> {
    report.measured = vec![lab.measured(None)];
    if let Some(runs) = brief.setup.options.against_itself {
        let check = report.self_check.insert(self_check::race_against_itself(lab, runs)?);
        let (faster, runs, low, high) =
            (check.called_faster, check.runs, check.lowest_speedup, check.highest_speedup);
        return keep(format!(
            "against itself it was called faster in {faster} of {runs} runs, with speedups from {low:.3} to {high:.3}"
        ));
    }
    if lab.baseline == RECOMPILED {
        report.compiler = lab
            .duel(ORIGINAL, RECOMPILED)?
            .map(|duel| Compiler { built_by: lab.shelf.member.unit.built_by(), speedup: duel.speedup });
    }
    if let Some(doubt) = lab.doubt() {
        // The register limits alone, to show whether making the kernel checkable would pay.
        if let Some(settings) = search::finalists(&search::explore(lab, &[])?).first() {
            report.best = fresh_duel(lab, settings, report)?
                .map(|duel| Best { settings: settings.clone(), speedup: duel.speedup });
        }
        return Err(Halt::Verdict(Verdict::Unverified, doubt));
    }
    let untried = offers.iter().filter(|offer| offer.choices.is_empty());
    report.not_tried = untried
        .filter_map(|offer| Some(NotTried { lever: offer.lever, reason: offer.hindrance.clone()? }))
        .collect();

    let safe: Vec<&Offer> = offers.iter().filter(|offer| offer.hindrance.is_none()).collect();
    let results = search::explore(lab, &safe)?;
    report.without_limits = results.get(&Limit::Removed.into()).copied();
    let finalists = search::finalists(&results);
    lab.fidelity = Fidelity::Exact;
    if finalists.is_empty() { Ok(Results::new()) } else { lab.race(&finalists) }
}

/// Shrinks the best finalist and times it afresh, on the main launch.
fn settle(
    lab: &mut Lab,
    brief: &Brief,
    offers: &[Offer],
    finals: &Results,
    report: &mut KernelReport,
) -> Step<(Settings, Gain)> {
    lab.fidelity = Fidelity::Exact;
    let (settings, contributions) = match search::best(finals) {
        Some(best) => search::minimise(lab, best.clone())?,
        None => Default::default(),
    };
    let duel = if settings.is_empty() { None } else { fresh_duel(lab, &settings, report)? };
    let stands = duel.is_some_and(|duel| duel.speedup.is_worthwhile());
    let none_faster = none_faster(lab.shelf);
    report.advice =
        advice::advice(lab, offers, &if stands { settings.clone() } else { Settings::default() })?;
    let Some(duel) = duel else { return keep(none_faster) };

    report.measured = vec![lab.measured(Some(&duel))];
    report.best = Some(Best { settings: settings.clone(), speedup: duel.speedup });
    if settings.uses(Lever::Constants) {
        let general = lab.shelf.build_edited(
            &brief.context,
            &brief.context.general_path_edits(&settings).map_err(anyhow::Error::from)?,
            &settings,
        )?;
        let general = general.map(|variant| lab.guest(&variant)).transpose()?.flatten();
        let Some(general) = general.map(|version| lab.duel(lab.baseline, version)).transpose()?.flatten()
        else {
            return keep(
                "the general path beside the fast one does not verify. Try again with --without constants",
            );
        };
        let plain: Vec<Settings> = finals
            .keys()
            .filter(|other| !other.uses(Lever::Constants))
            .cloned()
            .chain([settings.without(Lever::Constants)])
            .collect();
        let speedup_without = lab.race(&plain)?.into_values().fold(1.0, f64::max);
        report.constants =
            Some(ConstantsReport { speedup_without, general_path_speedup: general.speedup.estimate });
    }
    report.contributions = contributions
        .into_iter()
        .map(|part| Contribution { settings: part.edits, speedup: part.speedup })
        .collect();
    let gain = gain(lab, &settings, &duel)?;
    Ok((settings, gain))
}

fn gain(lab: &mut Lab, settings: &Settings, duel: &Duel) -> Step<Gain> {
    let over_shipped =
        if lab.baseline == ORIGINAL { Some(*duel) } else { duel_with(lab, ORIGINAL, settings)? };
    Ok(Gain { own: duel.speedup, over_shipped: over_shipped.map_or(Speedup::NONE, |duel| duel.speedup) })
}

fn duel_with(lab: &mut Lab, baseline: usize, settings: &Settings) -> Step<Option<Duel>> {
    Ok(lab.version(settings)?.map(|version| lab.duel(baseline, version)).transpose()?.flatten())
}

fn fresh_duel(lab: &mut Lab, settings: &Settings, report: &mut KernelReport) -> Step<Option<Duel>> {
    let duel = duel_with(lab, lab.baseline, settings)?;
    if let Some(error) = lab
        .version(settings)?
        .and_then(|version| lab.error_of(version))
        .filter(|_| settings.changes_rounding())
    {
        report.largest_error = Some(report.largest_error.unwrap_or_default().max(error));
    }
    Ok(duel)
}
