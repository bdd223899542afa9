//! Checks that an image's own links cannot turn a mount, a directory or a command toward the host.

use crate::host::*;
use crate::layer::{Layer, shell_layer};
use crate::layout::TestImage;

/// The layers of a boundary have no higher descriptor in these tests.
const LAST_DESCRIPTOR: usize = 40;

/// Returns a layer in which `/fd/N` leads to descriptor N of whoever follows the link.
fn links_to_descriptors() -> Layer {
    let mut layer = Layer::new().link("fd/control", "/tmp");
    for number in 3..=LAST_DESCRIPTOR {
        layer = layer.link(&format!("fd/{number}"), &format!("/proc/self/fd/{number}"));
    }
    layer
}

#[test]
fn no_directory_or_program_is_reached_through_a_descriptor_of_the_layers() {
    as_each(&[Identity::Root, Identity::SingleId], |host| {
        host.import_task([&links_to_descriptors()]);
        host.write("../secret", "");
        let boundary = host.hold("--image task --mount .:/work");
        host.check(&format!(
            r#"
            ok exec --state ~/state --cwd /fd/control -- sh -c 'pwd -P'; printed /tmp
            for n in $(seq 3 {LAST_DESCRIPTOR}); do
                saying boundary exec --state ~/state --cwd /fd/$n -- sh -c 'echo in $0; ls . ..' $n || true
                not_said "in $n"
                saying boundary exec --state ~/state -- /fd/$n/usr/bin/busybox echo ran $n || true
                not_said "ran $n"
            done
            "#
        ));
        boundary.stop();
    });
}

#[test]
fn the_first_command_does_not_start_in_a_folder_that_the_layers_have_open() {
    as_each(ANYONE, |host| {
        host.import_task([&links_to_descriptors()]);
        host.check(&format!(
            r#"
            for n in $(seq 3 {LAST_DESCRIPTOR}); do
                saying boundary run --image task --mount .:/work --cwd /fd/$n -- \
                    sh -c 'test . -ef "$(pwd -P)" || echo outside' || true
                not_said outside
            done
            "#
        ));
    });
}

#[test]
fn a_link_that_a_command_plants_does_not_lead_out_of_a_plain_sandbox_either() {
    as_each(ANYONE, |host| {
        let boundary = host.hold("--sandbox --mount .:/work");
        host.check(&format!(
            r#"
            cp $BUSYBOX ~/echo; cp $BUSYBOX echo
            ok exec --state ~/state --cwd /work -- ./echo ran; said ran
            for n in $(seq 3 {LAST_DESCRIPTOR}); do
                ln -s /proc/self/fd/$n $n
                exits 125 boundary exec --state ~/state --cwd /work/$n -- true
                saying boundary exec --state ~/state -- /work/$n$HOME/echo ran $n || true
                not_said "ran $n"
            done
            "#
        ));
        boundary.stop();
    });
}

#[test]
fn an_image_cannot_run_the_hosts_boundary_whose_mode_it_could_then_change() {
    let layer = Layer::new()
        .link("link", "/proc/self/exe")
        .file("script", "#!/proc/self/exe --version\n")
        .mode(0o755);
    as_each(ANYONE, |host| {
        host.import_task([&layer]);
        // The image's own programs can still run themselves so.
        let report =
            host.check("OPTIONS='--report report'; inside '(exec -a true /link)'; cat report");
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        if !report["sandbox"]["layers"]
            .as_array()
            .unwrap()
            .contains(&"landlock".into())
        {
            return boundary_tests::skip("this kernel has no Landlock");
        }
        host.check(
            r#"
            exits 126 boundary run --image task -- /link --version
            exits 126 boundary run --image task -- /script
            mkdir root; ln -s /proc/self/exe root/link
            exits 126 boundary run --sandbox --root root -- /link --version
            "#,
        );
    });
}

#[test]
fn a_mount_point_is_never_made_through_a_descriptor_of_the_layers() {
    as_each(ANYONE, |host| {
        host.import_task([&links_to_descriptors()]);
        host.check(&format!(
            r#"
            mkdir data
            for n in $(seq 3 {LAST_DESCRIPTOR}); do
                saying boundary run --image task --mount data:/fd/$n$HOME/planted -- sh -c : || true
            done
            same "$(find ~ -name planted)" ''
            "#
        ));
    });
}

#[test]
fn a_mount_follows_a_link_inside_the_image_but_never_covers_its_top_or_proc() {
    let layer = Layer::new()
        .link("top", "/")
        .link("kernel", "proc/sys")
        .link("dangling", "../../made/here");
    let script = r#"
        echo text >file
        OPTIONS='--mount .:/dangling --hide file'; prints 'ls /made/here; cat /dangling/file' file
        OPTIONS='--mount .:/top/work --cwd /top'; prints 'cat work/file' text
        refused /top run --image task --mount .:/top -- sh
        refused /kernel run --image task --mount .:/kernel -- sh
    "#;
    check_with(EVERYONE, layer, script);
}

#[test]
fn links_in_place_of_the_kernels_folders_and_the_networks_files_are_covered() {
    as_each(EVERYONE, |host| {
        let mut layer = Layer::new();
        for path in ["proc", "dev", "sys", "etc/hosts", "etc/resolv.conf"] {
            layer = layer.link(path, "/work/victim");
        }
        host.import("task", TestImage::of([&shell_layer(), &layer]));
        host.check(
            r#"
            OPTIONS='--mount .:/work'
            inside 'test -c /dev/null; test -d /proc/self; grep -q localhost /etc/hosts'
            absent victim
            "#,
        );
    });
}

#[test]
fn the_users_are_never_read_from_the_host_or_from_a_fifo() {
    as_each(ANYONE, |host| {
        host.write("users", "outsider:x:5:5::/:/bin/sh\n");
        let users = host.path("users").display().to_string();
        for layer in [
            Layer::new().link("etc/passwd", &users),
            Layer::new().special(tar::EntryType::Fifo, "etc/passwd"),
        ] {
            host.import_task([&layer]);
            host.check("refused outsider run --image task --user outsider -- sh; inside true");
        }
    });
}
