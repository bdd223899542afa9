//! Checks that a folder of the host can be renamed in a workspace, as it can outside.

use boundary_tests::*;

use crate::project::*;

#[test]
fn a_renamed_folder_keeps_its_modes_times_links_and_open_files() {
    check(
        r#"mkdir -p a/closed/deep a/empty; echo 1 >a/closed/deep/file; ln -s nowhere a/link; echo 1 >a/log
        touch -t 200102030405 a/closed/deep/file a/closed a; chmod 555 a/closed; chmod 750 a
        describe='find . | sort | xargs stat -c "%n %a %F"; stat -c %Y . closed closed/deep/file'
        before=$(cd a; eval "$describe"); next_tick
        inside "exec 3>>a/log; fixture edit rename a/ $PWD/b; echo 2 >&3; cat b/log; ls -A"
        same "$(echo $(cat ~/said))" 'ok 1 2 b'
        inside "cd b; $describe"; holds ~/said "$before""#,
    );
}

#[test]
fn a_folder_of_a_snapshot_the_home_or_a_toolchain_can_be_renamed() {
    check(
        r#"mkdir -p ~/.cargo/old; touch ~/.cargo/old/x
        inside 'mkdir a ~/a /tmp/a; touch a/x ~/a/x /tmp/a/x'; ws snapshot first
        inside 'fixture edit rename a b rename ~/a ~/b rename /tmp/a /tmp/b rename ~/.cargo/old ~/.cargo/b
            ls b/x ~/b/x /tmp/b/x ~/.cargo/b/x'
        not_said failed"#,
    );
}

#[test]
fn a_rename_that_must_fail_gives_the_kernels_own_error() {
    check(
        r#"mkdir -p a full/x out/d closed/d; touch a/x file; chmod 555 closed; OPTIONS='--write out'
        inside 'fixture edit rename a full rename a a/b rename a file rename a out/a rename a/. b \
            rename closed/d d rename out/d out/e rename ../project/a /usr/a; ls a/x'
        same "$(echo $(sed 's/.*error \(.*\))/\1/' ~/said))" '39 22 20 18 16 13 ok 18 a/x'
        ws diff; said_nothing; chmod 755 closed"#,
    );
}

#[test]
fn the_helper_is_out_of_sight_is_resumed_and_ends_with_the_run() {
    with_project(Storage::Memory, |project| {
        project.check("mkdir a; touch a/x");
        let boundary = project.hold();
        processes::signal(processes::await_named("boundary-helper"), libc::SIGSTOP);
        project.check(
            "saying boundary exec --state ../state -- sh -c 'fixture edit rename a b; cat /proc/[0-9]*/comm'
            said ok; said boundary-init; not_said boundary-helper",
        );
        assert_eq!(boundary.stop().ending, Exited(0));
    });
}
