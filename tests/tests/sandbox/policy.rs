//! `--policy FILE`.

use crate::host::*;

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
fn it_has_the_flags_meaning_however_it_was_saved() {
    on_a_host(|host| {
        host.make("@/conf/out/file @/conf/secret @/home/data/file");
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
fn a_flag_wins_over_it() {
    on_a_host(|host| {
        host.write("policy.toml", "net = 'host'\nsandbox = 'strict'\n");
        let has_network = |options: &str| {
            host.run(&format!(
                "--policy policy.toml --sandbox=default --report report.json {options} true"
            ))
            .succeeds();
            host.sandbox_report()["layers"]
                .as_array()
                .unwrap()
                .contains(&"network".into())
        };
        assert!(!has_network("") && has_network("--net none"));
    });
}

#[test]
fn a_fault_is_named_with_its_line() {
    on_a_host(|host| {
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
            ("net = 'all'", "`none` or `host`"),
            ("version = 2", "version 1"),
            ("write = ['missing']", "missing"),
        ] {
            host.write("policy.toml", text);
            host.rejects("--policy policy.toml", culprit);
        }
        host.rejects("--policy absent.toml", "absent.toml");
    });
}

#[test]
fn the_command_cannot_edit_it_for_its_next_run() {
    on_a_host(|host| {
        host.write("conf/policy.toml", "");
        host.refuses(
            "--policy conf/policy.toml",
            "write:conf/policy.toml rename:conf/policy.toml rename:conf",
        );
    });
}
