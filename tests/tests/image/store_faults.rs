//! Puts a kill, a full disk or a rival at each step of an import, and finds no half image.

use boundary_tests::stepping::Stepped;
use boundary_tests::*;

use crate::host::*;
use crate::layer::Layer;
use crate::layout::{Layout, TestImage};

const IMPORT: &str = "boundary image import new.tar --name task";

/// Writes `old.tar` and `new.tar`, which share their lower layer.
fn write_archives(host: &Host) {
    let base = Layer::new().file("base", "base-");
    for name in ["old", "new"] {
        let image = TestImage::of([&base, &Layer::new().file("mark", name)]);
        host.write(&format!("{name}.tar"), Layout::oci(&[image]).tar());
    }
}

/// Holds the command before each of its changes to a file in turn, and passes it to `interfere`.
fn at_each_change<'ctx>(
    host: &Host<'ctx>,
    set_up: &str,
    command: &str,
    interfere: impl Fn(Stepped<'ctx>),
) {
    for changes in 1.. {
        host.check(set_up);
        let stepped = Stepped::start(host.ctx, host.command(command));
        if !stepped.advance(changes) {
            stepped.finish().success();
            assert!(changes > 10, "the command made only {changes} changes");
            return;
        }
        interfere(stepped);
    }
}

#[test]
fn a_killed_import_leaves_the_old_image_or_the_new_one() {
    as_each(ANYONE, |host| {
        write_archives(host);
        let set_up = r#"
            ok image import old.tar --name task
            same "$(count $STORE/images) $(count $STORE/layers) $(count $STORE/scratch)" '1 2 0'
        "#;
        at_each_change(host, set_up, IMPORT, |import| {
            import.kill();
            host.check("tool task cat /base /mark; grep -qEx 'base-(old|new)' ~/said");
        });
    });
}

#[test]
fn a_killed_removal_leaves_no_half_layer_for_the_next_import() {
    as_each(ANYONE, |host| {
        write_archives(host);
        let set_up = "ok image import old.tar; tool old cat /base /mark; printed base-old";
        at_each_change(host, set_up, "boundary image remove old", Stepped::kill);
        host.check("store_is_empty");
    });
}

/// Holds an import of `new.tar` when it has chosen its lower layer, and is writing the upper one.
fn import_held_in_upper_layer<'ctx>(host: &Host<'ctx>) -> Stepped<'ctx> {
    let import = Stepped::start(host.ctx, host.command(IMPORT));
    let scratch = host.path("../.cache/boundary/images/scratch");
    loop {
        assert!(import.advance(1), "the import ended first");
        let mut folders = scratch.read_dir().into_iter().flatten().flatten();
        if folders.any(|folder| folder.path().join("1/files/mark").exists()) {
            return import;
        }
    }
}

#[test]
fn a_removal_frees_no_layer_that_an_import_is_building_on() {
    as_each(ANYONE, |host| {
        write_archives(host);
        host.check("ok image import old.tar");
        let import = import_held_in_upper_layer(host);
        host.check("ok image remove old");
        import.finish().success();
        host.check("tool task cat /base /mark; printed base-new; same $(count $STORE/layers) 2");
    });
}

#[test]
fn an_import_that_is_overtaken_by_the_same_one_still_succeeds() {
    as_each(EVERYONE, |host| {
        write_archives(host);
        let import = import_held_in_upper_layer(host);
        host.check("ok image import new.tar --name task");
        import.finish().success();
        host.check(
            r#"
            tool task cat /base /mark; printed base-new
            same "$(count $STORE/layers) $(count $STORE/scratch)" '2 0'
            "#,
        );
    });
}

#[test]
fn many_first_runs_of_one_archive_all_succeed() {
    as_each(EVERYONE, |host| {
        write_archives(host);
        let run = format!(
            "boundary run --quiet --image ./new.tar --mount {}:/cat:ro -- /cat /base /mark",
            crate::layer::BUSYBOX
        );
        let runs: Vec<Run> = (0..6).map(|_| host.command(&run).start()).collect();
        for run in runs {
            assert_eq!(run.finish_client().success(), "base-new");
        }
        host.check("same $(count $STORE/layers) 2");
    });
}

#[test]
fn a_full_disk_fails_the_import_and_leaves_nothing() {
    as_each(ANYONE, |host| {
        write_archives(host);
        let by_files = (8..20).map(|count| format!("nr_inodes={count}"));
        let by_bytes = (2..8).map(|pages| format!("nr_blocks={pages}"));
        for limit in by_files.chain(by_bytes) {
            host.mount_tmpfs("../.cache", &format!("{limit},mode=700"));
            host.check(&format!(
                r#"
                echo {limit}
                if saying {IMPORT}; then
                    mark_of task new; ok image remove task
                else
                    said 'No space left'; not_said damaged; touch refused
                    ok image list --json; printed '[]'
                fi
                store_is_empty
                "#
            ));
        }
        assert!(host.path("refused").exists());
    });
}
