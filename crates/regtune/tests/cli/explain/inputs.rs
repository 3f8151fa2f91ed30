//! The forms that code and source come in, and what is refused.

use super::{explain, findings, list, pinned, repository, tool};
use crate::support::{Run, Workspace};
use regtune_core::code::cubin::lines::LineTable;
use regtune_core::review::explain::{Library, PtxPlaces};
use serde_json::Value;
use std::fs;

const SOURCE: &str = "__global__ void scale(float *x) {\n    x[threadIdx.x] *= 0.1;  // in place\n}\n";

fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("src/k.cu", SOURCE);
    workspace
}

fn only_kernel(workspace: &Workspace, arguments: &str) -> (Value, String) {
    let mut report = explain(workspace, &format!("{arguments} --json")).json();
    assert_eq!((list(&report["kernels"]).len(), &report["format_version"]), (1, &1.into()));
    (report["kernels"][0].take(), report["notes"].to_string())
}

#[test]
fn ptx_folders_and_objects_give_what_the_source_gives() {
    let workspace = workspace();
    fs::create_dir(workspace.path("build")).unwrap();
    tool(&workspace, "nvcc", "-arch=sm_90 -lineinfo -ptx src/k.cu -o build/k.ptx");
    tool(
        &workspace,
        "nvcc",
        "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -lineinfo -c src/k.cu",
    );
    let (expected, _) = only_kernel(&workspace, "src/k.cu --arch sm_90");
    assert_eq!(findings(&expected), [("double-literal", 2)]);
    for (input, note) in [("build", "has only PTX"), ("k.o", "This is the newest")] {
        let (kernel, notes) = only_kernel(&workspace, input);
        assert_eq!(
            (findings(&kernel), &kernel["peak_live_registers"]),
            (findings(&expected), &expected["peak_live_registers"])
        );
        assert!(notes.contains(note), "{notes}");
    }
    assert_eq!(only_kernel(&workspace, "k.o --gpu 'RTX 4090'").0["arch"], "sm_80");
    explain(&workspace, "k.o --arch sm_75").refused(&["does not run on sm_75", "sm_80, sm_90"]);
    workspace.assert_nothing_is_left_behind();
}

#[test]
fn source_can_come_from_a_pipe() {
    let workspace = workspace();
    let mut command = workspace.regtune("explain - --arch sm_90");
    let text =
        command.env("CUDA_HOME", pinned()).stdin(fs::File::open(workspace.path("src/k.cu")).unwrap()).run();
    assert!(text.succeeded().stdout.contains("2 |     x[threadIdx.x] *= 0.1;"));
    workspace.assert_nothing_is_left_behind();
}

#[test]
fn missing_lines_are_recompiled_from_ptx_or_the_flag_is_named() {
    let workspace = workspace();
    tool(&workspace, "nvcc", "-arch=sm_90 -fatbin src/k.cu");
    let (kernel, notes) = only_kernel(&workspace, "k.fatbin");
    assert!(notes.contains("-lineinfo"), "{notes}");
    assert_eq!((list(&kernel["lines"]), &kernel["findings"][0]["line"]), (&[][..], &Value::Null));

    // Only the PTX has lines.
    tool(&workspace, "nvcc", "-arch=sm_90 -lineinfo -ptx src/k.cu");
    tool(&workspace, "nvcc", "-arch=sm_90 -cubin src/k.cu");
    tool(
        &workspace,
        "fatbinary",
        "--create=mixed.fatbin --image3=kind=elf,sm=90,file=k.cubin --image3=kind=ptx,sm=90,file=k.ptx",
    );
    let (kernel, notes) = only_kernel(&workspace, "mixed.fatbin");
    assert_eq!((findings(&kernel), notes.as_str()), (vec![("double-literal", 2)], "[]"));
}

#[test]
fn a_cubin_that_is_too_old_for_nvdisasm_is_recompiled_or_refused() {
    let workspace = Workspace::new();
    for name in ["abi7.cubin", "kernels.cu"] {
        fs::copy(repository("crates/regtune-core/tests/data").join(name), workspace.path(name)).unwrap();
    }
    explain(&workspace, "abi7.cubin").refused(&["abi7.cubin", "no life ranges", "--toolkit"]);

    tool(&workspace, "nvcc", "-arch=sm_80 -ptx kernels.cu");
    tool(
        &workspace,
        "fatbinary",
        "--create=old.fatbin --cmdline=-O1 --image3=kind=elf,sm=80,file=abi7.cubin --image3=kind=ptx,sm=80,file=kernels.ptx",
    );
    let (kernel, notes) = only_kernel(&workspace, "old.fatbin --kernel spiller");
    assert!(notes.contains("not the code that was shipped"), "{notes}");
    assert_eq!(findings(&kernel)[0].0, "spill");
}

