//! Checks that pip and Cargo succeed with the flags that their failures suggest.

use std::net::TcpStream;

use boundary_tests::network::{SITE, TestNetwork};
use boundary_tests::*;

use crate::fake_host::FakeHost;
use crate::tools::*;

const WHEEL: &str = "@/home/index/sample/sample-1.0-py3-none-any.whl";
const PIP: &str = "-m pip -q --disable-pip-version-check --retries 0 install --force-reinstall";

/// The server's listing of the wheel's folder serves as the package's page in an index.
const MAKE_WHEEL: &str = r"
    mkdir -p ~/index/sample ~/source/sample-1.0.dist-info
    cd ~/source/sample-1.0.dist-info
    printf 'Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n' >METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
    touch RECORD ../sample.py
    cd ..
    python3 -m zipfile -c $0 sample.py *.dist-info";

fn make_wheel(host: &FakeHost) {
    let words = [MAKE_WHEEL, &host.expand(WHEEL)];
    host.command("sh -ec").args(words).output();
}

#[test]
fn pip_installs_a_local_wheel_into_an_environment_in_the_home() {
    with_tools(|host| {
        make_wheel(host);
        host.command("python3 -m venv @/home/venv").output();
        let script = format!("~/venv/bin/python {PIP} --no-index {WHEEL}");
        // Each failure ends the command, so each takes a round of its own.
        let mut options = String::new();
        for flag in ["--read @/home/venv", &format!("--read {WHEEL}")] {
            assert_eq!(host.explain(&options, &script).flags, flag);
            options += &format!(" {flag}");
        }
        host.assert_cured_by(&options, &script, "--write @/home/venv");
        host.command("@/home/venv/bin/python -c")
            .args(["import sample"])
            .output();
    });
}

#[test]
fn pip_installs_from_an_index_with_its_settings_in_the_home() {
    with_tools(|host| {
        make_wheel(host);
        host.command("python3 -m venv venv").output();
        let network = TestNetwork::enter(host.ctx);
        let server = host.command("python3 -m http.server -d @/home/index 8080");
        let _server = network
            .world
            .within(|| server.redirect(">/dev/null 2>&1").start());
        await_that("the index to listen", || {
            network
                .world
                .within(|| TcpStream::connect((SITE, 8080)).is_ok())
        });
        let script = format!("venv/bin/python {PIP} -i http://example.org:8080/ sample");
        // Without these settings, pip would not even try an index that has no TLS.
        host.write(
            "@/home/.config/pip/pip.conf",
            "[global]\ntrusted-host = example.org\n",
        );
        let settings = "--read @/home/.config/pip";
        assert_eq!(host.explain("", &script).flags, settings);
        host.assert_cured_by(settings, &script, "--allow-host example.org:8080");
    });
}

#[test]
fn cargo_builds_with_a_dependency_and_a_target_folder_elsewhere() {
    with_tools(|host| {
        let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
        host.write("@/home/library/Cargo.toml", &package("library"));
        host.write("@/home/library/src/lib.rs", "pub mod auth;");
        host.write("@/home/library/src/auth/mod.rs", "pub fn check() {}");
        let rest = host.expand("[dependencies]\nlibrary.path = '@/home/library'\n[workspace]");
        host.write("Cargo.toml", &(package("app") + &rest));
        host.write("src/main.rs", "fn main() { library::auth::check() }");
        host.mkdir("@/target");
        let script = format!("{WITH_CARGO} cargo build -q --target-dir @/target");
        let dependency = "--read @/home/library";
        assert_eq!(host.explain("", &script).flags, dependency);
        host.assert_cured_by(dependency, &script, "--write @/target");
        assert!(host.exists("@/target/debug/app"));
    });
}
