//! What each form of confinement guarantees, says and still allows.

use super::{COMPILE, Machine, PROJECT, Site};
use crate::support::{Outcome, Run, wait_until};
use std::fs::{self, File};
use std::process::Stdio;

#[test]
fn each_machine_gets_the_best_form_and_no_guard_is_said_before_the_build() {
    let site = Site::new();
    let real = site.shell("pwd -P");
    for machine in Machine::all() {
        let build = format!("pwd -P && {COMPILE}");
        let stderr = site
            .run_without_a_trace(&mut site.tune(machine, ".", &["--show-output", "--build", &build], ""))
            .succeeded()
            .stderr;
        assert_eq!(stderr.contains(&format!("\n{real}")), machine.has_view(), "{machine:?}: {stderr}");
        let is_warned =
            stderr.starts_with("regtune: warning: there is no Landlock here, and no private view");
        assert_eq!(is_warned, machine == Machine::Nothing, "{machine:?}: {stderr}");
    }
    for form in ["view", "landlock"] {
        let mut tune = site.tune(Machine::Nothing, ".", &["--build", COMPILE, "--confine", form], "");
        site.run_without_a_trace(&mut tune).refused(&[&format!("--confine {form} does not work here")]);
    }
}

#[test]
fn a_write_to_any_path_is_private_or_refused_by_name() {
    let site = Site::new();
    site.0.write("work/home/notes", "mine");
    let script = "echo lost > \"$HOME/notes\"; grep lost \"$HOME/notes\"; rm -r \"$HOME\"; mkdir \"$HOME\"";
    for machine in Machine::all().into_iter().filter(|&machine| machine != Machine::Nothing) {
        let outcome = site.run_without_a_trace(&mut site.tune(machine, ".", &["--build", COMPILE], script));
        if machine.has_view() {
            outcome.succeeded();
        } else {
            assert!(outcome.stderr.contains("/work/home/notes: Permission denied"), "{}", outcome.stderr);
            outcome.refused(&["--allow-write"]);
        }
    }
}

#[test]
fn without_a_guard_a_build_that_wrote_outside_is_never_patched() {
    let site = Site::new();
    let build = format!("{COMPILE} -o \"$HOME/k.ptx\"");
    site.tune(Machine::Nothing, ".", &["--build", &build], "")
        .run()
        .refused(&["home/k.ptx, outside the copy"]);
}

#[test]
fn results_and_allowed_folders_are_real_and_caches_and_shared_memory_work() {
    let site = Site::new();
    site.shell("mkdir ../scratch logs");
    let script = "echo 1 > ../scratch/out; echo 1 > logs/out; echo 1 > discarded; echo 1 > /dev/null
        cache=${TRITON_CACHE_DIR:-$HOME/.triton/cache}; mkdir -p \"$cache\"; echo 1 > \"$cache/kernel\"
        rm \"$(mktemp -p /dev/shm)\" \"$(mktemp)\"";
    let options = "--allow-write ../scratch --allow-write logs --patch fast.patch --save ../tuned.json --html page.html --build";
    let options: Vec<&str> = options.split(' ').chain([COMPILE]).collect();
    for machine in Machine::all() {
        let before = site.snapshot();
        let report = site.tune(machine, ".", &options, script).run().succeeded().stdout;
        let own = |name| format!("José's project/{name}");
        assert_eq!(
            before.changed_files(),
            [&own("fast.patch"), &own("logs/out"), &own("page.html"), "scratch/out", "tuned.json"]
        );
        assert!(
            report.contains("fast.patch is empty, because:\n  hot: no edit was tried, since its code"),
            "{report}"
        );
        assert!(site.0.list("cache").iter().any(|name| name.ends_with(".lock")));
        site.shell("rm -r fast.patch page.html logs/out ../scratch/out ../tuned.json ../../cache");
    }
}

#[test]
fn a_view_has_no_size_limit_and_a_copy_refuses_before_it_starts() {
    let site = Site::new();
    let data = site.0.path(PROJECT).join("data");
    File::create(&data).unwrap().set_len(9 << 30).unwrap();
    for machine in Machine::all() {
        let outcome = site.tune(machine, ".", &["--build", COMPILE], "test -s data").run();
        if machine.has_view() {
            outcome.succeeded();
        } else {
            outcome.refused(&["holds more than 8192 MiB"]);
        }
    }
}

#[test]
fn an_interrupt_leaves_nothing() {
    let site = Site::new();
    for machine in Machine::all() {
        let (before, log) = (site.snapshot(), site.0.path("log"));
        let mut tune = site.tune(
            machine,
            ".",
            &["--show-output", "--build", "rm k.cu && echo waiting now && sleep 600"],
            "",
        );
        let child = tune.stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        wait_until(|| fs::read_to_string(&log).unwrap().contains("\nwaiting now"));
        site.0.command("kill").args(["-INT", &child.id().to_string()]).run().succeeded();
        assert_eq!(Outcome::from(child.wait_with_output().unwrap()).status, Some(130));
        assert_eq!(before.changes(), [""; 0], "{machine:?}");
        site.0.assert_nothing_is_left_behind();
    }
}
