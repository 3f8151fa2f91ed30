//! `--html` and `report` as commands. What the pages show is tested in a browser, in `tests/html`.

use crate::support::{Run, Workspace};
use serde_json::Value;
use std::fs;

const OCCUPANCY: &str = "occupancy --arch sm_90 --threads 256 --registers 56";
const TUNED: &str = include_str!("../data/h200/navier_stokes.json");

#[test]
fn a_page_changes_neither_the_output_nor_the_status() {
    let workspace = Workspace::new();
    let cannot_launch = "occupancy --arch sm_90 --threads 1024 --registers 200 --json";
    for (command, headline) in [(OCCUPANCY, "<h1>50% occupancy"), (cannot_launch, "<h1>This block cannot")] {
        let plain = workspace.regtune(command).run();
        let with_page = workspace.regtune(&format!("{command} --html page.html")).run();
        assert_eq!((with_page.status, with_page.stdout), (plain.status, plain.stdout));
        assert!(fs::read_to_string(workspace.path("page.html")).unwrap().contains(headline));
    }
    assert_eq!(workspace.list("."), ["page.html", "tmp"]);
}

#[test]
fn the_page_is_checked_before_the_work_and_replaces_no_other_file() {
    let workspace = Workspace::new();
    let mine = workspace.write("index.html", "<!doctype html>\n<p>mine</p>");
    for command in [
        OCCUPANCY,
        "inspect absent",
        "explain absent",
        "sweep absent",
        "tune absent",
        "report absent",
        "probe",
    ] {
        let with = |file| workspace.regtune(&format!("{command} --html {file}")).run();
        with("index.html").refused(&["index.html exists and is not a page by regtune", "--html"]);
        with("no/folder.html").refused(&["cannot write", "no/folder.html"]);
    }
    assert_eq!(fs::read_to_string(mine).unwrap(), "<!doctype html>\n<p>mine</p>");
}

#[test]
fn a_command_that_fails_leaves_the_earlier_page() {
    let workspace = Workspace::new();
    workspace.regtune(&format!("{OCCUPANCY} --html page.html")).run().succeeded();
    let earlier = fs::read(workspace.path("page.html")).unwrap();
    workspace.regtune("inspect absent --html page.html").run().refused(&["absent"]);
    assert!(fs::read(workspace.path("page.html")).unwrap() == earlier);
}

#[test]
fn a_saved_result_is_shown_again_with_its_findings() {
    let workspace = Workspace::new();
    workspace.write("tuned.json", TUNED);
    let text = workspace.regtune("report tuned.json --variants").run().succeeded().stdout;
    for part in ["2.03x (2.03-2.04)", "navier_stokes.cu:31: note: 10 divisions", "__maxnreg__(40)"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn the_gain_for_the_program_counts_only_the_patch() {
    let workspace = Workspace::new();
    let mut result: Value = serde_json::from_str(TUNED).unwrap();
    let mut opening = |change: &dyn Fn(&mut Value)| {
        change(&mut result);
        workspace.write("tuned.json", result.to_string());
        let text = workspace.regtune("report tuned.json").run().succeeded().stdout;
        text.split_once("Measured on").unwrap().0.to_owned()
    };
    let text = opening(&|result| {
        let patched = &mut result["kernels"][0];
        (patched["share"], patched["in_program"]["speedup"]) = (0.4.into(), 2.0.into());
        let mut pasted = patched.clone();
        (pasted["name"], pasted["confirmed"], pasted["source"]) =
            ("pasted".into(), false.into(), Value::Null);
        pasted["in_program"] = Value::Null;
        result["kernels"].as_array_mut().unwrap().push(pasted);
        result["other_kernels"] = 7.into();
    });
    for part in ["about 1.25x as fast", "20% in 7 other kernels", "not in the patch or its gain:\n  pasted"] {
        assert!(text.contains(part), "{text}");
    }
    // A shard's edits, like those of an interrupted run, wait for their proof.
    let text =
        opening(&|result| (result["patch"], result["kernels"][0]["confirmed"]) = (Value::Null, false.into()));
    assert!(
        text.starts_with("Found edits for 2 kernels, but there is no patch yet.\nExamined: 80%"),
        "{text}"
    );
    let text = opening(&|result| result["kernels"][0]["source"] = Value::Null);
    assert!(text.starts_with("With these edits, the program's GPU work should run about 1.69x"), "{text}");
}

#[test]
fn report_names_what_is_wrong_with_a_file() {
    let workspace = Workspace::new();
    let edited = |field: &str, value: Value| {
        let mut result: Value = serde_json::from_str(TUNED).unwrap();
        result[field] = value;
        result.to_string()
    };
    for (content, phrases) in [
        (TUNED[..100].into(), ["saved.json: it is not valid JSON", "EOF"]),
        ("[]".into(), ["saved.json", "not a result of tune or probe"]),
        (edited("format_version", 2.into()), ["saved.json", "format_version 2"]),
        (edited("notes", 3.into()), ["saved.json", "expected a sequence"]),
    ] {
        workspace.write("saved.json", content);
        workspace.regtune("report saved.json --html page.html").run().refused(&phrases);
    }
    assert!(!workspace.path("page.html").exists());
}
