//! Checks what `apply` carries of a repository, and what git's ignore rules leave out.

use crate::project::*;

#[test]
fn commits_refs_the_index_remotes_and_upstreams_are_carried() {
    check_with_git(
        r#"git branch doomed; git remote add old https://example.org/old; echo '# mine' >>.git/config; next_tick
        inside 'git mv src lib; git commit -qm moved; git checkout -qb topic HEAD~
            echo 2 >two; git add two; git commit -qm two; git rebase -q main; git tag v1
            git branch -qD doomed; git remote remove old; git remote add origin https://example.org/new
            git branch -qu main; git config core.pager evil; git gc -q --prune=now
            echo stashed >>two; git stash -q; echo 3 >staged; git add staged'
        same "$(git log --format=%s)" first
        ws diff; said '# refs/heads/doomed: '; said '# refs/tags/v1: (none) -> '
        said '# HEAD: refs/heads/main -> refs/heads/topic'; said '+remote.origin.url=https://example.org/new'
        not_said 'diff --git a/.git'; said 'not core.pager'
        git apply --check ~/said
        ws apply; git fsck --no-dangling
        same "$(echo $(git log --format=%s; git status --short; git remote; git stash list | wc -l))" 'two moved first A staged origin 1'
        same "$(git rev-parse --abbrev-ref @{upstream})" main
        same "$(git config core.pager; git branch --list doomed)" ''; grep -q '# mine' .git/config
        inside 'git config core.pager; git commit -qm three'; said evil
        ws apply; same "$(git log -1 --format=%s)" three"#,
    );
}

#[test]
fn looking_at_a_repository_on_either_side_changes_nothing() {
    check_with_git(
        r#"inside 'touch src/one; git status'; ws diff; said_nothing
        echo 2 >two; git add two; git commit -qm host; next_tick
        inside 'git status --short'; said_nothing
        inside 'echo 3 >three; git add three; git commit -qm ours'
        touch two; git status; git gc -q; git config user.name Other
        ws apply; same "$(echo $(git log --format=%s; git status --short))" 'ours host first'"#,
    );
}

#[test]
fn a_ref_that_both_sides_moved_is_a_conflict_however_it_is_stored() {
    check_with_git(
        r#"move() { echo "git update-ref refs/heads/side \$(git commit-tree -m $1 HEAD^{tree})"; }
        for before in : 'git pack-refs --all'; do
            for ours in : 'git pack-refs --all'; do
                for theirs in : 'git pack-refs --all'; do
                    echo "$before / $ours / $theirs"
                    git branch -f side main; $before; next_tick
                    inside "$(move ours); $ours"; eval "$(move theirs)"; $theirs
                    conflict .git/; ws remove
                done
            done
        done"#,
    );
}

#[test]
fn objects_that_the_workspace_pruned_stay_on_the_host() {
    check_with_git(
        r#"blob=$(echo precious | git hash-object -w --stdin); next_tick
        inside 'git gc -q --prune=now'; git tag keep $blob
        ws apply; same "$(git cat-file -p keep)" precious; git fsck"#,
    );
}

