//! Tests the reading of HTTP/1, and that other protocols pass.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{assert_held_to_its_end, assert_passes, assert_refused, outcome};
use crate::fuzzing::inspect;
use crate::inspect::{Inspector, ProxyRewriting};
use crate::testing::seeded;

const CHUNKED: &str = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

fn get(host: &str) -> String {
    format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n")
}

#[test]
fn a_host_is_found_without_its_port_and_brackets() {
    assert_passes(get("Example.ORG.:80"), &["Example.ORG."]);
    assert_passes(get("192.0.2.1:80"), &["192.0.2.1"]);
    assert_passes(get("[2001:db8::1]"), &["2001:db8::1"]);
    assert_passes(get("[2001:db8::1]:80"), &["2001:db8::1"]);
    assert_passes(get(""), &[]);
    assert_passes("GET / HTTP/1.0\r\n\r\n", &[]);
}

#[test]
fn every_host_that_a_server_could_take_is_found() {
    for request in [
        "GET / HTTP/1.1\r\nHost: a.example\r\nhOST:\tb.example \r\n\r\n",
        "GET http://a.example:80/x HTTP/1.1\r\nHost: b.example\r\n\r\n",
        "GET HTTP://a.example?x HTTP/1.1\nHost: b.example\n\n",
        "CONNECT a.example:443 HTTP/1.1\r\nHost: b.example\r\n\r\n",
    ] {
        assert_passes(request, &["a.example", "b.example"]);
    }
}

#[test]
fn a_host_that_servers_read_in_different_ways_is_refused() {
    for host in [
        "a@b.example",
        "b.example:x",
        "b.example:80:80",
        "b.example..",
        "a, b",
        "%62.example",
        "[b.example]",
    ] {
        assert_refused(get(host));
    }
    for target in [
        "http://a@b.example/",
        "http:///b.example/",
        "http:/b.example/",
    ] {
        assert_refused(format!("GET {target} HTTP/1.1\r\n\r\n"));
    }
}

#[test]
fn a_head_that_servers_read_in_different_ways_is_refused() {
    for line in [
        "GET\t/\tHTTP/1.1",
        "GET / http/1.1",
        "GET / HTTP/1.2",
        "GET http://b.example/",
    ] {
        assert_refused(format!("{line}\r\n\r\n"));
    }
    for headers in [
        "Host : b.example",
        "Host: a.example\r\n b.example",
        "A: b\rHost: b.example",
        "Content-Length: 1\r\nContent-Length: 2",
        "Content-Length: +1",
        "Content-Length: 99999999999999999999",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked, identity",
    ] {
        assert_refused(format!("POST / HTTP/1.1\r\n{headers}\r\n\r\n"));
    }
    assert_refused(CHUNKED.replace("1.1", "1.0"));
    for body in ["x\r\n", "1\na\r\n", "1\r\nab\r\n", "1;a\nb\r\n", "0\r\n\n"] {
        assert_refused(format!("{CHUNKED}{body}"));
    }
}

#[test]
fn no_byte_of_a_request_is_cleared_before_its_host_is_known() {
    let request = get("b.example");
    assert_held_to_its_end(b"", request.as_bytes());
    assert_held_to_its_end(get("a.example").as_bytes(), request.as_bytes());
}

#[test]
fn a_request_with_an_unusual_method_is_held_from_the_end_of_its_first_line() {
    assert_held_to_its_end(b"PROPFIND / HTTP/1.1\r", b"\nHost: b.example\r\n\r\n");
}

#[test]
fn nothing_that_a_server_skips_hides_a_request() {
    for start in [
        "\r\n".into(),
        "\x0b\n".into(),
        "\r".repeat(65_535),
        "\r".repeat(70_000),
        "X".repeat(140_000),
    ] {
        assert_passes(start + &get("b.example"), &["b.example"]);
    }
}

