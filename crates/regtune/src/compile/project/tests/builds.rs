//! Learning a build, and keeping it away from the user's files.

use super::*;

#[test]
fn a_configured_build_that_names_its_folder_runs_in_the_copy() {
    let folder = Folder::with(&[("k.cu", b"namespace { __device__ int total; __global__ void count() { ++total; } }\nvoid run() { count<<<1, 1>>>(); }\n")]);
    let root = folder.root.display();
    fs::write(
        folder.root.join("build.sh"),
        format!("cd \"{root}\" && nvcc -arch=sm_90 -c \"{root}/k.cu\" -o k.o"),
    )
    .unwrap();
    let (before, shipped) = (folder.contents(), folder.ptx("k.cu", 90));
    let project = folder.build("sh build.sh").unwrap();
    assert!(project.tree().join("k.o").exists() && folder.contents() == before);

    let found = Found::new(&project, &shipped, "count", [1; 3], [1; 3], &[]);
    let edited =
        found.unit.ptx(&found.patch(&Limit::MaxRegisters(40).into()).edits, &shipped).unwrap().unwrap();
    assert_eq!(
        (edited.function(&found.name).unwrap().bounds.max_registers, &edited.variables),
        (Some(40), &shipped.variables)
    );
}

#[test]
fn launches_in_other_files_count_unless_the_name_is_ambiguous() {
    let launcher = b"#include \"k.cuh\"\nvoid run(int *out) { fill<<<1, 64>>>(out); }\n";
    let folder = Folder::with(&[
        ("k.cuh", b"__global__ void fill(int *out);\n"),
        ("k.cu", b"__global__ void fill(int *out) { *out = 1; }\n"),
        ("main.cu", launcher),
        ("twin.cu", b"namespace twin { __global__ void fill(int *out) { *out = 2; } }\n"),
    ]);
    let shipped = folder.ptx("k.cu", 90);
    let launchers = |sources: &str| {
        let project = folder.build(&format!("nvcc -arch=sm_90 -ptx {sources}")).unwrap();
        project.origin_of("_Z4fillPi", &shipped, GPU).unwrap().unwrap().launchers.len()
    };
    assert_eq!((launchers("k.cu main.cu"), launchers("k.cu main.cu twin.cu")), (1, 0));
}

