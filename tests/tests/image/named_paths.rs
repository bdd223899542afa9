//! Checks that the paths and names which the options give mean the same with an image or a mount.

use crate::host::*;
use crate::layer::Layer;

#[test]
fn a_glob_hides_what_the_command_would_find_in_the_image() {
    let layer = Layer::new()
        .folder("closed")
        .owned(1000, 1001)
        .mode(0o700)
        .file("closed/a.pem", "secret")
        .file("keys/b.key", "secret")
        .file("keys/other", "shown")
        .link("link", "/keys")
        .link("keys/gone.key", "/proc/self/cwd");
    let script = r#"
        OPTIONS='--workspace try'; inside 'echo secret >/keys/later.pem'
        OPTIONS='--workspace try --hide-matching /**/*.pem --hide-matching /link/*.key'
        set -f; prints 'cat /closed/a.pem /keys/b.key /keys/later.pem /keys/other' shown
        refused 'working directory' run --image task --cwd /keys --hide-matching '/k*' -- sh
    "#;
    check_with(EVERYONE, layer, script);
}

#[test]
fn a_wider_folder_does_not_show_the_home() {
    check(
        EVERYONE,
        r#"
        echo secret >~/key; echo shown >file; above=$(dirname ~)
        OPTIONS="--read $above --read ."; prints "cat $PWD/file; test ! -e $HOME/key" shown
        for sandbox in --sandbox '--image task'; do
            IMAGE= OPTIONS="$sandbox --mount $above:/wide --mount $HOME:/named:ro"
            prints 'ls -A /wide/home; cat /named/key' secret
        done
        "#,
    );
}

#[test]
fn a_read_only_path_stays_so_in_a_wider_mount() {
    check(
        EVERYONE,
        r#"
        mkdir -p a/tests; echo old >a/tests/file
        for sandbox in --sandbox '--image task'; do
            IMAGE= OPTIONS="$sandbox --read a/tests --mount .:/work"
            denied 'echo new >/work/a/tests/file' 'mv /work/a /work/b'
            prints 'touch /work/a/other; cat /work/a/tests/file' old
        done
        "#,
    );
}

#[test]
fn a_mount_of_the_wrong_kind_is_refused_with_the_reason() {
    check(
        ANYONE,
        r#"
        touch file
        refused 'a file cannot be mounted on a folder' run --image task --mount file:/etc -- sh
        refused 'a folder cannot be mounted on a file' run --image task --mount .:/etc/passwd -- sh
        refused '`:overlay` takes a folder' run --image task --mount file:/a:overlay -- sh
        refused 'at two paths' run --workspace try --mount .:/a:overlay -- sh
        "#,
    );
}

#[test]
fn a_workspace_of_the_hosts_root_gets_no_image() {
    check(
        ANYONE,
        r#"
        IMAGE= OPTIONS='--workspace try'; inside 'echo kept >file'
        refused 'without an image' run --workspace try --image task -- sh -c :
        prints 'cat file' kept
        "#,
    );
}

#[test]
fn an_archive_is_removed_by_the_path_that_ran_it() {
    check(
        ANYONE,
        r#"
        cp ~/task.tar copy.tar; ok image remove task
        IMAGE=copy.tar; inside :; ok image remove copy.tar; store_is_empty
        IMAGE=./copy.tar; inside :; rm copy.tar; ok image remove ./copy.tar; store_is_empty
        "#,
    );
}
