//! Checks that each kind of archive is read, and that the right image is taken from it.

use boundary_tests::pty::Pty;
use boundary_tests::*;
use serde_json::{Value, json};

use crate::host::*;
use crate::layer::Layer;
use crate::layout::*;

fn two_layers() -> TestImage {
    let lower = Layer::new().file("mark", "old").file("kept", "-kept");
    TestImage::of([&lower, &Layer::new().file("mark", "new")])
}

#[test]
fn every_layout_gives_the_same_image_from_a_file_a_pipe_or_a_folder() {
    as_each(ANYONE, |host| {
        let plain = two_layers().tagged("example.org/library/task:latest");
        let mut packed = plain.clone();
        packed.pack = gzip;
        let oci = Layout::oci(std::slice::from_ref(&packed));
        for (path, bytes) in &oci.0 {
            host.write(&format!("folder/{path}"), bytes);
        }
        host.write("oci.tar", oci.tar());
        host.write("newer.tar", Layout::newer_docker(&plain).tar());
        host.write("older.tar", Layout::older_docker(&plain).tar());
        host.write("older.tgz", gzip(&Layout::older_docker(&packed).tar()));
        host.write("../id", digest(&plain.configuration()));
        host.check(
            r#"
            is_task() {
                printed task; tool task cat /mark /kept; printed new-kept
                ok image list --json; said "$(cat ~/id)"
                ok image remove task; store_is_empty
            }
            tar -cf dotted.tar -C folder .
            for source in *; do ok image import $source; is_task; done
            cat older.tar | ok image import -; is_task
            cat older.tgz | ok image import /dev/stdin; is_task
            "#,
        );
    });
}

#[test]
fn a_root_may_be_compressed_in_any_way_and_in_several_pieces() {
    as_each(ANYONE, |host| {
        if !host.has(&["gzip", "zstd", "xz", "bzip2"]) {
            return;
        }
        host.write("root.tar", Layer::new().file("./mark", "whole").tar());
        host.check(
            r#"
            is_root() { ok image import $1; printed root; mark_of root whole; ok image remove root; }
            skippable() { printf '\120\052\115\030\003\000\000\000abc'; }
            is_root root.tar
            for program in gzip zstd xz bzip2; do
                { head -c 514 root.tar | $program; tail -c +515 root.tar | $program; } >root.tar.$program
                is_root root.tar.$program
                head -c -3 root.tar.$program >cut; refused damaged image import cut
            done
            { skippable; cat root.tar.zstd; skippable; } >root.tar.zst; is_root root.tar.zst
            cat root.tar | refused --name image import -
            "#,
        );
    });
}

#[test]
fn a_nested_index_gives_this_machines_image_and_passes_over_the_rest() {
    as_each(ANYONE, |host| {
        let (mut foreign, mut attestation) = (TestImage::marked("foreign"), two_layers());
        foreign.architecture = "s390x";
        (attestation.os, attestation.architecture) = ("unknown", "unknown");
        let mut layout = Layout::default();
        let empty = layout.add_blob("application/vnd.oci.empty.v1+json", "{}");
        let signature = json!({"config": empty, "layers": [empty]}).to_string();
        let manifests = [
            layout.add_image(&foreign),
            json!({"digest": digest(b"a platform that was not saved"), "size": 9}),
            layout.add_image(&attestation),
            layout.add_blob("application/vnd.oci.image.manifest.v1+json", signature),
            layout.add_image(&TestImage::marked("own")),
        ];
        let inner = layout.add_blob(INDEX, json!({"manifests": manifests}).to_string());
        let outer = layout.add_blob(INDEX, json!({"manifests": [inner]}).to_string());
        layout.set_index(&[outer]);
        host.write("multi.tar", layout.tar());
        // An engine may save another platform's manifest without its configuration.
        layout.0.remove(&blob_path(&foreign.configuration()));
        host.write("partial.tar", layout.tar());
        host.write("foreign.tar", Layout::oci(&[foreign]).tar());
        host.check(&format!(
            r#"
            ok image import multi.tar; mark_of multi own
            ok image import partial.tar; mark_of partial own
            ok image import multi.tar --platform linux/s390x; mark_of multi foreign
            refused linux/s390x image import multi.tar --platform linux/mips
            said linux/{OWN_ARCHITECTURE}; not_said unknown
            refused linux/s390x image import foreign.tar; said --platform
            refused linux/s390x run --image ./foreign.tar -- true
            "#
        ));
    });
}

#[test]
fn an_archive_of_several_images_names_the_choices() {
    as_each(ANYONE, |host| {
        let first = TestImage::marked("1").tagged("first:v1");
        let second = TestImage::marked("2").tagged("localhost/second:latest");
        let id = hex_digest(&first.configuration());
        host.write("both.tar", Layout::oci(&[first, second]).tar());
        host.check(&format!(
            r#"
            refused first:v1 image import both.tar; said second; said --select
            refused first:v1 image import both.tar --select third; store_is_empty
            ok image import both.tar --select second; printed second; mark_of second:latest 2
            ok image import both.tar --select {id:.12} --name chosen; mark_of chosen 1
            "#
        ));
    });
}

