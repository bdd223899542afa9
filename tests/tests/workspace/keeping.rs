//! Checks what a workspace keeps from one run to the next, and what still reaches the host.

use boundary_tests::*;
use rustix::mount::mount_bind;

use crate::project::*;

#[test]
fn the_folder_the_home_tmp_and_overlays_are_kept_and_the_host_is_untouched() {
    check(
        r#"mkdir ~/data ~/.cargo; echo host >file; echo host >~/.cargo/old; echo secret >~/.cargo/credentials
        OPTIONS="--overlay $HOME/data"
        places='file ~/note /tmp/t /var/tmp/v ~/data/d ~/.cargo/new'
        inside "for path in $places; do echo kept >\$path; done; echo x >/dev/shm/s"
        inside "cat $places ~/.cargo/old; ls /dev/shm; cat ~/.cargo/credentials 2>/dev/null || :"
        same "$(echo $(cat ~/said))" 'kept kept kept kept kept kept host'
        holds file host; absent ~/note /var/tmp/v ~/data/d ~/.cargo/new
        ws diff --stat; said ' file '; said '../data/d'; said '2 files changed'
        ws apply; holds ~/data/d kept; absent ~/note ~/.cargo/new
        inside 'cat ~/note ~/.cargo/new'"#,
    );
}

#[test]
fn an_unchanged_file_shows_what_the_host_has_now_and_write_reaches_the_host() {
    check(
        r#"mkdir out; echo old >file; OPTIONS='--write out'
        inside 'cat file; echo real >out/result; mkdir new; echo 1 >new/ours'
        holds out/result real
        echo new >file; mkdir new; echo 2 >new/theirs; next_tick
        inside 'cat file new/*'; same "$(echo $(cat ~/said))" 'new 1 2'
        ws diff --stat; said '1 file changed'"#,
    );
}

#[test]
fn a_run_in_a_subfolder_or_above_goes_on_from_the_same_changes() {
    check(
        r#"mkdir -p a/b; cd a; inside 'echo 1 >one'
        cd b; inside 'cat ../one >two'
        cd ../..; inside 'cat a/b/two >three'
        ws apply; holds a/one 1; holds a/b/two 1; holds three 1"#,
    );
}

#[test]
fn a_hidden_path_stays_hidden_and_is_no_change() {
    check(
        r#"mkdir a; echo secret >a/key; OPTIONS='--hide a/key'
        inside 'cat a/key; fixture edit rename a b'; not_said secret; said failed
        ws diff; said_nothing"#,
    );
}

#[test]
fn a_workspace_may_be_a_folder_inside_the_one_that_it_keeps() {
    check(
        r#"W=./store; echo host >file
        inside 'echo 1 >file; ls -A store; ! rm -r store 2>/dev/null'; said_nothing
        ws snapshot first; inside 'echo 2 >>file'
        ws diff --stat; said '1 file changed'
        ws apply; same "$(echo $(cat file))" '1 2'
        ws remove; absent store"#,
    );
}

#[test]
fn a_tree_with_mounts_below_it_is_kept_whole() {
    with_project(Storage::Memory, |project| {
        project.mount_tmpfs("deep/volume", "mode=755");
        project.check(
            "mkdir src; for name in top src/a deep/b deep/volume/c bound ~/other; do echo host >$name; done",
        );
        mount_bind(project.path("../other"), project.path("bound")).unwrap();
        project.check(
            r#"next_tick
            inside 'for name in top src/a deep/b deep/volume/c; do echo new >>$name; done
                mkdir made; cat bound >made/copy; ! echo 2>/dev/null >bound'
            holds deep/volume/c host; ws snapshot first
            inside 'rm deep/b; cat top src/a deep/volume/c'
            same "$(echo $(cat ~/said))" 'host new host new host new'
            ws diff --stat; said 'deep/b => made/copy'; said '4 files changed'
            ws apply; absent deep/b; holds made/copy host
            same "$(echo $(cat top src/a deep/volume/c; ls -A deep/volume))" 'host new host new host new c'
            ws diff; said_nothing"#,
        );
    });
}

#[test]
fn work_goes_on_after_the_launcher_is_killed() {
    with_project(Storage::Memory, |project| {
        project.check("echo host >file; echo host >other; next_tick");
        let script = "echo ours >file; echo ours >other; echo ready; exec sleep 1000";
        let mut run = project
            .command("boundary run --quiet --workspace try -- sh -c")
            .args([script])
            .start();
        run.await_that("the command to be ready", |run| {
            run.stdout.text() == "ready\n"
        });
        run.kill();
        project.check(
            "echo theirs >other; inside 'cat file'; said ours; conflict other
            ws apply file; holds file ours",
        );
    });
}

#[test]
fn no_sandbox_sees_the_stored_workspaces() {
    check(
        r#"export XDG_STATE_HOME=$PWD/state; cd ..; mkdir other; cd other
        inside 'echo private >file'; cd ../project
        saying boundary run --quiet --sandbox -- find state; not_said try; said state/boundary/workspaces"#,
    );
}

#[test]
fn a_command_of_another_user_keeps_its_files_and_renames_its_folders() {
    with_project(Storage::Memory, |project| {
        if project.ctx.setting.user == User::Root {
            project.check(
                r#"mkdir ours roots; touch ours/a roots/a; chown -R 65534:65534 . ours; chown -R 0:0 roots
                chmod 755 ~; next_tick; OPTIONS='--user 65534:65534'
                inside 'fixture edit rename ours moved rename roots/a a; echo 1 >~/note'
                same "$(echo $(cut -c1-6 ~/said))" 'ok failed'
                ws snapshot first; inside 'cat ~/note >copy'
                ws apply; same "$(echo $(stat -c %u moved moved/a copy))" '65534 65534 65534'"#,
            );
        }
    });
}

#[test]
fn a_touched_file_keeps_its_time_until_the_host_changes_it() {
    check(
        r#"echo 1 >file; touch -t 200102030405 file; next_tick; inside 'touch file'
        inside 'stat -c %Y file'; [ "$(cat ~/said)" -gt "$(stat -c %Y file)" ]
        echo 2 >file; inside 'cat file'; holds ~/said 2"#,
    );
}

#[test]
fn writes_that_bypass_the_workspace_and_a_second_project_get_a_warning() {
    check(
        r#"inside true; mkdir ~/other; cd ~/other; inside 'touch x'; said 'and now keeps'
        ws diff; said 'outside the first folder'
        OPTIONS='--write .'; inside 'touch y'; said 'reach the host and not the workspace'; ls y"#,
    );
}
