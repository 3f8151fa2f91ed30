//! What every command shares, and what a fresh install needs: `doctor`, completions and help.

use crate::fake_gpu::OnFakeGpu;
use crate::support::{Run, Workspace, regtune_path};
use crate::toolkits;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::symlink;

fn subcommands(workspace: &Workspace) -> Vec<String> {
    let help = workspace.regtune("--help").run().succeeded().stdout;
    let list =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = list.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<String> = names.filter(|name| !["", "help"].contains(name)).map(String::from).collect();
    assert!(names.len() >= 9, "{help}");
    names
}

/// "name" for each command that is ready, or else "name: what is missing".
fn readiness(report: &Value) -> Vec<String> {
    let describe = |command: &Value| match command["ready"].as_bool().unwrap() {
        true => command["name"].as_str().unwrap().into(),
        false => format!("{}: {}", command["name"], command["missing"]).replace(['"', '[', ']'], ""),
    };
    report["commands"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn every_help_has_examples_whose_options_exist() {
    let workspace = Workspace::new();
    assert!(workspace.regtune("--help").run().stdout.contains("Examples:\n  regtune "));
    for name in subcommands(&workspace) {
        let help = workspace.regtune(&format!("{name} --help")).run().succeeded().stdout;
        let (options, examples) = help.split_once("Examples:\n").unwrap_or_else(|| panic!("{name} has none"));
        let calls: Vec<&str> = examples.split(&format!("regtune {name}")).skip(1).collect();
        assert!(!calls.is_empty(), "{help}");
        for call in calls {
            let words = call.lines().next().unwrap_or_default().split(' ');
            let mut flags =
                words.take_while(|word| !["--", "|"].contains(word)).filter(|word| word.starts_with("--"));
            assert!(flags.all(|flag| options.contains(flag)), "regtune {name}{call}");
        }
    }
}

#[test]
fn bash_completes_the_visible_commands_and_their_options() {
    let workspace = Workspace::new();
    workspace.write("script", workspace.regtune("completions bash").run().succeeded().stdout);
    let complete = |words: &str| {
        let call = format!(
            "source ./script; COMP_WORDS=(regtune {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _regtune regtune \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        workspace.command("bash").args(["-c", &call]).run().succeeded().stdout
    };
    let offered = complete("''");
    assert!(subcommands(&workspace).iter().all(|name| offered.contains(name)) && !offered.contains("worker"));
    assert_eq!(complete("check --base"), "--baseline\n");
    for shell in ["zsh", "fish"] {
        assert!(
            workspace.regtune(&format!("completions {shell}")).run().succeeded().stdout.contains("baseline")
        );
    }
}

#[test]
fn no_color_turns_colour_off() {
    let workspace = Workspace::new();
    let has_colour = |no_color| {
        let mut command = workspace.regtune("check --unknown");
        command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).run().stderr.contains('\u{1b}')
    };
    assert!(has_colour("") && !has_colour("1"));
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_verdict() {
    let workspace = Workspace::new();
    let log = |registers| {
        format!(
            "ptxas info : Compiling entry function 'k' for 'sm_90'\nptxas info : Used {registers} registers"
        )
    };
    workspace.write("old.log", log(32));
    workspace.write("new.log", log(128));
    for (arguments, status) in [
        ("--help", 0),
        ("completions bash", 0),
        ("doctor", 0),
        ("inspect old.log --json", 0),
        ("occupancy --arch 90 --threads 256 --registers 32", 0),
        ("diff old.log new.log", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome = workspace.regtune(arguments).stdout(writer).run();
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(status), ""), "{arguments}");
    }
}

#[test]
fn doctor_names_what_is_missing_and_how_to_get_it() {
    let workspace = Workspace::new();
    workspace.write_script("toolkit/bin/nvcc", "echo 'libfoo.so is absent' >&2; exit 127");
    let doctor = |flag| {
        let mut command = workspace.regtune(&format!("doctor --toolkit toolkit {flag}"));
        command.env("PATH", "").env_remove("NVCC_CCBIN").env("CUDA_VISIBLE_DEVICES", "").run()
    };
    let report = doctor("--json").json();
    let commands = readiness(&report);
    assert!(commands.contains(&"check".into()) && commands.contains(&"sweep: ptxas".into()), "{report:#}");
    assert_eq!(report["source"]["missing"], json!(["nvcc", "host_compiler"]));
    for name in
        subcommands(&workspace).iter().filter(|name| !["doctor", "completions"].contains(&name.as_str()))
    {
        assert!(commands.iter().any(|command| command.starts_with(name)), "doctor does not know {name}");
    }
    let text = doctor("").succeeded().stdout;
    for phrase in
        ["Not ready: sweep (needs ptxas)", "libfoo.so is absent", "pip install", "Install g++", "nvidia-smi"]
    {
        assert!(text.contains(phrase), "{text}");
    }
}

#[test]
fn doctor_finds_a_gpu_and_a_driver_that_is_too_old_for_the_toolkit() {
    let workspace = Workspace::new();
    let doctor = |flags| workspace.regtune(&format!("doctor --json {flags}")).on_fake_gpu().run().json();
    let report = doctor("");
    assert!(
        readiness(&report).contains(&"tune".into()) && report["devices"][0]["name"] == "Fake GPU",
        "{report:#}"
    );
    assert!(!report["advice"].to_string().contains("cannot run code"), "{report:#}");

    workspace.write_script("future/bin/ptxas", "echo 'Cuda compilation tools, release 99.0, V99.0.1'");
    assert!(doctor("--toolkit future")["advice"].to_string().contains("cannot run code from CUDA 99"));
}

/// What `doctor` reports if `CUDA_HOME` has the tools `first`, and `CUDA_PATH` those of `second`.
fn doctor_with_two_toolkits(first: &[(&str, &str)], second: &[(&str, &str)]) -> Value {
    let workspace = Workspace::new();
    let mut command = workspace.regtune("doctor --json");
    for (variable, tools) in [("CUDA_HOME", first), ("CUDA_PATH", second)] {
        for (tool, version) in tools {
            workspace.write_script(&format!("{variable}/bin/{tool}"), &format!("echo V{version}"));
        }
        command.env(variable, workspace.path(variable));
    }
    command.run().json()
}

#[test]
fn tools_come_from_the_toolkit_of_nvcc_unless_it_lacks_them() {
    let report = doctor_with_two_toolkits(
        &[("ptxas", "12.9.1"), ("nvdisasm", "12.9.1")],
        &[("nvcc", "13.0.2"), ("ptxas", "13.0.2")],
    );
    let versions = ["nvcc", "ptxas", "nvdisasm"].map(|tool| &report["found"][tool]["version"]);
    assert_eq!(versions, ["13.0.2", "13.0.2", "12.9.1"]);
    assert_eq!(report["source"]["ready"], true);
}

#[test]
fn doctor_says_when_ptxas_is_too_old_for_nvcc() {
    let report = doctor_with_two_toolkits(&[("nvcc", "13.0.2")], &[("ptxas", "12.9.1")]);
    assert!(report["advice"].to_string().contains("ptxas 12.9 cannot assemble what nvcc 13.0 compiles"));
    assert_eq!(
        (&report["source"]["ready"], &report["source"]["missing"]),
        (&json!(false), &json!(["ptxas"]))
    );

    let newer = doctor_with_two_toolkits(&[("nvcc", "12.9.1")], &[("ptxas", "13.0.2")]);
    assert_eq!(newer["source"]["ready"], true);
}

#[test]
fn a_program_that_pip_installed_finds_the_tools_beside_it() {
    for site in ["env/lib/python3.12/site-packages", "env"] {
        let workspace = Workspace::new();
        fs::create_dir_all(workspace.path("env/bin")).unwrap();
        // Another test's child could inherit a file that we write, and it would then be too busy to run.
        workspace.command("cp").arg(regtune_path()).arg("env/bin").run().succeeded();
        fs::create_dir_all(workspace.path(&format!("{site}/nvidia"))).unwrap();
        symlink(&toolkits::folders()[0], workspace.path(&format!("{site}/nvidia/cu13"))).unwrap();
        // As pipx leaves it.
        symlink("env/bin/regtune", workspace.path("regtune")).unwrap();
        let report =
            workspace.command(workspace.path("regtune")).args(["doctor", "--json"]).env_clear().run().json();
        // A toolkit of the machine's own comes first.
        let path = report["found"]["ptxas"]["path"].as_str().unwrap();
        assert!(
            path.ends_with(&format!("{site}/nvidia/cu13/bin/ptxas")) || path.starts_with("/usr/local/cuda")
        );
    }
}
