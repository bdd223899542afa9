//! Compiles and runs the program that uses the released library's whole API.

#[path = "../../tests/compatibility/0.1.0/rust_api.rs"]
mod release_0_1_0;
