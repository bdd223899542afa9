//! `status` and `list`, for people and for programs.

use boundary_tests::*;
use serde_json::{Value, json};

#[test]
fn status_shows_commands_and_jobs_with_their_trees() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        let ended = lab.start_job("", "exit 4");
        lab.await_job(ended);
        let job = lab.start_job("", "fixture --name child app & wait");
        let client = lab.exec("fixture app").start_until_ready(&["app", "child"]);

        let status = lab.status();
        assert_eq!(
            (&status["live"], &status["stopping"]),
            (&json!(true), &json!(false))
        );
        assert_eq!(status["containment"], lab.setting.containment.name());
        assert_eq!(status["commands"][0]["command"], "fixture app");
        assert_eq!(status["ended_jobs"][0]["report"]["exit_code"], 4);
        let [shell, child] = &status["jobs"][0]["processes"].as_array().unwrap()[..] else {
            panic!("{status}")
        };
        assert_eq!(
            (&shell["name"], &child["parent"]),
            (&json!("sh"), &shell["pid"])
        );
        assert_eq!(
            lab.exec(&format!("cat /proc/{}/comm", child["pid"]))
                .output(),
            "fixture\n"
        );

        let text = lab.client("status", "").output();
        for part in [
            format!("({}), 1 command, 1 job\n", lab.setting.containment.name()),
            format!("\njob {job}, for "),
            format!(
                "\n└─ {} sh -c 'fixture --name child app & wait'\n",
                shell["pid"]
            ),
            format!("\n   └─ {} fixture --name child app\n", child["pid"]),
            format!("\njob {ended} ended after "),
        ] {
            assert!(text.contains(&part), "{part:?} is not in:\n{text}");
        }
        boundary.signal(libc::SIGTERM);
        client.reply();
        boundary.finish();
    });
}

#[test]
fn status_exits_3_before_and_after() {
    everywhere(|lab| {
        assert_eq!(
            (lab.client("status", "").reply().ending, lab.exists("state")),
            (Exited(3), false)
        );
        assert_eq!(lab.status()["live"], false);
        lab.hold("").stop();
        let reply = lab.client("status", "").reply();
        assert_eq!(reply.ending, Exited(3));
        assert!(
            reply.stdout.contains("not live; ended after") && reply.stdout.contains("signal"),
            "{reply:?}"
        );
        assert_eq!(lab.status()["report"]["cause"], "signal");
    });
}

#[test]
fn a_command_line_is_text_in_json_and_harmless_at_a_terminal() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        lab.start_job("", "sleep 999 # \x1b[2J\"é\n:");
        assert_eq!(
            lab.status()["jobs"][0]["command"],
            "sh -c 'sleep 999 # \x1b[2J\"é\n:'"
        );
        assert!(!lab.client("status", "").output().contains('\x1b'));
        boundary.stop();
    });
}

#[test]
fn names_are_folders_in_the_runtime_directory_and_list_shows_them() {
    everywhere(|lab| {
        let named = |words: &str| {
            lab.unwrapped(&format!("boundary {words}"))
                .env("XDG_RUNTIME_DIR", lab.folder())
        };
        assert_eq!(
            (named("list").output(), named("list --json").output()),
            (String::new(), "[]\n".into())
        );
        let [one, two] = ["one", "two"].map(|name| {
            let boundary = lab
                .holder(&format!("--name {name}"))
                .env("XDG_RUNTIME_DIR", lab.folder())
                .start();
            await_that(name, || {
                named(&format!("status --name {name}")).reply().ending == Exited(0)
            });
            boundary
        });
        named("stop --name one").output();
        one.reply().success();
        assert_eq!(named("exec --name two echo hello").output(), "hello\n");
        assert!(lab.exists("boundary/one/report.json"));

        let list: Vec<Value> = serde_json::from_str(&named("list --json").output()).unwrap();
        let list: Vec<_> = list
            .iter()
            .map(|it| (it["name"].as_str().unwrap(), it["live"] == true))
            .collect();
        assert_eq!(list, [("one", false), ("two", true)]);
        let text = named("list").output();
        assert!(
            text.starts_with("one  not live") && text.contains("\ntwo  live for"),
            "{text}"
        );
        two.stop();
    });
}
