//! Runs curl, Node, Java and a websocket client against web servers.

use boundary_tests::network::{OTHER_SITE, SITE, SITE_V6};

use crate::client::*;
use crate::servers::*;

const SCHEMES: [(&str, u16); 2] = [("https", 443), ("http", 80)];

#[test]
fn curl_reuses_a_connection_in_each_version_of_http() {
    with_servers(&[APACHE, "curl"], |ctx, servers| {
        servers.start_apache();
        for (flag, scheme, port, version) in [
            ("--http1.1", "https", 443, "1.1"),
            ("--http2", "https", 443, "2"),
            ("--http1.1", "http", 80, "1.1"),
        ] {
            let url = format!("{scheme}://$HOST/page");
            let details = r"-w '%{http_version} %{num_connects}\n'";
            let client = Client {
                script: &format!("curl -fsS {flag} {details} {url} {url}"),
                port,
                output: &format!("{PAGE}{version} 1\n{PAGE}{version} 0\n"),
                complaint: CURL_NO_SUCH_NAME,
            };
            for host in HOSTS {
                client.assert_needs(ctx, host);
            }
        }
    });
}

// Debian 12's curl often fails to reuse an upgraded connection, even outside a sandbox.
#[test]
fn curl_upgrades_a_plain_connection_to_http2() {
    with_servers(&[APACHE, "curl"], |ctx, servers| {
        servers.start_apache();
        let client = Client {
            script: "curl -fsS --http2 -w '%{http_version}' http://$HOST/page",
            port: 80,
            output: &format!("{PAGE}2"),
            complaint: CURL_NO_SUCH_NAME,
        };
        client.assert_needs(ctx, "example.org");
    });
}

#[test]
fn curl_downloads_a_large_file_in_http2_with_and_without_tls() {
    with_servers(&[APACHE, "curl"], |ctx, servers| {
        servers.start_apache();
        servers.sh("head -c 16M /dev/urandom >www/large; cksum <www/large >sum");
        for (scheme, port) in SCHEMES {
            let curl = r"curl -fsS --http2-prior-knowledge -w '%{http_version}\n' -o large";
            let client = Client {
                script: &format!("{curl} {scheme}://$HOST/large; cksum <large"),
                port,
                output: &format!("2\n{}", servers.read("sum")),
                complaint: CURL_NO_SUCH_NAME,
            };
            client.assert_needs(ctx, "example.org");
        }
    });
}

#[test]
fn curl_is_refused_another_site_of_an_allowed_server() {
    with_servers(&[APACHE, "curl"], |ctx, servers| {
        servers.start_apache();
        for (flag, scheme, port) in [
            ("--http2", "https", 443),
            ("--http1.1", "http", 80),
            ("--http2-prior-knowledge", "http", 80),
        ] {
            let url = format!("{scheme}://www.example.org/page");
            let script = format!("curl -fsS {flag} --connect-to ::example.org: {url}");
            let both = "--allow-host example.org --allow-host www.example.org";
            assert_eq!(sandboxed(ctx, both, &script).output(), PAGE);

            assert_fails_at_once(
                sandboxed(ctx, "--allow-host example.org", &script),
                "reset by peer",
            );
            let refusal = format!("www.example.org:{port} server_name");
            assert_evidence(ctx, &[], &[&refusal]);
        }
    });
}

#[test]
fn curl_tries_the_next_address_when_one_is_down() {
    with_servers(&["curl", "/usr/bin/python3"], |ctx, servers| {
        let name_server = &servers.network.name_server;
        name_server.set_addresses("example.org", &[SITE_V6, SITE, OTHER_SITE]);
        servers.write("page", PAGE);
        let server = format!("python3 -m http.server --bind {OTHER_SITE} 80");
        servers.start(&server, (OTHER_SITE, 80));
        let client = Client {
            script: "curl -fsS http://$HOST/page",
            port: 80,
            output: PAGE,
            complaint: CURL_NO_SUCH_NAME,
        };
        client.assert_needs(ctx, "example.org");
    });
}

#[test]
fn node_fetches_many_pages_at_once() {
    with_servers(&[APACHE, "node"], |ctx, servers| {
        servers.start_apache();
        ctx.write("fetch.mjs", include_str!("files/fetch.mjs"));
        for (scheme, port) in SCHEMES {
            let client = Client {
                script: &format!("node --no-warnings fetch.mjs {scheme}://$HOST/page 10"),
                port,
                output: &PAGE.repeat(10),
                complaint: "ENOTFOUND",
            };
            for host in HOSTS {
                client.assert_needs(ctx, host);
            }
        }
    });
}

#[test]
fn java_fetches_in_http2_with_tls_and_in_http1_without() {
    with_servers(&[APACHE, "java", "javac", "keytool"], |ctx, servers| {
        servers.start_apache();
        ctx.write("Fetch.java", include_str!("files/Fetch.java"));
        let prepare = format!(
            "javac Fetch.java
            keytool -importcert -noprompt -file {AUTHORITY} -keystore trusted -storepass password 2>&1"
        );
        sandboxed(ctx, "", &prepare).output();
        let java =
            "java -Djavax.net.ssl.trustStore=trusted -Djavax.net.ssl.trustStorePassword=password";
        // Java asks for an upgrade on plain connections. If Apache grants it, Java 17 often fails,
        // even outside a sandbox.
        for (scheme, host, port, version) in [
            ("https", "example.org", 443, "HTTP_2"),
            ("http", "six.example.org", 80, "HTTP_1_1"),
        ] {
            let client = Client {
                script: &format!("{java} Fetch {scheme}://$HOST/no-upgrade"),
                port,
                output: &format!("{version} {PAGE}").repeat(2),
                complaint: "UnresolvedAddressException",
            };
            client.assert_needs(ctx, host);
        }
    });
}

#[test]
fn a_websocket_carries_messages_both_ways() {
    const LIBRARY: &str = "/usr/lib/python3/dist-packages/websockets/__init__.py";
    with_servers(&[LIBRARY], |ctx, servers| {
        servers.write("server.py", include_str!("files/websocket_server.py"));
        servers.start("python3 server.py", (SITE, 443));
        ctx.write("client.py", include_str!("files/websocket_client.py"));
        for (scheme, port) in [("wss", 443), ("ws", 80)] {
            let client = Client {
                script: &format!("/usr/bin/python3 client.py {scheme}://$HOST/"),
                port,
                output: "welcome\nechoed 5\nechoed 500000\nclosed 1000\n",
                complaint: NO_SUCH_NAME,
            };
            for host in HOSTS {
                client.assert_needs(ctx, host);
            }
        }
    });
}
