#![no_main]

use regtune_core::code::cubin::lines::LineTable;
use regtune_core::code::cubin::{self, Cubin};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(parsed) = Cubin::parse(bytes) else { return };
    let table = LineTable::of_source(bytes).unwrap_or_default();
    for (_, lines) in table.sections() {
        assert!(lines.frames(0).iter().all(|frame| frame.place.line > 0));
    }
    for kernel in parsed.kernels.iter().take(4) {
        assert!(kernel.callees.iter().all(|&callee| callee < parsed.functions.len()));
        // A name that is not UTF-8 was repaired, and so no longer names its section.
        assert!(cubin::machine_code(bytes, &kernel.name).is_ok() || kernel.name.contains('\u{fffd}'));
    }
});
