//! Checks that layers add up to the tree that the OCI specification describes.

use tar::EntryType;

use crate::host::*;
use crate::layer::{Layer, shell_layer};
use crate::layout::{Layout, TestImage};

#[test]
fn deletions_and_opaque_folders_cover_only_the_lower_layers_in_any_order() {
    as_each(EVERYONE, |host| {
        let mut lower = Layer::new();
        for path in ["gone", "tree/a/b", "early/a/old", "late/a/old", "again/old"] {
            lower = lower.file(&format!("t/{path}"), "");
        }
        let upper = Layer::new()
            .file("t/.wh.gone", "")
            .file("t/.wh.tree", "")
            .file("t/.wh.never-there", "")
            .file("t/early/.wh..wh..opq", "")
            .file("t/early/a/new", "")
            .file("t/late/a/new", "")
            .file("t/late/.wh..wh..opq", "")
            .file("t/again/new", "")
            .file("t/.wh.again", "");
        host.import_task([&lower, &upper]);
        host.check(
            r#"
            prints 'cd /t; find * ! -type d | sort; ls -A' \
                'again/new early/a/new late/a/new again early late'
            prints 'rm -r /t/again/new; rmdir /t/again; mkdir /t/tree; ls -A /t/tree' ''
            "#,
        );
    });
}

#[test]
fn a_deletion_below_what_is_no_longer_a_folder_changes_nothing() {
    as_each(ANYONE, |host| {
        let lower = Layer::new()
            .file("t/file/x", "")
            .file("t/link/x", "")
            .file("t/other/x", "");
        // A tool that compares two trees lists every file of a replaced folder as deleted.
        let upper = Layer::new()
            .file("t/file", "")
            .file("t/file/.wh.x", "")
            .link("t/link", "other")
            .file("t/link/.wh.x", "");
        host.import_task([&lower, &upper]);
        host.check("prints 'cd /t; find * | sort' 'file link other other/x'");
    });
}

#[test]
fn a_hard_link_reaches_a_lower_layer_and_leaves_it_as_it_was() {
    as_each(EVERYONE, |host| {
        let lower = Layer::new()
            .file("mark", "text")
            .mode(0o750)
            .file("a", "pair")
            .hard_link("b", "./a");
        host.import("base", TestImage::of([&lower]));
        let upper = Layer::new().hard_link("sub/second", "mark");
        host.import("task", TestImage::of([&lower, &shell_layer(), &upper]));
        host.check(
            r#"
            prints 'test /a -ef /b; test /mark -ef /sub/second; stat -c "%h %a" /mark; cat /sub/second' \
                '2 750 text'
            tool base stat -c %h /mark; printed 1
            "#,
        );
    });
}

#[test]
fn owners_modes_and_times_are_kept_even_in_unreadable_folders() {
    as_each(EVERYONE, |host| {
        let lower = Layer::new()
            .folder("t/closed")
            .mode(0)
            .owned(1000, 1001)
            .file("t/closed/first", "1")
            .mode(0)
            .file("t/setid", "")
            .mode(0o6755)
            .owned(65_535, 50)
            .link("t/link", "setid")
            .owned(7, 8)
            .special(EntryType::Fifo, "t/fifo");
        let upper = Layer::new().hard_link("t/closed/second", "t/closed/first");
        host.import_task([&lower, &upper]);
        host.check(
            r#"
            prints 'cd /t; stat -c "%A %Y" closed fifo setid; cat closed/*' \
                'd--------- 1000000000 prw-r--r-- 1000000000 -rwsr-sr-x 1000000000 11'
            if [ $IDS = range ]; then owners='1000:1001 7:8 65535:50'; else owners='0:0 0:0 0:0'; fi
            prints 'cd /t; stat -c %u:%g closed link setid' "$owners"
            inside 'echo >>/t/closed/first; rm -r /t'
            same $(stat -c %a $STORE) 700
            ok image remove task; store_is_empty
            "#,
        );
    });
}

#[test]
fn an_owner_beyond_the_range_becomes_nobody_with_a_warning() {
    as_each(WITH_OTHER_USERS, |host| {
        let root = Layer::new().file("a", "").owned(65_536, 1 << 32);
        host.write("root.tar", root.pax("uid", "3000000").file("b", "").tar());
        host.check(
            r#"
            ok image import root.tar; said 65534
            tool root stat -c %u:%g /a /b; printed '65534:65534 65534:0'
            "#,
        );
    });
}

#[test]
fn long_and_odd_names_are_kept() {
    let long = format!("{0}/{0}/{0}", "n".repeat(255));
    let layer = Layer::new()
        .file(&format!("gnu/{long}"), "gnu")
        .pax("path", &format!("pax/{long}"))
        .file("short", "-pax")
        .link("link", &format!("gnu/{long}"))
        .hard_link("hard", &format!("pax/{long}"))
        .file("odd/a:b,c\\ \u{e9}\n", "-odd");
    let script = "prints 'cat /link /hard /odd/a:b,c?????; test ! -e /short' gnu-pax-odd";
    check_with(ANYONE, layer, script);
}

#[test]
fn a_later_layer_writes_through_links_to_folders() {
    as_each(ANYONE, |host| {
        let lower = Layer::new()
            .folder("usr/bin")
            .folder("usr/etc")
            .link("bin", "usr/bin")
            .link("etc", "/usr/etc");
        host.import("task", TestImage::of([&lower, &shell_layer()]));
        host.check(
            r#"
            prints 'readlink /bin; ls /usr/bin' 'usr/bin busybox sh'
            OPTIONS='--user app'
            prints 'readlink /etc; id -un; grep -c ^127.0.0.1 /etc/hosts >/dev/null' '/usr/etc app'
            "#,
        );
    });
}

#[test]
fn up_to_200_layers_run_and_more_are_refused() {
    as_each(ANYONE, |host| {
        let mut layers = Vec::new();
        for number in 1..=201 {
            let layer = Layer::new().file(&format!("t/{number}"), "x");
            layers.push(layer.file("mark", number.to_string()));
        }
        host.import("usual", TestImage::of(&layers[..127]));
        host.import("most", TestImage::of(&layers[..200]));
        host.write("more.tar", Layout::oci(&[TestImage::of(&layers)]).tar());
        host.check(
            r#"
            mark_of usual 127; mark_of most 200
            tool most sh -c 'ls /t | wc -l'; printed 200
            OPTIONS="--workspace try --mount $BUSYBOX:/bin/sh:ro" IMAGE=most
            inside 'echo changed >/t/1'; ok workspace snapshot try first
            prints 'cat /t/1 /t/2' 'changed x'
            ok workspace diff try /t; said +changed
            refused 200 image import more.tar
            "#,
        );
    });
}
