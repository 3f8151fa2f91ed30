#![no_main]

use regtune_core::review::listing::{self, Assumptions};
use regtune_core::review::log;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for mut kernel in log::parse(text, None).unwrap_or_default().kernels {
        listing::assess(&mut kernel, &Assumptions::default());
        assert!(kernel.registers.is_some() && kernel.occupancy.is_none_or(|share| share <= 1.0));
    }
});
