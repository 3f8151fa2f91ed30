//! Bad variants are caught, and the search goes on. A wrapper around ptxas supplies them.

use crate::support::{Run, Workspace, kernel, regtune_path, toolkit, wait_until};
use crate::{built, variants};
use std::process::Stdio;

const REPEATS: &str = include_str!("programs/repeats.cu");
const HANG: &str = r"SPIN: { .reg .pred go; .reg .u32 seen; ld.volatile.global.u32 seen, \1; setp.ne.u32 go, seen, 12345; @go bra SPIN; }";

/// A toolkit whose ptxas replaces the kernel's one store in the variants with these caps. In a
/// replacement, \1 is the address and \2 the value.
fn sabotage(workspace: &Workspace, replacements: &[(u32, &str)]) {
    let edit = |&(cap, text): &(u32, &str)| {
        let store = r"st\.global\.[a-z0-9]*\s*(\[[^]]*\]), (%[a-z0-9]*);";
        format!(
            "grep -qs 'maxnreg {cap}$' kernel.ptx && ! grep -q regtune_mark kernel.ptx && sed -E -i 's/{store}/{text}/' kernel.ptx\n"
        )
    };
    let edits: String = replacements.iter().map(edit).collect();
    workspace.write_script(
        "toolkit/bin/ptxas",
        &format!("{edits}exec '{}/bin/ptxas' \"$@\"", toolkit().display()),
    );
}

#[test]
#[ignore = "needs a GPU"]
fn variants_that_skip_miswrite_fault_or_hang_are_rejected() {
    let workspace = built(REPEATS);
    let cases = [
        (255, "", "wrong_output"),
        (128, r"{ .reg .pred go; setp.ne.f32 go, \2, 0.0; @go st.global.f32 \1, \2; }", "wrong_output"),
        (
            80,
            r"{ .reg .b32 bits; mov.b32 bits, \2; xor.b32 bits, bits, 1; st.global.b32 \1, bits; }",
            "wrong_output",
        ),
        (64, r"{ .reg .b64 nowhere; mov.b64 nowhere, 64; st.global.f32 [nowhere], \2; }", "fault"),
        (48, HANG, "hang"),
        // The right output, and a stray write into the input.
        (
            40,
            r"& { .reg .b64 input; ld.param.u64 input, [_Z7repeatsPKfPf_param_0]; st.global.f32 [input], 9.0; }",
            "wrong_output",
        ),
    ];
    sabotage(&workspace, &cases.map(|(cap, text, _)| (cap, text)));
    workspace.regtune("capture --output saved -- ./app").run().succeeded();
    let report = workspace
        .regtune("tune --json --only registers,shared-spilling --toolkit toolkit saved")
        .run()
        .json();
    let kernel = kernel(&report, "repeats");

    for (cap, _, status) in cases {
        let variant = variants(kernel)
            .iter()
            .find(|variant| variant["settings"] == serde_json::json!({ "maxnreg": cap }))
            .unwrap();
        assert!(variant["status"] == status && variant["speedup"].is_null(), "{variant:#}");
        assert_ne!(kernel["best"]["settings"], variant["settings"]);
    }
    let healthy = variants(kernel).iter().filter(|variant| variant["settings"]["launch_bounds"].is_array());
    assert!(
        healthy.filter(|variant| variant["status"] == "verified" && variant["speedup"].is_f64()).count() >= 2,
        "{kernel:#}"
    );
    assert_eq!(kernel["measured"][0]["verification"]["poisoned_bytes"], 64 * 256 * 4);
    workspace.assert_nothing_is_left_behind();
}

#[test]
#[ignore = "needs a GPU"]
fn an_interrupt_during_the_replay_leaves_nothing_behind() {
    let workspace = built(REPEATS);
    sabotage(&workspace, &[(255, HANG), (128, HANG), (80, HANG)]);
    workspace.regtune("capture --output saved -- ./app").run().succeeded();
    let mut tune = workspace.command(regtune_path());
    let log = std::fs::File::create(workspace.path("log")).unwrap();
    let mut tune = tune
        .args(["tune", "--toolkit", "toolkit", "saved"])
        .stdout(Stdio::null())
        .stderr(log)
        .spawn()
        .unwrap();
    wait_until(|| std::fs::read_to_string(workspace.path("log")).unwrap().contains("tuning"));
    std::thread::sleep(std::time::Duration::from_millis(2000));
    workspace.command("sh").args(["-c", &format!("kill -INT {}", tune.id())]).run().succeeded();
    assert_eq!(tune.wait().unwrap().code(), Some(130));
    workspace.assert_nothing_is_left_behind();
}

#[test]
#[ignore = "needs a GPU"]
fn the_original_is_never_faster_than_itself() {
    let workspace = built(include_str!("../../../../examples/navier_stokes.cu"));
    let report = workspace.regtune("tune --json --against-itself 50 -- ./app 1024 10").run().json();
    let check = &kernel(&report, "momentum")["self_check"];
    assert!(check["runs"] == 50 && check["called_faster"] == 0, "{report:#}");
}
