//! Checks that git loses nothing and leaks nothing when parts of a repository lie elsewhere.

use crate::real_git::check_with_git;

#[test]
fn hidden_work_trees_survive_housekeeping_from_anywhere() {
    check_with_git(
        r#"
        mkdir part
        git clone -q --bare . ~/bare
        mkdir ~/group; repo ~/group/child
        add() {
            git -C $1 worktree add -q --detach $2
            git -C $2 commit -q --allow-empty -m "only in $2"
            echo "$2" >$2/draft; git -C $2 add draft
        }
        add . ~/one; add . ~/two; add . /var/tmp/three; add . ~/project/four
        add ~/bare ~/five; add ~/group/child ~/six
        tidy='git worktree prune; git reflog expire --expire=now --all; git gc -q --prune=now'
        OPTIONS='--hide four' boxed "$tidy; ! git worktree list | grep prunable"
        boxed '! git worktree remove --force ../one && ! git -C ../one status'
        boxed 'rm -rf ../one || git worktree prune'
        (cd ~/one; boxed "$tidy; ! cat ../two/draft")
        (cd part; OPTIONS='--write ../.git' boxed "$tidy")
        (cd ~/bare; boxed "$tidy")
        (cd ~/group; boxed "cd child; $tidy")
        for tree in ~/one ~/two /var/tmp/three four ~/five ~/six; do
            git -C $tree show -s HEAD :draft >/dev/null
        done
        [ -z "$(find .git/worktrees -name locked)" ]
        rm -r ~/two
        boxed 'git worktree prune'
        [ ! -e .git/worktrees/two ] || fail a deleted work tree was kept
        "#,
    );
}

#[test]
fn chained_and_relative_alternates_are_readable() {
    check_with_git(
        r#"
        git clone -q --shared . ~/middle
        git clone -q --shared ~/middle ~/last
        cd ~/last
        echo ../../../middle/.git/objects >.git/objects/info/alternates
        for _ in 1 2; do boxed 'git log; git commit --allow-empty -m more'; said 'first of project'; done
        denied 'cat ~/project/.git/config'
        denied 'touch ~/project/.git/objects/new'
        OPTIONS="--hide $HOME/middle" denied 'git log'
        said "--read \"$HOME/middle/.git/objects\""
        "#,
    );
}

#[test]
fn a_git_folder_that_does_not_point_back_needs_the_flag_that_is_named() {
    check_with_git(
        r#"
        repo ~/separate --separate-git-dir ~/store1
        repo ~/linked; mv ~/linked/.git ~/store2; ln -s ../store2 ~/linked/.git
        repo ~/plain; mv ~/plain/.git ~/store3
        check() {
            cd $1
            denied 'git log'; said "--write \"$2\""
            OPTIONS="--write $2" boxed 'git commit --allow-empty -m inside'
            OPTIONS="--write $2" denied "echo >$2/hooks/pre-commit"
            git log | grep -q inside
        }
        check ~/separate ~/store1
        check ~/linked ~/store2
        export GIT_DIR=~/store3
        check ~/plain ~/store3
        "#,
    );
}

#[test]
fn one_run_cannot_expose_a_hidden_repository_to_the_next() {
    check_with_git(
        r#"
        repo ~/secret
        git -C ~/secret worktree add -q ~/project/stale; rm -r stale
        git clone -q --shared ~/secret ~/../visible
        boxed '
            lend() { echo ~/secret/.git/objects >$1/objects/info/alternates; }
            lend .git
            git init -q nested; lend nested/.git
            mkdir file link stale stranger
            echo "gitdir: $HOME/secret/.git" >file/.git
            ln -s ~/secret/.git link/.git
            echo "gitdir: $HOME/secret/.git/worktrees/stale" >stale/.git
            git init -q common; echo ~/secret/.git >common/.git/commondir
            git init -q objects; rm -r objects/.git/objects; ln -s ~/secret/.git/objects objects/.git'
        said untrusted-alternates
        # These stand for what a run leaves if it is still going, or if all its layers are killed.
        git init -q unchecked
        echo ~/secret/.git/objects | tee .git/objects/info/alternates >unchecked/.git/objects/info/alternates
        echo "gitdir: $HOME/../visible/.git" >stranger/.git
        next_tick
        for folder in . nested file link stale common objects stranger unchecked; do
            (cd $folder; boxed '[ ! -e ~/secret ]')
        done
        cd unchecked
        boxed true; said "--read \"$HOME/secret/.git/objects\""
        "#,
    );
}

#[test]
fn ordinary_work_succeeds_and_is_left_alone() {
    check_with_git(
        r#"
        repo ~/library; git submodule -q add ~/library library; git commit -qm library
        git -C library commit -q --allow-empty -m ahead
        boxed '
            git submodule update
            git switch -c side; echo a >a; git add a; git stash; git stash pop; git commit -m a
            git switch main; echo b >b; git add b; git commit -m b; git rebase main side
            git worktree add extra; git -C extra commit --allow-empty -m extra
            git init new; git -C new config user.name Other; git clone . copy; git gc'
        not_said untrusted
        boxed 'git worktree remove extra; rm -rf new copy'
        not_said untrusted
        cd library
        boxed 'git commit --allow-empty -m inside'
        "#,
    );
}

#[test]
fn a_work_tree_that_ends_with_the_sandbox_is_named() {
    check_with_git(
        r#"
        boxed 'git worktree add ../lost; git -C ../lost commit --allow-empty -m kept'
        said "\"$HOME/lost\" ended with the sandbox"
        git log lost | grep -q kept
        "#,
    );
}

#[test]
fn a_folder_of_repositories_keeps_their_settings() {
    check_with_git(
        r#"
        mkdir ~/group; repo ~/group/child; cd ~/group; git -C child config alias.s status
        boxed 'git -C child config user.name Other'
        not_said untrusted
        git -C child s
        "#,
    );
}

#[test]
fn a_hidden_path_that_is_tracked_is_never_committed_as_empty() {
    check_with_git(
        r#"
        for format in sha1,2 sha1,4 sha256,2; do
            repo ~/$format --object-format=${format%,*}; cd ~/$format
            long=$(printf %0200d 0)
            mkdir keys; for file in $long keys/one settings work; do echo text >$file; done
            git add .; git commit -qm files; git update-index --index-version ${format#*,}
            echo text >untracked; echo untracked >.git/info/exclude

            OPTIONS='--hide settings --hide untracked'
            denied 'git commit -am emptied'; said skip-worktree
            boxed 'cat untracked; [ ! -s untracked ]'
            git update-index --skip-worktree settings
            boxed 'cat settings; echo more >>work; git commit -qam more'; not_said skip-worktree

            OPTIONS='--hide keys'
            try 'echo more >>work; git commit -qam more' || true
            try 'git add -A; git commit -qm all' || true
            [ "$(git show HEAD:settings HEAD:keys/one | xargs)" = 'text text' ]
        done
        "#,
    );
}

#[test]
fn a_repository_directly_in_another_keeps_its_settings_and_work_trees() {
    check_with_git(
        r#"
        repo inner; git -C inner config alias.s status; git -C inner worktree add -q ~/side
        boxed 'cd inner; git checkout -q --track -b topic main; git worktree prune'
        not_said untrusted
        git -C inner s; git -C ~/side status
        "#,
    );
}
