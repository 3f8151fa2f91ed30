//! A lever that only this file knows. ARCHITECTURE.md points here as the smallest example.

use super::*;
use regtune_core::tuning::levers::Restrict;
use regtune_core::tuning::{
    Choice, Edit, Hindrance, Info, Kernel, KernelSource, Lever, Offer, Plan, Settings, Stage,
};

/// Starts the kernel with a pause.
struct Nap;

impl Lever for Nap {
    fn info(&self) -> &'static Info {
        &const { Info::new("nap", "nap_nanoseconds", Stage::Source) }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        Offer::new([111, 222].map(|time| Edit::new(&Self, Choice::Number(time))))
            .hindered(kernel.source.err())
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let KernelSource { file, definition, .. } = kernel.source?;
        let time = choices[0].number().ok_or("it is no time")?;
        plan.assume("Nobody minds the wait.", "patience");
        plan.edit(file.open_body_with(definition, &format!("    __nanosleep({time});")))
    }

    fn describe(&self, choice: &Choice) -> String {
        format!("a nap of {} ns", choice.number().unwrap_or_default())
    }
}

#[test]
fn a_new_lever_is_searched_combined_reported_and_patched() {
    let gpu = |seen: &Seen| match seen.ptx.contains("222;") {
        true => Speedup(if is_restricted(seen) { 3.0 } else { 1.5 }),
        false => restrict_doubles_the_speed(seen),
    };
    let report = Script::new(KERNEL, gpu).tune(&[&Restrict, &Nap]);
    assert_faster(&report.kernels[0], "__restrict__, a nap of 222 ns");
    let json = serde_json::to_value(&report.kernels[0]).unwrap();
    assert_eq!(
        json["contributions"][1],
        serde_json::json!({ "settings": { "nap_nanoseconds": 222 }, "speedup": 1.5 })
    );
    assert!(["+    __nanosleep(222);", "patience"].iter().all(|line| patch(&report).contains(line)));
}
