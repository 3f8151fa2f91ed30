//! Ordinary builds that write outside their own folder.

use super::{COMPILE, Machine, Site};
use crate::support::{Run, toolkit};

#[test]
fn git_works_and_the_real_repository_stays_as_it_is() {
    let site = Site::new();
    site.shell(
        "git init -q ../library && (cd ../library && echo 1 > version && git add . && git commit -qm one)
         git init -q && git submodule add -q ../library && git add . && git commit -qm one && git tag -m one v1
         rm library/version && touch k.cu",
    );
    let build = format!("git submodule update --init --force && git describe --dirty && {COMPILE}");
    site.assert_works_everywhere(".", &build, "grep 1 library/version");
    assert_eq!(site.shell("git status --short"), " m library\n");
}

#[test]
fn make_clean_spares_output_folders_wherever_they_are() {
    let site = Site::new();
    let rules = format!("clean:\n\trm -f \"$(OUT)\"/old.ptx\nall:\n\t{COMPILE} -o \"$(OUT)\"/k.ptx\n");
    site.shell("mkdir ../elsewhere ../bin out && touch ../elsewhere/old.ptx ../bin/old.ptx out/old.ptx && ln -s \"$PWD/../elsewhere\" linked");
    let root = site.shell("pwd -P");
    for out in ["linked", "../bin", &format!("{}/out", root.trim())] {
        site.write("Makefile", &format!("OUT = {out}\n{rules}"));
        site.assert_works_everywhere(
            ".",
            "make clean all",
            &format!("test -f \"{out}/k.ptx\"; test ! -f \"{out}/old.ptx\""),
        );
    }

    site.write("Makefile", &format!("OUT = $(PROJECT_ROOT)/out\n{rules}"));
    for machine in Machine::all() {
        let mut tune = site.tune(machine, ".", &["--build", "make clean all"], "test -f out/k.ptx");
        site.run_without_a_trace(tune.env("PROJECT_ROOT", root.trim())).succeeded();
    }
}

#[test]
fn an_output_folder_above_an_unmarked_project_is_spared() {
    let site = Site::new();
    site.shell("mkdir ../out && touch ../out/old.ptx");
    let above = site.0.path("work").canonicalize().unwrap();
    let build = format!("rm -f \"$PROJECT_ROOT\"/out/old.ptx && mkdir -p \"$PROJECT_ROOT\"/out && {COMPILE}");
    for machine in Machine::all() {
        let mut tune = site.tune(machine, ".", &["--build", &build], "");
        let outcome = site.run_without_a_trace(tune.env("PROJECT_ROOT", &above).env("HOME", "/nonexistent"));
        if machine == Machine::Landlock {
            assert!(outcome.stderr.contains("/work/out/old.ptx': Permission denied"), "{}", outcome.stderr);
            outcome.refused(&["may write nowhere else", "--allow-write"]);
        } else {
            outcome.succeeded();
        }
    }
}

#[test]
fn a_program_that_writes_through_a_link_spares_earlier_results() {
    let site = Site::new();
    site.shell("mkdir ../runs && echo old > ../runs/last && ln -s ../runs results && ln -s \"$PWD/../runs/next\" next");
    site.assert_works_everywhere(
        ".",
        COMPILE,
        "test -f results/last; echo new > results/last; echo new > next",
    );
}

#[test]
fn cmake_reconfigures_once_and_compiles_the_source_that_will_be_patched() {
    let site = Site::new();
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(k CUDA)\nadd_library(k STATIC k.cu)\n";
    site.write("CMakeLists.txt", lists);
    let libraries = toolkit().join("lib");
    site.shell(&format!(
        "LIBRARY_PATH='{}' cmake -G Ninja -B build -DCMAKE_CUDA_ARCHITECTURES=90 && ninja -C build",
        libraries.display()
    ));
    site.write("CMakeLists.txt", &format!("{lists}file(WRITE ${{CMAKE_BINARY_DIR}}/reconfigured 1)\n"));
    let build = "echo '__global__ void added() {}' >> ../k.cu && cmake --build .";
    site.assert_works_everywhere("build", build, "test -f reconfigured; grep -q added libk.a");
}

const BACKEND: &str = r#"
import os, subprocess, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    subprocess.run("nvcc -arch=sm_90 -ptx k.cu".split(), check=True)
    with zipfile.ZipFile(f"{folder}/solver-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("solver.pth", os.getcwd())
        wheel.writestr("solver-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: solver\nVersion: 1\n")
        wheel.writestr("solver-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("solver-1.dist-info/RECORD", "")
    return "solver-1-py3-none-any.whl"

build_wheel = build_editable
"#;

#[test]
fn pip_never_changes_the_users_environment() {
    let site = Site::new();
    site.write(
        "pyproject.toml",
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
    );
    site.write("backend.py", BACKEND);
    site.write("solver.py", "");
    let python = site.0.path("work/environment/bin/python");
    let install = format!("{} -m pip install -q --no-index --no-build-isolation -e .", python.display());
    let mut create = site.0.command("python3");
    create
        .args(["-m", "venv", "--without-pip", "--system-site-packages", "work/environment"])
        .run()
        .succeeded();
    site.shell(&install);
    let import = format!("cd /; {} -Bc 'import solver'", python.display());
    for machine in Machine::all() {
        let outcome = site.run_without_a_trace(&mut site.tune(machine, ".", &["--build", &install], &import));
        let phrase = match machine {
            Machine::Everything | Machine::UserNamespaces => "Measured on",
            Machine::Landlock => "Permission denied: 'solver",
            Machine::Nothing => "regtune-cannot-guard-your-python-environment",
        };
        assert!((outcome.stdout.clone() + &outcome.stderr).contains(phrase), "{machine:?}: {outcome:?}");
        site.shell(&import);
    }
}

#[test]
fn a_running_sccache_server_is_not_given_the_build() {
    let site = Site::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let sccache = |arguments: &str| {
        let mut command = site.command("sccache".as_ref(), ".");
        command
            .env("SCCACHE_SERVER_PORT", &port)
            .env("SCCACHE_DIR", site.0.path("sccache"))
            .env_remove("REGTUNE_CACHE");
        command
            .env("SCCACHE_IDLE_TIMEOUT", "120")
            .env_remove("TMPDIR")
            .args(arguments.split(' '))
            .run()
            .succeeded()
    };
    sccache("--start-server");
    sccache("nvcc -arch=sm_90 -c k.cu -o k.o");
    for machine in Machine::all() {
        let build = "rm k.o && sccache nvcc -arch=sm_90 -c k.cu -o k.o";
        let mut tune = site.tune(machine, ".", &["--build", build], "test -f k.o");
        site.run_without_a_trace(tune.env("SCCACHE_SERVER_PORT", &port)).succeeded();
    }
    sccache("--stop-server");
}
