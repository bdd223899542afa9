//! Checks that a request on port 80 or 443 cannot name a neighbour on an allowed address.

use std::io::Write;

use boundary_tests::network::*;
use boundary_tests::*;

use crate::sandbox::*;
use crate::streams::*;

fn get(host: &str) -> String {
    format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n")
}

/// Builds an HTTP/2 frame with a request whose only header is this authority.
fn http2_request(host: &str) -> Vec<u8> {
    let length = host.len() as u8;
    let frame_header = [0, 0, length + 2, 1, 4, 0, 0, 0, 1];
    [&frame_header[..], &[1, length], host.as_bytes()].concat()
}

/// Builds a ClientHello for this server name, in TLS records that hold at most `record_size` bytes.
fn client_hello(name: &str, record_size: usize) -> Vec<u8> {
    let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let names = counted(&[&[0][..], &counted(name.as_bytes())].concat());
    let extensions = counted(&[&[0, 0][..], &counted(&names)].concat());
    let (version, random, no_session) = ([3, 3], [7; 32], [0]);
    let (ciphers, no_compression) = (counted(&[0x13, 0x01]), [1, 0]);
    let body = [
        &version[..],
        &random,
        &no_session,
        &ciphers,
        &no_compression,
        &extensions,
    ];
    let handshake = [&[1, 0][..], &counted(&body.concat())].concat();
    let mut records = Vec::new();
    for part in handshake.chunks(record_size) {
        records.extend([22, 3, 1]);
        records.extend(counted(part));
    }
    records
}

#[test]
fn a_request_for_a_neighbour_is_reset_before_any_of_it_leaves() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let (http, https) = (network.listen(SITE, 80), network.listen(SITE, 443));
        let by_url = "GET http://example.net/ HTTP/1.1\r\nHost: example.org\r\n\r\n";
        let by_header = "GET http://example.org/ HTTP/1.1\r\nHost: example.net\r\n\r\n";
        for (server, request) in [
            (&http, get("example.net").into_bytes()),
            (&http, get("EXAMPLE.net.:80").into_bytes()),
            (&http, by_url.into()),
            (&http, by_header.into()),
            (&https, client_hello("example.net", 1000)),
            (&https, client_hello("example.net", 3)),
        ] {
            let (mut inside, outside) = sandbox.open("example.org", server);
            inside.write_all(&request).unwrap();
            assert_reset(&inside);
            assert_reset(&outside);
        }
        let report = sandbox.stop();
        let expected = ["example.net:80 server_name", "example.net:443 server_name"];
        assert_eq!(denials(&report), expected);
        assert_eq!(report["allowed"], serde_json::json!([]));
    });
}

#[test]
fn a_request_for_the_allowed_name_passes_unchanged_however_it_is_spelled() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let (http, https) = (network.listen(SITE, 80), network.listen(SITE, 443));
        for (server, request) in [
            (&http, get("example.org").into_bytes()),
            (&http, get("Example.ORG.:80").into_bytes()),
            (&https, client_hello("EXAMPLE.org", 1000)),
            (&https, client_hello("example.org", 3)),
        ] {
            let (inside, outside) = sandbox.open("example.org", server);
            assert_carries(&inside, &outside, request);
            assert_carries(&outside, &inside, "the answer");
        }
        assert!(denials(&sandbox.stop()).is_empty());
    });
}

#[test]
fn a_client_hello_in_separate_packets_is_still_read() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let server = network.listen(SITE, 443);
        for name in ["example.org", "example.net"] {
            let (mut inside, outside) = sandbox.open("example.org", &server);
            let hello = client_hello(name, 1000);
            for packet in hello.chunks(hello.len() / 2 - 1) {
                // The gateway has one thread, so an answer from it means that it has had its turn
                // to read the packet before this one.
                sandbox.resolve("localhost").unwrap();
                inside.write_all(packet).unwrap();
            }
            if name == "example.org" {
                assert_receives(&outside, hello);
            } else {
                assert_reset(&outside);
            }
        }
        assert_eq!(denials(&sandbox.stop()), ["example.net:443 server_name"]);
    });
}

#[test]
fn a_later_request_on_the_same_connection_is_checked_too() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let (mut inside, outside) = sandbox.open("example.org", &network.listen(SITE, 80));
        assert_carries(&inside, &outside, get("example.org"));
        assert_carries(&outside, &inside, "HTTP/1.1 204 No Content\r\n\r\n");
        inside.write_all(get("example.net").as_bytes()).unwrap();
        assert_reset(&outside);
        assert_eq!(denials(&sandbox.stop()), ["example.net:80 server_name"]);
    });
}

