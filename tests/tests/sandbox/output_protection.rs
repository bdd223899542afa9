//! Checks that the command cannot alter the report, the event log or the state folder, even where
//! they lie in its writable folder.

use boundary_tests::*;

use crate::fake_host::*;

#[test]
fn the_event_log_cannot_be_changed_or_moved() {
    with_fake_host(|host| {
        host.mkdir("out");
        let actions = "write:out/events rename:out/events rename:out remove:out/events";
        host.attempt("--sandbox --events out/events", actions)
            .all_fail();
        assert_eq!(
            Event::parse_log(&host.read("out/events"))
                .last()
                .unwrap()
                .event,
            "layer_exited"
        );
        host.attempt("--events out/events", actions).all_succeed();

        let _reader = host.ctx.fifo("fifo");
        host.assert_denied("--events fifo", "write:fifo");
    });
}

#[test]
fn the_report_replaces_whatever_the_command_left() {
    with_fake_host(|host| {
        host.create_files("@/victim");
        let forgeries = [
            "echo {} >out/report",
            "ln -s @/victim out/report",
            "mkdir out/report",
            "chmod 500 out",
            "mv out gone && mkdir out && echo {} >out/report",
        ];
        for forgery in forgeries {
            host.command("rm -rf out").output();
            host.mkdir("out");
            let script = host.expand(&format!("{forgery} || :; exit 7"));
            assert_eq!(
                host.sh("--sandbox --report out/report", &script)
                    .finish()
                    .ending,
                Exited(7),
                "{forgery}"
            );
            assert_eq!(
                host.ctx.report_in("out/report").exit_code,
                Some(7),
                "{forgery}"
            );
            host.command("chmod 755 out").output();
        }
        assert_eq!(host.read("@/victim"), "host");
    });
}

#[test]
fn the_state_folder_is_hidden() {
    with_fake_host(|host| {
        let actions = "read:state/events.jsonl write:state/new rename:state";
        host.attempt("--sandbox --state state", actions).all_fail();
        host.attempt("--state state", actions).all_succeed();
    });
}