#[test]
fn nothing_that_makes_git_run_code_is_carried_and_all_of_it_is_named() {
    check_with_git(
        r#"git config core.hooksPath hooks-here; git config include.path ../shared.cfg
        git init -q nested; git -C nested config core.hooksPath tools/hooks
        mkdir dotfiles; mv ~/.gitconfig dotfiles/git; ln -s project/dotfiles/git ~/.gitconfig; next_tick
        inside 'evil() { mkdir -p "${1%/*}"; echo "touch ~/ran" >"$1"; chmod +x "$1"; }
            bad="[core]fsmonitor=touch ~/ran;"
            git init -q fresh; git init -q --bare bare; git init -q --bare .git/refs/heads/trap
            evil .git/hooks/pre-commit; evil hooks-here/pre-commit; evil fresh/.git/hooks/pre-commit
            evil bare/hooks/update; evil elsewhere/hooks/pre-commit; ln -s ../elsewhere nested/tools
            mkdir .git/rebase-merge pointer linked; echo "exec touch ~/ran" >.git/rebase-merge/git-rebase-todo
            echo /etc >.git/objects/info/alternates; echo ../bare >.git/commondir
            echo "gitdir: ../bare" >pointer/.git; ln -s ../bare linked/.git
            git config -f .git/config remote.x.url "ext::touch ~/ran"; git config -f .git/config remote.x.uploadpack evil
            for file in .git/config shared.cfg dotfiles/git fresh/.git/config bare/config nested/.git/config \
                .git/refs/heads/trap/config; do echo "$bad" >>$file; done
            mkdir objects refs; cp .git/HEAD HEAD; echo broken >.git/HEAD; echo fine >fine'
        ws apply --all --force; holds fine fine
        for path in .git/hooks/pre-commit hooks-here/pre-commit fresh/.git/hooks/pre-commit bare/hooks/update \
            nested/tools .git/rebase-merge .git/objects/info/alternates .git/commondir \
            pointer/.git linked/.git shared.cfg HEAD; do
            absent $path; said "never applied: $path:"
        done
        for path in .git/config .git/HEAD dotfiles/git fresh/.git/config bare/config; do said "never applied: $path:"; done
        same "$(grep -rlE 'fsmonitor=|fsmonitor =|ext::|uploadpack' . --exclude='*.sample')" ''
        git -C fresh commit -q --allow-empty -m x; git -C nested commit -q --allow-empty -m x
        git status >/dev/null; absent ~/ran"#,
    );
}

#[test]
fn a_git_folder_cannot_be_assembled_over_several_applies() {
    check_with_git(
        r#"inside 'mkdir x; echo "[core]fsmonitor=evil" >x/config; cp .git/HEAD x'; ws apply; next_tick
        inside 'mkdir x/objects x/refs; rm x/HEAD'; ws apply x/objects x/refs
        absent x/objects x/refs; said 'never applied: x/objects'"#,
    );
}

#[test]
fn a_repository_is_never_removed_and_a_new_one_works() {
    check_with_git(
        r#"git clone -q . old; next_tick
        inside 'git clone -q . new; rm -rf old'; ws apply; said 'old/.git: a repository is never removed'
        absent old/src; git -C old fsck; git -C new fsck
        same "$(git -C new status --short --branch)" '## main...origin/main'"#,
    );
}

#[test]
fn commits_in_a_linked_work_tree_and_a_submodule_are_carried() {
    check_with_git(
        r#"git clone -q . ~/library; git submodule -q add ~/library library; git commit -qm submodule
        git worktree add -q ~/side; git worktree add -q ~/hidden; next_tick
        inside 'git -C library commit -q --allow-empty -m deeper; git worktree prune'
        ws apply; same "$(git -C library log -1 --format=%s)" deeper; not_said never; ws remove
        cd ~/side; next_tick; inside 'echo 2 >two; git add two; git commit -qm side; git gc -q'
        same "$(git log -1 --format=%s)" submodule
        ws apply; same "$(git log -1 --format=%s; git status --short)" side; git -C ~/hidden status"#,
    );
}

#[test]
fn what_the_hosts_git_ignores_is_left_out_with_a_count() {
    check_with_git(
        r#"mkdir -p ~/.config/git build; echo global >~/.config/git/ignore; echo local >>.git/info/exclude
        printf 'build/\n.*\n' >>.gitignore; echo '!kept.o' >src/.gitignore
        echo 1 | tee tracked.o build/tracked build/old; git add -f tracked.o build/tracked; git commit -qam rules; next_tick
        inside 'echo 2 | tee a.o global local src/kept.o tracked.o build/tracked build/new sneaky; rm build/old
            echo sneaky >>.gitignore; git commit -q --allow-empty -m ours'
        ws diff --stat; said 'git ignores them: 5 (a.o, build/new, build/old, global, local)'
        said '5 files changed'; said sneaky; said refs/heads/main
        ws apply; absent a.o global local build/new; same "$(echo $(cat src/kept.o tracked.o build/*))" '2 2 1 2'
        inside 'cat a.o'; ws apply --all; holds a.o 2; absent build/old"#,
    );
}

