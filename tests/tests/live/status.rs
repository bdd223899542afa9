//! Tests what `status` and `list` print, as text and as JSON.

use boundary_tests::*;
use serde_json::{Value, json};

#[test]
fn status_shows_commands_and_jobs_with_their_trees() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let ended = ctx.start_job("", "exit 4");
        ctx.await_job(ended);
        let job = ctx.start_job("", "fixture --name child app & wait");
        let client = ctx.exec("fixture app").start_until_ready(&["app", "child"]);

        let status = ctx.status();
        assert_eq!(
            (&status["live"], &status["stopping"]),
            (&json!(true), &json!(false))
        );
        assert_eq!(status["containment"], ctx.setting.containment.name());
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
            ctx.exec(&format!("cat /proc/{}/comm", child["pid"]))
                .output(),
            "fixture\n"
        );

        let text = ctx.client("status", "").output();
        for part in [
            format!("({}), 1 command, 1 job\n", ctx.setting.containment.name()),
            format!("\njob {job}, for "),
            format!(
                "\n└─ {} sh -c 'fixture --name child app & wait'",
                shell["pid"]
            ),
            format!("\n   └─ {} fixture --name child app", child["pid"]),
            format!("\njob {ended} ended after "),
        ] {
            assert!(text.contains(&part), "{part:?} is not in:\n{text}");
        }
        boundary.signal(libc::SIGTERM);
        client.finish_client();
        boundary.finish();
    });
}

#[test]
fn status_exits_3_before_a_boundary_starts_and_after_it_ends() {
    everywhere(|ctx| {
        assert_eq!(
            (
                ctx.client("status", "").finish_client().ending,
                ctx.exists("state")
            ),
            (Exited(3), false)
        );
        assert_eq!(ctx.status()["live"], false);
        ctx.hold("").stop();
        let reply = ctx.client("status", "").finish_client();
        assert_eq!(reply.ending, Exited(3));
        assert!(
            reply.stdout.contains("not live; ended after") && reply.stdout.contains("signal"),
            "{reply:?}"
        );
        assert_eq!(ctx.status()["report"]["cause"], "signal");
    });
}

#[test]
fn a_command_line_is_text_in_json_and_harmless_at_a_terminal() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.start_job("", "sleep 999 # \x1b[2J\"é\n:");
        assert_eq!(
            ctx.status()["jobs"][0]["command"],
            "sh -c 'sleep 999 # \x1b[2J\"é\n:'"
        );
        let text = ctx.client("status", "").output();
        assert!(text.contains("[2J") && !text.contains('\x1b'), "{text:?}");
        boundary.stop();
    });
}

#[test]
fn names_are_folders_in_the_runtime_directory_and_list_shows_them() {
    everywhere(|ctx| {
        let named = |words: &str| {
            ctx.unwrapped(&format!("boundary {words}"))
                .env("XDG_RUNTIME_DIR", ctx.folder())
        };
        assert_eq!(
            (named("list").output(), named("list --json").output()),
            (String::new(), "[]\n".into())
        );
        let [one, two] = ["one", "two"].map(|name| {
            let boundary = ctx
                .hold_command(&format!("--name {name}"))
                .env("XDG_RUNTIME_DIR", ctx.folder())
                .start();
            await_that(name, || {
                named(&format!("status --name {name}"))
                    .finish_client()
                    .ending
                    == Exited(0)
            });
            boundary
        });
        named("stop --name one").output();
        one.finish_client().success();
        assert_eq!(named("exec --name two echo hello").output(), "hello\n");
        assert!(ctx.exists("boundary/one/report.json"));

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