#[test]
fn moved_sources_are_found_and_changed_ones_are_not_shown() {
    let workspace = workspace();
    tool(&workspace, "nvcc", "-arch=sm_90 -lineinfo -cubin src/k.cu");
    let text = |arguments| {
        let (mut kernel, notes) = only_kernel(&workspace, arguments);
        (kernel["findings"][0]["text"].take(), notes)
    };
    workspace.write("moved/src/k.cu", SOURCE);
    workspace.write("src/k.cu", format!("\n{SOURCE}"));
    let (changed, notes) = text("k.cubin");
    assert!(changed.is_null() && notes.contains("has changed since it was compiled"), "{notes}");
    assert_eq!(text("k.cubin --source-dir moved").0, SOURCE.lines().nth(1).unwrap());
}

#[test]
fn source_as_editors_save_it_gives_the_same_finding_and_cannot_drive_the_terminal() {
    let workspace = Workspace::new();
    let saved =
        SOURCE.replace("    ", "\t/* größe */ ").replace("in place", "\x1b[2J #").replace('\n', "\r\n");
    let latin1 = saved.bytes().map(|byte| if byte == b'#' { 0xe9 } else { byte });
    workspace.write("a b.d/k.cu", [0xef, 0xbb, 0xbf].into_iter().chain(latin1).collect::<Vec<u8>>());
    let text = explain(&workspace, "'a b.d/k.cu' --arch sm_90").succeeded().stdout;
    assert!(!text.contains(['\x1b', '\r', '\u{feff}']), "{text}");
    assert!(
        text.contains("1 | __global__ void scale(float *x) {\n") && text.contains("--> a b.d/k.cu:2:"),
        "{text}"
    );
    let mut after = text.lines().skip_while(|line| !line.starts_with("2 |"));
    let (source, marker) = (after.next().unwrap(), after.next().unwrap());
    assert_eq!(
        source.chars().skip(marker.find('^').unwrap()).take(marker.matches('^').count()).collect::<String>(),
        "0.1"
    );
}

#[test]
fn damaged_line_information_is_an_error_and_no_panic() {
    let workspace = workspace();
    tool(&workspace, "nvcc", "-arch=sm_90 -lineinfo -cubin src/k.cu");
    let whole = fs::read(workspace.path("k.cubin")).unwrap();
    let error_with = |(at, byte): (usize, u8)| {
        let mut cubin = whole.clone();
        cubin[at] = byte;
        let table = LineTable::of_source(&cubin);
        table
            .map(|table| PtxPlaces::embedded(&cubin, &table, &Library::of(&table)))
            .err()
            .map(|error| error.to_string())
    };
    let damage = (0..whole.len()).map(|at| (at, if at % 2 == 0 { 0xff } else { whole[at] ^ 0x90 }));
    let errors: Vec<String> = damage.filter_map(error_with).collect();
    assert!(errors.iter().any(|error| error.contains("corrupt line information")));
}

#[test]
fn what_cannot_be_explained_is_refused_with_its_cause() {
    let workspace = workspace();
    workspace.write("build.log", "ptxas info    : Used 72 registers\n");
    workspace.write("empty.cu", "");
    workspace.write("broken.cu", "__global__ void k() { oops; }");
    fs::create_dir(workspace.path("nothing")).unwrap();
    let cubin = fs::read(repository("crates/regtune-core/tests/data/abi8.cubin")).unwrap();
    workspace.write("whole.cubin", &cubin);
    workspace.write("cut.cubin", &cubin[..cubin.len() / 2]);
    let cases: [(&str, &[&str]); 8] = [
        ("build.log", &["build.log", "holds no code", "regtune inspect"]),
        ("empty.cu", &["empty.cu", "is empty"]),
        ("absent.cu", &["absent.cu", "No such file"]),
        ("broken.cu --arch sm_90", &["nvcc cannot compile", "oops"]),
        ("nothing", &["no binary or PTX in it"]),
        ("cut.cubin", &["cut.cubin", "truncated"]),
        ("whole.cubin --kernel absent", &["--kernel matches none"]),
        ("whole.cubin --toolkit nothing", &["nvdisasm is not in", "nvidia-cuda-nvdisasm"]),
    ];
    for (arguments, phrases) in cases {
        explain(&workspace, arguments).refused(phrases);
    }
    workspace.assert_nothing_is_left_behind();
}

#[test]
fn source_under_a_path_with_accents_is_shown() {
    let workspace = Workspace::new();
    for path in ["José/k.cu", "José/café.cu"] {
        workspace.write(path, SOURCE);
        tool(&workspace, "nvcc", &format!("-arch=sm_90 -lineinfo -cubin {path} -o k.cubin"));
        for input in [&format!("--arch sm_90 {path}"), "k.cubin"] {
            let (kernel, _) = only_kernel(&workspace, input);
            assert!(kernel["findings"][0]["file"].as_str().unwrap().ends_with(path), "{kernel}");
            assert!(kernel["listing"].to_string().contains("// in place"), "{kernel}");
        }
    }
}
