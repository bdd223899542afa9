//! Floods the gateway with connections, names and refusals. Its memory and its logs stay bounded.

use std::io::Write;

use boundary_tests::network::*;
use boundary_tests::*;
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use procfs::process::Process;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::sandbox::*;
use crate::streams::*;

/// The report and the event log name this many destinations, and as many refusals.
const LISTED: u64 = 100;

/// Returns how much memory the gateway has allocated and used, in KiB.
fn gateway_memory() -> u64 {
    let gateway = Process::new(processes::await_named(GATEWAY)).unwrap();
    gateway.status().unwrap().rssanon.unwrap()
}

/// Lets the test hold this many files, and returns whether it may.
fn raise_file_limit(needed: u64) -> bool {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
    maximum.is_none_or(|maximum| maximum >= needed)
}

#[test]
fn four_thousand_connections_are_served_at_once_and_one_past_the_limit_is_refused() {
    const LIMIT: usize = 4096;
    with_network(|ctx, network| {
        if !raise_file_limit(3 * LIMIT as u64) {
            return skip("the hard limit on open files is too low");
        }
        let sandbox = Sandbox::start(ctx, "--allow-host 192.0.2.10:22");
        let server = network.listen(SITE, 22);
        let before = gateway_memory();
        let mut connections = Vec::new();
        for _ in 0..LIMIT {
            let inside = sandbox.connect_to(server.address()).unwrap();
            connections.push((inside, server.accept()));
        }
        assert_refused(sandbox.connect_to(server.address()));
        connections.iter().for_each(assert_joined);
        let growth = gateway_memory() - before;
        assert!(growth < 32 << 10, "{growth} KiB");

        drop(connections);
        await_that("all to close", || sandbox.net("")["open_connections"] == 0);
        let inside = sandbox.connect_to(server.address()).unwrap();
        assert_joined(&(inside, server.accept()));
        let report = sandbox.stop();
        assert_eq!(report["allowed"][0]["connections"], LIMIT + 1);
        assert_eq!(denials(&report), ["192.0.2.10:22 limit"]);
    });
}

#[test]
fn readers_that_stall_leave_little_in_the_gateways_memory() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host 192.0.2.10:22");
        // Small buffers keep the kernel's share of the stalled data small.
        let server = network.listen(SITE, 22);
        rustix::net::sockopt::set_socket_recv_buffer_size(&server.0, 4096).unwrap();
        let before = gateway_memory();
        let mut connections = Vec::new();
        for _ in 0..200 {
            let mut inside = sandbox.connect_to(server.address()).unwrap();
            inside.write_all(&vec![0; 512 << 10]).unwrap();
            connections.push((inside, server.accept()));
        }
        sandbox.net("");
        let growth = gateway_memory() - before;
        assert!(growth < 32 << 10, "{growth} KiB");
        sandbox.stop();
    });
}

#[test]
fn requests_that_never_end_leave_little_in_the_gateways_memory() {
    const CONNECTIONS: u64 = 1200;
    with_network(|ctx, network| {
        if !raise_file_limit(3 * CONNECTIONS) {
            return skip("the hard limit on open files is too low");
        }
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let server = network.listen(SITE, 80);
        sandbox.resolve("example.org").unwrap();
        let open = || {
            let inside = sandbox.connect_to(server.address()).unwrap();
            (inside, server.accept())
        };
        let unfinished = format!("GET /{} HTTP/1.1\r\n", "a".repeat(60_000));
        let before = gateway_memory();
        let mut connections = Vec::new();
        for _ in 0..CONNECTIONS {
            let (mut inside, outside) = open();
            // The write fails if the gateway has reset the connection already.
            let _ = inside.write_all(unfinished.as_bytes());
            connections.push((inside, outside));
        }
        let (inside, outside) = open();
        assert_carries(&inside, &outside, "GET / HTTP/1.1\r\n\r\n");
        let growth = gateway_memory() - before;
        assert!(growth < 56 << 10, "{growth} KiB");

        drop(connections);
        sandbox.net("--revoke example.org");
        sandbox.net("--allow-host example.org");
        let (mut inside, outside) = open();
        inside.write_all(unfinished.as_bytes()).unwrap();
        // An answer from the gateway's one thread means that it has read the first part.
        sandbox.resolve("localhost").unwrap();
        inside.write_all(b"\r\n").unwrap();
        assert_receives(&outside, unfinished + "\r\n");
        assert_eq!(denials(&sandbox.stop()), ["example.org:80 limit"]);
    });
}

#[test]
fn refusals_beyond_the_list_are_only_counted() {
    let each_kind = if is_emulated() { 200 } else { 3000 };
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "");
        let socket = sandbox.name_socket();
        let before = gateway_memory();
        for number in 1..=each_kind {
            let request = question(&format!("{number}.example.org"), RecordType::A);
            let code = ask(&socket, &request).metadata.response_code;
            assert_eq!(code, ResponseCode::NXDomain);
            assert_refused(sandbox.connect_to((SITE, number)));
        }
        let growth = gateway_memory() - before;
        assert!(growth < 1 << 10, "{growth} KiB");
        let report = sandbox.stop();
        assert_eq!(denials(&report).len() as u64, LISTED);
        let unlisted = 2 * u64::from(each_kind) - LISTED;
        assert_eq!(report["unlisted_denials"], unlisted);
        let events = ctx.read("state/events.jsonl");
        assert_eq!(events.matches("network_denied").count() as u64, LISTED);
        assert!(network.name_server.requests().is_empty());
    });
}

#[test]
fn a_flood_of_lookups_at_a_silent_server_is_cut_off_at_the_limit() {
    const MAX_REQUESTS: usize = 4096;
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host *.example.org");
        network.name_server.set_silent(true);
        let (flood, probe) = (sandbox.name_socket(), sandbox.name_socket());
        let before = gateway_memory();
        let mut answer = ResponseCode::NoError;
        let mut sent = 0;
        while answer == ResponseCode::NoError {
            assert!(sent < 20 * MAX_REQUESTS, "the limit was never reached");
            for _ in 0..64 {
                sent += 1;
                let request = question(&format!("{sent}.example.org"), RecordType::A);
                flood.send(&request.to_vec().unwrap()).unwrap();
            }
            let request = question("localhost", RecordType::A);
            answer = ask(&probe, &request).metadata.response_code;
        }
        assert_eq!(answer, ResponseCode::ServFail);
        assert!(sent >= MAX_REQUESTS);
        let growth = gateway_memory() - before;
        assert!(growth < 32 << 10, "{growth} KiB");

        network.name_server.set_silent(false);
        await_that("lookups to work again", || {
            sandbox.resolve("six.example.org") == Ok(vec![SITE_V6])
        });
        assert!(denials(&sandbox.stop())[0].ends_with(" limit"));
    });
}

#[test]
fn garbage_sent_to_the_name_server_does_not_stop_it() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let socket = sandbox.name_socket();
        let mut random = fastrand::Rng::with_seed(1);
        let valid = question("example.net", RecordType::A).to_vec().unwrap();
        for round in 0..1000 {
            let mut request = valid.clone();
            for _ in 0..3 {
                request[random.usize(..valid.len())] = random.u8(..);
            }
            request.resize(random.usize(..2 * valid.len()), random.u8(..));
            socket.send(&request).unwrap();
            if round % 50 == 0 {
                assert_eq!(sandbox.resolve("example.org"), Ok(vec![SITE]));
            }
        }
        assert_eq!(sandbox.stop()["gateway_lost"], false);
        assert_eq!(network.name_server.names_asked(), ["example.org"]);
    });
}
