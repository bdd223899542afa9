//! Tests real programs, which were not written for these tests: Cargo, a Python server and a shell.

use std::io::{Write, read_to_string};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;

use boundary_tests::*;
use libc::SIGTERM;

const MANIFEST: &str = r#"
    [package]
    name = "sample"
    edition = "2021"
    [workspace]
"#;

const ENDLESS_BUILD_SCRIPT: &str = r#"
    fn main() {
        std::fs::write("build.ready", "").unwrap();
        loop { std::thread::park() }
    }
"#;

#[test]
fn a_cargo_build_runs_to_its_end_or_stops_midway() {
    everywhere(|ctx| {
        let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap();
        if !toolchain.exists() {
            return skip("the Rust toolchain is out of reach");
        }
        let tools = ctx.import(toolchain, "toolchain").join("bin");
        let build = || {
            let launch = ctx
                .run("--grace 1h --")
                .args([tools.join("cargo")])
                .args(["build", "--offline"]);
            launch
                .env("RUSTC", tools.join("rustc"))
                .env("CARGO_HOME", ctx.path("cargo-home"))
        };
        ctx.write("Cargo.toml", MANIFEST);
        ctx.write("src/lib.rs", "pub fn sample() {}");
        assert_eq!(build().finish().ending, Exited(0));
        assert!(ctx.exists("target/debug/libsample.rlib"));

        ctx.write("build.rs", ENDLESS_BUILD_SCRIPT);
        assert_eq!(
            build().start_until_ready(&["build"]).stop().ending,
            ctx.death_by(SIGTERM)
        );
        assert!(!ctx.report().escalated);
    });
}

#[test]
fn a_python_server_and_its_workers_stop_cleanly() {
    everywhere(|ctx| {
        if !ctx.has_program("python3") {
            return skip("python3 is not installed");
        }
        ctx.write("workers.py", include_str!("workers.py"));
        let run = ctx
            .run("--grace 1h -- python3 workers.py")
            .start_until_ready(&["server"]);
        let address = (
            Ipv4Addr::LOCALHOST,
            ctx.read("port").parse::<u16>().unwrap(),
        );
        let mut client = TcpStream::connect(address).unwrap();
        client.set_read_timeout(Some(LIVENESS_LIMIT)).unwrap();
        client.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        assert!(read_to_string(client).unwrap().starts_with("HTTP/1.0 200"));

        assert_eq!(run.stop().ending, Exited(0));
        assert_eq!(ctx.log("server"), ["finished"; 4]);
    });
}

#[test]
fn a_script_with_a_heartbeat_loop_runs_its_trap_and_leaves_nothing() {
    everywhere(|ctx| {
        let script = "trap 'echo cleaned up; exit 0' TERM
                      while :; do echo beat; sleep 3600; done &
                      sleep 3600";
        let run = ctx.run_sh("--grace 1h", script).start();
        await_that("both sleeps", || processes::named("sleep").len() == 2);
        let outcome = run.stop();
        assert_eq!(
            (outcome.ending, outcome.stdout.as_str()),
            (Exited(0), "beat\ncleaned up\n")
        );
    });
}
