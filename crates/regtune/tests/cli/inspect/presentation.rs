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
