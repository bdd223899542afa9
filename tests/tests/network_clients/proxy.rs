//! Runs curl in a sandbox whose host needs tinyproxy, with a password, to reach the web.

use boundary_tests::network::OTHER_SITE;
use boundary_tests::*;

use crate::client::*;
use crate::servers::*;

const PROGRAMS: &[&str] = &[APACHE, "curl", "tinyproxy"];

fn start_proxy(servers: &Servers, more_settings: &str) {
    let settings = format!(
        "Port 3128\nListen {OTHER_SITE}\nBind {OTHER_SITE}\nBasicAuth user secret\n{more_settings}\n"
    );
    servers.write("tinyproxy.conf", &settings);
    servers.start("tinyproxy -d -c tinyproxy.conf", (OTHER_SITE, 3128));
}

/// Prepares two requests, each of which prints the address that the web server saw.
fn curl<'ctx>(ctx: &'ctx TestContext, password: &str, site: &str) -> Launch<'ctx> {
    let proxy = format!("http://user:{password}@example.net:3128");
    let script = format!(
        r"if env | grep -i _proxy; then exit 1; fi
        curl -fsS -w '%header{{client-address}}\n' {site}/page {site}/page"
    );
    sandboxed(ctx, "--allow-host example.org", &script)
        .env("HTTPS_PROXY", &proxy)
        .env("HTTP_PROXY", &proxy)
}

fn assert_only_allowed_requests_pass(ctx: &TestContext) {
    for (scheme, port) in [("https", 443), ("http", 80)] {
        let output = curl(ctx, "secret", &format!("{scheme}://example.org")).output();
        assert_eq!(output, format!("{PAGE}{OTHER_SITE}\n").repeat(2));
        assert_evidence(ctx, &[&format!("example.org:{port}")], &[]);

        let refused = curl(ctx, "secret", &format!("{scheme}://six.example.org"));
        assert_fails_at_once(refused, CURL_NO_SUCH_NAME);
        assert_evidence(ctx, &[], &["six.example.org not_allowed"]);
    }
}

#[test]
fn https_and_http_pass_a_proxy_that_tunnels_every_port() {
    with_servers(PROGRAMS, |ctx, servers| {
        servers.start_apache();
        start_proxy(servers, "");
        assert_only_allowed_requests_pass(ctx);
    });
}

#[test]
fn https_and_http_pass_a_proxy_that_tunnels_only_https() {
    with_servers(PROGRAMS, |ctx, servers| {
        servers.start_apache();
        start_proxy(servers, "ConnectPort 443");
        assert_only_allowed_requests_pass(ctx);
    });
}

#[test]
fn a_wrong_password_fails_the_client_and_the_evidence_names_the_proxy() {
    with_servers(PROGRAMS, |ctx, servers| {
        servers.start_apache();
        start_proxy(servers, "");
        for (scheme, port) in [("https", 443), ("http", 80)] {
            let refused = curl(ctx, "wrong", &format!("{scheme}://example.org"));
            assert_fails_at_once(refused, "Failed to connect");
            assert_evidence(ctx, &[], &[&format!("example.org:{port} proxy")]);
        }
    });
}
