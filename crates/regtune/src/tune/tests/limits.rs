//! The limit of a kernel, from its counting build to the report.

use crate::compile::project::tests::Folder;
use regtune_core::code::ptx::Module;
use regtune_core::code::ptx::counting::Counting;
use std::fs;

#[test]
fn kernels_of_every_kind_compile_with_counters() {
    for (source, arch) in [
        (include_str!("../../../tests/gpu/programs/limits.cu"), 90),
        (include_str!("../../../tests/gpu/programs/replay/wide_stores.cu"), 90),
        (include_str!("../../../tests/gpu/programs/replay/tma_store.cu"), 90),
        (include_str!("../../../tests/gpu/programs/limits.cu"), 75),
    ] {
        let common = include_bytes!("../../../../../examples/common.cuh");
        let folder = Folder::with(&[("app.cu", source.as_bytes()), ("common.cuh", common)]);
        let module =
            Module::parse(&folder.run(&format!("nvcc -ptx -lineinfo -arch=sm_{arch} app.cu -o -"))).unwrap();
        let mut counting = Counting::default();
        let text = counting.rewrite(&module, &Vec::from_iter(&module.functions), 64);
        assert!(counting.slots() > module.functions.len());
        fs::write(folder.root.join("counting.ptx"), text).unwrap();
        folder.run("ptxas -arch=sm_90 -O1 counting.ptx -o counting.cubin");
    }
}
