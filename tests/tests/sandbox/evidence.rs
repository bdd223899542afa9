//! The command cannot alter the evidence, even where that lies in its writable folder.

use boundary_tests::*;

use crate::host::*;

#[test]
fn the_event_log_cannot_be_changed_or_moved() {
    on_a_host(|host| {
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
        host.refuses("--events fifo", "write:fifo");
    });
}

#[test]
fn the_report_replaces_whatever_the_command_left() {
    on_a_host(|host| {
        host.make("@/victim");
        let forgeries = [
            "echo {} >out/report",
            "ln -s @/victim out/report",
            "mkdir out/report",
            "chmod 500 out",
        ];
        for forgery in forgeries
            .into_iter()
            .chain(["mv out gone && mkdir out && echo {} >out/report"])
        {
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
    on_a_host(|host| {
        let actions = "read:state/events.jsonl write:state/new rename:state";
        host.attempt("--sandbox --state state", actions).all_fail();
        host.attempt("--state state", actions).all_succeed();
    });
}
