//! Checks what can be done with a workspace while a boundary uses it.

use boundary_tests::stepping::Stepped;
use boundary_tests::*;

use crate::project::*;

const LIVE: &str =
    r#"live() { saying boundary exec --state ../state -- sh -ec "$1" || fail "$(cat ~/said)"; }"#;

#[test]
fn one_boundary_uses_a_workspace_at_a_time() {
    with_project(Storage::Memory, |project| {
        let boundary = project.hold();
        project.check(
            "ws list; said 'in use'; ws snapshot first
            for words in 'run --workspace try -- true' 'workspace restore try first' 'workspace remove try'; do
                exits 125 boundary $words; said 'is in use'
            done
            boundary stop --state ../state; ws list; said idle; ws restore first",
        );
        assert_eq!(boundary.finish().ending, Exited(0));
    });
}

#[test]
fn a_snapshot_is_of_one_instant_and_the_commands_run_on() {
    with_project(Storage::Memory, |project| {
        let boundary = project.hold();
        // At any instant, the first log has as many lines as the last, or one more.
        let writer = "while :; do echo >>a-log; echo >>z-log; done";
        project.check(&format!(
            r#"{LIVE}
            live 'for n in $(seq 50); do echo $n >m$n; done'
            boundary exec --state ../state --detach -- sh -c '{writer}'
            for n in 1 2 3; do
                live 'size=$(cat z-log | wc -c); until [ $(cat z-log | wc -c) -gt $size ]; do :; done'
                ws snapshot s$n; boundary workspace fork try@s$n f$n
            done
            live 'size=$(wc -c <z-log); until [ $(wc -c <z-log) -gt $size ]; do :; done'
            boundary stop --state ../state
            for W in f1 f2 f3; do
                inside 'cat m50; echo $(($(wc -c <a-log) - $(wc -c <z-log)))'
                case $(echo $(cat ~/said)) in '50 0' | '50 1') ;; *) fail "$(cat ~/said)" ;; esac
            done
            same "$(find ~/.local/state/boundary/workspaces/.layers -name m1 | xargs stat -c %i | uniq | wc -l)" 1"#
        ));
        boundary.finish();
    });
}

fn start_snapshot_and_hold_it<'a>(project: &Project<'a>) -> Stepped<'a> {
    let stepped = Stepped::start(
        project.ctx,
        project.command("boundary workspace snapshot try first"),
    );
    while stepped.next_change().unwrap() != libc::SYS_fchmod {}
    stepped
}

