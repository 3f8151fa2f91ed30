#![no_main]

use regtune_core::code::fatbin::{self, ImageKind};
use regtune_core::review::listing::Intent;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    for image in fatbin::images(file).unwrap_or_default() {
        assert!(image.offset < file.len());
        let Ok(bytes) = image.bytes() else { continue };
        assert!(bytes.len() as u64 <= fatbin::MAX_IMAGE_BYTES);
        if image.kind == ImageKind::Ptx {
            Intent::new(&image.ptxas_options).with_embedded_ptx(&bytes);
        }
    }
});
