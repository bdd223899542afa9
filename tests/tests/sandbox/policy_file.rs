//! Checks how `--policy FILE` is read, combined with the flags and protected.

use crate::fake_host::*;

const POLICY: &str = r#"# Paths start from this file's folder.
version = 1
write = ["out"]
read = ["~/data"]
hide = ["secret"]
keep-env = ["KEPT"]
keep-fd = [7]

[env]
SET = "by the file"
OTHER = "by the file"
"#;

#[test]
fn keys_mean_the_same_as_flags_even_with_a_bom_and_crlf() {
    with_fake_host(|host| {
        host.create_files("@/conf/out/file @/conf/secret @/home/data/file");
        let script = host.expand(
            "touch @/conf/out/new; cat ~/data/file @/conf/secret - <&7; echo $KEPT, $SET, $OTHER",
        );
        for text in [
            POLICY.into(),
            format!("\u{feff}{}", POLICY.replace('\n', "\r\n")),
        ] {
            host.write("@/conf/policy.toml", &text);
            let launch = host
                .sh("--policy @/conf/policy.toml --env OTHER=flag", &script)
                .env("KEPT", "kept");
            assert_eq!(
                launch.redirect("7</dev/null").succeeds(),
                "hostkept, by the file, flag\n"
            );
        }
    });
}

#[test]
fn a_flag_overrides_the_file() {
    with_fake_host(|host| {
        host.write("policy.toml", "net = 'host'\nsandbox = 'strict'\n");
        let namespace = "link:/proc/self/ns/net";
        let hosts = host
            .command(&format!("fixture attempt {namespace}"))
            .all_succeed();
        let common = "--policy policy.toml --sandbox=default --report report.json";
        for (flag, is_private) in [("", false), ("--net none", true)] {
            let seen = host
                .attempt(&format!("{common} {flag}"), namespace)
                .all_succeed();
            assert_eq!(seen != hosts, is_private, "{flag}");
            let report = host.sandbox_report();
            assert_eq!(report["mode"], "default");
            let layers = report["layers"].as_array().unwrap();
            assert_eq!(layers.contains(&"network".into()), is_private, "{flag}");
        }
    });
}

#[test]
fn an_error_is_reported_with_its_line() {
    with_fake_host(|host| {
        for (text, culprit) in [
            (
                "read = []\r\n\r\nwirte = []\r\n",
                r#"line 3: there is no key "wirte"; did you mean "write"?"#,
            ),
            (
                "\u{feff}keep_env = []",
                r#"line 1: there is no key "keep_env"; did you mean "keep-env"?"#,
            ),
            ("\nwrite = 'out'", "line 2"),
            ("net = 'all'", "`none`, `filtered`, `host`"),
            ("version = 2", "version 1"),
            ("write = ['missing']", "missing"),
        ] {
            host.write("policy.toml", text);
            host.assert_start_refused("--policy policy.toml", culprit);
        }
        host.assert_start_refused("--policy absent.toml", "absent.toml");
    });
}

#[test]
fn the_command_cannot_edit_the_file_for_its_next_run() {
    with_fake_host(|host| {
        host.write("conf/policy.toml", "");
        host.assert_denied(
            "--policy conf/policy.toml",
            "write:conf/policy.toml rename:conf/policy.toml rename:conf",
        );
    });
}
