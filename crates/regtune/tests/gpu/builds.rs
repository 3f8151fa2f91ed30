//! The GPU, MPI and caches work in every form of confinement, and the user's files stay as they are.

use crate::parts::CRAMPED;
use crate::support::{Outcome, Run, Snapshot, Workspace, kernel, toolkit, wait_until};
use crate::{assert_measured, gpu_arch};
use std::fs::{self, File};
use std::process::{Command, Stdio};

const PROJECT: &str = "work/José's solver";

fn workspace() -> Workspace {
    let workspace = Workspace::new();
    let write = |name: &str, contents: &str| workspace.write(&format!("{PROJECT}/{name}"), contents);
    write("src/common.cuh", include_str!("../../../../examples/common.cuh"));
    write("src/pressure.cuh", include_str!("programs/pressure.cuh"));
    write("src/app.cu", CRAMPED);
    write("app.py", include_str!("programs/frameworks.py"));
    workspace
}

fn in_folder(workspace: &Workspace, folder: &str, mut command: Command) -> Command {
    command.current_dir(workspace.path(PROJECT).join(folder)).env("CUDACXX", toolkit().join("bin/nvcc"));
    command
}

fn shell(workspace: &Workspace, folder: &str, script: &str) {
    in_folder(workspace, folder, workspace.command("sh")).args(["-ec", script]).run().succeeded();
}

/// Those that this machine allows. regtune refuses a form before it looks for the program.
fn forms(workspace: &Workspace) -> Vec<&'static str> {
    let works = |form: &&str| {
        let tune = workspace.regtune(&format!("tune --confine {form} --build false -- true"));
        !in_folder(workspace, ".", tune).run().stderr.contains("does not work here")
    };
    let forms: Vec<&str> = ["view", "landlock", "none"].into_iter().filter(works).collect();
    eprintln!("forms of confinement: {forms:?}");
    forms
}

#[test]
#[ignore = "needs a GPU, CMake and Ninja"]
fn a_cmake_project_that_reconfigures_is_patched_from_its_build_folder() {
    let workspace = workspace();
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(app CUDA)\nadd_executable(app src/app.cu)\n";
    workspace.write(&format!("{PROJECT}/CMakeLists.txt"), lists);
    let architectures = format!("80-virtual;{}-real", &gpu_arch()[3..]);
    let configure = format!("cmake -G Ninja -B build '-DCMAKE_CUDA_ARCHITECTURES={architectures}'");
    shell(&workspace, ".", &format!("{configure}; ninja -C build; echo '# new' >> CMakeLists.txt"));

    let before = Snapshot::of(&workspace.path("work"));
    let patch = workspace.path("fast.patch");
    for form in forms(&workspace) {
        let tune = || {
            let options = "--json --only registers --kernel one --show-output --build ninja";
            let arguments = format!("tune --confine {form} {options} --patch {} -- ./app", patch.display());
            in_folder(&workspace, "build", workspace.regtune(&arguments))
        };
        let outcome = tune().run();
        assert!(outcome.stderr.contains("Re-running CMake"), "{}", outcome.stderr);
        let report = outcome.json();
        let one = kernel(&report, "one");
        assert!(one["confirmed"] == true && one["in_program"].is_object(), "{form}: {one:#}");
        assert_eq!(report["patch_folder"], "..");
        assert_eq!(before.changes(), [""; 0], "{form}");

        let log = workspace.path("log");
        let child = tune().stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        wait_until(|| fs::read_to_string(&log).unwrap().contains("regtune: tuning"));
        shell(&workspace, ".", &format!("kill -INT {}", child.id()));
        assert_eq!(Outcome::from(child.wait_with_output().unwrap()).status, Some(130));
        assert_eq!(before.changes(), [""; 0], "{form}");
        workspace.assert_nothing_is_left_behind();
    }
    shell(&workspace, "build", &format!("patch -p1 -d .. < {}; ninja; ./app", patch.display()));
    assert!(before.changed_files().contains(&"José's solver/src/app.cu".into()));
}

#[test]
#[ignore = "needs a GPU, Open MPI and Triton"]
fn mpi_and_triton_run_confined() {
    let workspace = workspace();
    let build = format!("{}/bin/nvcc -arch={} src/app.cu -o app", toolkit().display(), gpu_arch());
    let before = Snapshot::of(&workspace.path("work"));
    let programs = [
        ("one", "mpirun --allow-run-as-root --oversubscribe -n 2 ./app"),
        ("crowded", "python3 app.py triton"),
    ];
    for form in forms(&workspace) {
        for (name, program) in programs {
            let options = format!("--json --only registers --confine {form} --kernel {name}");
            let tune = workspace.regtune(&format!("tune {options} --build '{build}' -- {program}"));
            assert_measured(kernel(&in_folder(&workspace, ".", tune).run().json(), name));
            assert_eq!(before.changes(), [""; 0], "{form}");
        }
    }
}
