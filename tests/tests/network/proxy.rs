//! Checks that connections go through the host's upstream proxy, which the test plays.

use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::thread;

use boundary_tests::network::*;
use boundary_tests::*;

use crate::sandbox::*;
use crate::streams::*;

const PROXY_URL: &str = "http://user:pass%40word@example.net:3128";
/// This is `user:pass@word` in base64.
const AUTHORIZATION: &str = "Proxy-Authorization: Basic dXNlcjpwYXNzQHdvcmQ=\r\n";

fn start_behind_proxy<'ctx>(ctx: &'ctx TestContext, options: &str) -> Sandbox<'ctx> {
    let command = Sandbox::command(ctx, options)
        .env("HTTPS_PROXY", PROXY_URL)
        .env("http_proxy", PROXY_URL)
        .env("NO_PROXY", "localhost,.six.example.org");
    Sandbox::launch(ctx, command)
}

/// Expects a request for a tunnel to `target`, and sends the answer.
#[track_caller]
fn answer_tunnel_request(proxy: &Server, target: &str, answer: &str) -> TcpStream {
    let mut stream = proxy.accept();
    let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{AUTHORIZATION}\r\n");
    assert_receives(&stream, request);
    stream.write_all(answer.as_bytes()).unwrap();
    stream
}

#[test]
fn allowed_connections_are_tunnelled_by_name_even_if_the_host_cannot_look_it_up() {
    with_network(|ctx, network| {
        let proxy = network.listen(OTHER_SITE, 3128);
        let rules = "--allow-host example.org --allow-host *.example.org:22";
        let sandbox = start_behind_proxy(ctx, rules);
        for (name, port) in [("example.org", 443), ("unknown.example.org", 22)] {
            let ends = thread::scope(|scope| {
                let answer = "HTTP/1.1 200 OK\r\n\r\ngreeting";
                let target = format!("{name}:{port}");
                let proxy = &proxy;
                let outside = scope.spawn(move || answer_tunnel_request(proxy, &target, answer));
                (
                    sandbox.connect(name, port).unwrap(),
                    outside.join().unwrap(),
                )
            });
            assert_receives(&ends.0, "greeting");
            assert_joined(&ends);
        }
        assert_joined(&sandbox.open("six.example.org", &network.listen(SITE_V6, 22)));
        // The proxy itself is not among the allowed hosts.
        assert_refused(sandbox.connect_to(proxy.address()));
        assert!(!proxy.was_reached());
        assert_eq!(sandbox.stop()["allowed"][1]["host"], "unknown.example.org");
    });
}

#[test]
fn a_proxy_that_refuses_fails_the_connect_and_is_named_as_the_reason() {
    with_network(|ctx, network| {
        let proxy = network.listen(OTHER_SITE, 3128);
        let direct = network.listen(SITE, 443);
        let sandbox = start_behind_proxy(ctx, "--allow-host example.org");
        thread::scope(|scope| {
            let answer = "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n";
            scope.spawn(|| answer_tunnel_request(&proxy, "example.org:443", answer));
            assert_refused(sandbox.connect("example.org", 443));
        });
        assert!(!direct.was_reached());
        assert_eq!(denials(&sandbox.stop()), ["example.org:443 proxy"]);
    });
}

#[test]
fn plain_http_is_not_tried_again_once_the_proxy_has_refused_the_password() {
    with_network(|ctx, network| {
        let proxy = network.listen(OTHER_SITE, 3128);
        let sandbox = start_behind_proxy(ctx, "--allow-host example.org");
        for status in ["401 Unauthorized", "407 Proxy Authentication Required"] {
            let answer = format!("HTTP/1.1 {status}\r\n\r\n");
            thread::scope(|scope| {
                scope.spawn(|| answer_tunnel_request(&proxy, "example.org:80", &answer));
                assert_refused(sandbox.connect("example.org", 80));
            });
            assert!(!proxy.was_reached());
        }
        assert_eq!(denials(&sandbox.stop()), ["example.org:80 proxy"]);
    });
}

#[test]
fn plain_http_is_rewritten_for_a_proxy_that_will_not_tunnel_it() {
    with_network(|ctx, network| {
        let proxy = network.listen(OTHER_SITE, 3128);
        let sandbox = start_behind_proxy(ctx, "--allow-host example.org");
        let mut inside = thread::scope(|scope| {
            let answer = "HTTP/1.1 403 Forbidden\r\n\r\n";
            scope.spawn(|| answer_tunnel_request(&proxy, "example.org:80", answer));
            sandbox.connect("example.org", 80).unwrap()
        });
        let outside = proxy.accept();
        let request = "GET /a HTTP/1.1\r\nHost: example.org\r\nConnection: keep-alive\r\n\r\n";
        inside.write_all(request.repeat(2).as_bytes()).unwrap();
        inside.shutdown(Shutdown::Write).unwrap();
        let rewritten = format!(
            "GET http://example.org/a HTTP/1.1\r\n{AUTHORIZATION}Connection: close\r\n\
             Host: example.org\r\n\r\n"
        );
        assert_receives(&outside, rewritten);
        // Some proxies would hand a second request to the server, with the password in it.
        assert_closed(&outside);
        assert_carries(&outside, &inside, "HTTP/1.1 204 No Content\r\n\r\n");
        sandbox.stop();
    });
}

#[test]
fn the_sandbox_and_the_evidence_never_hold_the_credentials() {
    with_network(|ctx, _| {
        let script = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null";
        let outcome = ctx
            .run_sh("--sandbox --allow-host example.org", script)
            .env("HTTPS_PROXY", PROXY_URL)
            .env("all_proxy", PROXY_URL)
            .finish();
        assert!(outcome.stdout.contains("PATH="));
        let evidence = [ctx.read("report.json"), ctx.read("events.jsonl")];
        for text in evidence.iter().chain([&outcome.stdout, &outcome.stderr]) {
            assert!(!text.contains("pass%40word"), "{text}");
        }
    });
}
