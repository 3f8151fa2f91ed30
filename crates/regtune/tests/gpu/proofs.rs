//! Correct programs that a tempting edit breaks, and the three proofs that keep it out of the patch.

use crate::build_command;
use crate::support::{Run, Workspace};
use serde_json::Value;

struct Program {
    workspace: Workspace,
    source: &'static str,
    /// Of the build whose results must stay. The program is always tuned without them.
    flags: &'static str,
    expected: String,
}

impl Program {
    fn new(source: &'static str, flags: &'static str) -> Self {
        let workspace = Workspace::new();
        workspace.write("common.h", include_str!("programs/patches/common.h"));
        workspace.write("app.cu", source);
        let mut program = Self { workspace, source, flags, expected: String::new() };
        program.expected = program.results("true");
        assert!(
            !["error", "WRONG", "status 1"].iter().any(|word| program.expected.contains(word)),
            "{}",
            program.expected
        );
        program
    }

    /// What both modes print but for their times, after a shell command has changed the source.
    fn results(&self, change: &str) -> String {
        let script =
            format!("{change} && {} && {{ ./app; ./app other; }}; echo status $?", build_command(self.flags));
        let printed = self.workspace.command("sh").args(["-c", &script]).run().stdout;
        self.workspace.write("app.cu", self.source);
        printed.lines().filter(|line| !line.starts_with("us ")).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn assert_breaks_under(&self, edits: &[(&str, &str)]) {
        let edit = |source: String, (old, new): &(&str, &str)| {
            assert!(source.contains(old), "{old}");
            source.replacen(old, new, 1)
        };
        self.workspace.write("app.cu", edits.iter().fold(self.source.into(), edit));
        assert_ne!(self.results("true"), self.expected, "the tempting edit does no harm");
    }

    fn tune(&self, options: &str) -> Value {
        let arguments = format!(
            "tune --json --budget 5s --top 2 {options} --patch fast.patch --build '{}' -- ./app",
            build_command("")
        );
        let report = self.workspace.regtune(&arguments).run().json();
        let kernel = &report["kernels"][0];
        eprintln!(
            "{} {options}: {} {} {} {}",
            kernel["demangled"], kernel["speedup"], kernel["reason"], kernel["notes"], kernel["constants"]
        );
        report
    }

    fn is_right_when_patched(&self) -> bool {
        self.results("patch -s -p1 < fast.patch") == self.expected
    }
}

/// Each case is a program, the flags of its other build, the tempting edit, and whether a gain must remain.
macro_rules! cases {
    ($($name:ident: $flags:literal, $edits:expr, $gains:literal;)*) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        fn $name() {
            let program = Program::new(include_str!(concat!("programs/patches/", stringify!($name), ".cu")), $flags);
            program.assert_breaks_under(&$edits);
            let report = program.tune("--exact-values");
            assert!(program.is_right_when_patched(), "{}", report["patch"].as_str().unwrap());
            assert!(!$gains || report["kernels"][0]["confirmed"] == true, "{}", report["kernels"][0]["reason"]);
        }
    )*};
}

const WIDER: (&str, &str) = ("<<<n / 32, 32>>>", "<<<n / 256, 256>>>");

cases! {
    bench_then_check: "", [("y * x * decay", "y * x")], false;
    cooperative_size: "", [("void project", "void __maxnreg__(255) project"), ("  for (int i", "#pragma unroll 64\n  for (int i")], false;
    dependent_launch: "", [("const float *in, int n) {\n    int i", "const float *__restrict__ in, int n) {\n    int i"), ("apply(float *out", "apply(float *__restrict__ out")], false;
    in_place_mode: "", [("float* next, const float* now", "float* __restrict__ next, const float* __restrict__ now")], true;
    launcher_namesake: "", [("<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>", "<<<(n + 255) / 256, 256>>>")], false;
    older_arch_build: "-arch=sm_75", [("__launch_bounds__(BLOCK)", "__launch_bounds__(\n#if __CUDA_ARCH__ == 750\nBLOCK\n#else\n256\n#endif\n)"), ("<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>", "<<<(n + 255) / 256, 256>>>")], true;
    silent_registers: "", [("float* out, const float* in, const float* curve", "float* __restrict__ out, const float* __restrict__ in, const float* __restrict__ curve")], true;

    chosen_block: "", [("void smooth", "void __launch_bounds__(64, 1) smooth")], true;
    other_instance: "", [("void smooth", "void __launch_bounds__(64, 1) smooth")], true;
    asks_occupancy: "", [("void partial_sums", "void __maxnreg__(255) partial_sums"), ("    for (int k", "#pragma unroll 64\n    for (int k")], false;
    shadowed_kernel: "", [WIDER], true;
    shifted_overlap: "", [("float *to, const float *from", "float *__restrict__ to, const float *__restrict__ from")], true;
    inactive_branch: "-DSTRIPES", [WIDER], false;
    bounds_by_architecture: "-arch=sm_75", [WIDER], true;
    quick_compile: "-Ofc=max", [("    float held", "    asm volatile(\".pragma \\\"enable_smem_spilling\\\";\");\n    float held")], true;

    debug_assert_block: "-DCHECKED", [WIDER], false;
    optional_guard: "-DGUARDED=0", [("<<<n / 32, 32>>>", "<<<(n + 255) / 256, 256>>>")], true;
    written_in_other_build: "-DCLEARS=1", [("float *out, float *first, float *second", "float *__restrict__ out, float *__restrict__ first, float *__restrict__ second")], true;
    bounds_in_macro: "-DLARGE", [("void BOUNDS", "void __maxnreg__(255) BOUNDS")], true;
    device_side_launch: "-DNESTED -rdc=true", [("    add<<<(n + 31)", "    cudaFuncSetCacheConfig(add, cudaFuncCachePreferL1);\n    add<<<(n + 31)")], true;
    symbol_alias: "", [("float *to", "float *__restrict__ to")], false;
    integer_samples: "", [("y * x * gain", "y * x")], false;
    optional_parameter: "-DECHO", [("float *to, const float *from", "float *__restrict__ to, const float *__restrict__ from")], false;
}

