use crate::data;
use regtune_core::code::cubin::{self, Cubin};
use regtune_core::code::fatbin::{self, ImageKind};
use regtune_core::review::listing::{Calls, Rule};
use regtune_core::review::log;

/// Where the fields of the first entry are in a bare fatbin.
const COMPRESSED_SIZE: usize = 16 + 16;
const UNCOMPRESSED_SIZE: usize = 16 + 56;

fn listing(file: &[u8]) -> Vec<String> {
    let describe = |image: &fatbin::Image| {
        let bytes = image.bytes().unwrap();
        match image.kind {
            ImageKind::Cubin => assert_eq!(Cubin::parse(&bytes).unwrap().arch, image.arch),
            _ => assert!(bytes.trim_ascii_end().ends_with(b"}")),
        }
        format!("{:?} {} {}", image.kind, image.arch, image.ptxas_options).trim_end().to_owned()
    };
    fatbin::images(file).unwrap().iter().map(describe).collect()
}

#[test]
fn every_kind_of_host_file_gives_the_same_images() {
    for name in ["zstd.fatbin", "linux.o", "static.a", "windows.obj", "windows.dll"] {
        assert_eq!(
            listing(&data(name)),
            ["Cubin sm_80", "Ptx sm_80 -maxrregcount=64", "Cubin sm_100f"],
            "{name}"
        );
    }
    assert_eq!(listing(&data("lz4.fatbin")), ["Cubin sm_80", "Ptx sm_80"]);
    assert_eq!(listing(&data("grouped.fatbin")), ["Cubin sm_80", "Ptx sm_80", "Cubin sm_100f"]);
    assert_eq!(listing(&data("abi8.cubin")), ["Cubin sm_90a"]);
}

#[test]
fn containers_are_found_among_other_data_and_a_stray_magic_number_is_not_one() {
    let fatbin = data("lz4.fatbin");
    let file = [b"odd", &fatbin[..8], &[0xff; 9], &fatbin, b"between", &fatbin].concat();
    let images = fatbin::images(&file).unwrap();
    assert_eq!(images.iter().map(|image| image.container).collect::<Vec<_>>(), [0, 0, 1, 1]);
    assert!(images.iter().all(|image| !image.in_fatbin_section));
}

#[test]
fn both_cubin_abis_give_what_ptxas_printed() {
    for (name, version, records_spills) in [("abi7", "12.4", false), ("abi8", "13.0.88", true)] {
        let cubin = Cubin::parse(&data(&format!("{name}.cubin"))).unwrap();
        let printed =
            log::parse(&String::from_utf8(data(&format!("{name}.log"))).unwrap(), None).unwrap().kernels;
        assert_eq!((cubin.toolkit_version.as_deref(), cubin.constant_bytes), (Some(version), 40));
        assert_eq!((cubin.kernels.len(), printed.len()), (2, 2));
        for (read, printed) in cubin.kernels.iter().zip(printed) {
            assert_eq!((&read.name, Some(cubin.arch)), (&printed.name, printed.arch));
            assert_eq!(
                [Some(read.registers), Some(read.shared_bytes), read.stack_bytes],
                [printed.registers, printed.shared_bytes, printed.stack_bytes]
            );
            let known = records_spills || read.stack_bytes == Some(0);
            let spills =
                [printed.spill_store_bytes, printed.spill_load_bytes].map(|bytes| bytes.filter(|_| known));
            assert_eq!([read.spill_store_bytes, read.spill_load_bytes], spills, "{name} {}", read.name);
        }
        let [tiled, spiller] = &cubin.kernels[..] else { unreachable!() };
        assert_eq!((tiled.barriers, tiled.register_cap, tiled.max_threads), (1, None, None));
        assert_eq!((spiller.register_cap, spiller.max_threads), (Some(32), Some([1024, 1, 1].into())));
    }
}

#[test]
fn machine_code_is_a_kernels_own_section() {
    let file = data("abi8.cubin");
    let [tiled, spiller] = ["tiled", "spiller"].map(|name| cubin::machine_code(&file, name).unwrap().len());
    assert!(tiled > 0 && tiled < spiller && tiled % 16 == 0);
    assert!(cubin::machine_code(&file, "absent").is_err());
}

#[test]
fn a_callee_above_its_callers_cap_is_found_before_linking() {
    let [mut calls, callee] =
        ["caller.cubin", "callee.cubin"].map(|name| Calls::of(&Cubin::parse(&data(name)).unwrap()));
    assert_eq!(calls.findings(), []);
    calls.merge(callee);
    let [finding] = &calls.findings()[..] else { panic!("expected one finding") };
    assert_eq!(finding.rule, Rule::CalleeExceedsCap);
    assert!(finding.message.starts_with("caller is capped at 32 registers but calls hungry"), "{finding:?}");
}

#[test]
fn a_cut_file_is_an_error_and_never_a_shorter_list() {
    for name in ["zstd.fatbin", "grouped.fatbin", "linux.o", "static.a", "abi7.cubin", "abi8.cubin"] {
        let file = data(name);
        // A cubin ends with program headers, which hold nothing that is read.
        let needed = if name.ends_with("cubin") { file.len() - 400 } else { file.len() };
        for length in (600..needed).step_by(37) {
            assert!(fatbin::images(&file[..length]).is_err(), "{name} cut to {length}");
        }
    }
    let error = fatbin::images(&data("zstd.fatbin")[..100]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "at offset 0x10: truncated or corrupt: the fatbin needs 5968 bytes, but 84 are left"
    );
}

#[test]
fn false_sizes_are_refused_before_anything_is_decompressed() {
    let with_size = |size: u64| {
        let mut file = data("zstd.fatbin");
        file[UNCOMPRESSED_SIZE..][..8].copy_from_slice(&size.to_le_bytes());
        file
    };
    let problem = |file: &[u8]| {
        fatbin::images(file).and_then(|images| images[0].bytes().map(drop)).unwrap_err().problem
    };
    assert!(problem(&with_size(fatbin::MAX_IMAGE_BYTES + 1)).contains("the limit is 1 GiB"));
    assert!(problem(&with_size(fatbin::MAX_IMAGE_BYTES)).contains("cannot hold"));
    assert!(problem(&with_size(fatbin::MAX_IMAGE_BYTES).repeat(65)).contains("the limit of 64 GiB"));
    assert!(problem(&with_size(100_000)).contains("not the declared 100000"));

    let mut file = data("zstd.fatbin");
    file[COMPRESSED_SIZE] ^= 0x40;
    assert!(problem(&file).contains("corrupt"));
}

#[test]
fn too_many_images_are_refused() {
    let mut entry = [0; 48];
    (entry[0], entry[4]) = (2, 48);
    let entries = entry.repeat(fatbin::MAX_IMAGES + 1);
    let file = [&data("zstd.fatbin")[..8], &(entries.len() as u64).to_le_bytes(), &entries].concat();
    assert!(fatbin::images(&file).is_err_and(|error| error.problem.contains("limit of 1000000 images")));
}
