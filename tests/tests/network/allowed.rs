//! Checks that what the rules allow works as it does outside, and is counted.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use boundary_tests::network::*;
use boundary_tests::*;
use serde_json::{Value, json};

use crate::sandbox::*;
use crate::streams::*;

#[test]
fn a_static_program_reaches_names_in_both_ip_versions_and_the_evidence_shows_it() {
    with_network(|ctx, network| {
        let servers = [network.listen(SITE, 22), network.listen(SITE_V6, 22)];
        let run = ctx
            .run("--sandbox --allow-host example.org:22 --allow-host *.example.org:22 --")
            .args("fixture attempt fetch:example.org:22 fetch:six.example.org:22".split(' '))
            .args(["fetch:example.net:22", "fetch:example.net:22"])
            .start();
        for server in servers {
            server.accept().write_all(b"hello").unwrap();
        }
        let stdout = run.finish().stdout;
        let successes = "fetch:example.org:22 ok hello\nfetch:six.example.org:22 ok hello\n";
        assert!(stdout.starts_with(successes), "{stdout}");
        assert_eq!(stdout.matches("Name or service not known").count(), 2);

        let report = network_report(ctx, "report.json");
        let reached = |host| json!({"host": host, "port": 22, "connections": 1, "bytes_sent": 0, "bytes_received": 5});
        let expected = json!([reached("example.org"), reached("six.example.org")]);
        assert_eq!(report["allowed"], expected);
        assert_eq!(denials(&report), ["example.net not_allowed"]);
        // Each lookup asks for both IP versions, and the C library may ask twice.
        assert!(report["denied"][0]["count"].as_u64() >= Some(4));
        assert_eq!(report["gateway_lost"], false);

        let mut events = Vec::new();
        for line in ctx.read("events.jsonl").lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            if let (Some(kind), Some(host)) = (event["event"].as_str(), event["host"].as_str()) {
                events.push(format!("{kind} {host}"));
            }
        }
        let firsts = [
            "network_allowed example.org",
            "network_allowed six.example.org",
            "network_denied example.net",
        ];
        assert_eq!(events, firsts);
    });
}

#[test]
fn addresses_and_ranges_are_reached_on_their_ports_only() {
    with_network(|ctx, network| {
        let rules = "--allow-host 192.0.2.10:8000-8001,22 --allow-host [2001:db8::/64]:22";
        let sandbox = Sandbox::start(ctx, rules);
        for (address, port) in [(SITE, 8000), (SITE, 8001), (SITE, 22), (SITE_V6, 22)] {
            let server = network.listen(address, port);
            let inside = sandbox.connect_to((address, port)).unwrap();
            assert_eq!(inside.peer_addr().unwrap(), server.address());
            assert_joined(&(inside, server.accept()));
        }
        for (address, port) in [(SITE, 8002), (SITE, 443), (OTHER_SITE, 22), (SITE_V6, 80)] {
            let server = network.listen(address, port);
            assert_refused(sandbox.connect_to((address, port)));
            assert!(!server.was_reached());
        }
        sandbox.stop();
    });
}

#[test]
fn an_ipv6_socket_reaches_an_ipv4_host_as_java_does() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let server = network.listen(SITE, 443);
        assert_eq!(sandbox.resolve("example.org"), Ok(vec![SITE]));
        let mapped = "[::ffff:192.0.2.10]:443".parse::<std::net::SocketAddr>();
        let inside = sandbox.connect_to(mapped.unwrap()).unwrap();
        assert_joined(&(inside, server.accept()));
        sandbox.stop();
    });
}

#[test]
fn a_closed_port_fails_the_connect_and_is_no_denial() {
    with_network(|ctx, _| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        assert_refused(sandbox.connect("example.org", 443));
        let report = sandbox.stop();
        assert_eq!(report["allowed"], json!([]));
        assert_eq!(report["denied"], json!([]));
    });
}

#[test]
fn half_closes_and_resets_carry_through_each_way() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org:22,443");
        // The gateway reads what goes to the second port, and only copies what goes to the first.
        for port in [22, 443] {
            let server = network.listen(SITE, port);
            for inside_acts in [true, false] {
                let open = || {
                    let (inside, outside) = sandbox.open("example.org", &server);
                    let ends = (inside, outside);
                    assert_joined(&ends);
                    if inside_acts { ends } else { (ends.1, ends.0) }
                };
                let (actor, peer) = open();
                actor.shutdown(Shutdown::Write).unwrap();
                assert_closed(&peer);
                assert_carries(&peer, &actor, "after the half-close");
                drop(peer);
                assert_closed(&actor);

                let (actor, peer) = open();
                reset(actor);
                assert_reset(&peer);
            }
        }
        await_that("all to close", || sandbox.net("")["open_connections"] == 0);
        sandbox.stop();
    });
}

#[test]
fn large_transfers_arrive_whole_both_ways_at_once_and_are_counted() {
    const SIZE: usize = 16 << 20;
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org:22");
        let (inside, outside) = sandbox.open("example.org", &network.listen(SITE, 22));
        let transfer = |mut from: &TcpStream, mut to: &TcpStream, seed: u64, size| {
            let mut sent = vec![0; size];
            fastrand::Rng::with_seed(seed).fill(&mut sent);
            let mut received = Vec::new();
            thread::scope(|scope| {
                scope.spawn(|| to.read_to_end(&mut received).unwrap());
                from.write_all(&sent).unwrap();
                from.shutdown(Shutdown::Write).unwrap();
            });
            assert!(received == sent, "the bytes differ");
        };
        thread::scope(|scope| {
            scope.spawn(|| transfer(&inside, &outside, 1, SIZE));
            transfer(&outside, &inside, 2, SIZE + 1);
        });
        let counted = &sandbox.stop()["allowed"][0];
        assert_eq!(counted["bytes_sent"], SIZE);
        assert_eq!(counted["bytes_received"], SIZE + 1);
    });
}

#[test]
fn what_a_command_wrote_just_before_it_exited_is_delivered() {
    with_network(|ctx, network| {
        let server = network.listen(SITE, 22);
        ctx.repeat(20, |_| {
            let run = ctx
                .run("--sandbox --allow-host example.org:22 -- fixture attempt send:example.org:22")
                .start();
            let received = io::copy(&mut server.accept(), &mut io::sink());
            assert_eq!(received.unwrap(), 1 << 20);
            assert_eq!(run.finish().ending, Exited(0));
        });
    });
}

#[test]
fn urgent_data_does_not_stall_a_connection() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org:23");
        let ends = sandbox.open("example.org", &network.listen(SITE, 23));
        for (from, to) in [(&ends.0, &ends.1), (&ends.1, &ends.0)] {
            assert_carries(from, to, "before");
            rustix::net::send(from, b"!", rustix::net::SendFlags::OOB).unwrap();
            assert_carries(from, to, "after");
        }
        sandbox.stop();
    });
}
