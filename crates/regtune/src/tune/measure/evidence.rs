//! What was measured on an instance and decided for its target, and the report that these make.

use super::target::Ban;
use crate::compile::project::Project;
use crate::compile::variants::Refusal;
use crate::system::output::count;
use crate::tune::instance::Instance;
use crate::tune::report::{
    Advice, Best, Compiler, ConstantsReport, Contribution, KernelReport, Measured, NotTried, SelfCheck,
    VariantReport, Verdict, WITHOUT_SOURCE,
};
use regtune_core::code::names;
use regtune_core::measure::capture::{Language, Manifest, Recording};
use regtune_core::tuning::language::{generator, out_of_reach, pastes_in};
use regtune_core::tuning::paste::pastes;
use regtune_core::tuning::{Settings, Stage};

/// Below this part of a kernel's time, the report says how much the measured shapes stand for.
const WELL_COVERED: f64 = 0.9;

pub const NOT_PERTURBED: &str =
    "Its inputs could not be perturbed, so it may round differently on other data.";

pub enum Decision {
    Edit(Settings),
    Leave(Verdict, String),
}

/// Most fields mean what they do in [`KernelReport`].
#[derive(Default)]
pub struct Evidence {
    pub measured: Vec<Measured>,
    pub best: Option<Best>,
    pub without_limits: Option<f64>,
    pub contributions: Vec<Contribution>,
    pub constants: Option<ConstantsReport>,
    pub largest_error: Option<f64>,
    pub advice: Vec<Advice>,
    pub not_tried: Vec<NotTried>,
    pub compiler: Option<Compiler>,
    pub self_check: Option<SelfCheck>,
    pub perturbed_bytes: Option<u64>,
    pub left_out: Vec<Ban>,
    pub notes: Vec<String>,
    pub variants: Vec<VariantReport>,
    pub not_compiled: Vec<Refusal>,
}

/// One for each instance.
pub fn reports(
    manifest: &Manifest,
    project: Option<&Project>,
    instances: &[Instance],
    decision: &Decision,
    evidence: Vec<Evidence>,
) -> Vec<KernelReport> {
    let mut reports = Vec::new();
    for (instance, evidence) in instances.iter().zip(evidence) {
        let mut report = evidence.into_report(undecided(manifest, project, instance));
        match decision {
            Decision::Edit(settings) => accept(&mut report, instance, settings),
            Decision::Leave(verdict, reason) if reports.is_empty() => {
                report.conclude(*verdict, reason.clone())
            }
            Decision::Leave(verdict, reason) => {
                let hottest = names::short(&instances[0].kernel.name);
                report.conclude(*verdict, format!("it shares its source with {hottest}: {reason}"))
            }
        }
        reports.push(report);
    }
    if let Decision::Edit(settings) = decision {
        reports[0].notes.extend(reach(instances, settings));
    }
    reports
}

pub fn undecided(manifest: &Manifest, project: Option<&Project>, instance: &Instance) -> KernelReport {
    let mut report = KernelReport::new(manifest, instance.index);
    if let (Ok(origin), Some(project)) = (&instance.origin, project) {
        let (file, name) = (&origin.source.file, origin.source.definition.name);
        report.source = Some(format!("{}:{}", project.name_of(&file.path).display(), file.line(name)));
        report.label = instance.label().map(String::from);
    }
    report.notes.extend(instance.source_trouble().map(|trouble| format!("{WITHOUT_SOURCE}{trouble}.")));
    if report.language == Language::Cupy && instance.unit.shipped.is_none() {
        let note = "CuPy was asked for PTX, which drops any --maxrregcount in its options. The verdict is against the kernel without one.";
        report.notes.push(note.into());
    }
    report.notes.extend(instance.kernel.recordings.first().into_iter().flat_map(conditions));
    report
}

