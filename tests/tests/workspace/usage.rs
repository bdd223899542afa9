//! Checks the policy key, and that bad input gets a clear error and loses nothing.

use crate::project::*;

#[test]
fn a_policy_names_a_workspace_or_a_folder_beside_it() {
    check(
        r#"mkdir ~/config; echo 'workspace = "named"' >~/config/a.toml; echo 'workspace = "./store"' >~/config/b.toml
        for name in a b; do boundary run --quiet --policy ~/config/$name.toml -- touch $name; done
        boundary run --quiet --policy ~/config/a.toml --workspace try -- touch c; absent a b c
        for pair in 'named a' "$HOME/config/store b" 'try c'; do
            W=${pair% *}; ws apply --dry-run; same "$(echo $(cat ~/said))" "added ${pair#* }"
        done"#,
    );
}

#[test]
fn bad_input_is_refused_with_its_cause_and_leaves_nothing() {
    check(
        r#"refused() { cause=$1; shift; exits 125 boundary "$@"; said "$cause"; }
        mkdir ~/full; touch ~/full/mine ~/file
        for name in '' .hidden 'a b' a@b; do refused 'cannot name a workspace' run --workspace "$name" -- true; done
        refused 'holds other files' run --workspace ~/full -- true
        refused 'there is no workspace' workspace remove ~/full; same "$(ls -A ~/full)" mine
        refused 'is not a folder' run --workspace ~/file -- true
        refused 'keep the two apart' run --workspace ./ -- true; mkdir -p ~/project; cd ~/project
        refused 'for --read' run --workspace try --read missing -- true
        refused 'make namespaces' run --workspace ~/none --sandbox=best-effort --containment subreaper -- touch x
        absent x
        for verb in diff apply remove list; do refused 'there is no workspace "try"' workspace $verb try; done
        inside true; ws snapshot first
        refused 'already has a snapshot' workspace snapshot try first
        refused 'cannot label' workspace snapshot try a/b
        refused 'has no snapshot "second"' workspace restore try second
        refused 'has no snapshot "second"' workspace fork try@second new; absent ~/.local/state/boundary/workspaces/new
        refused 'has no snapshot ""' workspace remove try@
        refused exists workspace fork try try
        exits 125 env -u HOME boundary workspace diff try; said 'set HOME or XDG_STATE_HOME'"#,
    );
}

#[test]
fn a_damaged_or_newer_workspace_is_named_and_harms_no_other() {
    check(
        r#"inside 'echo 1 >file'; ws snapshot first; ws fork newer; ws fork damaged; ws remove
        cd ~/.local/state/boundary/workspaces
        sed -i 's/"version": 1/"version": 99/' newer/workspace.json; echo '{' >damaged/workspace.json
        exits 125 boundary workspace diff newer; said 'use a newer boundary'
        exits 125 boundary workspace diff damaged; said 'is damaged'
        saying boundary workspace list; said unreadable
        W=damaged; ws remove; sed -i 's/"version": 99/"version": 1/' newer/workspace.json
        W=newer; ws diff; said '+1'"#,
    );
}

#[test]
fn a_folder_that_is_gone_from_the_host_is_named() {
    check(
        r#"inside 'echo 1 >file'; cd; rmdir project
        exits 125 boundary workspace apply try; said 'is gone from the host'
        mkdir project; ws apply; holds project/file 1"#,
    );
}
