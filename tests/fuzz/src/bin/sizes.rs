#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| boundary::fuzzing::sizes(input));