#[test]
fn a_request_cannot_fill_the_memory() {
    let long = "a".repeat(70_000);
    assert_refused(format!("GET /{long}"));
    assert_refused(format!("GET / HTTP/1.1\r\nA: {long}"));
    assert_refused(format!("GET / HTTP/1.1\r\n{}", "A: b\r\n".repeat(12_000)));
    assert_refused(format!("{CHUNKED}1;{long}"));
    assert_refused(format!("{CHUNKED}0\r\nA: {long}"));
    // A body is not held at all.
    assert_passes(
        format!("PUT / HTTP/1.1\r\nContent-Length: 9000000000\r\n\r\n{long}"),
        &[],
    );
}

#[test]
fn another_protocol_passes_without_waiting_for_more() {
    for stream in [
        "SSH-2.0-x\r\n",
        "PING",
        "hello there",
        "GET key\r\n",
        "{\"url\": \"http://a\"}\n",
        "\0\0\0\x08",
    ] {
        assert_passes(stream, &[]);
    }
    for byte in [0, b'x', 0xff] {
        assert_passes(vec![byte; 140_000], &[]);
    }
}

#[test]
fn frames_pass_after_an_upgrade_but_a_request_is_still_read() {
    let upgrade = "GET / HTTP/1.1\r\nHost: a.example\r\nUpgrade: websocket\r\n\r\n";
    let masked_hello = b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58";
    assert_passes([upgrade.as_bytes(), masked_hello].concat(), &["a.example"]);
    // The server may have declined.
    assert_passes(
        format!("{upgrade}{}", get("b.example")),
        &["a.example", "b.example"],
    );
}

fn rewritten(request: &str) -> Option<String> {
    let inspector = Inspector::for_proxy(ProxyRewriting {
        host: "a.example".into(),
        authorization: "Proxy-Authorization: ours\r\n".into(),
    });
    let (_, bytes) = inspect(inspector, request.as_bytes().chunks(3))?;
    Some(String::from_utf8(bytes).unwrap())
}

#[test]
fn a_proxy_gets_one_request_which_names_the_allowed_host_and_has_our_credentials() {
    let request = "PUT http://b.example/x HTTP/1.1\r\nproxy-authorization: its\r\nContent-Length: 2\r\n\r\nhi\r\n";
    let expected = "PUT http://a.example/x HTTP/1.1\r\nProxy-Authorization: ours\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi";
    assert_eq!(rewritten(&request.repeat(2)), Some(expected.into()));
}

#[test]
fn a_proxy_gets_no_tunnel_no_trace_and_no_other_protocol() {
    for line in [
        "CONNECT a.example:22 HTTP/1.1",
        "trace / HTTP/1.1",
        "PRI * HTTP/2.0",
        "SSH-2.0-x",
    ] {
        assert_eq!(rewritten(&format!("{line}\r\n\r\n")), None, "{line}");
    }
}

/// Makes a request and its host. Its body looks like a request, and must not be taken for one.
fn any_request() -> impl Strategy<Value = (String, String)> {
    let method = select(&["POST", "PUT", "REPORT"][..]);
    (method, "[a-z]{1,8}", 0..3_usize, any::<bool>()).prop_map(
        |(method, host, parts, is_chunked)| {
            let part = get("body.example");
            let rest = if is_chunked {
                let chunks = format!("{:x};a=b\r\n{part}\r\n", part.len()).repeat(parts);
                format!("Transfer-Encoding: Chunked\r\n\r\n{chunks}0\r\nDigest: x\r\n\r\n")
            } else {
                format!(
                    "Content-Length: {}\r\n\r\n{}",
                    part.len() * parts,
                    part.repeat(parts)
                )
            };
            (
                format!("{method} / HTTP/1.1\r\nHost: {host}\r\n{rest}"),
                host,
            )
        },
    )
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn pipelined_requests_give_their_hosts_wherever_they_are_split(
        requests in vec(any_request(), 1..5),
        cut: Index,
    ) {
        let (stream, hosts): (String, Vec<String>) = requests.into_iter().unzip();
        let (front, back) = stream.as_bytes().split_at(cut.index(stream.len()));
        let expected = Some((hosts, stream.clone().into_bytes()));
        prop_assert_eq!(&inspect(Inspector::default(), [front, back]), &expected);
        prop_assert_eq!(outcome(stream.as_bytes()), expected);
    }
}