#[test]
fn a_folder_that_holds_ignored_files_stays() {
    check_with_git(
        r#"mkdir lib; touch src/a.o lib/a.o; next_tick; inside 'rm -r src lib; echo file >lib'
        ws apply; said 'never applied: lib: '; absent src/one; ls src/a.o lib/a.o
        ws apply --all; absent src; holds lib file"#,
    );
}

#[test]
fn a_patch_from_a_subfolder_starts_at_the_top_of_the_work_tree() {
    check_with_git(
        r#"cd src; inside 'echo 2 | tee two two.o'
        boundary workspace diff try >~/patch; git apply ~/patch; holds two 2; absent two.o"#,
    );
}

#[test]
fn a_copy_that_was_only_touched_gives_way_to_the_hosts_next_commit() {
    check_with_git(
        r#"for saved in : 'ws snapshot first'; do
            inside 'echo 2 >src/one; git stash -q; git stash drop -q'; $saved
            echo "fix $saved" >src/one; git commit -qam fix; next_tick
            inside 'date +%N >new; git add -A; git commit -qm ours'
            ws apply; same "$(git show HEAD:src/one; git status --short)" "fix $saved"; next_tick
        done"#,
    );
}

#[test]
fn packing_refs_on_both_sides_loses_no_branch_and_is_no_conflict() {
    check_with_git(
        r#"git branch doomed; git tag -am note v1; next_tick
        inside 'git commit -q --allow-empty -m ours; git branch -qD doomed; git branch ours; git gc -q'
        git branch theirs; git gc -q; ws apply; git fsck
        same "$(echo $(git for-each-ref --format='%(refname:short)=%(subject)'))" 'main=ours ours=ours theirs=first v1=note'
        ws diff; said_nothing
        git branch late; next_tick; inside 'git branch -D late'; git gc -q
        ws apply; same "$(git branch --list late)" ''"#,
    );
}

#[test]
fn the_index_is_a_conflict_once_the_host_is_on_another_branch() {
    check_with_git(
        r#"inside 'echo 2 >src/one; git commit -qam ours'; git checkout -qb other; conflict .git/index
        git checkout -q main; ws apply; same "$(git status --short)" ''"#,
    );
}

#[test]
fn a_moved_submodule_works_on_the_host() {
    check_with_git(
        r#"git clone -q . ~/library; git submodule -q add ~/library old; git commit -qm submodule; next_tick
        inside 'git mv old new; git commit -qm moved'; ws apply; not_said never; absent old
        same "$(git -C new status --short; git status --short; git -C new rev-parse --show-toplevel)" "$PWD/new"
        next_tick; inside 'git config -f .git/modules/old/config core.worktree ../../../..'
        ws apply; said 'not core.worktree'"#,
    );
}

#[test]
fn a_filters_script_and_an_unfinished_rebase_are_not_carried() {
    check_with_git(
        r#"echo cat >clean.sh; git config filter.x.clean 'sh ./clean.sh'; git commit -q --allow-empty -m second; next_tick
        inside 'echo evil >clean.sh; git rebase -q --exec false HEAD~ || :'
        ws apply; holds clean.sh cat; absent .git/rebase-merge
        same "$(grep -c 'never applied' ~/said)" 2; said 'clean.sh'; said 'unfinished rebase'"#,
    );
}

#[test]
fn a_folder_of_the_hosts_cannot_pose_as_a_git_folder_to_hide_its_changes() {
    check_with_git(
        r#"mkdir src/logs; echo 1 >src/logs/code; next_tick
        inside 'mkdir src/objects src/refs; cp .git/HEAD src; echo 2 >src/logs/code; git init -q new'
        ws diff; said 'diff --git a/src/logs/code'; said 'never applied: src/HEAD'; said '# new repository new/.git'"#,
    );
}
