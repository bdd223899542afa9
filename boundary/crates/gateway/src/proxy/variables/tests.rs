//! Tests the reading of the proxy variables. No test here sends anything anywhere.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;

use super::*;
use crate::testing::{destination, name, seeded};

fn read(variables: &[(&str, &str)]) -> Result<Proxies, SyntaxError> {
    Proxies::from_variables(|wanted| {
        let (_, value) = variables.iter().find(|(name, _)| *name == wanted)?;
        Some((*value).to_owned())
    })
}

fn proxy(value: &str) -> Proxy {
    read(&[("HTTPS_PROXY", value)]).unwrap().https.unwrap()
}

/// Returns the host of the proxy for a.example.org at this address and port, or `direct`.
fn route(variables: &[(&str, &str)], address: &str, port: u16) -> String {
    let proxies = read(variables).unwrap();
    let proxy = proxies.choose(&destination(&["a.example.org"], address, port));
    proxy.map_or("direct".into(), |proxy| proxy.host.clone())
}

#[test]
fn a_proxy_is_read_with_or_without_its_scheme() {
    for (value, host, port) in [
        ("http://Proxy.example.org:3128/", "proxy.example.org", 3128),
        (" proxy:3128\n", "proxy", 3128),
        ("HTTP://192.0.2.1", "192.0.2.1", 80),
        ("[2001:db8::1]:3128", "2001:db8::1", 3128),
    ] {
        let proxy = proxy(value);
        assert_eq!(
            (&*proxy.host, proxy.port, &*proxy.authorization),
            (host, port, "")
        );
    }
}

#[test]
fn each_port_takes_its_own_variable() {
    let routes = |variables, address| [80, 443, 22].map(|port| route(variables, address, port));
    let both = [("HTTP_PROXY", "plain"), ("HTTPS_PROXY", "secure")];
    assert_eq!(routes(&both, "192.0.2.1"), ["plain", "secure", "secure"]);
    assert_eq!(
        routes(&both[1..], "192.0.2.1"),
        ["direct", "secure", "secure"]
    );
    assert_eq!(routes(&both[1..], ""), ["secure"; 3]);
    assert_eq!(routes(&[], "192.0.2.1"), ["direct"; 3]);
    let mixed = [
        ("https_proxy", "lower"),
        ("HTTPS_PROXY", "upper"),
        ("http_proxy", " "),
        ("ALL_PROXY", "all"),
    ];
    assert_eq!(routes(&mixed, "192.0.2.1"), ["all", "lower", "lower"]);
}

#[test]
fn an_address_that_the_proxy_would_take_for_its_own_goes_direct() {
    for address in ["127.0.0.1", "::1", "0.0.0.0", "169.254.0.1", "fe80::1"] {
        assert_eq!(
            route(&[("ALL_PROXY", "proxy")], address, 443),
            "direct",
            "{address}"
        );
    }
}

#[test]
fn no_proxy_is_read_in_its_usual_forms() {
    let route_with =
        |list, address| route(&[("ALL_PROXY", "proxy"), ("NO_PROXY", list)], address, 443);
    let matching = "*|a.example.org|Example.ORG.|.example.org|*.example.org|example.org:443|192.0.2.1|\
                    192.0.2.7/24|192.0.2.1:443|<local>, ,example.org|x\texample.org";
    for list in matching.split('|') {
        assert_eq!(route_with(list, "192.0.2.1"), "direct", "{list}");
    }
    for list in [
        "2001:db8::1",
        "[2001:db8::1]",
        "[2001:db8::1]:443",
        "2001:db8::/32",
    ] {
        assert_eq!(route_with(list, "2001:db8::1"), "direct", "{list}");
    }
    for list in "|,|.|ample.org|b.a.example.org|example.org:80|192.0.2.10|::/0".split('|') {
        assert_eq!(route_with(list, "192.0.2.1"), "proxy", "{list}");
    }
}

#[test]
fn a_name_that_is_excepted_on_one_port_may_still_be_carried() {
    let may_carry = |list| {
        read(&[("ALL_PROXY", "proxy"), ("no_proxy", list)])
            .unwrap()
            .may_carry(&name("example.org"))
    };
    assert!(may_carry("example.org:80"));
    assert!(!may_carry("example.org"));
}

#[test]
fn credentials_are_encoded_as_in_rfc_7617() {
    assert_eq!(
        proxy("http://Aladdin:open%20sesame@proxy").authorization,
        "Proxy-Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==\r\n"
    );
}

#[test]
fn a_password_need_not_be_escaped() {
    let (plain, escaped) = (proxy("me:12/@#?@proxy"), proxy("me:12%2F%40%23%3F@proxy"));
    assert_eq!(plain.host, "proxy");
    assert_eq!(plain.authorization, escaped.authorization);
}

#[test]
fn an_error_names_the_variable_and_the_cure_but_not_the_credentials() {
    for (value, cure) in [
        ("socks5://alice:secret@proxy", "begins with http://"),
        ("https://alice:secret@proxy", "begins with http://"),
        ("http://alice:secret@proxy:99999", "write it like"),
        ("http://alice:secret@", "write it like"),
        ("http://alice:secret", "write it like"),
        ("http://alice:secret@Bücher", "write it like"),
    ] {
        let error = read(&[("HTTPS_PROXY", value)]).err().unwrap().to_string();
        assert!(
            error.starts_with("HTTPS_PROXY") && error.contains(cure),
            "{error}"
        );
        assert!(
            !error.contains("alice") && !error.contains("secret"),
            "{error}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_escaped_password_reaches_the_proxy_unchanged(password in "(?s).{0,20}") {
        let escaped = utf8_percent_encode(&password, NON_ALPHANUMERIC);
        let header = proxy(&format!("me%40work:{escaped}@proxy")).authorization;
        let sent = STANDARD.decode(header.split_whitespace().last().unwrap()).unwrap();
        prop_assert_eq!(sent, format!("me@work:{password}").into_bytes());
    }
}
