//! Tests what people type as a rule.

use crate::rules::Rule;

#[test]
fn each_spelling_is_read_as_the_rule_that_was_meant() {
    for (typed, meant) in [
        ("Example.ORG.", "example.org"),
        (" example.org\n", "example.org"),
        ("*.Example.org.:22", "*.example.org:22"),
        ("_sip.my-host", "_sip.my-host"),
        ("xn--bcher-kva.example", "xn--bcher-kva.example"),
        ("example.org:8000-8099, 443", "example.org:443,8000-8099"),
        ("example.org:3,1,2,2-5,7", "example.org:1-5,7"),
        ("example.org:1-65535", "example.org:*"),
        ("*:*", "*:*"),
        ("192.0.2.1/32", "192.0.2.1"),
        ("192.0.2.0/24:22", "192.0.2.0/24:22"),
        ("2001:DB8:0::1", "2001:db8::1"),
        ("[2001:db8::1]", "2001:db8::1"),
        ("[2001:db8::1]:22", "[2001:db8::1]:22"),
        // Without brackets, the last number belongs to the address.
        ("2001:db8::1:22", "2001:db8::1:22"),
        ("2001:db8::/32:22", "[2001:db8::/32]:22"),
        ("::ffff:192.0.2.1", "192.0.2.1"),
        ("::ffff:192.0.2.1/128", "192.0.2.1"),
        ("[::ffff:192.0.2.0/120]:22", "192.0.2.0/24:22"),
    ] {
        let rule = typed.parse::<Rule>().map(String::from);
        assert_eq!(rule.as_deref(), Ok(meant), "{typed}");
    }
}

#[test]
fn a_common_mistake_is_answered_with_the_rule_to_write() {
    for (typed, cure) in [
        ("https://Example.org/simple/", "example.org"),
        ("https://me:secret@example.org:8443/", "example.org:8443"),
        ("http://[2001:db8::1]:8080", "[2001:db8::1]:8080"),
        ("https://*.example.org", "*.example.org"),
        ("ssh://git@example.org/a.git", "example.org:22"),
        ("postgres://db.example.org/app", "db.example.org:PORT"),
        ("git@example.org", "example.org:22"),
        ("git@example.org:team/a.git", "example.org:22"),
        ("git@example.org:2222", "example.org:2222"),
        ("example.org/", "example.org"),
        ("example.org/@scope/package", "example.org"),
        ("example.org:8080/v1", "example.org:8080"),
        ("*.example.org/*", "*.example.org"),
        ("192.0.2.1/api", "192.0.2.1"),
        ("fe80::1%eth0", "fe80::1"),
        ("https://Bücher.example", "example.org"),
    ] {
        let error = typed.parse::<Rule>().unwrap_err().to_string();
        assert!(
            error.ends_with(&format!("; write {cure}")),
            "{typed}: {error}"
        );
    }
}

#[test]
fn any_other_mistake_is_answered_with_the_form_to_use() {
    let long_label = "a".repeat(64);
    let long_name = "a.".repeat(127) + "a";
    let cases: [(&[&str], &str); 10] = [
        (
            &["", " ", ":443", "a..org", "*.", "a b!", &long_label],
            "like example.org",
        ),
        (&[&long_name], "at most 253"),
        (
            &[
                "*example.org",
                ".example.org",
                "a.*.org",
                "*.*.org",
                "192.0.2.*",
            ],
            "*.example.org",
        ),
        (
            &[
                "a.org:0",
                "a.org:",
                "a.org:65536",
                "a.org:90-80",
                "a.org:ssh",
                "a.org:80,",
            ],
            "1 to 65535",
        ),
        (
            &[
                "a.org,b.org",
                "a.org b.org",
                "a.org:22, b.org:22",
                "a.org:80,b.org",
            ],
            "a rule for each",
        ),
        (
            &[
                "2001:db8::1:*",
                "2001:db8::1:65535",
                "[2001:db8::1",
                "[2001:db8::1]22",
                "[2001:db8::]/32",
            ],
            "[2001:db8::1]:22",
        ),
        (
            &["443", "192.0.2", "192.0.2.256", "192.0.02.1", "0xc0000201"],
            "like 192.0.2.1",
        ),
        (&["192.0.2.0/33", "192.0.2/24"], "like 192.0.2.0/24"),
        (
            &["192.0.2.7/24"],
            "192.0.2.0/24 for the whole range, or 192.0.2.7 for",
        ),
        (&["Bücher.example", "“example.org”"], "xn--"),
    ];
    for (mistakes, cure) in cases {
        for typed in mistakes {
            let error = typed.parse::<Rule>().unwrap_err().to_string();
            assert!(error.contains(cure), "{typed}: {error}");
        }
    }
}

#[test]
fn rules_for_the_loopback_are_recognised() {
    let is_loopback = |text: &str| text.parse::<Rule>().unwrap().is_loopback();
    for rule in ["localhost:3000", "*.localhost", "127.0.0.0/8", "::1"] {
        assert!(is_loopback(rule), "{rule}");
    }
    for rule in ["*", "localhost.example.org", "0.0.0.0/0"] {
        assert!(!is_loopback(rule), "{rule}");
    }
}
