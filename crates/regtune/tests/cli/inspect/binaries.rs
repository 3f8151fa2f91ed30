//! Binaries and folders. `--toolkit` names an empty folder, so no NVIDIA tool can be used.

use super::{CONTRACT, fields, fixture, json_with_status, rules, sorted};
use crate::support::{Outcome, Run, Workspace, kernel};
use std::fs::File;

fn with_files(names: &[&str]) -> Workspace {
    let workspace = Workspace::new();
    names.iter().for_each(|name| drop(workspace.write(name, fixture(name))));
    workspace
}

fn inspect(workspace: &Workspace, arguments: &str) -> Outcome {
    workspace.regtune(&format!("inspect --toolkit tmp {arguments}")).run()
}

#[test]
fn files_are_known_by_content_not_by_name() {
    let expected = [
        "spiller sm_100f 32 0 48 84 100",
        "spiller sm_80 32 0 40 76 88",
        "tiled sm_80 10 4000 0 0 0",
        "tiled sm_100f 10 4000 0 0 0",
    ];
    let workspace = Workspace::new();
    for name in ["zstd.fatbin", "grouped.fatbin", "linux.o", "static.a", "windows.obj", "windows.dll"] {
        let path = workspace.write("misnamed.cu", fixture(name));
        assert_eq!(fields(&inspect(&workspace, "misnamed.cu --json").json(), &CONTRACT), expected, "{name}");
        let piped = workspace.regtune("inspect --json").stdin(File::open(path).unwrap()).run().json();
        assert_eq!(fields(&piped, &CONTRACT), expected, "{name}");
    }
}

#[test]
fn a_gpu_gets_the_code_that_it_would_run() {
    let workspace = with_files(&["zstd.fatbin", "abi8.cubin"]);
    let chosen = |device: &str| {
        let report = inspect(&workspace, &format!("zstd.fatbin --json --kernel tiled {device}")).json();
        fields(&report, &["arch", "origin", "registers", "occupancy_arch", "blocks_per_sm"])
    };
    assert_eq!(chosen("--arch sm_80"), ["sm_80 cubin 10 sm_80 8"]);
    assert_eq!(chosen("--gpu 'RTX 4090'"), ["sm_80 cubin 10 sm_89 6"]);
    assert_eq!(chosen("--arch 10.3"), ["sm_100f cubin 10 sm_103 8"]);
    assert_eq!(chosen("--gpu H100"), ["sm_80 ptx null null null"]);
    inspect(&workspace, "zstd.fatbin --gpu T4").refused(&["no kernel runs on sm_75", "sm_80, sm_100f"]);
    inspect(&workspace, "abi8.cubin --gpu B200").refused(&["there is code for sm_90a"]);
}

#[test]
fn the_block_size_is_given_bounded_or_assumed() {
    let workspace = with_files(&["abi8.cubin"]);
    let names = ["name", "threads", "threads_from", "blocks_per_sm"];
    let run = |options: &str, status| {
        fields(
            &json_with_status(inspect(&workspace, &format!("abi8.cubin --json {options}")), status),
            &names,
        )
    };
    assert_eq!(run("", 0), ["spiller 1024 bound 2", "tiled 256 assumed 8"]);
    assert_eq!(run("--threads 8x8 --dynamic-shared 52K", 0), ["spiller 64 given 4", "tiled 64 given 4"]);
    assert_eq!(run("--dynamic-shared 300K", 1), ["spiller 1024 bound 0", "tiled 256 assumed 0"]);
    assert_eq!(run("--threads 2048", 1), ["spiller 2048 given 0", "tiled 2048 given 0"]);
}

#[test]
fn an_old_cubin_has_unknown_spills_not_none() {
    let report = inspect(&with_files(&["abi7.cubin"]), "abi7.cubin --json --spilling").json();
    assert_eq!(fields(&report, &CONTRACT), ["spiller sm_80 32 0 40 null null"]);
    assert_eq!(rules(kernel(&report, "spiller")), ["incomplete"]);
}

#[test]
fn unlinked_objects_are_provisional_and_a_failing_link_is_predicted() {
    let workspace = with_files(&["caller.cubin", "callee.cubin"]);
    assert_eq!(rules(kernel(&inspect(&workspace, "caller.cubin --json").json(), "caller")), ["provisional"]);
    assert_eq!(rules(&json_with_status(inspect(&workspace, ". --json"), 1)), ["callee_exceeds_cap"]);
}

#[test]
fn a_triton_cache_gives_each_kernel_once_with_its_launch() {
    let workspace = Workspace::new();
    workspace.write("cache/A1/tiled.cubin", fixture("abi8.cubin"));
    workspace.write("cache/A1/tiled.ptx", ".version 8.0\n.target sm_90a\n.entry tiled() { ret; }");
    workspace.write(
        "cache/A1/tiled.json",
        r#"{"name": "tiled", "num_warps": 4, "shared": 98304, "num_stages": 3}"#,
    );
    workspace.write("cache/A1/tiled.ttir", "module {}");
    workspace.write("cache/B2/launcher.so", std::fs::read("/bin/sh").unwrap());
    workspace.write("cache/B2/configure.log", "probe.c:1:10: fatal error: absent.h: No such file");
    std::os::unix::fs::symlink("..", workspace.path("cache/B2/loop")).unwrap();
    let report = inspect(&workspace, "cache --json --kernel tiled").json();
    let names = ["file", "threads", "dynamic_shared_bytes", "blocks_per_sm"];
    assert_eq!(fields(&report, &names), ["cache/A1/tiled.cubin 128 98304 2"]);
    inspect(&workspace, "cache/B2").refused(&["cache/B2: no binary, PTX or .log file"]);
    inspect(&workspace, "cache/B2/launcher.so").refused(&["launcher.so: it holds no CUDA kernels"]);
}

#[test]
fn a_damaged_file_is_named_with_the_offset() {
    let workspace = with_files(&["abi8.cubin"]);
    for name in ["zstd.fatbin", "linux.o", "static.a", "windows.obj", "windows.dll", "abi7.cubin"] {
        workspace.write(name, &fixture(name)[..3000]);
        inspect(&workspace, name).refused(&[&format!("{name}: at offset 0x"), "truncated"]);
    }
    let mut scrambled = fixture("zstd.fatbin");
    scrambled[150..190].fill(0xff);
    workspace.write("scrambled", scrambled);
    inspect(&workspace, "scrambled").refused(&["scrambled: at offset 0x", "corrupt"]);
    inspect(&workspace, "absent").refused(&["absent: No such file"]);

    let partial = json_with_status(inspect(&workspace, "linux.o abi8.cubin --json"), 2);
    assert_eq!(sorted(fields(&partial, &["name"])), ["spiller", "tiled"]);
    assert_eq!(rules(&partial), ["unreadable"]);
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let workspace = with_files(&["linux.o"]);
    File::create(workspace.path("huge.log")).unwrap().set_len((1 << 30) + 1).unwrap();
    inspect(&workspace, "huge.log").refused(&["limit of 1 GiB"]);
    File::options().write(true).open(workspace.path("linux.o")).unwrap().set_len((8 << 30) + 1).unwrap();
    inspect(&workspace, "linux.o").refused(&["limit of 8 GiB"]);
}
