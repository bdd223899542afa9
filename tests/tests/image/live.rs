//! Checks live boundaries in an image, and that every stop reaches the processes of other users.

use boundary_tests::*;

use crate::host::*;

/// This runs as `app`, ignores TERM, and leaves its session.
const STUBBORN: &str = r#"su app -c 'trap "" TERM; setsid sleep 100 & echo ready; exec sleep 100'"#;

#[test]
fn commands_share_the_root_and_each_has_its_own_user() {
    as_each(EVERYONE, |host| {
        host.import_task([]);
        let boundary = host.hold("--image task");
        host.check(
            r#"
            run() { user=$1; shift; ok exec --state ~/state ${user:+--user $user} -- sh -ec "$1"; }
            run '' 'echo late:x:77:78::/late:/bin/sh >>/etc/passwd; id -u'; printed 0
            if [ $IDS = range ]; then app='1000 1001 50' late=77; else app='0 0' late=0; fi
            run app 'id -u; id -G | sed "s/ 65534//g"; echo $HOME'; printed "$app /home/app"
            run late 'id -u; echo $HOME'; printed "$late /late"
            refused daemon exec --state ~/state --user daemon -- sh
            ok exec --state ~/state --user app --tty -- sh -ec 'echo shown >$(tty)'; said shown
            "#,
        );
        boundary.stop();
    });
}

#[test]
fn a_stop_reaches_other_users_with_its_signal_and_then_with_kill() {
    as_each(EVERYONE, |host| {
        host.import_task([]);
        // The child says when it is ready, because one that starts after the signal would miss it.
        let polite =
            r#"su app -c 'trap "echo stopping; exit 3" TERM; (echo ready; exec sleep 100) & wait'"#;
        for (grace, script, output, ending) in [
            ("1h", polite, "ready\nstopping\n", Exited(3)),
            ("10ms", STUBBORN, "ready\n", Killed(libc::SIGKILL)),
        ] {
            let run = format!("boundary run --quiet --image task --grace {grace} -- sh -c");
            let mut run = host.command(&run).args([format!("exec {script}")]).start();
            run.await_that("the command", |run| run.stdout.text() == "ready\n");
            let outcome = run.stop();
            assert_eq!((outcome.ending, &*outcome.stdout), (ending, output));
        }
    });
}

#[test]
fn a_run_that_is_stopped_in_its_set_up_leaves_no_claim_and_the_next_removes_a_torn_one() {
    check(
        &[Identity::Root],
        r#"
        claims=~/.cache/boundary/images/claims
        # The time is up at the first check. Only a set-up that takes 100 ms more is cut short.
        exits 124 boundary run --image task --mount .:/work --timeout 0.000001 -- sh -c :
        grep -q 'during set-up' ~/said || same "$(ls $claims)" ''
        mkdir -p $claims; : >$claims/1-2-3.live
        ok run --quiet --image task --mount .:/work -- sh -c :
        same "$(ls $claims)" ''
        "#,
    );
}

#[test]
fn an_image_runs_when_boundary_is_a_containers_first_process() {
    check(
        &[Identity::Root],
        r#"
        exits 0 unshare --pid --fork --mount-proc boundary run --quiet --image task --mount .:/work -- \
            sh -ec 'touch /work/file; chown app /work/file; su app -c "id -u"'
        printed 1000; all_mine .
        "#,
    );
}

#[test]
fn timeouts_end_the_processes_of_other_users() {
    as_each(&[Identity::WithRange], |host| {
        host.import_task([]);
        let limit = format!("--timeout {} --grace 10ms", time_to_start());
        let boundary = host.hold("--image task");
        let exec = host.command(&format!("boundary exec --state ../state {limit} -- sh -c"));
        let run = host.command(&format!("boundary run --image task {limit} -- sh -c"));
        for started in [exec, run].map(|launch| launch.args([STUBBORN]).start()) {
            let outcome = started.finish_client();
            assert_eq!((outcome.ending, &*outcome.stdout), (Exited(124), "ready\n"));
        }
        host.check("ok exec --state ~/state -- sh -c 'ps -o user'; not_said app");
        boundary.stop();
    });
}
