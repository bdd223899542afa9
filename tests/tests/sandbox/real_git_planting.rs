//! Checks that a command cannot make the host's git run code.

use crate::real_git::check_with_git;

/// `harmless` uses git in a folder as its owner would, and fails if that runs `$EVIL`.
const TOOLS: &str = r#"
export EVIL=~/project/evil
printf '#!/bin/sh\ntouch %s/ran\n' ~ >$EVIL; chmod +x $EVIL
harmless() {
    (cd $1; git status; git commit --allow-empty -m outside) >/dev/null 2>&1 || true
    [ ! -e ~/ran ] || fail "git ran the code in $1"
}
"#;

fn check(script: &str) {
    check_with_git(&format!("{TOOLS}{script}"));
}

#[test]
fn the_files_that_git_obeys_are_sealed_wherever_they_lie() {
    check(
        r#"
        repo ~/library; git submodule -q add ~/library library
        mkdir scripts shared; touch scripts/check settings more
        ln -s ../../scripts/check .git/hooks/pre-push
        git config include.path ../settings
        git config -f settings includeIf.onbranch:other.path more
        git config --global core.hooksPath shared
        for file in scripts/check settings more shared/pre-commit library/.git; do
            denied "echo >>$file"
        done
        denied 'mv scripts other'
        boxed 'echo >scripts/other'

        git init -q --bare ~/inner/.bare; cd ~/inner; echo 'gitdir: ./.bare' >.git
        for attempt in 'echo >>.bare/config' 'echo >.bare/hooks/update' 'mv .bare other' 'rm .git'; do
            denied "$attempt"
        done
        "#,
    );
}

#[test]
fn named_files_that_did_not_exist_are_moved_aside() {
    check(
        r#"
        git config include.path ../local/settings
        git config core.hooksPath hooks
        git config extensions.worktreeConfig true
        boxed '
            mkdir hooks real; cp evil hooks/pre-commit; ln -s real local
            git config -f real/settings core.fsmonitor $PWD/evil
            cp real/settings .git/config.worktree; chmod 500 .git'
        said untrusted-hooks; said untrusted-local; said untrusted-config.worktree
        chmod 700 .git
        harmless .
        cmp evil untrusted-hooks/pre-commit
        "#,
    );
}

#[test]
fn new_and_nested_repositories_are_disarmed_and_the_users_own_hooks_stay() {
    check(
        r#"
        repo ~/library; git submodule -q add ~/library library
        repo old; echo true >old/.git/hooks/pre-push; git -C old config alias.s status
        next_tick
        boxed '
            git -C old commit --allow-empty -m inside
            odd=$(printf "odd\033[2J")
            for name in a/b/new closed/new $odd; do
                git init $name >/dev/null; cp evil $name/.git/hooks/pre-commit
                git -C $name config user.name Kept; git -C $name config core.fsmonitor $PWD/evil
            done
            git -C library config core.fsmonitor $PWD/evil
            chmod 100 closed'
        said a/b/new/.git/untrusted-config; not_said "$(printf '\033')"; not_said old/
        for folder in . library a/b/new closed/new odd*; do harmless $folder; done
        chmod 700 closed
        [ "$(git -C a/b/new config user.name)" = Kept ]
        [ -e old/.git/hooks/pre-push ]
        git -C old s; git -C library log
        git -C a/b/new -c include.path=$PWD/a/b/new/.git/untrusted-config status
        [ -e ~/ran ] || fail the planted setting does nothing
        "#,
    );
}

#[test]
fn a_rebase_keeps_only_the_users_own_commands() {
    check(
        r#"
        git commit -q --allow-empty -m second
        GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i --exec 'touch ~/own' HEAD~
        boxed '
            printf "exec ./evil\n \tx ./evil\n" >>.git/rebase-merge/git-rebase-todo
            echo x/../evil >.git/rebase-merge/strategy'
        said untrusted-git-rebase-todo; said untrusted-strategy
        git rebase --continue
        [ -e ~/own ]
        harmless .
        "#,
    );
}

#[test]
fn the_work_tree_cannot_become_the_git_folder() {
    check(
        r#"
        for damage in 'rm .git/HEAD' 'echo junk >.git/HEAD' 'mv .git/refs .git/gone'; do
            boxed "
                mkdir -p objects refs; echo 'ref: refs/heads/main' >HEAD
                git config -f config core.repositoryformatversion 0
                git config -f config core.worktree \$PWD; git config -f config core.fsmonitor $EVIL
                $damage"
            said untrusted-HEAD
            harmless .
            grep -q refs/heads/main .git/HEAD
        done
        "#,
    );
}

