//! Compiles each kernel's first round in the background, while the program runs again and while
//! earlier kernels are timed. The search then finds those variants in the cache. The kernel's
//! findings are made here too.

use super::diagnosis;
use super::instance::Instance;
use super::tuner::Tuner;
use crate::device::capture::Capture;
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::ptx::trace::Noting;
use regtune_core::tuning::language::limits_in;
use regtune_core::tuning::levers::registers::limit_choices;
use regtune_core::tuning::levers::{Registers, SharedSpilling};
use regtune_core::tuning::{Lever, Plan, Settings};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

/// What the search is waiting for comes first, and so does the program.
const NICENESS: i32 = 10;

/// By the kernel's index in the manifest.
pub type Findings = HashMap<usize, diagnosis::Diagnosis>;

/// Does `work`, and meanwhile prepares these kernels of `capture`, which need no recordings yet.
pub fn during<T>(
    tuner: &Tuner,
    capture: &Capture,
    kernels: &[usize],
    will_measure: bool,
    work: impl FnOnce(&Ahead) -> Result<T>,
) -> Result<(T, Findings)> {
    let ahead = Ahead {
        tuner,
        capture,
        wants_variants: AtomicBool::new(will_measure && tuner.ptxas.has_cache()),
        has_failed: AtomicBool::new(false),
        findings: Mutex::default(),
        given_up: Mutex::default(),
    };
    // A thread's priority is its own on Linux, and its children inherit it.
    let pool =
        rayon::ThreadPoolBuilder::new().start_handler(|_| _ = rustix::process::nice(NICENESS)).build()?;
    let outcome = pool.in_place_scope_fifo(|tasks| {
        let ahead = &ahead;
        // The search meets any error again, and reports it.
        kernels.iter().for_each(|&index| tasks.spawn_fifo(move |_| drop(ahead.prepare(index))));
        let outcome = work(ahead);
        ahead.wants_variants.store(false, Ordering::Relaxed);
        ahead.has_failed.store(outcome.is_err(), Ordering::Relaxed);
        outcome
    });
    Ok((outcome?, ahead.findings.into_inner().expect("no holder panics")))
}

pub struct Ahead<'a> {
    tuner: &'a Tuner<'a>,
    capture: &'a Capture,
    wants_variants: AtomicBool,
    has_failed: AtomicBool,
    findings: Mutex<Findings>,
    given_up: Mutex<Vec<usize>>,
}

impl Ahead<'_> {
    /// These kernels will not be in the report after all.
    pub fn give_up(&self, kernels: &[usize]) {
        self.given_up.lock().expect("no holder panics").extend(kernels);
    }

    fn prepare(&self, index: usize) -> Result<()> {
        let (tuner, is_wanted) = (self.tuner, || self.wants_variants.load(Ordering::Relaxed));
        let is_given_up = self.given_up.lock().expect("no holder panics").contains(&index);
        if is_given_up || self.has_failed.load(Ordering::Relaxed) || tuner.options.forces_edits {
            return Ok(());
        }
        let arch = tuner.device(&self.capture.manifest)?.1.arch;
        let Ok(instance) = Instance::find(self.capture, index, arch, tuner.project)? else { return Ok(()) };
        let (subject, Ok(module)) = (instance.subject(tuner.ptxas, arch.limits()?), instance.module()?)
        else {
            return Ok(());
        };
        let (as_is, _) = rayon::join(
            || subject.compile_as_is(&module),
            || is_wanted().then(|| instance.traced(tuner.ptxas, Noting::ReadsAndWrites)),
        );
        let Ok(as_is) = as_is? else { return Ok(()) };

        let language = instance.kernel.language();
        let may_use = |lever: &'static dyn Lever| tuner.levers_in(language).contains(&lever);
        let mut choices = limits_in(language, limit_choices(subject.limits, &subject.usage(&as_is), None));
        choices.retain(|_| may_use(&Registers));
        let compile = |settings: &Settings| {
            is_wanted().then(|| subject.compile(&module, &Plan::in_ptx(settings))).transpose()
        };
        let with_twin = |settings: &Settings| {
            let variant = compile(settings)?
                .and_then(Result::ok)
                .filter(|_| may_use(&SharedSpilling) && instance.origin.is_err());
            let twin = variant.and_then(|variant| subject.spilling_twin(settings, &variant.resources));
            twin.map_or(Ok(()), |twin| compile(&twin).map(drop))
        };
        let (_, (findings, _)) = rayon::join(
            || choices.par_iter().with_max_len(1).try_for_each(with_twin),
            || {
                rayon::join(
                    || diagnosis::diagnose(tuner, &instance, arch, &as_is.cubin),
                    || {
                        (is_wanted() && tuner.options.finds_limits())
                            .then(|| instance.counting_as_is(tuner.ptxas))
                    },
                )
            },
        );
        self.findings.lock().expect("no holder panics").insert(index, findings);
        Ok(())
    }
}
