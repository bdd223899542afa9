//! Checks that an image's other users leave no file of theirs on the host.

use boundary_tests::*;

use crate::host::*;
use crate::layer::Layer;

/// This gives the standard output to `app`.
const TAKE_STDOUT: &str = "chown app:staff /proc/self/fd/1";

#[test]
fn all_that_is_left_in_a_writable_folder_or_file_is_the_callers() {
    check(
        EVERYONE,
        r#"
        mkdir data written; touch data/old single
        OPTIONS="--mount data:/data --mount single:/single --write written"
        inside "cd /data; mkdir closed; touch closed/file group $PWD/written/file; ln -s /etc link; mkfifo fifo
            chown -hR app:staff . /single $PWD/written; chown 0 group
            chmod 0 closed"
        chmod 700 data/closed; all_mine .; test -e data/closed/file

        chmod 777 data; rm -r data/*
        inside 'su app -c "touch /data/by-su"'; all_mine .
        OPTIONS='--mount data:/data --user app'; inside 'touch /data/by-option'; all_mine .
        same $(count data) 2
        "#,
    );
}

#[test]
fn a_tree_deeper_than_any_path_is_given_back_too() {
    check(
        WITH_OTHER_USERS,
        r#"
        OPTIONS='--mount .:/work'
        inside 'cd /work; half=$(seq -s / 600); mkdir -p a/$half b/$half
            touch b/$half/file; chown app b/$half/file; mv b a/$half'
        all_mine .; same $(find . -name file | wc -l) 1
        "#,
    );
}

#[test]
fn a_redirected_file_is_given_back() {
    let script = format!(
        r#"
        boundary run --quiet --image task -- sh -ec '{TAKE_STDOUT}; stat -Lc %u /proc/self/fd/1' >out
        holds out 1000; all_mine out
        touch in; OPTIONS=; inside 'chown app /proc/self/fd/0' <in; all_mine in
        mkfifo fifo; inside 'chown app /proc/self/fd/0' <>fifo; all_mine fifo
        "#
    );
    check(WITH_OTHER_USERS, &script);
}

#[test]
fn a_report_that_replaces_an_older_one_is_the_callers() {
    as_each(EVERYONE, |host| {
        host.import_task([&Layer::new().link("top", "/")]);
        let boundary = host.hold("--image task");
        host.check(
            r#"
            echo old | tee run exec failed >/dev/null
            ok run --image task --report run -- sh -c :
            ok exec --state ~/state --report exec -- sh -c :
            refused /top run --image task --report failed --mount ~/task.tar:/top -- sh
            all_mine .; same "$(grep -l cause * | xargs)" 'exec failed run'
            "#,
        );
        boundary.stop();
    });
}

#[test]
fn a_live_boundary_keeps_its_owners_until_it_ends_too() {
    check(
        WITH_OTHER_USERS,
        r#"
        mkdir shared; mkfifo ready go
        OPTIONS='--mount .:/w'
        inside 'touch /w/early; chown app /w/early; echo >/w/ready; read _ </w/go' &
        read _ <ready
        ok hold --image task --mount shared:/w --state ~/state --detach
        in_live() { boundary exec --state ~/state -- sh -ec "$1"; }
        in_live 'touch /w/db; chown app /w/db'
        echo >go; wait $!
        all_mine early; same $(in_live 'stat -c %U /w/db') app
        ok stop --state ~/state; all_mine .
        "#,
    );
}

/// Under sudo, the file that root is asked to replace is someone else's.
#[test]
fn a_report_that_root_replaces_keeps_its_owner() {
    as_each(&[Identity::Root], |host| {
        host.import_task([]);
        let boundary = host.hold("--image task");
        host.check(
            r#"
            touch run exec; chown 1000:1001 run exec
            ok run --image task --report run -- sh -c :
            ok exec --state ~/state --report exec -- sh -c :
            same "$(stat -c %u:%g run exec | xargs)" '1000:1001 1000:1001'
            same "$(grep -l cause * | xargs)" 'exec run'
            "#,
        );
        boundary.stop();
    });
}

#[test]
fn the_evidence_is_written_in_a_folder_that_another_user_has_closed() {
    check(
        WITH_OTHER_USERS,
        r#"
        mkdir sub; OPTIONS='--mount .:/work --report sub/report --events sub/events'
        inside 'chown app:app /work; chmod 700 /work'; printed ''
        all_mine .; grep -q exited sub/report
        "#,
    );
}

#[test]
fn everything_is_given_back_by_the_time_that_stop_returns() {
    as_each(WITH_OTHER_USERS, |host| {
        host.import_task([]);
        let boundary = host.hold("--image task --mount .:/work");
        host.check(
            r#"
            ok exec --state ~/state -- sh -ec 'cd /work; seq 3000 | xargs touch; chown -R app .'
            ok stop --state ~/state; all_mine .
            "#,
        );
        boundary.finish();
    });
}

#[test]
fn a_folder_that_is_passed_as_a_descriptor_is_refused() {
    check(
        WITH_OTHER_USERS,
        r#"
        echo text >file; OPTIONS='--keep-fd 5'; prints 'cat <&5' text 5<file
        refused 'descriptor 5' run --image task --keep-fd 5 -- sh 5<.
        "#,
    );
}

#[test]
fn a_killed_launcher_leaves_nothing_of_another_users() {
    as_each(WITH_OTHER_USERS, |host| {
        host.import_task([]);
        let script =
            format!("{TAKE_STDOUT}; cd /work; touch file; chown app file; touch ready; sleep 100");
        let run = host.command("boundary run --image task --mount .:/work -- sh -ec");
        let run = run.args([script]).redirect(">home/out").start();
        host.ctx.await_file("home/project/ready");
        host.check(r#"same "$(find file ~/out -uid "$(id -u)")" ''"#);
        run.kill();
        host.check("all_mine . ~/out");
    });
}

#[test]
fn what_exec_leaves_is_given_back_even_if_its_client_is_killed() {
    as_each(WITH_OTHER_USERS, |host| {
        host.import_task([]);
        let boundary = host.hold("--image task --mount .:/work");
        host.check(&format!(
            r#"
            chmod 777 .
            boundary exec --state ~/state -- sh -ec '{TAKE_STDOUT}' >~/out; all_mine ~/out
            ok exec --state ~/state --user app -- sh -ec 'touch /work/file'
            "#
        ));
        let script = format!("{TAKE_STDOUT}; touch /work/ready; sleep 100");
        let client = host.command("boundary exec --state ../state -- sh -ec");
        let mut client = client.args([script]).redirect(">home/killed").start();
        host.ctx.await_file("home/project/ready");
        client.signal(libc::SIGKILL);
        assert_eq!(client.await_exit(), Killed(libc::SIGKILL));
        boundary.stop();
        host.check("all_mine . ~/killed");
    });
}
