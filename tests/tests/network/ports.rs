//! Checks `--publish` and `--host-port`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use boundary_tests::network::*;
use boundary_tests::*;
use serde_json::json;

use crate::sandbox::*;
use crate::streams::*;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const LOOPBACK_V6: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

#[test]
fn a_published_port_reaches_a_server_on_either_loopback() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--publish 8080:3000");
        let published = SocketAddr::new(LOOPBACK, 8080);
        for address in [LOOPBACK, LOOPBACK_V6, Ipv4Addr::UNSPECIFIED.into()] {
            let server = sandbox.listen(address, 3000);
            assert_joined(&(connect(published).unwrap(), server.accept()));
        }
        // The reset may come before the client has seen that it is connected.
        if let Ok(client) = connect(published) {
            assert_reset(&client);
        }
        assert_refused(network.world.within(|| connect((HOST, 8080).into())));
        sandbox.stop();
        assert_refused(connect(published));
    });
}

#[test]
fn a_port_published_on_the_hosts_address_is_reached_from_outside() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--publish 192.0.2.1:8080:80 --publish [::1]:8081:80");
        let server = sandbox.listen(LOOPBACK, 80);
        let client = network.world.within(|| connect((HOST, 8080).into()));
        assert_joined(&(client.unwrap(), server.accept()));
        let client = connect((LOOPBACK_V6, 8081).into());
        assert_joined(&(client.unwrap(), server.accept()));
        sandbox.stop();
    });
}

#[test]
fn a_free_port_is_chosen_and_made_known() {
    with_network(|ctx, _| {
        let sandbox = Sandbox::start(ctx, "--publish 3000");
        let published = sandbox.net("")["published"].take();
        let port = published[0]["host_port"].as_u64().unwrap() as u16;
        let expected = json!([{"address": "127.0.0.1", "host_port": port, "port": 3000}]);
        assert_eq!(published, expected);
        let server = sandbox.listen(LOOPBACK, 3000);
        assert_joined(&(connect((LOOPBACK, port).into()).unwrap(), server.accept()));
        sandbox.stop();

        // A run with no state folder cannot be asked, so it prints the port.
        let mut run = ctx.run("--sandbox --publish 3000 -- sleep 600").start();
        let announced_port = |run: &Run| {
            let stderr = run.stderr.text();
            let (_, rest) = stderr.split_once("port 3000 is published at 127.0.0.1:")?;
            rest.split_once('\n')?.0.parse::<u16>().ok()
        };
        run.await_that("the port", |run| announced_port(run).is_some());
        let inside = NetworkNamespace::of_process(processes::await_named("sleep"));
        let server = inside.within(|| Server::listen(LOOPBACK, 3000));
        let client = connect((LOOPBACK, announced_port(&run).unwrap()).into());
        assert_joined(&(client.unwrap(), server.accept()));
        run.stop();
    });
}

#[test]
fn a_taken_port_is_refused_before_the_command_starts() {
    with_network(|ctx, _| {
        let _taken = Server::listen(LOOPBACK, 8080);
        let outcome = ctx
            .run("--sandbox --publish 8081:80 --publish 8080:80 -- touch ran")
            .finish();
        assert_eq!(outcome.ending, Exited(125));
        let cause = "127.0.0.1:8080: that port is taken";
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
        assert!(!ctx.exists("ran"));
        assert_eq!(ctx.report().cause, "start_failed");
        assert_refused(connect((LOOPBACK, 8081).into()));
    });
}

#[test]
fn a_port_can_be_published_again_as_soon_as_a_run_has_returned() {
    with_network(|ctx, _| {
        ctx.repeat(10, |_| {
            let sandbox = Sandbox::start(ctx, "--publish 8080:3000");
            let server = sandbox.listen(LOOPBACK, 3000);
            let client = connect((LOOPBACK, 8080).into()).unwrap();
            // The side that closes first keeps the connection's port in TIME_WAIT.
            drop(server.accept());
            assert_closed(&client);
            drop(client);
            sandbox.stop();
        });
    });
}

#[test]
fn a_host_port_appears_on_both_loopbacks_and_no_other_does() {
    with_network(|ctx, _| {
        let model = Server::listen(LOOPBACK, 11434);
        let database = Server::listen(LOOPBACK_V6, 15432);
        let sandbox = Sandbox::start(ctx, "--host-port 11434 --host-port 5432:15432");
        for address in [LOOPBACK, LOOPBACK_V6] {
            for (port, server) in [(11434, &model), (5432, &database)] {
                let inside = sandbox.connect_to((address, port)).unwrap();
                assert_joined(&(inside, server.accept()));
            }
            assert_refused(sandbox.connect_to((address, 15432)));
        }
        let counted = json!({
            "host": "localhost", "port": 11434, "connections": 2, "bytes_sent": 6, "bytes_received": 10
        });
        assert_eq!(sandbox.stop()["allowed"][0], counted);
    });
}