#[test]
fn a_denied_name_is_refused_at_an_allowed_address() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host * --deny-host example.net");
        let server = network.listen(OTHER_SITE, 443);
        let mut inside = sandbox.connect_to(server.address()).unwrap();
        let outside = server.accept();
        inside.write_all(&client_hello("example.net", 99)).unwrap();
        assert_reset(&outside);
        let expected = ["example.net:443 denied_by_rule"];
        assert_eq!(denials(&sandbox.stop()), expected);
    });
}

#[test]
fn names_that_share_an_address_are_counted_and_revoked_apart() {
    with_network(|ctx, network| {
        const NAMES: [&str; 2] = ["example.org", "www.example.org"];
        network.name_server.set_addresses(NAMES[1], &[SITE]);
        let sandbox = Sandbox::start(ctx, "--allow-host example.org --allow-host www.example.org");
        let server = network.listen(SITE, 443);
        for name in NAMES {
            sandbox.resolve(name).unwrap();
        }
        let [first, second] = NAMES.map(|name| {
            let ends = (sandbox.connect_to((SITE, 443)).unwrap(), server.accept());
            assert_carries(&ends.0, &ends.1, client_hello(name, 1000));
            ends
        });
        let status = sandbox.net("--revoke example.org");
        assert_reset(&first.0);
        assert_carries(&second.1, &second.0, "still open");
        assert_eq!(status["allowed"][0]["host"], NAMES[0]);
        assert_eq!(status["allowed"][1]["host"], NAMES[1]);
        assert_eq!(sandbox.run.stop().ending, Exited(0));
    });
}

#[test]
fn an_http2_connection_is_counted_under_its_first_request_or_not_at_all() {
    const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    with_network(|ctx, network| {
        let names = &network.name_server;
        names.set_addresses("www.example.org", &[SITE]);
        let sandbox = Sandbox::start(ctx, "--allow-host example.org --allow-host www.example.org");
        let server = network.listen(SITE, 80);
        let [mut refused, allowed] = [(); 2].map(|()| {
            let (inside, outside) = sandbox.open("example.org", &server);
            assert_carries(&inside, &outside, PREFACE);
            assert_carries(&outside, &inside, SETTINGS);
            (inside, outside)
        });
        refused.0.write_all(&http2_request("example.net")).unwrap();
        assert_reset(&refused.1);
        let request = http2_request("www.example.org");
        assert_carries(&allowed.0, &allowed.1, &request);
        let expected = serde_json::json!([{
            "host": "www.example.org",
            "port": 80,
            "connections": 1,
            "bytes_sent": PREFACE.len() + request.len(),
            "bytes_received": SETTINGS.len(),
        }]);
        assert_eq!(sandbox.stop()["allowed"], expected);
    });
}

#[test]
fn revoking_any_host_that_a_connection_has_named_closes_it() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org --allow-host www.example.org");
        let (inside, outside) = sandbox.open("example.org", &network.listen(SITE, 80));
        // The answer to the first request is still to come.
        assert_carries(&inside, &outside, get("example.org"));
        assert_carries(&inside, &outside, get("www.example.org"));
        assert_eq!(sandbox.net("--revoke example.org")["open_connections"], 0);
        assert_reset(&inside);
        sandbox.stop();
    });
}

#[test]
fn a_connection_names_at_most_sixteen_hosts() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host *.example.org");
        let (mut inside, outside) = sandbox.open("six.example.org", &network.listen(SITE_V6, 80));
        for number in (1..=16).chain([1]) {
            assert_carries(&inside, &outside, get(&format!("{number}.example.org")));
        }
        inside.write_all(get("17.example.org").as_bytes()).unwrap();
        assert_reset(&outside);
        assert_eq!(denials(&sandbox.stop()), ["17.example.org:80 limit"]);
    });
}

#[test]
fn a_connection_that_was_not_read_is_closed_if_its_host_may_have_been_taken_away() {
    with_network(|ctx, network| {
        let names = &network.name_server;
        names.set_addresses("www.example.org", &[SITE]);
        let server = network.listen(SITE, 443);
        for change in ["--deny-host www.example.org", "--revoke *"] {
            let sandbox = Sandbox::start(ctx, "--allow-host * --allow-host example.org");
            sandbox.resolve("www.example.org").unwrap();
            let (inside, outside) = sandbox.open("example.org", &server);
            assert_carries(&inside, &outside, client_hello("www.example.org", 1000));
            let unrelated = "--deny-host example.net";
            assert_eq!(sandbox.net(unrelated)["open_connections"], 1);
            assert_eq!(sandbox.net(change)["open_connections"], 0, "{change}");
            assert_reset(&inside);
            sandbox.stop();
        }
    });
}
