#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| boundary_gateway::fuzzing::packets(input));
