//! Installs packages with pip and Cargo from indexes that the test serves.

use std::path::Path;

use boundary_tests::*;

use crate::client::*;
use crate::servers::*;

const PIP: &str = "venv/bin/pip -q --disable-pip-version-check --retries 0 --no-cache-dir";
const USE_PACKAGE: &str = "venv/bin/python -c 'import sample; print(sample.ANSWER)'";

/// Apache's listing of the folder serves as the package's page in the index.
const PUBLISH_WHEEL: &str = r"
    mkdir -p www/simple/sample sample-1.0.dist-info
    echo 'ANSWER = 42' >sample.py
    cd sample-1.0.dist-info
    printf 'Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n' >METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
    touch RECORD
    cd ..
    python3 -m zipfile -c www/simple/sample/sample-1.0-py3-none-any.whl sample.py *.dist-info";

/// As in a public registry, the files come from a second host.
const PUBLISH_CRATE: &str = r#"
    mkdir -p www/index/sa/mp sample-1.0.0/src
    printf '[package]\nname = "sample"\nversion = "1.0.0"\nedition = "2021"' >sample-1.0.0/Cargo.toml
    echo 'pub const ANSWER: u8 = 42;' >sample-1.0.0/src/lib.rs
    tar czf www/sample.crate sample-1.0.0
    echo '{"dl": "https://six.example.org/{crate}.crate"}' >www/index/config.json
    printf '{"name": "sample", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%.64s"}' \
        "$(sha256sum www/sample.crate)" >www/index/sa/mp/sample"#;

const MANIFEST: &str = "
[package]
name = 'app'
edition = '2021'
[dependencies]
sample = { version = '1', registry = 'local' }
[workspace]";

const CARGO_CONFIG: &str = "
registries.local.index = 'sparse+https://example.org/index/'
net.retry = 0";

/// Runs the test with an index that has the package `sample`, and a venv that has only pip.
fn with_python_index(test: impl FnOnce(&TestContext)) {
    with_servers(&[APACHE, "/usr/bin/python3"], |ctx, servers| {
        let probe = ctx.unwrapped("/usr/bin/python3 -m ensurepip --version");
        if probe.finish_client().ending != Exited(0) {
            return skip("python3-venv is not installed");
        }
        servers.sh(PUBLISH_WHEEL);
        servers.start_apache();
        ctx.unwrapped("/usr/bin/python3 -m venv venv").output();
        test(ctx);
    });
}

#[test]
fn pip_installs_a_package() {
    with_python_index(|ctx| {
        let install = "install --force-reinstall --index-url https://$HOST/simple sample";
        let client = Client {
            script: &format!("{PIP} {install}; {USE_PACKAGE}"),
            port: 443,
            output: "42\n",
            complaint: "No matching distribution found",
        };
        for host in HOSTS {
            client.assert_needs(ctx, host);
        }
    });
}

#[test]
fn one_live_boundary_installs_online_and_then_tests_offline() {
    with_python_index(|ctx| {
        let hold = ctx.hold_command("--sandbox --quiet --allow-host example.org");
        let mut boundary = trusting_authority(ctx, hold).start();
        ctx.await_live();
        let index = "--index-url https://example.org/simple";
        let install = format!("{PIP} install --force-reinstall {index} sample");
        ctx.exec_sh("", &install).output();

        ctx.client("net", "--revoke example.org").output();
        assert_eq!(ctx.exec_sh("", USE_PACKAGE).output(), "42\n");
        assert_fails_at_once(ctx.exec_sh("", &install), "No matching distribution found");

        boundary.signal(libc::SIGTERM);
        boundary.await_exit();
        let list = |name| evidence(ctx, "state/report.json", name);
        assert_eq!(list("allowed"), ["example.org:443"]);
        assert_eq!(list("denied"), ["example.org not_allowed"]);
    });
}

#[test]
fn cargo_builds_with_a_crate_from_a_registry_of_two_hosts() {
    with_servers(&[APACHE, "cc", env!("CARGO")], |ctx, servers| {
        servers.sh(PUBLISH_CRATE);
        servers.start_apache();
        // Cargo is at `bin/cargo` in its toolchain.
        let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap();
        ctx.import(toolchain, "toolchain");
        ctx.write("Cargo.toml", MANIFEST);
        ctx.write(".cargo/config.toml", CARGO_CONFIG);
        let program = r#"fn main() { println!("{}", sample::ANSWER) }"#;
        ctx.write("src/main.rs", program);
        let script = "PATH=$PWD/toolchain/bin:$PATH CARGO_HOME=/tmp/cargo cargo run -q";
        let cargo = |rules| sandboxed(ctx, rules, script);

        assert_fails_at_once(cargo("--net filtered"), CURL_NO_SUCH_NAME);
        assert_evidence(ctx, &[], &["example.org not_allowed"]);
        assert_fails_at_once(cargo("--allow-host example.org"), CURL_NO_SUCH_NAME);
        assert_evidence(ctx, &["example.org:443"], &["six.example.org not_allowed"]);

        let both = "--allow-host example.org --allow-host *.example.org";
        assert_eq!(cargo(both).output(), "42\n");
        assert_evidence(ctx, &["example.org:443", "six.example.org:443"], &[]);
    });
}
