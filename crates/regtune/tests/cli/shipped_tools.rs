//! The ptxas and nvdisasm that a framework ships, for code that the toolkit's refuse.

use crate::support::{Run, Workspace};
use crate::toolkits::{self, VERSIONS};
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

const TRITONS_TOOLS: &str = "site/triton/backends/nvidia/bin";

fn ptx(version: &str, source: &str) -> String {
    format!(
        ".version {version}\n.target sm_90\n.address_size 64\n.visible .entry k() .reqntid 128\n{{\n\
         .loc 1 1 0\nret;\n}}\n.file 1 \"{source}\"\n"
    )
}

/// As in Triton 3.9, the ptxas that reads its PTX is not the one called `ptxas`.
fn workspace() -> Workspace {
    let (workspace, [pinned, newer]) = (Workspace::new(), toolkits::folders());
    let tools = workspace.path(TRITONS_TOOLS);
    fs::create_dir_all(&tools).unwrap();
    symlink(pinned.join("bin/ptxas"), tools.join("ptxas")).unwrap();
    symlink(newer.join("bin/ptxas"), tools.join("ptxas-blackwell")).unwrap();
    workspace.write("new.ptx", ptx("9.4", "app.py"));
    workspace.write("old.ptx", ptx("8.7", "app.py"));
    workspace
}

fn regtune(workspace: &Workspace, arguments: &str) -> Command {
    let mut command = workspace.regtune(arguments);
    command.env("PYTHONPATH", workspace.path("site")).env("CUDA_HOME", &toolkits::folders()[0]);
    command
}

#[test]
fn ptx_that_is_too_new_goes_to_the_frameworks_ptxas() {
    let workspace = workspace();
    let report = regtune(&workspace, "sweep --json old.ptx new.ptx").run().json();
    for (kernel, version) in report["kernels"].as_array().unwrap().iter().zip(VERSIONS) {
        assert_eq!(
            report["toolkits"][kernel["toolkit"].as_u64().unwrap() as usize]["ptxas_version"],
            version
        );
        assert!(kernel["variants"][0]["registers"].is_u64(), "{kernel}");
    }
    assert!(report["notes"].to_string().contains("ptxas-blackwell"), "{report}");
    assert_eq!(regtune(&workspace, "sweep --json new.ptx").run().json()["ptxas_version"], VERSIONS[1]);
    assert_eq!(regtune(&workspace, "inspect --json new.ptx").run().json()["kernels"][0]["name"], "k");
    let explained = regtune(&workspace, "explain new.ptx").run().succeeded().stdout;
    assert!(explained.contains(&format!("ptxas {} compiled it", VERSIONS[1])), "{explained}");
}

#[test]
fn a_toolkit_that_the_user_names_is_the_only_one() {
    let workspace = workspace();
    let mut command = regtune(&workspace, "sweep new.ptx --toolkit");
    command.arg(&toolkits::folders()[0]).run().refused(&["Unsupported .version 9.4"]);
}

#[test]
fn a_cubin_that_the_toolkits_nvdisasm_refuses_goes_to_the_frameworks() {
    let (workspace, [pinned, _]) = (workspace(), toolkits::folders());
    workspace.nvcc("-cubin -arch=sm_90 old.ptx -o k.cubin");
    workspace.write_script("kit/bin/nvdisasm", "echo 'nvdisasm fatal : too old' >&2; exit 1");
    symlink(pinned.join("bin/nvcc"), workspace.path("kit/bin/nvcc")).unwrap();
    let explain = |flags: &str| {
        regtune(&workspace, &format!("explain --json k.cubin {flags}"))
            .env("CUDA_HOME", workspace.path("kit"))
            .run()
    };
    symlink(pinned.join("bin/nvdisasm"), workspace.path(TRITONS_TOOLS).join("nvdisasm")).unwrap();
    assert_eq!(explain("").json()["kernels"][0]["name"], "k");
    explain("--toolkit kit").refused(&["too old"]);
}

#[test]
fn a_cache_of_torch_compile_gets_no_keyword_to_pass() {
    let workspace = workspace();
    workspace.write("k.ptx", ptx("8.7", "/cache/4h/c4huglvjkwrd3twowxpfh5k4yd7wgdgxqwtp74qzkefenpbpmdme.py"));
    workspace.write("k.json", r#"{"name": "k", "num_warps": 4, "shared": 0}"#);
    for command in ["sweep k.ptx", "explain k.ptx"] {
        let text = regtune(&workspace, command).run().succeeded().stdout;
        assert!(text.contains("torch.compile offers no way") && !text.contains("maxnreg=N"), "{text}");
    }
}