#[test]
fn a_command_that_starts_during_a_snapshot_cannot_tear_it() {
    with_project(Storage::Memory, |project| {
        let boundary = project.hold();
        project.check(&format!("{LIVE}; live 'echo 1 | tee a z'"));
        let snapshot = start_snapshot_and_hold_it(project);
        project.check(&format!("{LIVE}; live 'echo 2 | tee a z'"));
        assert_eq!(snapshot.finish().ending, Exited(0));
        boundary.stop();
        project.check(r#"ws restore first; inside 'cat a z'; same "$(echo $(cat ~/said))" '2 2'"#);
    });
}

#[test]
fn an_apply_notices_a_command_that_starts_during_it() {
    with_project(Storage::Memory, |project| {
        let boundary = project.hold();
        project.check(&format!("{LIVE}; live 'echo 1 | tee a z'"));
        let apply = Stepped::start(project.ctx, project.command("boundary workspace apply try"));
        while apply.next_change().unwrap() != libc::SYS_fchmod {}
        project.check(&format!("{LIVE}; next_tick; live 'echo 2 | tee a z'"));
        apply.finish().assert_refused("nothing was applied");
        project.check("absent a z");
        boundary.stop();
    });
}

#[test]
fn a_folder_that_is_half_renamed_is_neither_saved_nor_applied() {
    with_project(Storage::Memory, |project| {
        project.check("mkdir old; echo 1 | tee old/a old/z");
        let boundary = project.hold();
        let helper = processes::await_named("boundary-helper");
        let mut client = None;
        let start_rename = || {
            let rename = "boundary exec --state ../state -- mv old new";
            client = Some(project.command(rename).start());
        };
        // By the time of this call, the helper has moved the files into a temporary folder.
        let starved =
            trace::Starved::next_thread_at_call(helper, start_rename, libc::SYS_utimensat);
        // The helper finishes a rename even for a command that has gone.
        processes::signal(processes::await_named("mv"), libc::SIGKILL);
        client.unwrap().finish_client();
        project.check(
            "exits 125 boundary workspace snapshot try first; said 'is being renamed'
            exits 125 boundary workspace apply try; said 'is being renamed'",
        );
        drop(starved);
        project.check(&format!(
            r#"{LIVE}; live 'until [ -e new ]; do :; done'; ws snapshot first; ws apply
            same "$(echo $(find . -mindepth 1 | sort))" './new ./new/a ./new/z'"#
        ));
        boundary.stop();
    });
}

#[test]
fn a_stop_gets_through_a_pause_and_a_killed_snapshot_ends_it() {
    with_project(Storage::Memory, |project| {
        let boundary = project.hold();
        let start_job = |number: u32| {
            project.check(&format!(
                r#"{LIVE}
                boundary exec --state ../state --detach --grace 1000 -- sh -c 'trap "exit 7" TERM
                    echo >ready{number}; while :; do sleep 1; done'
                live 'until [ -e ready{number} ]; do :; done'"#
            ));
        };
        let is_paused = || {
            processes::all()
                .iter()
                .any(|process| process.state == 't' && process.name == "sh")
        };
        start_job(1);
        let snapshot = start_snapshot_and_hold_it(project);
        assert!(is_paused());
        snapshot.kill();
        await_that("the commands to run on", || !is_paused());

        let snapshot = start_snapshot_and_hold_it(project);
        project.check(
            r#"id=$(boundary status --state ../state --json | sed 's/.*"id":\([0-9]*\).*/\1/')
            boundary stop --state ../state --job $id; exits 7 boundary wait --state ../state --job $id"#,
        );
        assert_eq!(snapshot.finish().ending, Exited(0));
        boundary.signal(libc::SIGTERM);
        boundary.finish_without_parent();
    });
}

#[test]
fn a_write_through_a_shared_mapping_reaches_the_next_snapshot() {
    with_project(Storage::Memory, |project| {
        if !project.has("/usr/bin/python3") {
            return;
        }
        let boundary = project.hold();
        project.check(&format!(
            r#"{LIVE}
            live 'mkfifo /tmp/ask /tmp/answer; echo 0 >mapped'
            boundary exec --state ../state --detach -- python3 -c '
import mmap
file = open("mapped", "r+b"); memory = mmap.mmap(file.fileno(), 1); file.close()
while True:
    memory[:1] = open("/tmp/ask", "rb").read(1); open("/tmp/answer", "w").close()'
            for n in 1 2; do live "printf $n >/tmp/ask; cat /tmp/answer"; ws snapshot s$n; done
            boundary stop --state ../state; ws restore s2; inside 'cat mapped'; holds ~/said 2"#
        ));
        boundary.finish();
    });
}

#[test]
fn deleting_a_file_that_was_applied_while_live_is_a_change() {
    with_project(Storage::Memory, |project| {
        project.check("mkdir old; touch old/a; next_tick");
        let boundary = project.hold();
        project.check(&format!(
            r#"{LIVE}
            live 'mkdir new; echo 1 >new/a; echo 1 >new/b'; ws apply; holds new/a 1
            live 'chmod 700 old'; ws apply; live 'rm old/a'; ws apply; absent old/a
            live 'rm new/a'; ws diff --stat; said 'new/a | 1 -'
            boundary stop --state ../state; echo 2 >new/b
            inside 'cat new/*'; holds ~/said 2
            ws apply; absent new/a; holds new/b 2"#
        ));
        boundary.finish();
    });
}
