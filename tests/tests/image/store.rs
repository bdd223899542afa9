//! Checks how the store shares layers, and when it lets an image go.

use crate::host::*;
use crate::layer::Layer;
use crate::layout::TestImage;

#[test]
fn images_share_layers_until_the_last_one_goes() {
    as_each(EVERYONE, |host| {
        let base = Layer::new().file("base", "base-").owned(5, 5);
        for name in ["one", "two"] {
            host.import(
                name,
                TestImage::of([&base, &Layer::new().file("mark", name)]),
            );
        }
        host.check(
            r#"
            ok image import ~/two.tar --name alias; same $(count $STORE/layers) 3
            ok image remove one two; same $(count $STORE/layers) 2
            tool alias cat /base /mark; printed base-two
            refused missing image remove missing alias lost; said lost; store_is_empty
            "#,
        );
    });
}

#[test]
fn a_live_boundary_keeps_its_image_even_if_the_name_is_given_to_another() {
    as_each(EVERYONE, |host| {
        host.import_task([&Layer::new().file("mark", "old")]);
        let boundary = host.hold("--image task");
        host.check("refused 'in use' image remove task; ok image list; said 'in use'");
        host.import("task", TestImage::marked("new"));
        host.check(
            r#"
            mark_of task new; ok image remove task
            ok exec --state ~/state -- sh -c 'cat /mark'; printed old
            "#,
        );
        boundary.stop();
        host.check("ok image import ~/task.tar; ok image remove task; store_is_empty");
    });
}

#[test]
fn a_workspace_and_its_forks_keep_their_image() {
    check(
        ANYONE,
        r#"
        OPTIONS='--workspace try'; inside 'echo kept >/new'
        refused try image remove task
        ok workspace fork try named; ok workspace remove try
        refused named image remove task
        ok workspace fork named ../folder; ok workspace remove named
        refused folder image remove task
        IMAGE= OPTIONS='--workspace ../folder'; prints 'cat /new' kept
        ok workspace remove ../folder; ok image remove task; store_is_empty
        "#,
    );
}

#[test]
fn a_store_of_an_unknown_version_is_left_alone() {
    check(
        ANYONE,
        r#"
        echo '{"version": 99}' >$STORE/store.json; before=$(find $STORE)
        for words in 'image list' 'image remove task' 'image import ../task.tar' 'run --image task -- sh'; do
            refused 'version 99' $words
        done
        same "$(find $STORE)" "$before"
        "#,
    );
}

#[test]
fn the_store_is_where_the_variable_says_whatever_its_path_and_the_umask_are() {
    as_each(EVERYONE, |host| {
        host.import_task([&Layer::new().file("implied/mark", "found")]);
        host.check(
            r#"
            export XDG_CACHE_HOME="$HOME/odd:name,with \\ signs"; umask 077
            ok image list --json; printed '[]'
            ok image import ~/task.tar; OPTIONS='--user app'; prints 'cat /implied/mark' found
            "#,
        );
    });
}
