//! Checks that a damaged or hostile archive is refused or harmless, and writes only to the store.

use serde_json::json;
use tar::EntryType;

use crate::host::*;
use crate::layer::Layer;
use crate::layout::*;

/// Asserts that the archive is refused, from a file and from a pipe, and that it leaves nothing.
#[track_caller]
fn assert_refused(host: &Host, culprit: &str, archive: &[u8]) {
    host.write("bad.tar", archive);
    host.check(&format!(
        r#"
        refused '{culprit}' image import bad.tar; store_is_empty
        cat bad.tar | refused '{culprit}' image import - --name bad; store_is_empty
        "#
    ));
}

#[test]
fn an_entry_that_leads_out_is_refused() {
    as_each(EVERYONE, |host| {
        host.write("victim", "safe");
        let victim = host.path("victim").display().to_string();
        let climb = format!("{}{victim}", "../".repeat(20));
        let through_link = Layer::new().link("out", &host.path("").display().to_string());
        for (culprit, layer) in [
            ("leads out", Layer::new().file(&climb, "harm")),
            ("leads out", Layer::new().file("a/../../.wh.size", "")),
            ("not in the image", Layer::new().hard_link("a", &climb)),
            ("not in the image", Layer::new().hard_link("a", &victim)),
            (
                "not in the image",
                through_link.hard_link("a", "out/victim"),
            ),
            ("names no file", Layer::new().file(".wh...", "")),
            (
                "loop/a",
                Layer::new().link("loop", "loop").file("loop/a", ""),
            ),
        ] {
            assert_refused(host, culprit, &layer.tar());
        }
        host.check("holds victim safe; same $(stat -c %h victim) 1");
    });
}

#[test]
fn absolute_paths_and_links_stay_inside_the_image() {
    as_each(EVERYONE, |host| {
        host.write("victim", "safe");
        let project = host.path("").display().to_string();
        let lower = Layer::new()
            .file(&format!("{project}absolute"), "1")
            .link("out", &project)
            .link("up", &format!("{}{project}", "../".repeat(20)))
            .file("out/same-layer", "2");
        let mut upper = Layer::new()
            .file("up/next-layer", "3")
            .file("out/.wh.victim", "");
        // Each of these replaces a link, and must not follow it.
        for name in ["file", "folder", "fifo", "hard"] {
            upper = upper.link(name, &format!("{project}victim")).mode(0o777);
        }
        let upper = upper
            .file("file", "harm")
            .folder("folder")
            .special(EntryType::Fifo, "fifo")
            .hard_link("second", "hard");
        host.check("stat -c '%a %u %h %y' victim . >~/before");
        host.import_task([&lower, &upper]);
        host.check(
            r#"
            same "$(ls -A)" victim; holds victim safe; holds ~/before "$(stat -c '%a %u %h %y' victim .)"
            prints "cd $PWD; cat absolute same-layer next-layer" 123
            "#,
        );
    });
}

#[test]
fn devices_and_the_attributes_of_an_overlay_are_left_out() {
    as_each(EVERYONE, |host| {
        let lower = Layer::new().file("t/replaced", "").file("t/folder/old", "");
        let upper = Layer::new()
            .special(EntryType::Char, "t/replaced")
            .special(EntryType::Block, "t/disk")
            .hard_link("t/same-disk", "t/disk")
            .pax("SCHILY.xattr.user.overlay.opaque", "y")
            .folder("t/folder");
        host.import_task([&lower, &upper]);
        host.check("prints 'find /t ! -type d' /t/folder/old");
    });
}

#[test]
fn every_digest_is_checked() {
    as_each(ANYONE, |host| {
        let image = TestImage::marked("right");
        let oci = Layout::oci(std::slice::from_ref(&image));
        for layout in [oci, Layout::older_docker(&image)] {
            for (path, bytes) in &layout.0 {
                // No digest covers the files at the top of the chain.
                if ["index.json", "oci-layout", "manifest.json"].contains(&path.as_str()) {
                    continue;
                }
                let mut changed = layout.clone();
                changed.0.insert(path.clone(), [bytes, &b" "[..]].concat());
                assert_refused(host, "digest", &changed.tar());
            }
        }
    });
}