#[test]
fn a_layer_that_is_listed_twice_is_applied_twice() {
    as_each(ANYONE, |host| {
        let (twice, between) = (
            Layer::new().file("mark", "1"),
            Layer::new().file("mark", "2"),
        );
        let image = TestImage::of([&twice, &between, &twice]);
        let mut older = Layout::older_docker(&image);
        older.0.remove("2/layer.tar");
        let linked = older.entries().link("2/layer.tar", "../0/layer.tar");
        host.write("older.tar", linked.tar());
        host.check("ok image import older.tar; mark_of older 1; ok image remove older");
        host.import("oci", image);
        host.check("mark_of oci 1");
    });
}

#[test]
fn an_archive_that_is_run_by_its_path_is_imported_again_only_when_it_changes() {
    as_each(EVERYONE, |host| {
        for name in ["one", "two"] {
            host.write(name, Layout::oci(&[TestImage::marked(name)]).tar());
        }
        await_later_file_times();
        host.check(
            r#"
            mark_of ./one one
            before=$(stat -c %i $STORE/names/*); mark_of one one
            same "$(stat -c %i $STORE/names/*)" "$before"
            cat two >one; mark_of "$PWD/one" two; same $(count $STORE/layers) 1
            ok image list; said "$PWD/one"
            rm one; ok image remove ./one; store_is_empty
            refused "image import" run --image one -- true
            "#,
        );
    });
}

#[test]
fn the_list_describes_each_image() {
    as_each(EVERYONE, |host| {
        host.import("task", two_layers());
        let list = host.command("boundary image list --json").output();
        let mut list: Value = serde_json::from_str(&list).unwrap();
        assert!(list[0]["imported"].take().as_u64() > Some(1_700_000_000));
        let expected = json!([{
            "names": ["task"],
            "id": digest(&two_layers().configuration()),
            "size_bytes": 11,
            "layer_count": 2,
            "imported": null,
            "keeps_owners": host.identity != Identity::SingleId,
            "in_use": false,
            "workspaces": [],
        }]);
        assert_eq!(list, expected);
    });
}

#[test]
fn a_slow_import_shows_its_progress_at_a_terminal() {
    as_each(ANYONE, |host| {
        host.write(
            "root.tar",
            Layer::new().file("zeros", vec![0; 1 << 20]).tar(),
        );
        // The file's content trickles in until the test has seen the progress.
        let feed = r#"
            cd ~/project
            { head -c 512 root.tar; sent=512
              until [ -e seen ]; do head -c 1 /dev/zero; sent=$((sent + 1)); sleep 0.02; done
              tail -c +$((sent + 1)) root.tar; } | TERM=xterm "$@""#;
        let mut terminal = Pty::open();
        let import = host.command("boundary image import - --name slow");
        let import = terminal.attach(import.called_by_sh(feed)).start();
        terminal.expect("reading the archive");
        host.write("seen", "");
        terminal.expect("slow\r\n");
        assert_eq!(import.finish().ending, Exited(0));
    });
}

#[test]
fn a_roots_tar_file_has_no_image_or_platform_to_choose() {
    as_each(ANYONE, |host| {
        host.write("root.tar", Layer::new().file("mark", "root").tar());
        host.check(
            r#"
            refused --select image import root.tar --select task
            refused --platform image import root.tar --platform linux/arm64; store_is_empty
            "#,
        );
    });
}

/// Docker 26.1.5 wrote these with `docker save task:1`, from its own image store and from
/// containerd's. The engine of the `image_tools` suite may be too old to write this layout.
///
/// Their Dockerfile has these lines, and the three files hold `base-`, `lower` and `upper`:
/// `FROM scratch`, `COPY base /base`, `COPY lower /mark`, `COPY --chown=7:8 upper /mark` and
/// `ENV GREETING=hello`.
const SAVED_BY_DOCKER: [&[u8]; 2] = [
    include_bytes!("saved/docker-26.tar"),
    include_bytes!("saved/docker-26-containerd.tar"),
];

#[test]
fn what_a_newer_docker_has_saved_is_read() {
    as_each(&[Identity::Root], |host| {
        for archive in SAVED_BY_DOCKER {
            host.write("saved.tar", archive);
            host.check(
                r#"
                ok image import - <saved.tar; printed task:1
                tool task:1 cat /base /mark; printed base-upper
                tool task:1 stat -c %u:%g /mark; printed 7:8
                tool task:1 env; said GREETING=hello; ok image remove task:1
                "#,
            );
        }
    });
}
