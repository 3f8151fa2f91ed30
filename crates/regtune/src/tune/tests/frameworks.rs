//! Kernels that the user did not write.

use super::*;
use crate::tune::Tuner;
use crate::tune::report::text::render;
use regtune_core::measure::capture::Provider;
use regtune_core::tuning::levers::LEVERS;

/// Tunes a capture with one kernel from each provider, on a GPU that gains from a cap of 64.
fn tune(providers: &[Provider]) -> Report {
    let gpu = |seen: &Seen| Speedup(if seen.register_cap == Some(64) { 2.0 } else { 1.0 });
    Script::new(KERNEL, gpu).with_tuner(LEVERS, |tuner, capture, _| {
        let mut capture = capture.clone();
        let original = capture.manifest.kernels.remove(0);
        for provider in providers {
            let mut kernel = original.clone();
            kernel.loaded.as_mut().unwrap().provider = Some(provider.clone());
            kernel.hot = kernel.library().is_none();
            capture.manifest.kernels.push(kernel);
        }
        Tuner { project: None, ..tuner }.tune_capture(&capture, None).unwrap().0
    })
}

#[test]
fn a_gain_that_a_framework_cannot_take_is_told_and_not_suggested() {
    for (provider, framework) in [(Provider::Inductor, "torch.compile"), (Provider::Xla, "XLA")] {
        let report = tune(&[provider, Provider::Library("libblas".into())]);
        let ([kernel], text) = (&report.kernels[..], render(&report, true)) else { panic!() };
        assert!(
            kernel.verdict == Verdict::Keep && kernel.paste.is_empty() && kernel.findings.is_empty(),
            "{text}"
        );
        assert!(kernel.reason.starts_with(&format!(
            "a limit of 64 registers would give 2.00x, but {framework} offers no way"
        )));
        assert!(report.summary.edits.is_empty() && report.summary.gpu_time_speedup == Some(1.0));
        assert!(text.contains("could run about 1.33x as fast") && text.contains("(libblas 50%)"), "{text}");
        for advice in ["maxnreg", "__launch_bounds__", "--build", "Advice", "other kernel"] {
            assert!(!text.contains(advice), "{advice} in {text}");
        }
    }
}

#[test]
fn a_program_of_libraries_alone_gets_their_shares() {
    let report =
        tune(&["libdnn", "libblas", "libblas", "libblas"].map(|name| Provider::Library(name.into())));
    assert!(report.kernels.is_empty() && report.other_kernels == 4);
    assert_eq!(
        serde_json::to_value(&report).unwrap()["libraries"],
        serde_json::json!([{ "name": "libblas", "share": 0.75, "kernels": 3 }, { "name": "libdnn", "share": 0.25, "kernels": 1 }])
    );
    let line = "Installed libraries, which cannot be tuned: 100% of the GPU time, in 4 kernels (libblas 75%, libdnn 25%).";
    assert!(render(&report, false).contains(line));
}
