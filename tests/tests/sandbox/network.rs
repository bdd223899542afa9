//! Checks that the host's network and sockets are out of reach. Every listener here is the test's
//! own.

use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use boundary_tests::Exited;

use crate::fake_host::*;
use crate::kernel_probes;

#[test]
fn the_loopback_is_private_and_up_unless_the_hosts_is_asked_for() {
    with_fake_host(|host| {
        host.assert_allowed("", "serve-tcp serve-unix:/tmp/socket serve-unix:socket");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let connect = format!("tcp:{}", listener.local_addr().unwrap().port());
        host.assert_denied("", &connect);
        host.assert_denied("--net none", &connect);
        host.assert_allowed("--net host", &connect);
    });
}

#[test]
fn low_ports_and_ping_need_no_capability_on_the_private_loopback() {
    with_fake_host(|host| {
        host.assert_allowed("", "listen:80 ping-socket");
        // Under this limit the network is created without a second thread.
        host.assert_allowed("--pids 1000", "listen:80 ping-socket");
    });
}

#[test]
fn the_hosts_unix_sockets_are_out_of_reach_unless_named() {
    with_fake_host(|host| {
        let name = host.ctx.folder().display().to_string();
        let _listeners = [
            UnixListener::bind(host.expand("@/socket")).unwrap(),
            UnixListener::bind(host.ctx.path("socket")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        host.assert_denied("", &format!("unix:@/socket unix:socket abstract:{name}"));
        host.assert_denied("--net host", "unix:@/socket");
        host.assert_allowed("--write @/socket", "unix:@/socket");
    });
}

#[test]
fn a_socket_bound_later_is_refused_if_the_kernel_can_and_warned_of_if_not() {
    with_fake_host(|host| {
        let script = host.expand(
            ": >app.ready; until [ -e go ]; do sleep 0.01; done; fixture attempt unix:@/late",
        );
        let run = host
            .sh("--sandbox --report report.json", &script)
            .start_until_ready(&["app"]);
        let _listener = UnixListener::bind(host.expand("@/late")).unwrap();
        host.create_files("go");
        let outcome = run.finish();
        let first_missing_layer = &host.sandbox_report()["missing"][0]["layer"];
        if kernel_probes::can_block_unix_sockets() {
            assert!(outcome.stdout.contains(" refused"), "{}", outcome.stdout);
            assert_eq!(outcome.stderr, "");
            assert_ne!(first_missing_layer, "unix_sockets");
        } else {
            assert!(outcome.stdout.contains(" ok "), "{}", outcome.stdout);
            assert_eq!(outcome.stderr, SOCKET_WARNING);
            assert_eq!(first_missing_layer, "unix_sockets");
        }
    });
}

#[test]
fn another_boundary_takes_no_command_from_inside() {
    with_fake_host(|host| {
        let other = host
            .command("boundary run --state @/other -- fixture app")
            .start_until_ready(&["app"]);
        let exec_in_other = |options: &str| {
            let words = format!("{options} -- boundary exec --state @/other -- true");
            host.run(&words).start().await_exit()
        };
        assert_eq!(exec_in_other(""), Exited(0));
        assert_eq!(exec_in_other("--sandbox"), Exited(125));
        other.stop();
    });
}
