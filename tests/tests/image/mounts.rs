//! Checks `--mount` in each kind of sandbox, and a folder as a writable root.

use crate::host::*;
use crate::layer::shell_layer;

/// This unpacks a root with a shell into `~/root`.
const UNPACK_ROOT: &str = "mkdir ~/root; tar -xpf ~/root.tar -C ~/root; IMAGE=\n";

fn check_with_root(identities: &[Identity], script: &str) {
    as_each(identities, |host| {
        host.write("../root.tar", shell_layer().tar());
        host.check(&format!("{UNPACK_ROOT}{script}"));
    });
}

#[test]
fn a_mount_is_writable_read_only_or_thrown_away_in_any_sandbox() {
    check_with_root(
        EVERYONE,
        r#"
        mkdir ~/data; before=$(find ~/root)
        for sandbox in --sandbox "--sandbox --root $HOME/root" "--image $HOME/root"; do
            echo old >~/data/file
            OPTIONS="$sandbox --mount ../data:/new/rw --mount ../data:/new/ro:ro
                --mount ../data:/etc/thrown:overlay --mount ../data/file:/new/file:ro"
            prints 'echo lost >/etc/thrown/file; echo new >/new/rw/file
                ! touch /new/ro/file 2>/dev/null && cat /etc/thrown/file /new/ro/file /new/file' 'lost new new'
            holds ~/data/file new
        done
        absent /new /etc/thrown; same "$(find ~/root)" "$before"
        "#,
    );
}

#[test]
fn a_mount_may_lie_in_another_and_in_the_working_directory() {
    check(
        ANYONE,
        r#"
        mkdir ~/outer ~/inner; echo text >~/inner/file
        OPTIONS='--mount ../inner:/a/b --mount ../outer:/a:ro'; prints 'cat /a/b/file; touch /a/b/new' text
        absent ~/outer/b; test -e ~/inner/new
        IMAGE= OPTIONS="--sandbox --mount ../inner:$PWD/sub:ro"; prints 'cat sub/file' text
        "#,
    );
}

#[test]
fn a_mount_that_makes_no_sense_is_refused() {
    check(
        ANYONE,
        r#"
        for mount in . .:relative .:/ .:/proc/x .:/a:rx :/a missing:/a; do
            exits 125 boundary run --image task --mount $mount -- sh -c :
        done
        refused missing run --sandbox --mount missing:/a -- true
        "#,
    );
}

#[test]
fn a_root_with_an_overlay_is_writable_and_stays_as_it_was() {
    check_with_root(
        EVERYONE,
        r#"
        before=$(find ~/root -printf '%p %u %m %s\n')
        OPTIONS="--sandbox --root $HOME/root"; denied 'touch /etc/new'
        for overlay in / ~/root; do
            OPTIONS="--sandbox --root $HOME/root --overlay $overlay"
            prints 'echo new >/etc/new; chown app /etc/new; rm /etc/group; id -u; touch made; pwd' "0 $PWD"
            rm made
        done
        same "$(find ~/root -printf '%p %u %m %s\n')" "$before"

        OPTIONS="--root $HOME/root --overlay / --workspace try"; inside 'echo kept >/etc/new; touch made'
        prints 'cat /etc/new' kept; absent made ~/root/etc/new
        ok workspace apply try; test -e made; absent ~/root/etc/new
        "#,
    );
}

#[test]
fn roots_own_folder_keeps_its_owners_inside() {
    check_with_root(
        &[Identity::Root],
        r#"
        mkdir ~/root/private; chown 1000:1001 ~/root/private; chmod 700 ~/root/private
        IMAGE=~/root; prints 'su app -c "touch /private/new"; stat -c %U /private /private/new' 'app app'
        absent ~/root/private/new
        "#,
    );
}