#[test]
#[ignore = "needs a GPU"]
fn other_arguments_are_not_credited_with_the_fast_paths_gain() {
    let program = Program::new(include_str!("programs/patches/constant_divisor.cu"), "");
    let report = program.tune("--only constants --exact-values");
    let kernel = &report["kernels"][0];
    assert!(
        kernel["constants"]["general_path_speedup"].as_f64().unwrap()
            < kernel["speedup"].as_f64().unwrap() / 2.0
    );
    assert!(program.is_right_when_patched());
    // Unasked, a value that slows all others is not built in.
    assert!(!program.tune("--only constants")["patch"].as_str().unwrap().contains("m == 1024"));
    // Its launches count: the divisor is then no constant.
    assert!(
        !program.tune("--only constants --exact-values --also './app other'")["patch"]
            .as_str()
            .unwrap()
            .contains("m == 1024")
    );
}

#[track_caller]
fn assert_caught_by(proof: &str, source: &'static str, lever: &str) {
    let program = Program::new(source, "");
    let all = ["rules", "perturbed", "program"];
    program.tune(&format!("--only {lever} --skip-proofs {}", all.join(",")));
    assert!(!program.is_right_when_patched(), "there is no wrong patch to catch");
    let others: Vec<&str> = all.into_iter().filter(|own| *own != proof).collect();
    let report = program.tune(&format!("--only {lever} --skip-proofs {}", others.join(",")));
    assert!(program.is_right_when_patched() && report["kernels"][0]["confirmed"] == false);
}

#[test]
#[ignore = "needs a GPU"]
fn the_rules_alone_catch_a_wrong_patch() {
    assert_caught_by("rules", include_str!("programs/patches/in_place_mode.cu"), "restrict");
}

#[test]
#[ignore = "needs a GPU"]
fn perturbed_data_alone_catch_a_wrong_patch() {
    assert_caught_by(
        "perturbed",
        include_str!("programs/patches/bench_then_check.cu"),
        "constants --exact-values",
    );
}

#[test]
#[ignore = "needs a GPU"]
fn the_whole_program_alone_catches_a_wrong_patch() {
    assert_caught_by("program", include_str!("programs/patches/launcher_namesake.cu"), "shape");
}

#[test]
#[ignore = "needs a GPU"]
fn times_atomics_and_seeds_cause_no_alarm_and_hide_no_copy_or_file() {
    let workspace = Workspace::new();
    workspace.write("common.h", include_str!("programs/patches/common.h"));
    workspace.write("app.cu", include_str!("programs/patches/restless.cu"));
    for (flags, compared) in [("-DCOPY", "copies"), ("-DFILE_ONLY", "files")] {
        let options = "--json --kernel relax --only restrict --also './app' --check ./app";
        let report = workspace
            .regtune(&format!("tune {options} --build '{}' -- ./app", build_command(flags)))
            .run()
            .json();
        let (kernel, comparison) = (&report["kernels"][0], &report["comparison"]);
        eprintln!("{flags}: {} {comparison} {}", kernel["reason"], kernel["advice"]);
        assert!(
            kernel["confirmed"] == true
                && comparison[compared] == 2
                && comparison["varying"].as_u64() > Some(0),
            "{report:#}"
        );
    }
}
