//! The network, and the host's sockets. Every listener here is the test's own.

use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::host::*;

#[test]
fn the_loopback_is_private_and_up_unless_the_hosts_is_asked_for() {
    on_a_host(|host| {
        host.allows("", "serve-tcp serve-unix:/tmp/socket serve-unix:socket");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let connect = format!("tcp:{}", listener.local_addr().unwrap().port());
        host.refuses("", &connect);
        host.refuses("--net none", &connect);
        host.allows("--net host", &connect);
    });
}

#[test]
fn the_hosts_unix_sockets_are_out_of_reach_unless_named() {
    on_a_host(|host| {
        let name = host.ctx.folder().display().to_string();
        let _listeners = [
            UnixListener::bind(host.expand("@/socket")).unwrap(),
            UnixListener::bind(host.ctx.path("socket")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        host.refuses("", &format!("unix:@/socket unix:socket abstract:{name}"));
        host.refuses("--net host", "unix:@/socket");
        host.allows("--write @/socket", "unix:@/socket");
    });
}

#[test]
fn a_socket_that_is_bound_later_is_refused_or_else_there_was_a_warning() {
    on_a_host(|host| {
        let script = host.expand(
            ": >app.ready; until [ -e go ]; do sleep 0.01; done; fixture attempt unix:@/late",
        );
        let run = host
            .sh("--sandbox --report report.json", &script)
            .start_until_ready(&["app"]);
        let _listener = UnixListener::bind(host.expand("@/late")).unwrap();
        host.make("go");
        let outcome = run.finish();
        let is_reachable = outcome.stdout.contains(" ok ");
        assert_eq!(
            outcome.stderr,
            if is_reachable { SOCKET_WARNING } else { "" }
        );
        assert_eq!(
            host.sandbox_report()["missing"][0]["layer"] == "unix_sockets",
            is_reachable
        );
    });
}

#[test]
fn another_boundary_takes_no_command_from_inside() {
    on_a_host(|host| {
        let other = host
            .command("boundary run --state @/other -- fixture app")
            .start_until_ready(&["app"]);
        let statuses = ["", "--sandbox"].map(|options| {
            let mut run = host
                .run(&format!(
                    "{options} -- boundary exec --state @/other -- true"
                ))
                .start();
            run.await_exit()
        });
        assert_eq!(
            statuses,
            [boundary_tests::Exited(0), boundary_tests::Exited(125)]
        );
        other.stop();
    });
}