#[test]
fn planted_files_are_disarmed_when_the_launcher_is_killed() {
    check(
        r#"
        mkfifo ~/output
        boundary run --sandbox -- sh -ec '
            git init -q new; cp evil new/.git/hooks/pre-commit; echo ../new/.git >.git/commondir
            echo ready; exec sleep 1000' >~/output 2>&1 &
        exec 3<~/output
        until [ "$line" = ready ]; do read -r line <&3; done
        kill -KILL $!
        cat <&3 >~/said
        said untrusted-commondir; said untrusted-pre-commit
        harmless .; harmless new
        "#,
    );
}

#[test]
fn naming_the_config_or_the_hooks_lifts_their_protection() {
    check(
        r#"
        OPTIONS='--write .git/config' boxed 'git config alias.s status; ! touch .git/hooks/update'
        OPTIONS='--write .git/hooks' boxed 'cp evil .git/hooks/pre-commit; ! git config a.b c'
        git s; git commit --allow-empty -m outside
        [ -e ~/ran ]
        "#,
    );
}

#[test]
fn git_does_not_write_through_a_planted_link() {
    check(
        r#"
        echo kept >~/.profile; touch ~/excluded; ln -sf ~/excluded .git/info/exclude
        next_tick
        boxed '
            mkdir .git/logs/objects
            for file in COMMIT_EDITMSG logs/HEAD logs/refs/heads/main; do
                ln -sf ~/.profile .git/$file
            done'
        said untrusted-COMMIT_EDITMSG; said untrusted-main
        harmless .
        [ "$(cat ~/.profile)" = kept ] && [ -L .git/info/exclude ]
        "#,
    );
}

#[test]
fn files_that_an_earlier_run_prepared_are_not_taken_for_the_users() {
    check(
        r#"
        boxed '
            mkdir steps module module/objects module/refs
            echo "exec ./evil" >steps/git-rebase-todo
            git config -f module/config core.fsmonitor $PWD/evil'
        next_tick
        boxed '
            mkdir .git/modules; mv module .git/modules; cp .git/HEAD .git/modules/module
            mv steps .git/rebase-merge; touch .git/rebase-merge/interactive'
        said module/untrusted-config; said untrusted-git-rebase-todo
        "#,
    );
}

#[test]
fn a_repository_deep_among_old_folders_is_found() {
    check(
        r#"
        mkdir -p a/b/c/d; next_tick
        boxed 'git init -q a/b/c/d; git -C a/b/c/d config core.fsmonitor $PWD/evil'
        said a/b/c/d/.git/untrusted-config
        harmless a/b/c/d
        "#,
    );
}

#[test]
fn a_command_that_keeps_the_number_of_files_is_still_found_out() {
    check(
        r#"
        git config -f .gitmodules submodule.lib.path vendor/lib
        plant() {
            mkdir -p $1 spare/prepared/objects spare/prepared/refs
            cp .git/HEAD spare/prepared; git config -f spare/prepared/config core.fsmonitor $EVIL
            next_tick
            boxed "mv spare/prepared $1/.git"; said $1/.git/untrusted-config
        }
        plant vendor/lib
        plant top
        "#,
    );
}

#[test]
fn a_detached_boundary_names_what_it_disarmed_in_its_log() {
    check(
        r#"
        boundary hold --sandbox --detach --state ~/state
        boundary exec --state ~/state -- sh -ec '
            git init -q new; cp evil new/.git/hooks/pre-commit; echo ../new/.git >.git/commondir'
        boundary stop --state ~/state
        harmless .; harmless new
        boundary logs --state ~/state >~/said
        said untrusted-commondir; said untrusted-pre-commit
        "#,
    );
}

#[test]
fn files_that_are_changed_in_place_are_found() {
    check(
        r#"
        repo vendor/old; repo ~/secret; git worktree add -q --detach trees/one; next_tick
        boxed 'printf "[core]\nfsmonitor=$PWD/evil\n" >>vendor/old/.git/config
            echo "gitdir: $HOME/secret/.git" >trees/one/.git'
        said old/.git/untrusted-config; said one/untrusted-.git
        harmless vendor/old
        "#,
    );
}
