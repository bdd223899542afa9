//! Checks the variables that tools need, and the files that they name. Nothing here connects.

use crate::fake_host::*;

const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\n";
const KEY: &str = "-----BEGIN PRIVATE KEY-----\n";

#[test]
fn certificate_authorities_show_without_the_keys_beside_them() {
    with_fake_host(|host| {
        host.write("@/home/ca.pem", CERTIFICATE);
        host.write("@/home/certs/site.pem", CERTIFICATE);
        host.write("@/home/certs/site.key", KEY);
        host.symlink("@/home/certs/1234abcd.0", "site.pem");
        let found = host
            .sh("--sandbox", "cat $NODE_EXTRA_CA_CERTS $SSL_CERT_DIR/*")
            .env("NODE_EXTRA_CA_CERTS", host.expand("@/home/ca.pem"))
            .env("SSL_CERT_DIR", host.expand("@/home/certs"))
            .succeeds();
        assert_eq!(found, CERTIFICATE.repeat(3));
    });
}

#[test]
fn a_named_file_that_may_be_private_stays_hidden_with_a_warning() {
    with_fake_host(|host| {
        host.write("@/home/both.pem", &format!("{CERTIFICATE}{KEY}"));
        host.create_files("@/home/code/module.py");
        for (name, path) in [
            ("SSL_CERT_FILE", "@/home/both.pem"),
            ("PYTHONPATH", "@/home/code"),
        ] {
            let path = host.expand(path);
            let outcome = host
                .sh("--sandbox", "ls ~")
                .env(name, &path)
                .finish_client();
            assert_eq!(outcome.stdout, "");
            assert!(
                outcome.stderr.contains(&format!("add --read {path:?}")),
                "{}",
                outcome.stderr
            );
        }
    });
}

#[test]
fn build_settings_libraries_and_the_time_zone_carry_over() {
    with_fake_host(|host| {
        host.write("@/home/zone", "TZif");
        host.create_files("@/home/sdk/include/header");
        let found = host
            .sh(
                "--sandbox",
                "echo $CFLAGS $LC_PAPER; cat ${TZ#:} $CPATH/header",
            )
            .env("CFLAGS", "-O1")
            .env("LC_PAPER", "C")
            .env("TZ", host.expand(":@/home/zone"))
            .env("CPATH", host.expand("@/home/sdk/include"))
            .succeeds();
        assert_eq!(found, "-O1 C\nTZifhost");
    });
}

#[test]
fn a_proxy_is_passed_on_the_hosts_network_and_without_its_login() {
    with_fake_host(|host| {
        let run = |options, value: &str| {
            let launch = host.sh(options, "echo $https_proxy");
            launch.env("https_proxy", value).finish_client()
        };
        for (value, inside) in [
            ("http://example.org:8", "http://example.org:8"),
            ("http://me:p@s/s@example.org:8", "http://example.org:8"),
            ("me:p://s@example.org:8", "example.org:8"),
        ] {
            assert_eq!(run("--sandbox", value).stdout, "\n");
            let outcome = run("--sandbox --net host", value);
            assert_eq!(outcome.stdout.trim(), inside);
            assert_eq!(
                outcome.stderr.contains("--keep-env https_proxy"),
                value != inside
            );
            let kept = run("--sandbox --net host --keep-env https_proxy", value);
            assert_eq!(kept.stdout.trim(), value);
        }
    });
}

#[test]
fn keep_env_takes_patterns() {
    with_fake_host(|host| {
        let found = host
            .sh("--sandbox --keep-env JOB_*", "echo $JOB_A $JOB_B $MY_JOB_C")
            .env("JOB_A", "a")
            .env("JOB_B", "b")
            .env("MY_JOB_C", "c")
            .succeeds();
        assert_eq!(found, "a b\n");
        host.assert_start_refused("--sandbox --keep-env JOB_[", "not a valid pattern");
    });
}