#[test]
fn an_archive_cannot_claim_a_stored_layer_that_it_does_not_have() {
    as_each(ANYONE, |host| {
        let mut claim = TestImage::marked("private");
        claim.pack = |_| gzip(&Layer::new().file("mark", "other").tar());
        host.write("older.tar", Layout::older_docker(&claim).tar());
        host.write("oci.tar", Layout::oci(&[claim]).tar());
        host.import("private", TestImage::marked("private"));
        host.check("refused digest image import oci.tar; refused digest image import older.tar");
    });
}

#[test]
fn an_archive_that_is_cut_off_anywhere_is_refused() {
    as_each(ANYONE, |host| {
        let root = Layer::new().file("a", [b'a'; 1024]).file("b", "b").tar();
        for length in [512, 1000, 1536, 1600, 2049, 2560] {
            assert_refused(host, "damaged", &root[..length]);
        }
        let image = TestImage::marked("whole");
        let mut layout = Layout::oci(std::slice::from_ref(&image));
        assert_refused(host, "damaged", &layout.tar()[..2000]);
        layout.0.remove(&blob_path(&image.layers[0]));
        assert_refused(host, "lacks", &layout.tar());
        layout.0.remove(&blob_path(&image.configuration()));
        assert_refused(host, "lacks", &layout.tar());
    });
}

#[test]
fn what_is_no_archive_is_refused() {
    as_each(ANYONE, |host| {
        assert_refused(host, "empty", b"");
        assert_refused(host, "empty", &Layer::new().tar());
        assert_refused(host, "no tar archive", b"FROM scratch\n");
        assert_refused(host, "no tar archive", &gzip(&[b'x'; 2000]));
        let mut layout = Layout::oci(&[]);
        assert_refused(host, "no image", &layout.tar());
        layout.set_index(&[json!({"digest": "sha256:../../../etc/passwd"})]);
        assert_refused(host, "digest", &layout.tar());
        let mut layout = Layout::default();
        layout.set("manifest.json", &json!([{"Config": "../x", "Layers": []}]));
        assert_refused(host, "leads out", &layout.tar());
        host.check("refused 'no OCI layout' image import .; refused missing image import missing");
    });
}

#[test]
fn sizes_beyond_the_limits_are_refused_at_once() {
    as_each(ANYONE, |host| {
        let petabyte = Layer::new().file("a", "").edit(|it| it.set_size(1 << 50));
        let wrapped = Layout::oci(&[TestImage::of([&petabyte])]);
        let mut long_index = Layout::oci(&[]);
        long_index
            .0
            .insert("index.json".into(), vec![b' '; 17 << 20]);
        let mut many = Layout::default();
        let manifest = many.add_image(&TestImage::marked(""));
        many.set_index(&vec![manifest; 1001]);
        for (culprit, archive) in [
            ("128 GiB", petabyte.tar()),
            ("128 GiB", wrapped.tar()),
            ("1 MiB", Layer::new().file(&"a".repeat(2 << 20), "").tar()),
            (
                "4095",
                Layer::new().file(&"abcdefghi/".repeat(410), "").tar(),
            ),
            ("512", Layer::new().file(&"a/".repeat(513), "").tar()),
            ("16 MiB", long_index.tar()),
            ("1000", many.tar()),
            // This zstd frame asks for a window of a terabyte.
            ("window", b"\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00".into()),
        ] {
            assert_refused(host, culprit, &archive);
        }
        host.check("refused 'limit of 16 MiB' image import - --name zeros </dev/zero");
    });
}

#[test]
fn hard_links_to_a_lower_layer_count_as_copies_and_keep_its_holes() {
    as_each(ANYONE, |host| {
        host.mount_tmpfs("../.cache", "size=1m,mode=700");
        let zeros = Layer::new().file("zeros", vec![0; 2 << 20]);
        let link = Layer::new().hard_link("second", "zeros");
        host.import("task", TestImage::of([&zeros, &link]));
        host.check(
            r#"
            ok image list; said '4.00 MiB'
            tool task stat -c %s /second; printed 2097152
            "#,
        );
    });
}
