#![no_main]

use regtune_core::cubin::{self, Cubin};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(parsed) = Cubin::parse(bytes) else { return };
    for kernel in parsed.kernels.iter().take(4) {
        assert!(kernel.callees.iter().all(|&callee| callee < parsed.functions.len()));
        // A name that is not UTF-8 was repaired, and so no longer names its section.
        assert!(cubin::machine_code(bytes, &kernel.name).is_ok() || kernel.name.contains('\u{fffd}'));
    }
});
