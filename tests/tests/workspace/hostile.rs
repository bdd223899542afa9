//! Checks that what a command plants cannot lead an operation, or the next run, out of the folder.

use crate::project::*;
use boundary_tests::stepping::Stepped;

#[test]
fn a_planted_link_is_shown_applied_and_removed_as_a_link() {
    check(
        r#"mkdir ~/outside d; echo secret >~/outside/file; echo host >d/file; next_tick
        inside "rm -r d; ln -s $HOME/outside d; ln -s $HOME/outside/file peek; ln -s $HOME/outside ~/way"
        ws diff; not_said secret; ws snapshot first; ws fork ../fork
        ws apply d/file; holds ~/outside/file secret
        ws apply; same "$(readlink d)" ~/outside
        ws remove; W=../fork; ws remove; holds ~/outside/file secret"#,
    );
}

#[test]
fn a_link_on_the_host_is_replaced_and_never_written_through() {
    check(
        r#"mkdir ~/outside d; echo secret >~/outside/file; ln -s ~/outside was-link; next_tick
        inside 'rm was-link; mkdir was-link; echo ours | tee was-link/file d/file'
        rmdir d; ln -s ~/outside d; conflict d
        ws apply --force; holds d/file ours; holds was-link/file ours; holds ~/outside/file secret"#,
    );
}

#[test]
fn a_link_that_appears_during_an_apply_is_not_followed() {
    with_project(Storage::Memory, |project| {
        project.check("mkdir ~/outside d; next_tick; inside 'echo ours | tee a d/file'");
        let apply = Stepped::start(project.ctx, project.command("boundary workspace apply try"));
        while apply.next_change().unwrap() != libc::SYS_renameat2 {}
        project.check("rmdir d; ln -s ~/outside d");
        assert_eq!(apply.finish().ending, boundary_tests::Exited(1));
        project.check("absent a ~/outside/file");
    });
}

#[test]
fn special_files_and_set_id_bits_are_not_created() {
    check(
        r#"echo host >file; next_tick
        inside 'rm file; mkfifo file .gitignore; echo 1 >tool; chmod 6755 tool; mknod device c 0 0 || :'
        ws diff; ws snapshot first; ws apply
        said 'never applied: file: it is a FIFO'; said 'tool: its set-id bits'
        holds file host; absent .gitignore device; same "$(stat -c %a tool)" 755"#,
    );
}

#[test]
fn a_link_in_the_workspace_cannot_redirect_a_later_runs_mounts() {
    check(
        r#"mkdir -p a/out ~/victim; inside 'rm -r a; ln -s ~/victim a'
        OPTIONS="--write a/out --write $HOME/victim"
        exits 125 try true; said 'a link on the way'; absent ~/victim/out"#,
    );
}

#[test]
fn a_stored_workspace_whose_layers_are_links_is_refused() {
    check(
        r#"W=~/store; inside 'echo 1 >file'; mkdir -p ~/outside/0; echo secret >~/outside/0/key
        layer=$(echo ~/store/layer-*); rm -r $layer; ln -s ~/outside $layer
        exits 125 try 'cat key'; ws diff; not_said secret; ws remove; holds ~/outside/0/key secret"#,
    );
}
