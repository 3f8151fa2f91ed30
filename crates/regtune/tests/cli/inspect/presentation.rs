use super::{fields, fixture};
use crate::support::{Run, Workspace};

/// A log of 30 instances of one template, then two plain kernels.
fn with_large_log() -> Workspace {
    let entry = |name: &str, registers: u32, shared: u32, spills: u32| {
        format!(
            "ptxas info : Compiling entry function '{name}' for 'sm_80'
             {spills} bytes stack frame, {spills} bytes spill stores, {spills} bytes spill loads
             ptxas info : Used {registers} registers, {shared} bytes smem\n"
        )
    };
    let instances = (1..=30).map(|size| entry(&format!("_Z4scanILi{size}EEvv"), 8 * size, 0, 0));
    let workspace = Workspace::new();
    workspace.write(
        "log",
        instances.chain([entry("tile", 8, 9000, 0), entry("wide", 16, 0, 24)]).collect::<String>(),
    );
    workspace
}

#[test]
fn a_small_report_reads_as_expected() {
    let workspace = Workspace::new();
    workspace.write("app", fixture("zstd.fatbin"));
    assert_eq!(
        workspace.regtune("inspect app").run().succeeded().stdout,
        include_str!("../../data/inspect.txt")
    );
}

#[test]
fn a_large_report_shows_each_template_by_its_worst_instance() {
    let workspace = with_large_log();
    let names = |arguments| {
        let text = workspace.regtune(arguments).run().succeeded().stdout;
        let rows = text.split("\n\n").nth(1).unwrap().lines().skip(1);
        rows.map(|row| row.split("  ").next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(names("inspect log"), ["wide", "scan<30> +29", "tile"]);
    assert_eq!(names("inspect log --all").len(), 32);
    assert_eq!(names("inspect log --kernel '^scan<1?5>$'"), ["scan<15>", "scan<5>"]);
    assert_eq!(names("inspect log --spilling"), ["wide"]);
    workspace.regtune("inspect log --kernel absent").run().refused(&["matches none of 32 kernels"]);
}

#[test]
fn the_lambdas_of_one_launcher_are_named_and_chosen_by_their_functions() {
    let workspace = Workspace::new();
    let functions = (0..26).map(|number| {
        format!("void step{number}(int *p) {{ lib::detail::each<<<1, 32>>>([=] __device__(int i) {{ p[i] = {number}; }}); }}\n")
    });
    let launcher =
        "namespace lib::detail { template <class F> __global__ void each(F f) { f(threadIdx.x); } }\n";
    workspace.write("k.cu", launcher.to_owned() + &functions.collect::<String>());
    workspace.nvcc("--extended-lambda -arch=sm_90 -cubin k.cu -o k.cubin");
    let rows = |arguments: &str| {
        let text = workspace.regtune(&format!("inspect k.cubin {arguments}")).run().succeeded().stdout;
        text.matches(" lambda(int) 1 via lib::each  ").count()
    };
    assert_eq!(rows(""), 25);
    assert_eq!(rows("--kernel '^step1[01] lambda'"), 2);
    assert_eq!(rows("--all --kernel '^lib::detail::each<'"), 26);
}

#[test]
fn every_sort_key_puts_its_extreme_first() {
    let workspace = with_large_log();
    let cases = [
        ("registers", "void scan<30>()"),
        ("shared", "tile"),
        ("stack", "wide"),
        ("spills", "wide"),
        ("occupancy", "void scan<17>()"),
        ("name", "void scan<10>()"),
    ];
    for (key, first) in cases {
        let report = workspace.regtune(&format!("inspect log --json --sort {key}")).run().json();
        assert_eq!(
            (fields(&report, &["demangled"])[0].as_str(), &report["format_version"]),
            (first, &1.into()),
            "{key}"
        );
    }
}
