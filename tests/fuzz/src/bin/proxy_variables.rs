#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| boundary_gateway::fuzzing::proxy_variables(input));