#[test]
fn a_build_that_tells_nothing_is_refused() {
    let folder =
        Folder::with(&[("compile_commands.json", br#"[{"directory": ".", "command": "g++ -c a.cpp"}]"#)]);
    let error = |project: Result<Project>| project.err().unwrap().to_string();
    assert!(error(folder.build("true")).contains("did not compile any CUDA source"));
    assert!(error(folder.build("exit 3")).contains("the build failed"));
    assert!(
        error(Project::from_database(
            Root::find(&folder.root, None).unwrap(),
            &folder.root.join("compile_commands.json")
        ))
        .contains("no nvcc command")
    );
}

#[test]
fn the_ptx_of_the_code_that_the_gpu_runs_is_known_to_be_kept_or_not() {
    let keeps_ptx = |flags: &str| {
        Compile::parse(nvcc(), ".".into(), &shlex::split(&format!("{flags} k.cu")).unwrap())[0].keeps_ptx(GPU)
    };
    for flags in [
        "",
        "-arch=sm_90",
        "-arch=sm_90a",
        "-arch=sm_80",
        "-arch=native -lineinfo",
        "-arch=compute_80 -code=sm_90,compute_80",
        "--generate-code=arch=compute_90,code=[compute_90,sm_90]",
    ] {
        assert!(keeps_ptx(flags), "{flags}");
    }
    for flags in [
        "-arch=native",
        "-arch all",
        "-arch=all-major",
        "-gencode arch=compute_90,code=sm_90",
        "-arch=compute_90 -code=sm_90",
        "-gencode arch=compute_90,code=sm_90 -gencode arch=compute_120,code=compute_120",
        VIRTUAL_80_REAL_90,
    ] {
        assert!(!keeps_ptx(flags), "{flags}");
    }
}

const VIRTUAL_80_REAL_90: &str =
    "--generate-code=arch=compute_80,code=[compute_80] --generate-code=arch=compute_90,code=[sm_90]";

const KERNEL: &[u8] = b"__global__ void k(int *x) { *x = 1; }\n";

/// Builds `k.o` from `below` the root, and checks that a patch for it applies there and reaches the GPU's code.
#[track_caller]
fn assert_ends_in_a_patch(files: &[(&str, &[u8])], below: &str, command: &str) -> PathBuf {
    let folder = Folder::with(&[&[("src/k\u{e9}.cu", KERNEL), ("build/.keep", b"")], files].concat());
    let project = folder.build_in(below, command).unwrap();
    let Builder::Command(build) = &project.builder else { unreachable!() };
    let object = build.sandbox.counterpart(&folder.root.join(below).join("k.o"));
    let code = || crate::device::capture::unit_of(&fs::read(&object).unwrap(), "_Z1kPi", GPU).unwrap();
    let unit = code();
    assert_eq!((unit.ptx.target, unit.source_target()), (GPU, GPU));

    let patch =
        Found::new(&project, &unit.ptx, "k", [1; 3], [32, 1, 1], &[]).patch(&Limit::MaxRegisters(40).into());
    assert_eq!(project.with_patch(&patch, || Ok(())).unwrap(), Ok(()));
    assert_eq!(code().ptx.functions[0].bounds.max_registers, Some(40));

    let diff = patch.diff(&project).unwrap();
    fs::write(folder.root.join("fast.patch"), diff.bytes).unwrap();
    folder.run(&format!(
        "(cd {below} && patch -p1 -d {}) < fast.patch && grep maxnreg src/*.cu",
        diff.folder.display()
    ));
    diff.folder
}

#[test]
fn builds_that_leave_the_gpus_ptx_out_end_in_a_patch() {
    for flags in ["-gencode arch=compute_90,code=sm_90", "-arch=all-major", VIRTUAL_80_REAL_90] {
        assert_ends_in_a_patch(&[], ".", &format!("nvcc {flags} -c src/*.cu -o k.o"));
    }
}

#[test]
fn without_a_build_the_source_is_compiled_for_the_code_that_the_gpu_runs() {
    let folder = Folder::with(&[("k.cu", KERNEL)]);
    folder.run(&format!("nvcc {VIRTUAL_80_REAL_90} -fatbin k.cu"));
    let unit =
        crate::device::capture::unit_of(&fs::read(folder.root.join("k.fatbin")).unwrap(), "_Z1kPi", GPU)
            .unwrap();
    assert_eq!((unit.ptx.target, unit.source_target()), (Arch::new(8, 0), GPU));
}

#[test]
fn builds_from_below_the_root_end_in_a_patch() {
    let command = "nvcc -arch=sm_90 -c ../src/*.cu -o k.o";
    for marker in [".git/HEAD", "Makefile", "nothing"] {
        assert_eq!(assert_ends_in_a_patch(&[(marker, b"")], "build", command), Path::new(".."), "{marker}");
    }
    // The working folder holds all that is edited, so the patch is for that.
    assert_eq!(
        assert_ends_in_a_patch(&[(".git/HEAD", b"")], "src", "nvcc -arch=sm_90 -c *.cu -o k.o"),
        Path::new(".")
    );
}

#[test]
fn builds_through_sccache_and_option_files_end_in_a_patch() {
    let options: [(&str, &[u8]); 2] = [("a", b"-arch=sm_90"), ("b", b"-c src/k\xc3\xa9.cu")];
    assert_ends_in_a_patch(&options, ".", "nvcc --options-file a,b -o k.o");
    // As newer versions of sccache do.
    assert_ends_in_a_patch(
        &[],
        ".",
        "nvcc --version && env -u LD_PRELOAD nvcc -arch=sm_90 -c src/*.cu -o k.o",
    );
    // The server goes on for two seconds, since nothing in a test ends it.
    assert_ends_in_a_patch(&[], ".", "SCCACHE_IDLE_TIMEOUT=2 sccache nvcc -arch=sm_90 -c src/*.cu -o k.o");
}
