#![no_main]

use regtune_core::code::names;

libfuzzer_sys::fuzz_target!(|name: &str| {
    assert!(name.is_empty() || !names::demangle(name).is_empty());
    names::short(name);
    assert!(!names::family(name).contains('<'));
});
