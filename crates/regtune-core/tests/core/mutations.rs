//! Every reader, on real files with seeded damage. None may panic, and what it returns must be sane.

use crate::data;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use regtune_core::code::cubin::Cubin;
use regtune_core::code::{fatbin, names};
use regtune_core::review::listing::{self, Assumptions, Calls, Intent, Kernel, Origin};
use regtune_core::review::log;

const LINKER_LOG: &str = "nvcc -dc a.cu
ptxas warning : Value of threads per SM for entry tiled is out of range. .minnctapersm will be ignored
nvlink info    : Function properties for 'tiled': (target: sm_80)
nvlink info    : used 54 registers, 8 stack, 4000 bytes smem, 360 bytes cmem[0] (target: sm_80)
arch = sm_90
 Function _Z4stepPf:
  REG:64 STACK:160 SHARED:7024 LOCAL:0 CONSTANT[0]:548 TEXTURE:0 SURFACE:0 SAMPLER:0
";

/// One of the originals, with a few runs of bytes overwritten, copied or removed.
pub fn damaged(originals: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let extreme = select(vec![0, 1, 0x7f, 0x80, 0xff, b'9', b'\n']);
    let edit = (0..8_u8, any::<Index>(), any::<Index>(), 1..12_usize, prop_oneof![extreme, any::<u8>()]);
    (select(originals), prop::collection::vec(edit, 1..6)).prop_map(|(mut file, edits)| {
        for (kind, at, from, length, byte) in edits {
            let run = |start: usize| start..file.len().min(start + length);
            let (at, from) = (run(at.index(file.len() + 1)), run(from.index(file.len() + 1)));
            match kind {
                0 => drop(file.drain(at)),
                1 => drop(file.splice(at, file[from].to_vec())),
                _ => file[at].fill(byte),
            }
        }
        file
    })
}

fn damaged_files(names: &[&str]) -> impl Strategy<Value = Vec<u8>> + use<> {
    damaged(names.iter().map(|name| data(name)).collect())
}

fn check_rows(kernels: Vec<Kernel>) {
    for mut kernel in kernels {
        listing::assess(&mut kernel, &Assumptions::default());
        assert!(
            kernel.registers.is_some() && kernel.occupancy.is_none_or(|share| (0.0..=1.0).contains(&share))
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn fatbins_and_host_files(file in damaged_files(&["zstd.fatbin", "lz4.fatbin", "grouped.fatbin", "linux.o", "static.a", "windows.obj", "windows.dll"])) {
        for image in fatbin::images(&file).unwrap_or_default() {
            prop_assert!(image.offset < file.len());
            if let Err(error) = image.bytes() {
                prop_assert!(error.offset <= file.len());
            }
        }
    }

    #[test]
    fn cubins(file in damaged_files(&["abi7.cubin", "abi8.cubin", "caller.cubin", "callee.cubin"])) {
        if let Ok(cubin) = Cubin::parse(&file) {
            check_rows(Intent::new("-maxrregcount=40").rows(&cubin, cubin.arch, Origin::Cubin));
            prop_assert_eq!(Calls::of(&cubin).findings(), []);
        }
    }

    #[test]
    fn kernel_heads_in_embedded_ptx(ptx in damaged(vec![b".entry spiller(\n.param .u64 p\n)\n.minnctapersm 40\n.maxnreg 8\n{ret;}".to_vec()])) {
        let cubin = Cubin::parse(&data("abi8.cubin")).unwrap();
        check_rows(Intent::new("").with_embedded_ptx(&ptx).rows(&cubin, cubin.arch, Origin::Cubin));
    }

    #[test]
    fn logs(text in damaged(vec![data("abi8.log"), [data("abi7.log"), LINKER_LOG.into()].concat()])) {
        let text = String::from_utf8_lossy(&text);
        match log::parse(&text, None) {
            Ok(log) => check_rows(log.kernels),
            Err(error) => prop_assert!(error.line <= text.lines().count()),
        }
    }

    #[test]
    fn mangled_and_demangled_names(name in damaged(vec![
        b"_ZN3cub17CUB_200802_SM_9004SortINS_6PolicyIyLi900EEELb1EEEvPKT_RS4_".to_vec(),
        "void (anonymous namespace)::sort<detail::Policy<größe, Tuning<900, 128> >, &f(int, int), true>(int*)".into(),
    ])) {
        let name = String::from_utf8_lossy(&name);
        prop_assert!(!names::demangle(&name).is_empty() && !names::family(&name).contains('<'));
        prop_assert!(names::short(&name).len() <= 2 * names::demangle(&name).len());
    }
}
