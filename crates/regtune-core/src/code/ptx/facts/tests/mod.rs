//! Each analysis against an interpreter, on seeded random kernels.

mod interpreter;
mod kernels;

use super::lanes::Warp;
use super::*;
use crate::hardware::shape::Dim3;
use interpreter::{BUFFER_BYTES, Launch, Run};
use std::collections::{BTreeSet, HashMap};

const KERNELS: u64 = 600;

/// `check` returns whether the analysis claimed anything. It must do so for `least` kernels.
#[track_caller]
fn for_each_kernel(least: usize, check: impl Fn(&Facts, &str) -> bool) {
    let makes_claim = |seed: &u64| {
        let text = kernels::random(*seed);
        let module = Module::parse(&text).unwrap();
        check(&Facts::of(&module, &module.functions[0]), &text)
    };
    let claims = (0..KERNELS).filter(makes_claim).count();
    assert!(claims >= least, "only {claims} claims");
}

fn run(text: &str, blocks: u64, threads: u64, n: i32) -> Run {
    interpreter::run(text, &Launch { blocks, threads, n })
}

#[test]
fn regrouped_and_padded_launches_store_the_same() {
    let padded = std::cell::Cell::new(0);
    for_each_kernel(100, |facts, text| {
        let Ok([Dimension { is_free: true, extent }, ..]) = facts.regrouping() else { return false };
        for n in [-3, 0, 1, 2, 7, 11, 30] {
            let stores = run(text, 3, 4, n).stores;
            assert_eq!(run(text, 2, 6, n).stores, stores, "n = {n}\n{text}");
            let end = extent.map(|extent| extent.offset + extent.parameter.map_or(0, |_| n.into()));
            if end.is_some_and(|end| (1..=12).contains(&end)) {
                assert_eq!(run(text, 2, 10, n).stores, stores, "padded, n = {n}\n{text}");
                padded.set(padded.get() + 1);
            }
        }
        true
    });
    assert!(padded.get() >= 50, "{}", padded.get());
}

#[test]
fn what_is_written_is_known_to_be() {
    for_each_kernel(200, |facts, text| {
        let (used, stores) = (facts.pointer_use(), run(text, 2, 4, 30).stores);
        let written: BTreeSet<usize> =
            stores.iter().map(|store| (store.address / BUFFER_BYTES) as usize).collect();
        assert!(written.is_subset(&used.written), "{text}");
        used.written.len() < facts.entry.parameters.len()
    });
}

#[test]
fn uniform_values_are_the_same_in_every_thread() {
    for_each_kernel(300, |facts, text| {
        let (body, mut seen) = (&facts.bodies[0], HashMap::new());
        for read in run(text, 2, 4, 7).reads {
            if body.dependence(read.at, &read.register) != Dependence::Thread {
                assert_eq!(*seen.entry((read.at, read.register)).or_insert(read.value), read.value, "{text}");
            }
        }
        !seen.is_empty()
    });
}

#[test]
fn only_instructions_in_loops_run_twice() {
    for_each_kernel(100, |facts, text| {
        let (mut seen, mut repeats) = (BTreeSet::new(), false);
        for at in run(text, 1, 1, 30).path.into_iter().filter(|&at| !seen.insert(at)) {
            assert!(facts.bodies[0].loop_depths[at] > 0 && !facts.innermost_loops().is_empty(), "{text}");
            repeats = true;
        }
        repeats
    });
}

#[test]
fn lanes_are_as_far_apart_as_predicted() {
    for_each_kernel(20, |facts, text| {
        let body = &facts.bodies[0];
        // The findings on accesses assume that lanes stay together, and that no index wraps around.
        let has_branches = body.instructions.iter().any(|own| own.name() == "bra" || !own.guard.is_empty());
        let outcome = run(text, 1, 32, 40);
        if has_branches || outcome.reads.iter().any(|read| (1 << 24..1 << 32).contains(&read.value)) {
            return false;
        }
        let warp = Warp::run(body, Some(Dim3::from([32, 1, 1])));
        let mut shifts = HashMap::new();
        for store in &outcome.stores {
            if let Some(predicted) = warp.addresses(store.at) {
                let shift = (store.address as i64).wrapping_sub(predicted[store.thread as usize].unwrap());
                assert_eq!(*shifts.entry(store.at).or_insert(shift), shift, "{text}");
            }
        }
        !shifts.is_empty()
    });
}

#[test]
fn an_unknown_instruction_has_every_effect() {
    let effects = |instruction: &str| {
        let text = format!(".version 9.0 .target sm_90 .entry k(.param .u64 p) {{ {instruction}; ret; }}");
        let module = Module::parse(&text).unwrap();
        let facts = Facts::of(&module, &module.functions[0]);
        (facts.effects - Effects::CONTROL, facts.pointer_use().written.len())
    };
    assert_eq!(effects("fma.rn.f32 %f1, %f1, %f1, %f1"), (Effects::empty(), 0));
    assert_eq!(effects("teleport.f32 %f1"), (Effects::all() - Effects::CONTROL, 1));
    assert_eq!(effects("bar.sync 0"), (Effects::BARRIER, 0));
    for ordering in
        ["griddepcontrol.wait", "membar.gl", "ld.acquire.gpu.u32 %r1, [p]", "ld.volatile.u32 %r1, [p]"]
    {
        assert!(effects(ordering).0.contains(Effects::ORDERING), "{ordering}");
    }
}
