//! Learning a build, and keeping it away from the user's files.

use super::*;

#[test]
fn a_configured_build_that_names_its_folder_runs_in_the_copy() {
    let folder = Folder::with(&[("k.cu", b"namespace { __device__ int total; __global__ void count() { ++total; } }\nvoid run() { count<<<1, 1>>>(); }\n")]);
    let root = folder.root.display();
    fs::write(
        folder.root.join("build.sh"),
        format!("cd '{root}' && {} -arch=sm_90 -c '{root}/k.cu' -o k.o", nvcc().display()),
    )
    .unwrap();
    let (before, shipped) = (folder.contents(), folder.ptx("k.cu", 90));
    let project = Project::from_build(&folder.root, "sh build.sh").unwrap();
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
        let project =
            Project::from_build(&folder.root, &with_nvcc(&format!("nvcc -arch=sm_90 -ptx {sources}")))
                .unwrap();
        project.origin_of("_Z4fillPi", &shipped).unwrap().unwrap().launchers.len()
    };
    assert_eq!((launchers("k.cu main.cu"), launchers("k.cu main.cu twin.cu")), (1, 0));
}

#[test]
fn a_build_that_tells_nothing_is_refused() {
    let folder =
        Folder::with(&[("compile_commands.json", br#"[{"directory": ".", "command": "g++ -c a.cpp"}]"#)]);
    let error = |project: Result<Project>| project.err().unwrap().to_string();
    assert!(error(Project::from_build(&folder.root, "true")).contains("did not compile any CUDA source"));
    assert!(error(Project::from_build(&folder.root, "exit 3")).contains("the build failed"));
    assert!(
        error(Project::from_database(&folder.root, &folder.root.join("compile_commands.json")))
            .contains("no nvcc command")
    );
}

#[test]
fn a_build_that_writes_outside_its_copy_is_never_patched() {
    let folder = Folder::with(&[("k.cu", b"__global__ void k() {}\n"), ("../bin/README", b"")]);
    let error = Project::from_build(&folder.root, &with_nvcc("nvcc -ptx k.cu -o ../bin/k.ptx"))
        .err()
        .unwrap()
        .to_string();
    assert!(error.contains("bin/k.ptx, outside the working directory"), "{error}");
}

#[test]
fn a_build_without_ptx_is_repeated_with_line_information() {
    let keeps_ptx = |flags: &str| {
        Compile::parse(nvcc(), ".".into(), &shlex::split(&format!("{flags} k.cu")).unwrap())[0].keeps_ptx()
    };
    for flags in [
        "",
        "-arch=sm_90",
        "-arch all",
        "-arch=native -lineinfo",
        "--generate-code=arch=compute_90,code=[compute_90,sm_90]",
    ] {
        assert!(keeps_ptx(flags), "{flags}");
    }
    for flags in [
        "-arch=native",
        "-gencode arch=compute_90,code=sm_90",
        "-arch=compute_90 -code=sm_90",
        "-gencode arch=compute_90,code=sm_90 -gencode arch=compute_120,code=compute_120",
    ] {
        assert!(!keeps_ptx(flags), "{flags}");
    }
    let folder = Folder::with(&[("k.cu", b"__global__ void k(int *x) { *x = 1; }\n")]);
    let project =
        Project::from_build(&folder.root, &with_nvcc("nvcc -gencode arch=compute_90,code=sm_90 -c k.cu"))
            .unwrap();
    let object = fs::read(project.tree().join("k.o")).unwrap();
    let unit = crate::device::capture::unit_of(&object, "_Z1kPi", Arch::new(9, 0)).unwrap();
    assert!(project.origin_of("_Z1kPi", &unit.ptx).unwrap().is_ok());
}
