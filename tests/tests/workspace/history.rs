//! Checks snapshots, forks, the listing and removal.

use serde_json::Value;

use crate::project::*;

#[test]
fn snapshots_can_be_restored_in_any_order_with_the_home_and_tmp() {
    check(
        r#"echo 0 >file
        for n in 1 2 3; do inside "echo $n | tee -a file ~/note /tmp/t; touch only$n"; ws snapshot s$n; done
        for n in 1 3 2; do
            ws restore s$n; inside 'tail -qn1 file ~/note /tmp/t; ls | tail -n1; echo spoilt >>file'
            same "$(echo $(cat ~/said))" "$n $n $n only$n"
        done"#,
    );
}

#[test]
fn forks_are_independent_and_outlive_their_source() {
    check(
        r#"mkdir d; echo host >d/gone; inside 'echo 1 >file; rm d/gone'; ws snapshot first; inside 'echo 2 >>file'
        boundary workspace fork try@first early; ws fork late; ws fork ~/elsewhere
        inside 'echo 3 >>file'; W=early; inside 'echo own >>file'
        boundary workspace remove try@first; boundary workspace remove try
        for pair in 'early 1 own' 'late 1 2' "$HOME/elsewhere 1 2"; do
            W=${pair%% *}; inside 'cat file; ls -A d'; same "$(echo $(cat ~/said))" "${pair#* }"; ws remove
        done
        same "$(find ~/.local/state/boundary/workspaces -mindepth 2)" ''"#,
    );
}

#[test]
fn a_file_that_came_and_went_does_not_hide_one_that_the_host_makes_later() {
    check(
        r#"inside 'touch brief'; ws snapshot first; inside 'rm brief'
        echo host >brief; ws diff; said_nothing
        ws snapshot second; inside 'cat brief'; holds ~/said host"#,
    );
}

#[test]
fn the_list_has_names_folders_sizes_and_snapshots() {
    with_project(Storage::Memory, |project| {
        let list = || serde_json::from_str::<Value>(&project.workspace("list --json")).unwrap();
        assert_eq!(list(), serde_json::json!([]));
        project.check(
            "inside 'head -c 3000000 /dev/zero >big'; ws snapshot one; inside 'touch x'; ws snapshot two
            saying boundary workspace list; said 'try   idle'; said 'one two'",
        );
        let listed = &list()[0];
        assert_eq!(listed["name"], "try");
        assert_eq!(
            listed["folders"][0].as_str(),
            project.ctx.path("home/project").to_str()
        );
        assert_eq!(listed["snapshots"][1]["label"], "two");
        assert_eq!(listed["in_use"], false);
        // The two snapshots share the file.
        assert_eq!(listed["size_bytes"].as_u64().unwrap() / 1_000_000, 3);

        project.check("inside 'rm big'; ws snapshot three; boundary workspace remove try@one");
        assert_eq!(list()[0]["size_bytes"].as_u64().unwrap() / 1_000_000, 3);
        project.check("boundary workspace remove try@two; same \"$(find ~/.local -name big)\" ''");
    });
}
