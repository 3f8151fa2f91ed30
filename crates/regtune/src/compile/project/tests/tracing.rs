//! A traced kernel that does not compile only weakens the checks, so nothing else would notice.

use super::*;
use regtune_core::code::ptx::trace::{self, Noting};

#[test]
fn kernels_with_matrix_and_bulk_stores_compile_when_traced() {
    for (source, call) in [
        (include_str!("../../../../tests/gpu/programs/replay/wide_stores.cu"), "call regtune_mark_matrix"),
        (include_str!("../../../../tests/gpu/programs/replay/tma_store.cu"), "call regtune_note_tensor"),
    ] {
        let folder = Folder::with(&[("app.cu", source.as_bytes())]);
        let module = folder.ptx("app.cu", 90);
        let traced = trace::traced(&module, &Vec::from_iter(&module.functions), 64, Noting::ReadsAndWrites);
        assert!(traced.contains(call));
        fs::write(folder.root.join("traced.ptx"), traced).unwrap();
        folder.run("ptxas -arch=sm_90 -O1 traced.ptx -o traced.cubin");
    }
}
