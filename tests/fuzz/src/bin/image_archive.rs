#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| boundary_fuzz::check_import(|_| input.to_vec()));
