//! Tests `cp` between paths: what it keeps, how it fails, and where it follows no link.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use boundary_tests::*;

#[track_caller]
pub(crate) fn assert_fails(copy: Launch<'_>, status: i32, culprit: &str) {
    let outcome = copy.finish_client();
    assert_eq!(outcome.ending, Exited(status), "{outcome:?}");
    assert!(outcome.stderr.contains(culprit), "{outcome:?}");
}

#[test]
fn a_tree_goes_in_and_out_with_its_modes_and_links() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("--sandbox");
        ctx.write_executable("tree/below/tool", "content");
        symlink("/nowhere", ctx.path("tree/link")).unwrap();
        ctx.client("cp", "tree :/tmp/new/copy").output();
        ctx.client("cp", ":/tmp/new/copy out").output();
        ctx.client("cp", ":/tmp/new/copy out").output();
        ctx.client("cp", ":/tmp/new/copy/. content").output();
        for copy in ["out", "out/copy", "content"] {
            let tool = format!("{copy}/below/tool");
            assert_eq!(ctx.read(&tool), "content");
            let mode = ctx.path(&tool).metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o777, 0o755);
            let link = ctx.path(copy).join("link").read_link().unwrap();
            assert_eq!(link.as_os_str(), "/nowhere");
        }
        ctx.exec("mkdir /tmp/empty").output();
        ctx.client("cp", ":/tmp/empty/. empty").output();
        assert!(ctx.path("empty").is_dir());
        boundary.stop();
    });
}

#[test]
fn a_failure_names_the_file_and_has_the_status_1_or_its_number() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let cp = |words| ctx.client("cp", words);
        ctx.write("file", "content");
        assert_fails(cp(":missing new/out"), 1, "missing");
        assert_fails(cp("--errno missing :new/in"), libc::ENOENT, "missing");
        assert!(!ctx.exists("new"));
        assert_fails(cp("--errno --raw :. -"), libc::EISDIR, "directory");
        assert_fails(cp("--errno --raw - :file/below"), libc::ENOTDIR, "file");
        assert_fails(cp("file other"), 125, "put `:`");
        assert_fails(cp("--raw file :other"), 125, "--raw");
        boundary.stop();
        assert_fails(cp("file :other"), 125, "no boundary is live");
    });
}

#[test]
fn a_special_file_is_neither_awaited_nor_replaced() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let cp = |words| ctx.client("cp", words);
        ctx.write("tree/fifo", "content");
        ctx.unwrapped("mkfifo fifo").output();
        for words in [":fifo out", "tree/fifo :fifo", ":tree/fifo fifo"] {
            assert_fails(cp(words), 1, "no regular file");
        }
        assert_fails(cp(":tree/. ."), 1, "fifo");
        assert!(!ctx.path("fifo").is_file());
        boundary.stop();
    });
}

#[test]
fn a_link_that_a_command_plants_on_the_host_is_not_followed() {
    only_where(one_containment, |ctx| {
        ctx.write("private/key", "secret");
        let boundary = ctx.hold("--sandbox --hide private");
        let plant = "echo planted >/tmp/key; ln -s private results; ln -s private/key input";
        ctx.exec_sh("", plant).output();
        let results = ctx.path("results").display().to_string();
        for words in [
            ":/tmp/key results",
            ":/tmp/key results/key",
            ":/tmp/key results/new/key",
            &format!(":/tmp/key {results}"),
            &format!(":/tmp/key {results}/key"),
            &format!(":/tmp/key {results}/new/key"),
            &format!("{results}/key :/tmp/stolen"),
            "input :/tmp/stolen",
            "results/. :/tmp/stolen",
        ] {
            assert_fails(ctx.client("cp", words), 1, "through a link");
        }
        assert_eq!(fs::read_dir(ctx.path("private")).unwrap().count(), 1);
        assert_eq!(ctx.read("private/key"), "secret");
        ctx.exec("test ! -e /tmp/stolen").output();
        boundary.stop();
    });
}

#[test]
fn a_link_of_the_system_is_followed() {
    only_where(one_containment, |ctx| {
        if !Path::new("/bin").is_symlink() {
            return skip("/bin is no link here");
        }
        let boundary = ctx.hold("");
        ctx.client("cp", "/bin/true :copy").output();
        assert_eq!(
            fs::read(ctx.path("copy")).unwrap(),
            fs::read("/bin/true").unwrap()
        );
        boundary.stop();
    });
}

#[test]
fn a_download_ends_before_the_file_that_passes_its_limit() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let cp = |words| ctx.client("cp", words);
        let make = "truncate -s 8K small; truncate -s 11G large; mkdir many; touch many/a many/b";
        ctx.exec_sh("", make).output();
        cp("--max-size 8K :small fits").output();
        assert_fails(
            cp("--errno --max-size 8191 :small out"),
            libc::EFBIG,
            "--max-size",
        );
        assert_fails(cp("--max-size 8K :many some"), 1, "--max-size");
        assert_eq!(fs::read_dir(ctx.path("some")).unwrap().count(), 1);
        assert_fails(cp(":large out"), 1, "10737418240 bytes");
        assert!(!ctx.exists("out"));
        assert_fails(cp("--max-size 8K small :in"), 125, "--max-size");
        boundary.stop();
    });
}

#[test]
fn neither_a_link_nor_a_command_gets_into_the_process_that_copies() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("--sandbox");
        for target in ["environ", "mem", "exe", "map_files"] {
            ctx.exec(&format!("ln -sfn /proc/self/{target} link"))
                .output();
            for words in ["--raw :link -", ":link -"] {
                let outcome = ctx.client("cp", words).finish_client();
                assert_eq!((outcome.ending, outcome.stdout.as_str()), (Exited(1), ""));
            }
        }

        // The copy lasts until its input ends, and has begun once its file exists.
        let feeder = format!(r#"({}) | "$@""#, until_exists("gate"));
        let copy = ctx.client("cp", "--raw - :begun");
        let copy = copy.called_by_sh(&feeder).start();
        ctx.await_file("begun");
        let status = ctx.status();
        let pid = &status["commands"][0]["processes"][0]["pid"];
        let pry = format!(
            "cd /proc/{pid} || exit; for entry in environ mem maps fd/0; do \
             if (: <$entry) 2>/dev/null; then echo $entry; fi; done"
        );
        assert_eq!(ctx.exec_sh("", &pry).output(), "");
        ctx.touch("gate");
        copy.finish_client().success();
        boundary.stop();
    });
}