/// What the replay repeats of the program's surroundings, since the verdict holds only with them.
fn conditions(recording: &Recording) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(sms) = recording.multiprocessors {
        notes.push(format!(
            "It was timed on {}, as in the program's green context.",
            count(sms as usize, "SM")
        ));
    }
    if let Some(window) = recording.window {
        notes.push(format!("It was timed with the program's L2 access window of {} bytes.", window.bytes));
    }
    notes
}

impl Evidence {
    fn into_report(self, mut report: KernelReport) -> KernelReport {
        for Ban { lever, choice, reason } in self.left_out {
            let edit = choice.map_or(lever.info().name.into(), |choice| lever.describe(&choice));
            report.notes.push(format!("Left out: {edit}, because {reason}."));
        }
        report.notes.extend(self.notes);
        KernelReport {
            measured: self.measured,
            best: self.best,
            without_limits: self.without_limits.filter(|_| generator(report.language).is_none()),
            contributions: self.contributions,
            constants: self.constants,
            largest_error: self.largest_error,
            advice: self.advice,
            not_tried: self.not_tried,
            compiler: self.compiler,
            self_check: self.self_check,
            perturbed_bytes: self.perturbed_bytes,
            variants: self.variants,
            not_compiled: self.not_compiled,
            ..report
        }
    }
}

fn accept(report: &mut KernelReport, instance: &Instance, settings: &Settings) {
    let Instance { kernel, unit, .. } = instance;
    let measured: u64 = kernel.recordings.iter().filter_map(|own| kernel.nanoseconds_with(own.shape)).sum();
    let covered = measured as f64 / kernel.total_nanoseconds() as f64;
    if covered < WELL_COVERED {
        let percent = 100.0 * covered;
        report
            .notes
            .push(format!("The launch shapes that were measured take {percent:.0}% of this kernel's time."));
    }
    let Some(best) = &report.best else {
        let levers: Vec<&str> = settings.levers().into_iter().map(|lever| lever.info().name).collect();
        return report.conclude(Verdict::Keep, format!("these edits were forced: {}", levers.join(" ")));
    };
    if !best.speedup.is_worthwhile() {
        let reason = "it gains less than 2% from the edits that another instance of its template gets";
        return report.conclude(Verdict::Keep, reason.into());
    }
    if let Some(reason) = out_of_reach(report.language, settings, best.speedup.estimate) {
        return report.conclude(Verdict::Keep, reason);
    }
    if instance.origin.is_err() {
        report.assumptions = pasting_assumptions(instance, report);
    }
    let in_cuda = pastes(settings, &unit.ptx, instance.entry(), &unit.options);
    // In a patch, bounds may have a condition or the author's own arguments.
    let is_plain = instance.origin.is_err() || instance.entry().bounds.max_threads.is_none();
    if is_plain {
        report.paste = pastes_in(report.language, settings, instance.entry(), in_cuda);
    }
    report.conclude(Verdict::Faster, format!("{} is faster", report.spelled(settings)));
}

/// Without the source, nothing is known of the launches that the run did not make.
fn pasting_assumptions(instance: &Instance, report: &KernelReport) -> Vec<String> {
    let threads = instance.family_threads();
    let mut assumptions = vec![format!(
        "No launch has more than {threads} threads a block, and nothing asks for the kernel's occupancy."
    )];
    if report.perturbed_bytes == Some(0) {
        assumptions.push(NOT_PERTURBED.into());
    }
    assumptions
}

/// Says what else the settings change.
fn reach(instances: &[Instance], settings: &Settings) -> Option<String> {
    let neighbours = instances[0].unit.ptx.entries().count() - 1;
    let unmeasured = instances[0].family.len() - instances.len();
    if settings.any(|lever| lever.stage == Stage::Flag) {
        return (neighbours > 0).then(|| {
            format!("The flag also changes {} in the same file.", count(neighbours, "other kernel"))
        });
    }
    let others = count(unmeasured, "other instance");
    (unmeasured > 0 && instances[0].origin.is_err()).then(|| {
        format!(
            "The edit also applies to {others} of the template. Their blocks fit, but their speed may change."
        )
    })
}
