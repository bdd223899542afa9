//! Checks runs during which the user goes on using git outside, and runs with their own variables.

use crate::real_git::check_with_git;

/// `meanwhile OUTSIDE INSIDE` starts a sandbox, runs one script outside it, and then one inside.
const TOOLS: &str = r#"
meanwhile() {
    mkfifo started resume
    boxed "echo >started; read _ <resume; $2" &
    read _ <started; eval "$1"; echo >resume
    wait $!; rm started resume
}
"#;

fn check(script: &str) {
    check_with_git(&format!("{TOOLS}{script}"));
}

#[test]
fn a_configuration_that_was_saved_outside_is_disarmed() {
    check(
        r#"
        git config alias.s status
        meanwhile 'git config branch.main.remote first' true
        not_said config
        meanwhile 'git config branch.main.merge refs/heads/main' 'git config core.fsmonitor ./evil'
        said untrusted-config
        [ -z "$(git config core.fsmonitor)" ] || fail the setting stayed
        [ "$(git config branch.main.merge)" = refs/heads/main ]
        git s
        "#,
    );
}

#[test]
fn a_hooks_script_that_was_saved_outside_is_named() {
    check(
        r#"
        touch check; ln -s ../../check .git/hooks/pre-push
        meanwhile 'echo true >>check' true
        not_said replaced
        meanwhile 'echo true >new; mv new check' true
        said 'check" was replaced from outside'
        "#,
    );
}

#[test]
fn a_work_tree_that_was_added_outside_keeps_its_pointer() {
    check(
        r#"
        repo ~/library
        meanwhile 'git -C ~/library worktree add -q ~/project/side' true
        not_said untrusted
        [ "$(git -C side log --format=%s)" = 'first of library' ]

        rm -r side; next_tick
        boxed 'mkdir side; echo "gitdir: $HOME/library/.git/worktrees/side" >side/.git'
        said untrusted-.git
        "#,
    );
}

#[test]
fn variables_that_only_the_command_has_are_followed() {
    check(
        r#"
        git config -f ~/other user.name Other; git config -f ~/other credential.helper store
        mv ~/.gitconfig settings; ln -s project/settings ~/.gitconfig
        OPTIONS="--env GIT_CONFIG_GLOBAL=$HOME/other"
        boxed 'git config --global --list'
        said user.name=Other; not_said credential
        denied 'echo >>settings'

        repo ~/library
        OPTIONS="--env GIT_DIR=$HOME/library/.git"
        denied 'git log'
        said "--write \"$HOME/library/.git\""
        "#,
    );
}
