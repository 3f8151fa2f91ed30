//! Lambdas and functors, under a project's own launcher and under a small library with the names of Kokkos.

use super::script::Run;
use super::*;
use crate::compile::project::tests::Folder;
use regtune_core::code::names;
use regtune_core::tuning::levers::*;

const KOKKOS: &[(&str, &str)] =
    &[("external/kokkos/Kokkos_Core.hpp", include_str!("../../../tests/data/mini_kokkos/Kokkos_Core.hpp"))];
const WITH_KOKKOS: &str = "--extended-lambda -Iexternal/kokkos";

/// Each cap gives other code.
macro_rules! crowded {
    () => {
        "float held[72]; for (int k = 0; k < 72; ++k) held[k] = in[i + k * n]; for (int k = 0; k < 72; ++k) out[i + k * n] = held[71 - k] + in[k];"
    };
}

const OWN_LAUNCHER: &str = concat!(
    "\
template <class F> __global__ void each(int n, F f) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) f(i);
}
template <class F> void for_each(int n, F f) {
    each<<<(n + 255) / 256, 256>>>(n, f);
}
struct Clear {
    float *out;
    __device__ void operator()(int i) const { out[i] = 0; }
};
void clear(float *out, int n) { for_each(n, Clear{out}); }
void copy(float *out, const float *in, int n) { for_each(n, [=] __device__(int i) { out[i] = in[i]; }); }
void spare(float *out, const float *in, int n) { for_each(n, [=] __device__(int i) { ",
    crowded!(),
    " }); }
void mirror(float *out, const float *in, int n) { for_each(n, [=] __device__(int i) { ",
    crowded!(),
    " }); }
void total(float *out, const float *in, int n) {
    for_each(n, [=] __device__(int i) {
        for (int k = 0; k < n; ++k) out[i] += in[k];
    });
}
"
);

fn of<'a>(report: &'a Report, word: &str) -> &'a KernelReport {
    report.kernels.iter().find(|kernel| names::short(&kernel.name).contains(word)).unwrap()
}

fn added(report: &Report) -> Vec<&str> {
    let in_source = patch(report).split("--- ").find(|part| part.starts_with("a/app.cu")).unwrap_or_default();
    in_source.lines().filter_map(|line| line.strip_prefix('+')).skip(1).collect()
}

/// Patches the source and gives it to g++, as a Kokkos without CUDA would. Returns what the command prints.
#[track_caller]
fn built_for_the_host(source: &str, report: &Report, rest_of_command: &str) -> String {
    let folder = Folder::with(&[
        ("app.cu", source.as_bytes()),
        (KOKKOS[0].0, KOKKOS[0].1.as_bytes()),
        ("p", patch(report).as_bytes()),
    ]);
    folder.run(&format!(
        "patch -sp1 < p && g++ -std=c++17 -Wall -Werror -Iexternal/kokkos -x c++ app.cu {rest_of_command}"
    ))
}

#[track_caller]
fn assert_adds(report: &Report, parts: &[&str]) {
    for part in parts {
        assert!(added(report).iter().any(|line| line.contains(part)), "no `{part}` in:\n{}", patch(report));
    }
}

fn has_bounds(seen: &Seen, blocks: u32) -> bool {
    seen.bounds.max_threads == Some(256) && seen.bounds.min_blocks == Some(blocks)
}

#[test]
fn closures_under_one_launcher_get_different_settings_and_the_others_none() {
    let gpu = |seen: &Seen| {
        let block = seen.launch.shape.map(|shape| shape.block.x);
        let gains = match &*names::authors_word(&seen.kernel) {
            "mirror" => has_bounds(seen, 4),
            "copy" => block == Some(512),
            "total" => seen.ptx.matches("add.f32").count() >= 64,
            "each" => block == Some(64),
            _ => false,
        };
        Speedup(if gains { 2.0 } else { 1.0 })
    };
    let program = |source: &str, run: &mut Run| {
        for kernel in run.kernels.iter_mut().filter(|_| run.is_patched) {
            let threads =
                [("copy", 512), ("Clear", 64)].into_iter().find(|(word, _)| kernel.name.contains(word));
            kernel.shapes[0].shape.block.x = threads.map_or(256, |(_, threads)| threads);
        }
        script::speed_up(source, run)
    };
    let script = Script { after_build: "--extended-lambda", program, ..Script::new(OWN_LAUNCHER, gpu) };
    let report = script.tune(&[&Registers, &Shape, &Unroll, &Restrict]);
    assert_faster(of(&report, "mirror"), "__launch_bounds__(256, 4)");
    assert_faster(of(&report, "copy"), "block 512");
    assert_faster(of(&report, "Clear"), "block 64");
    assert_faster(of(&report, "total"), "unroll 64 at app.cu:18");
    assert!(of(&report, "spare").verdict == Verdict::Keep);
    assert_eq!(of(&report, "copy").source.as_deref(), Some("app.cu:13"));
    assert_adds(
        &report,
        &[
            "__launch_bounds__(regtune::bounds_for<F>::threads, regtune::bounds_for<F>::blocks)",
            "regtune::with_bounds<90, 256, 4>([=] __device__",
            "regtune::with_block<512>([=] __device__(int i) { out[i] = in[i]; })",
            "using regtune_block = regtune::Block<64>;",
        ],
    );
    let heir = "struct Heir : Clear {};\nstatic_assert(regtune::settings_of<Heir>::block::x == 0);\n\
                static_assert(regtune::settings_of<const Clear &>::block::x == 64);\n";
    Folder::with(&[
        ("app.cu", OWN_LAUNCHER.as_bytes()),
        ("p", patch(&report).as_bytes()),
        ("heir", heir.as_bytes()),
    ])
    .run("patch -sp1 < p && cat heir >> app.cu && nvcc --extended-lambda -arch=sm_90 -ptx app.cu");
    assert_eq!(added(&report).iter().filter(|line| line.contains("regroup_for")).count(), 1);
}

const POLICIES: &str = "\
#include <Kokkos_Core.hpp>
using Cells = Kokkos::MDRangePolicy<Kokkos::Rank<2>>;
template <class Body> void for_cells(int n, const Body &body) { Kokkos::parallel_for(\"any\", Cells({0, 0}, {n, n}), body); }
struct Fill {
    float *a;
    KOKKOS_FUNCTION void operator()(int i, int j) const { a[i + j] = 1; }
};
void fill(float *a, int n) { Fill functor{a}; Kokkos::parallel_for(\"filling\", Cells({0, 0}, {n, n}), functor); }
void shared(float *a, int n) {
    Cells policy({0, 0}, {n, n});
    Kokkos::parallel_for(\"gains\", policy, KOKKOS_LAMBDA(int i, int j) { const float uLoc = 2; a[i + j] = uLoc; });
    Kokkos::parallel_for(\"stays\", policy, KOKKOS_LAMBDA(int i, int j) { a[i + j] = 3; });
}
void wrapped(float *a, int n) { for_cells(n, KOKKOS_LAMBDA(int i, int j) { a[i + j] = 4; }); }
void least(float *a, int n, float m) {
    Kokkos::parallel_reduce(\"\", Cells({0, 0}, {n, n}), KOKKOS_LAMBDA(int i, int, float &own) { own = a[i] < own ? a[i] : own; }, Kokkos::Min<float>{m});
}
void adding(float *a, int n, float m) {
    Kokkos::parallel_reduce(\"\", Cells({0, 0}, {n, n}), KOKKOS_LAMBDA(int i, int, float &own) { own += a[i]; }, m);
}
void chosen(float *a, int n, int t) {
    Cells policy({0, 0}, {n, n}, {t, t});
    Kokkos::parallel_for(\"\", policy, KOKKOS_LAMBDA(int i, int j) { a[i + j] = 5; });
}
int main() { fill(nullptr, 1); wrapped(nullptr, 1); }
";

/// The tile 64x4 doubles the speed of all kernels but one, and moves the last digit of the sum.
fn likes_one_tile(source: &str, run: &mut Run) -> anyhow::Result<()> {
    let is_tiled = run.trial.split(' ').skip(1).take(2).eq(["64", "4"]) || source.contains("<64, 4>");
    let gains = |name: &str| !names::short(name).contains("shared lambda(int, int) 2");
    for kernel in run.kernels.iter_mut().filter(|own| is_tiled && gains(&own.name)) {
        kernel.shapes[0].steady_nanoseconds /= 2;
    }
    let reorders = source.lines().any(|line| line.contains("own += a[i]") && line.contains("tiled"));
    run.output = format!("sum 1.0000{}\n", u8::from(reorders));
    Ok(())
}

fn with_policies() -> Script {
    Script {
        files: KOKKOS,
        after_build: WITH_KOKKOS,
        program: likes_one_tile,
        ..Script::new(POLICIES, |_| Speedup(1.0))
    }
}

#[test]
fn each_kokkos_kernel_gets_its_own_tile_where_that_is_safe() {
    let report = with_policies().tune(&[&Tile]);
    for word in ["Fill", "shared lambda(int, int) 1", "wrapped", "least"] {
        assert_faster(of(&report, word), "tile 64x4");
    }
    assert_eq!(of(&report, "Fill").label.as_deref(), Some("filling"));
    let limit = of(&report, "Fill").limit.as_ref().unwrap();
    let after = &limit.after.as_ref().unwrap().distance;
    assert_eq!((limit.before.distance.microseconds, after.microseconds, after.bound), (100.0, 50.0, None));
    let notes = |word| of(&report, word).notes.concat();
    assert!(
        notes("adding")
            .contains("tile 64x4 would give 2.00x, but it adds a floating-point sum in another order")
    );
    let next_step = of(&report, "adding").next_step.as_ref().unwrap();
    assert!(next_step.contains("keeps tile out of the patch: up to 2.00x"), "{next_step}");
    assert!(notes("chosen").contains("the program chooses the tile of the policy at app.cu:23"));
    assert_adds(
        &report,
        &[
            "\"gains\", regtune::tiled<64, 4>(policy),",
            "\"filling\", regtune::tiled<64, 4>(Cells({0, 0}, {n, n})), functor",
            "\"any\", regtune::policy_for<decltype(body)>(Cells({0, 0}, {n, n})), body",
            "for_cells(n, regtune::with_block<64, 4>(KOKKOS_LAMBDA",
        ],
    );
    assert!(!added(&report).concat().contains("stays") && !patch(&report).contains("external/"));

    // Another back end keeps its own tile.
    assert_eq!(built_for_the_host(POLICIES, &report, "-o app && ./app"), "tile 16 2\ntile 16 2\n");
}

#[test]
fn a_reordered_sum_is_held_to_the_tolerance() {
    let tune = |tolerance| Script { tolerance: Some(tolerance), ..with_policies() }.tune(&[&Tile]);
    let report = tune(1e-4);
    assert_faster(of(&report, "adding"), "tile 64x4");
    assert!(!report.comparison.unwrap().is_exact);
    let report = tune(1e-6);
    assert!(
        of(&report, "adding").reason.contains("1.00001 in place of 1.00000"),
        "{}",
        of(&report, "adding").reason
    );
    assert_faster(of(&report, "least"), "tile 64x4");
}

const RANGES: &str = concat!(
    "#include <Kokkos_Core.hpp>\nvoid counted(float *out, const float *in, int n) { Kokkos::parallel_for(\"\", n, KOKKOS_LAMBDA(int i) { ",
    crowded!(),
    " }); }\nvoid limited(float *out, const float *in, int n) {\n",
    "Kokkos::parallel_for(\"\", Kokkos::RangePolicy<Kokkos::LaunchBounds<256, 1>>(0, n), KOKKOS_LAMBDA(int i) { ",
    crowded!(),
    " }); }\n"
);

fn with_ranges() -> Script {
    let gpu = |seen: &Seen| Speedup(if has_bounds(seen, 4) { 2.0 } else { 1.0 });
    Script { files: KOKKOS, after_build: WITH_KOKKOS, ..Script::new(RANGES, gpu) }
}

#[test]
fn a_kokkos_policy_gets_launch_bounds_unless_its_author_gave_it_some() {
    let report = with_ranges().tune(&[&Registers]);
    assert_faster(of(&report, "counted"), "__launch_bounds__(256, 4)");
    assert_adds(&report, &["Kokkos::parallel_for(\"\", regtune::bounded<90, 256, 4>(n), KOKKOS_LAMBDA"]);
    let limited = of(&report, "limited");
    assert!(
        limited.verdict == Verdict::Keep
            && limited.advice[0].reason.contains("its author's Kokkos::LaunchBounds")
    );
}

#[test]
fn of_a_functors_instances_only_those_of_one_call_get_bounds_and_the_header_goes_where_it_may_stand() {
    const FILES: &[(&str, &str)] = &[
        KOKKOS[0],
        (
            "force.h",
            concat!(
                "#ifdef CHOOSE\nchosen = 1;\n#else\n#include <Kokkos_Core.hpp>\n",
                "template <int N> struct Force { float *out; const float *in; int n;\nKOKKOS_FUNCTION void operator()(int i) const { ",
                crowded!(),
                " } };\ninline void small(Force<1> force) { Kokkos::parallel_for(\"\", 9, force); }\n",
                "inline void large(Force<2> force) { Kokkos::parallel_for(\"\", 99, force); }\n#endif\n"
            ),
        ),
    ];
    const SOURCE: &str = "int choose() { int chosen;\n#define CHOOSE\n#include \"force.h\"\nreturn chosen; }\n#undef CHOOSE\n#include \"force.h\"\nvoid both() { small({}); large({}); }\n";
    let program = |source: &str, run: &mut Run| {
        run.is_patched = run.kernels[0].name.contains("LaunchBounds");
        script::speed_up(source, run)
    };
    let script =
        Script { source: SOURCE, files: FILES, program, unmeasured: Some("ForceILi1E"), ..with_ranges() };
    let report = script.tune(&[&Registers]);
    assert_faster(&report.kernels[0], "__launch_bounds__(256, 4)");
    assert!(
        patch(&report).contains("bounded<90, 256, 4>(99)") && !patch(&report).contains(">(9)"),
        "{}",
        patch(&report)
    );
}

#[test]
fn a_lambda_under_thrust_is_unrolled_in_every_kernel_that_thrust_makes_of_it() {
    const SOURCE: &str = "#include <thrust/execution_policy.h>
#include <thrust/transform.h>
void blend(float *out, const float *in, long n) {
    thrust::transform(thrust::device, out, out + n, out, [=] __device__(float own) {
#pragma unroll 1
        for (int k = 0; k < n; ++k) own += in[k];
        return own;
    });
}
";
    let gpu = |seen: &Seen| Speedup(if seen.ptx.matches("add.f32").count() >= 64 { 2.0 } else { 1.0 });
    let script = Script {
        after_build: "--extended-lambda",
        unmeasured: Some("policy1000El"),
        ..Script::new(SOURCE, gpu)
    };
    let report = script.tune(&[&Unroll]);
    let blend = of(&report, "blend");
    assert!(blend.confirmed && blend.settings.as_ref().unwrap().uses(&Unroll), "{}", blend.reason);
    assert!(blend.assumptions.concat().contains("other kernels of the same lambda"));
}

#[test]
fn every_lever_for_a_body_reaches_into_a_lambda_that_a_macro_starts() {
    const SOURCE: &str = "#include <Kokkos_Core.hpp>
void total(float *out, const float *in, int n) {
    Kokkos::parallel_for(\"\", n, KOKKOS_LAMBDA(int i) {
        int k = 0;
        do out[i] += in[k];
        while (++k < n);
    });
}
void marked(float *out, const float *in, int n) {
    Kokkos::parallel_for(\"\", n, [=] KOKKOS_FUNCTION(int i) {
        for (int k = 0; k < n; ++k) out[i] += in[k];
    });
}
void share(float *out, const float *in, int n) {
    Kokkos::parallel_for(\"\", n, KOKKOS_LAMBDA(int i) {
        out[i] = in[i / n] + in[(i + 7) / n] + in[(3 * i) % n];
    });
}
";
    let gpu = |seen: &Seen| {
        let is_unrolled = seen.ptx.matches("add.f32").count() >= 64;
        let has_multiplier = seen.kernel.contains("share") && seen.ptx.contains("mul.hi");
        Speedup(if is_unrolled || has_multiplier { 2.0 } else { 1.0 })
    };
    let script = Script { files: KOKKOS, after_build: WITH_KOKKOS, ..Script::new(SOURCE, gpu) };
    let report = script.tune(&[&Unroll, &Divisors]);
    assert_faster(of(&report, "total"), "unroll 64 at app.cu:5");
    assert_faster(of(&report, "marked"), "unroll 64 at app.cu:11");
    assert!(of(&report, "share").settings.as_ref().unwrap().uses(&Divisors));
    assert_eq!(built_for_the_host(SOURCE, &report, "-c"), "");
}

#[test]
fn a_lambda_with_a_prepared_divisor_still_reads_its_recorded_captures() {
    const SOURCE: &str = "\
template <class F> __global__ void each(F f) { f(blockIdx.x * blockDim.x + threadIdx.x); }
void mix(unsigned *out, int rounds, unsigned m) {
    each<<<4, 256>>>([=] __device__(int i) {
        out[i] += rounds;
        for (int k = 0; k < rounds; ++k) out[i] += out[i] % m;
    });
}
";
    // With `m` before the pointer, padding would make the lambda 24 bytes.
    let gpu = |seen: &Seen| match seen.ptx.contains("_param_0[16]") {
        true => Speedup(if seen.ptx.contains("mul.hi") { 2.0 } else { 1.0 }),
        false => WrongOutput,
    };
    let report = Script { after_build: "--extended-lambda", ..Script::new(SOURCE, gpu) }.tune(&[&Divisors]);
    assert_faster(of(&report, "mix"), "a multiplier for m");
    assert!(!patch(&report).contains("if (false)"), "{}", patch(&report));
}

#[test]
fn without_the_source_a_kokkos_kernel_gets_a_line_for_its_policy() {
    let report = with_ranges().with_tuner(&[&Registers, &SharedSpilling, &Shape], |tuner, capture, _| {
        crate::tune::Tuner { project: None, ..tuner }.tune_capture(capture, None).unwrap().0
    });
    let paste = serde_json::json!([{ "place": "kokkos_policy", "text": "Kokkos::LaunchBounds<256, 4>" }]);
    assert_eq!(serde_json::json!(of(&report, "counted").paste), paste);
    assert!(of(&report, "limited").paste.is_empty());
}

#[test]
fn a_library_that_the_project_holds_a_copy_of_is_not_edited() {
    const LAUNCHER: &str =
        "template <class F> __global__ void run(F f) { f(blockIdx.x * blockDim.x + threadIdx.x); }\n";
    const LICENSED: &[(&str, &str)] = &[("lib/loops/LICENSE", ""), ("lib/loops/loops.h", LAUNCHER)];
    const SHELVED: &[(&str, &str)] = &[("third_party/loops/src/loops.h", LAUNCHER)];
    const PLAIN: &[(&str, &str)] = &[("loops/loops.h", LAUNCHER)];
    const SOURCE: &str = concat!(
        "#include \"loops.h\"\nvoid go(float *out, const float *in, int n) { run<<<1, 256>>>([=] __device__(int i) { ",
        crowded!(),
        " }); }\n"
    );
    let gpu = |seen: &Seen| Speedup(if seen.bounds.min_blocks > Some(1) { 2.0 } else { 1.0 });
    for (files, after_build) in [
        (LICENSED, "--extended-lambda -Ilib/loops"),
        (SHELVED, "--extended-lambda -Ithird_party/loops/src"),
        (PLAIN, "--extended-lambda -isystem loops"),
        (PLAIN, "--extended-lambda -isystem=missing,./loops"),
    ] {
        let report = Script { files, after_build, ..Script::new(SOURCE, gpu) }.tune(&[&Registers, &Shape]);
        assert_unpatched(&report, Verdict::Keep, "");
        let reasons = Vec::from_iter(report.kernels[0].advice.iter().map(|own| &own.reason));
        assert_eq!(reasons, ["only an edit to loops itself could give it that"]);
    }
}

#[test]
fn a_reduction_in_a_headers_template_keeps_its_tile() {
    const FILES: &[(&str, &str)] = &[
        KOKKOS[0],
        ("other.cu", "#include \"total.h\"\nvoid real(double *a) { total(a, 9); }\n"),
        (
            "total.h",
            "#include <Kokkos_Core.hpp>\ntemplate <class T> void total(T *a, int n) { T sum;\n\
             Kokkos::parallel_reduce(\"\", Kokkos::MDRangePolicy<Kokkos::Rank<2>>({0, 0}, {n, n}), KOKKOS_LAMBDA(int i, int, T &own) { own += a[i]; }, sum); }\n",
        ),
    ];
    let source = "#include \"total.h\"\nvoid single(float *a) { total(a, 9); }\n";
    let report = Script { source, files: FILES, ..with_policies() }.tune(&[&Tile]);
    assert_unpatched(&report, Verdict::Keep, "");
    let notes = report.kernels[0].notes.concat();
    assert!(notes.contains("instances in other files"), "{notes}");
}

#[test]
fn bounds_leave_room_for_the_tile_of_a_call_that_did_not_run() {
    const SOURCE: &str = concat!(
        "#include <Kokkos_Core.hpp>\nusing Cells = Kokkos::MDRangePolicy<Kokkos::Rank<2>>;\n",
        "struct Mirror { float *out; const float *in; int n;\nKOKKOS_FUNCTION void operator()(int i, int) const { ",
        crowded!(),
        " } };\nvoid both(Mirror own, int n) {\nif (n > 4096) Kokkos::parallel_for(\"\", Cells({0, 0}, {n, n}, {32, 16}), own);\n",
        "else Kokkos::parallel_for(\"\", Cells({0, 0}, {n, n}, {16, 16}), own); }\n"
    );
    let gpu = |seen: &Seen| Speedup(if seen.bounds.min_blocks > Some(1) { 2.0 } else { 1.0 });
    let report =
        Script { files: KOKKOS, after_build: WITH_KOKKOS, ..Script::new(SOURCE, gpu) }.tune(&[&Registers]);
    assert_adds(&report, &["regtune::bounded<90, 512, "]);
}

#[test]
fn a_kokkos_that_is_installed_inside_the_project_is_not_edited() {
    const FILES: &[(&str, &str)] = &[("opt/include/Kokkos_Core.hpp", KOKKOS[0].1)];
    let script = Script { files: FILES, after_build: "--extended-lambda -Iopt/include", ..with_ranges() };
    let report = script.tune(&[&Registers]);
    assert_adds(&report, &["regtune::bounded<90, 256, 4>(n)"]);
    assert!(!patch(&report).contains("opt/"), "{}", patch(&report));
}

/// Teams of 64 threads double the speed of every kernel.
fn with_teams(source: &'static str) -> Script {
    let program = |source: &str, run: &mut Run| {
        let is_resized = run.trial.starts_with("64 ") || source.contains("teams_of<64>");
        for kernel in run.kernels.iter_mut().filter(|_| is_resized) {
            kernel.shapes[0].steady_nanoseconds /= 2;
        }
        Ok(())
    };
    Script { source, program, ..with_ranges() }
}

#[test]
fn a_team_is_resized_only_where_its_code_cannot_notice() {
    const SOURCE: &str = "\
#include <Kokkos_Core.hpp>
using Teams = Kokkos::TeamPolicy<>;
using Team = Teams::member_type;
void free_to(float *a, int n) { Kokkos::parallel_for(\"\", Teams(n, Kokkos::AUTO), KOKKOS_LAMBDA(Team own) { a[own.league_rank()] = 1; }); }
void fixed(float *a, int n) { Kokkos::parallel_for(\"\", Teams(n, 256), KOKKOS_LAMBDA(Team own) { a[own.league_rank()] = 2; }); }
void ranked(float *a, int n) { Kokkos::parallel_for(\"\", Teams(n, Kokkos::AUTO), KOKKOS_LAMBDA(Team own) { a[own.team_rank()] = 3; }); }
void adding(float *a, int n) { Kokkos::parallel_for(\"\", Teams(n, Kokkos::AUTO), KOKKOS_LAMBDA(Team own) { a[0] = own.team_reduce(a[1] * a[2]); }); }
";
    let report = with_teams(SOURCE).tune(&[&Team]);
    assert_faster(of(&report, "free_to"), "teams of 64 threads");
    assert_eq!(added(&report).concat().matches("teams_of<64>").count(), 1);
    for (word, reason) in [
        ("fixed", "may rely on the team size"),
        ("ranked", "the `team_rank` at app.cu:6"),
        ("adding", "needs --tolerance"),
    ] {
        let notes = of(&report, word).notes.concat();
        assert!(notes.contains(reason), "{word}: {notes}");
    }
}

#[test]
fn a_kernel_with_scratch_memory_keeps_its_team_and_gets_no_bounds() {
    const SOURCE: &str = concat!(
        "#include <Kokkos_Core.hpp>\nusing Teams = Kokkos::TeamPolicy<>;\n",
        "struct Rows { float *out; const float *in; int n;\nint team_shmem_size(int threads) const { return threads * n; }\n",
        "KOKKOS_FUNCTION void operator()(Teams::member_type own) const { const int i = own.league_rank() + own.team_shmem(); ",
        crowded!(),
        " } };\nvoid rows(Rows own) { Kokkos::parallel_for(\"\", Teams(own.n, Kokkos::AUTO), own); }\n"
    );
    let report = with_teams(SOURCE).tune(&[&Team, &Registers]);
    assert_unpatched(&report, Verdict::Keep, "");
    let kernel = &report.kernels[0];
    assert!(kernel.notes.concat().contains("scratch memory may grow with the team"), "{:?}", kernel.notes);
    assert!(kernel.advice[0].reason.contains("shared memory may grow with the input"));
}
