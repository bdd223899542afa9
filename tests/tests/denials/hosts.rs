//! Checks the flags for names, addresses and ports, between test hosts that have no route out.

use std::net::Ipv4Addr;

use boundary_tests::network::{SITE, Server, TestNetwork};

use crate::fake_host::*;

/// Returns a script that fails unless it can connect. It leaves the connection unanswered.
fn connect(destination: &str) -> String {
    format!("exec bash -c 'exec 3<>/dev/tcp/{destination}'")
}

#[test]
fn the_flag_names_one_host_and_its_port() {
    with_fake_host(|host| {
        let network = TestNetwork::enter(host.ctx);
        let _site = network.listen(SITE, 8080);
        let _local = Server::listen(Ipv4Addr::LOCALHOST.into(), 3000);
        let with_url = format!(
            ": http://example.org:8080/; {}",
            connect("example.org/8080")
        );
        for (options, script, flags) in [
            ("", with_url, "--allow-host example.org:8080"),
            (
                "--allow-host example.org",
                connect("example.org/8080"),
                "--allow-host example.org:8080",
            ),
            (
                "",
                connect("192.0.2.10/8080"),
                "--allow-host 192.0.2.10:8080",
            ),
            ("", connect("127.0.0.1/3000"), "--host-port 3000"),
        ] {
            host.assert_cured_by(options, &script, flags);
        }
    });
}

/// The fake host has a mount in `/etc`, so an ordinary user's filtered network would lack a layer.
#[test]
fn a_sandbox_that_is_not_of_the_default_mode_gets_no_filtered_network() {
    with_fake_host(|host| {
        for mode in ["strict", "best-effort"] {
            let run = |option| {
                let words = format!("--sandbox={mode} {option} --report report.json -- true");
                host.run(&words).finish().ending
            };
            assert_eq!(run(""), run("--explain"));
            assert!(host.read("report.json").contains(r#""network":null"#));
        }
    });
}

#[test]
fn a_refused_host_is_listed_and_is_never_reached() {
    with_fake_host(|host| {
        let network = TestNetwork::enter(host.ctx);
        let site = network.listen(SITE, 8080);
        for (options, destination, denied, flags) in [
            (
                "",
                "example.org/8080",
                "host example.org",
                "--allow-host example.org",
            ),
            (
                "--deny-host example.org",
                "example.org/8080",
                "host example.org",
                "",
            ),
            ("--net none", "192.0.2.10/8080", "host 192.0.2.10:8080", ""),
        ] {
            let run = host.explain(options, &connect(destination));
            assert_eq!((run.denied, run.flags), (vec![denied.into()], flags.into()));
        }
        // Nothing listens on this port of the host either.
        assert!(
            host.explain("", &connect("127.0.0.1/3000"))
                .denied
                .is_empty()
        );
        assert!(!site.was_reached());
        assert!(network.name_server.names_asked().is_empty());
    });
}
