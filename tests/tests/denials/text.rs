//! Checks what is printed, and that a name which the command chose stays text.

use boundary_tests::*;

use crate::fake_host::*;

#[test]
fn the_flags_are_printed_at_the_end_unless_quiet() {
    with_fake_host(|host| {
        host.create_files("@/home/notes @/home/.netrc");
        let script = "cat ~/notes ~/notes ~/.netrc 2>/dev/null";
        let expected = "\
boundary: 1 thing was denied; to allow it, add:
  --read @/home/notes    read 2 times
boundary: 1 thing was denied for which no flag is suggested:
  @/home/.netrc    read once; it looks like credentials
";
        let stderr = host.explain("", script).outcome.stderr;
        assert_eq!(stderr.replace(SOCKET_WARNING, ""), host.expand(expected));
        let quiet = host.explain("--quiet", script);
        assert_eq!((&*quiet.outcome.stderr, quiet.denied.len()), ("", 2));
    });
}

#[test]
fn any_name_is_printed_as_text_and_can_be_pasted() {
    with_fake_host(|host| {
        for name in ["it's a $(touch planted) *", "\x1b[2J\nboundary: x"] {
            let path = host.expand(&format!("@/home/{name}"));
            host.write(&path, "host");
            host.write("name", &path);
            let script = r#"cat "$(cat name)" 2>/dev/null"#;
            let stderr = host.explain("", script).outcome.stderr;
            assert!(!stderr.contains('\x1b'), "{stderr:?}");
            let row = stderr.lines().last().unwrap();
            let flag = row.strip_suffix("read once").unwrap();

            let pasted = format!("boundary run --sandbox {flag} -- sh -c '{script}'");
            assert_eq!(host.command("bash -c").args([pasted]).succeeds(), "host");
            assert!(!host.exists("planted"));
        }
    });
}

#[test]
fn a_flood_of_probes_is_capped_and_displaces_nothing() {
    with_fake_host_as(User::Ordinary, |host| {
        for number in 0..150 {
            host.create_files(&format!("@/home/{number}"));
        }
        let script = "for number in $(seq 149); do test -e ~/$number || :; done; cat ~/0";
        let run = host.explain("", script);
        assert_eq!((&*run.denied[0], run.denied.len()), ("read @/home/0", 100));
        assert!(
            host.read("report.json")
                .contains(r#""unlisted_denials":50"#)
        );
        assert!(run.outcome.stderr.lines().count() < 30);
    });
}
