use super::{CONTRACT, fields, sorted};
use crate::support::{Run, Workspace};
use serde_json::Value;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/logs")
}

/// Each log, with what `NAME.json` expects of it.
fn cases() -> Vec<(PathBuf, Value)> {
    let paths = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let logs = paths.filter(|path| path.extension().unwrap() == "log");
    let expected =
        |log: &Path| serde_json::from_slice(&fs::read(log.with_extension("json")).unwrap()).unwrap();
    let cases: Vec<_> = logs.map(|log| (log.clone(), expected(&log))).collect();
    assert_eq!(cases.len(), 18);
    cases
}

#[test]
fn every_sample_log_gives_its_expected_result() {
    for (log, expected) in cases() {
        let name = log.file_name().unwrap().to_str().unwrap();
        let outcome = Workspace::new().regtune("inspect --json").arg(&log).run();
        let Some(phrase) = expected["error"].as_str() else {
            assert_eq!(
                sorted(fields(&outcome.json(), &CONTRACT)),
                sorted(fields(&expected, &CONTRACT)),
                "{name}"
            );
            continue;
        };
        let (status, severity) = match name.split('-').next().unwrap() {
            "error" => (1, "error"),
            "warn" | "xla" => (0, "warning"),
            _ => {
                outcome.refused(&[name, phrase]);
                continue;
            }
        };
        assert!(outcome.status == Some(status) && outcome.stdout.contains(phrase), "{name}: {outcome:?}");
        let text = Workspace::new().regtune("inspect").arg(&log).run().stdout;
        assert!(text.lines().any(|line| line.starts_with(severity) && line.contains(phrase)), "{text}");
    }
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let utf16 =
        |text: &str| ("\u{feff}".to_owned() + text).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let prefixed =
        |text: &str, prefix: &str| text.lines().map(|line| format!("{prefix}{line}\r\n")).collect::<String>();
    let workspace = Workspace::new();
    for (log, expected) in cases().into_iter().filter(|(_, expected)| expected["error"].is_null()) {
        let text = fs::read_to_string(&log).unwrap();
        let forms: [Vec<u8>; 4] = [
            utf16(&text),
            prefixed(&text, "[2025-01-01T10:00:00.000Z] \x1b[1m").into(),
            [b"caf\xe9\n```\n", prefixed(&text, "> ").as_bytes()].concat(),
            text.split_whitespace().collect::<Vec<_>>().join(" ").into(),
        ];
        for (index, form) in forms.into_iter().enumerate() {
            let input = File::open(workspace.write("saved", form)).unwrap();
            let report = workspace.regtune("inspect - --json").stdin(input).run().json();
            assert_eq!(
                sorted(fields(&report, &CONTRACT)),
                sorted(fields(&expected, &CONTRACT)),
                "{log:?} {index}"
            );
        }
    }
}

#[test]
fn a_log_without_an_architecture_gets_occupancy_from_the_option() {
    let log = folder().join("cuda2-no-arch.log");
    let run = |options: &str| {
        let report = Workspace::new()
            .regtune(&format!("inspect --json --kernel speckle {options}"))
            .arg(&log)
            .run()
            .json();
        fields(&report, &["arch", "occupancy_arch", "blocks_per_sm"])
    };
    assert_eq!(run(""), ["null null null"]);
    assert_eq!(run("--arch 1.3 --threads 304"), ["null sm_13 1"]);
}

#[test]
fn an_assumed_block_shrinks_until_it_fits() {
    let log = folder().join("cuda2-no-arch.log");
    let report = Workspace::new().regtune("inspect --json --kernel speckle --arch 1.1").arg(log).run().json();
    assert_eq!(fields(&report, &["threads", "threads_from", "blocks_per_sm"]), ["128 assumed 1"]);
}

#[test]
fn an_empty_pipe_points_to_standard_error() {
    Workspace::new().regtune("inspect").run().refused(&["standard input", "2>&1"]);
}

#[test]
fn names_cannot_drive_the_terminal() {
    let workspace = Workspace::new();
    workspace.write(
        "log",
        "ptxas info : Compiling entry function 'a\x1b]0;title\x07'\nptxas info : Used 8 registers",
    );
    let text = workspace.regtune("inspect log").run().succeeded().stdout;
    assert!(text.contains("title") && !text.contains(['\x1b', '\x07']), "{text:?}");
}
