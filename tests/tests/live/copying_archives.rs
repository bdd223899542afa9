//! Tests `cp` with `-`, on archives that are whole, cut off or hostile.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use boundary_tests::*;
use tar::{Builder, EntryType, Header};

use crate::copying::assert_fails;

/// Makes an archive with names that no archiver would write. The text is a file's content, or a
/// link's target.
fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o6755);
        let mut content = text;
        if !kind.is_file() {
            header.set_link_name_literal(text).unwrap();
            content = "";
        }
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn unpack<'ctx>(ctx: &'ctx TestContext, archive: &[u8]) -> Launch<'ctx> {
    fs::write(ctx.path("archive"), archive).unwrap();
    ctx.client("cp", "- :target").redirect("<archive")
}

#[test]
fn streams_work_with_tar_and_as_plain_content() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let name = format!("tree/{}", "long".repeat(40));
        ctx.write(&name, "content");
        let copy_in = ctx.client("cp", "- :in");
        copy_in.called_by_sh(r#"tar -c tree | "$@""#).output();
        let copy_out = ctx.client("cp", ":in -");
        let extract = r#"mkdir out; "$@" | tar -xm -C out"#;
        copy_out.called_by_sh(extract).output();
        assert_eq!(ctx.read(&format!("out/in/{name}")), "content");

        let write = ctx.client("cp", "--raw - :new/file");
        write.redirect(&format!("<{name}")).output();
        assert_eq!(ctx.client("cp", "--raw :new/file -").output(), "content");
        boundary.stop();
    });
}

#[test]
fn large_and_sparse_files_arrive_whole_and_so_does_what_follows_them() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let make = "seq 400000 >large; echo start >sparse; truncate -s 1M sparse; \
                    echo end >>sparse; echo last >small";
        let feed = format!(r#"{make}; tar -c --sparse large sparse small | "$@""#);
        ctx.client("cp", "- :in").called_by_sh(&feed).output();
        for name in ["large", "sparse", "small"] {
            assert!(ctx.read(name) == ctx.read(&format!("in/{name}")), "{name}");
        }
        boundary.stop();
    });
}

#[test]
fn an_archive_that_is_cut_off_anywhere_fails() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let file = |name| (EntryType::Regular, name, "content");
        let whole = archive(&[file("first"), file("second")]);
        // These cut it at the start, in a header, in a file, between files and before its end.
        for length in [0, 100, 515, 1024, 2048] {
            assert_fails(unpack(ctx, &whole[..length]), 1, "boundary: ");
        }
        assert_fails(unpack(ctx, &[b'x'; 2048]), 1, "read the archive");
        unpack(ctx, &whole).output();
        boundary.stop();
    });
}

#[test]
fn a_hostile_archive_gets_no_more_than_a_command() {
    only_where(one_containment, |ctx| {
        use EntryType::{Fifo, Link, Regular, Symlink};
        ctx.write("guarded/file", "original");
        let boundary = ctx.hold("--sandbox --read guarded");
        let hostile: [&[_]; 4] = [
            &[(Regular, "../escaped", "")],
            &[(Link, "hard", "../guarded/file")],
            &[(Symlink, "up", "../guarded"), (Regular, "up/file", "new")],
            &[(Symlink, "own", "/proc/self"), (Regular, "own/mem", "new")],
        ];
        for entries in hostile {
            assert_fails(unpack(ctx, &archive(entries)), 1, "cannot");
        }
        assert_eq!(ctx.read("guarded/file"), "original");
        assert!(!ctx.exists("escaped"));

        let odd = archive(&[(Regular, "/absolute", ""), (Fifo, "fifo", "")]);
        unpack(ctx, &odd).output();
        let unpacked = ctx.path("target/absolute").metadata().unwrap();
        assert_eq!(unpacked.permissions().mode() & 0o7777, 0o755);
        assert!(!ctx.exists("target/fifo"));
        boundary.stop();
    });
}

#[test]
fn a_file_that_tar_was_given_twice_arrives() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        ctx.write("tree/file", "content");
        let feed = r#"find tree | tar -c -T - | "$@""#;
        ctx.client("cp", "- :in").called_by_sh(feed).output();
        assert_eq!(ctx.read("in/tree/file"), "content");
        boundary.stop();
    });
}
