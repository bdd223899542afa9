//! Checks that the command gets no privileges, and only the variables and descriptors that are
//! allowed.

use boundary_tests::pty::Pty;
use boundary_tests::*;

use crate::fake_host::*;

#[test]
fn there_are_no_capabilities_and_no_way_to_new_ones() {
    with_fake_host(|host| {
        let status = |options| {
            host.sh(
                options,
                "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status",
            )
            .succeeds()
        };
        let none = ["Inh", "Prm", "Eff", "Bnd", "Amb"]
            .map(|set| format!("Cap{set}:\t{:016}\n", 0))
            .concat();
        assert_eq!(status("--sandbox"), none + "NoNewPrivs:\t1\nSeccomp:\t2\n");
        assert!(status("").contains("NoNewPrivs:\t0"));
        host.assert_denied("", "keyring user-namespace");
    });
}

#[test]
fn root_cannot_undo_a_mount_or_bypass_permissions() {
    with_fake_host_as(User::Root, |host| {
        host.create_files("@/closed/file");
        host.command("chmod 0 @/closed").output();
        host.assert_denied("", "remount:@ read:@/closed/file");
    });
}

#[test]
fn the_command_has_its_own_ipc_uts_and_network_namespaces() {
    with_fake_host(|host| {
        let links = "link:/proc/self/ns/ipc link:/proc/self/ns/uts link:/proc/self/ns/net";
        let inside = host.assert_allowed("", links);
        let outside = host
            .command(&format!("fixture attempt {links}"))
            .all_succeed();
        assert_eq!(inside.len(), 3);
        for namespace in &inside {
            assert!(!outside.contains(namespace), "{namespace} is the host's");
        }
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_call_through_a_foreign_abi_is_fatal() {
    with_fake_host(|host| {
        let unwrapped = host.command("fixture attempt foreign-abi").finish().ending;
        let sandboxed = host.attempt("--sandbox", "foreign-abi").finish().ending;
        if unwrapped == Exited(0) {
            assert_eq!(sandboxed, Killed(libc::SIGSYS));
        } else {
            // A kernel that has no such ABI faults the call before any filter sees it.
            assert_eq!([unwrapped, sandboxed], [Killed(libc::SIGSEGV); 2]);
        }
    });
}

/// Returns a whole ELF file for 32-bit Arm, whose only call is `exit(0)`.
#[cfg(target_arch = "aarch64")]
fn arm32_program() -> Vec<u8> {
    const BASE: u32 = 0x1_0000;
    const CODE_OFFSET: u32 = 52 + 32;
    const SIZE: u32 = CODE_OFFSET + 12;
    let halves = |low: u32, high: u32| low | high << 16;
    let file_header = [
        halves(2, 40), // It is an executable for Arm.
        1,
        BASE + CODE_OFFSET,
        52,
        0,
        0x0500_0000, // It follows version 5 of the EABI.
        halves(52, 32),
        halves(1, 0),
        0,
    ];
    let loaded_segment = [1, 0, BASE, BASE, SIZE, SIZE, 5, BASE];
    // These are `mov r0, #0`, `mov r7, #1` and `svc #0`.
    let code = [0xe3a0_0000, 0xe3a0_7001, 0xef00_0000];
    let mut bytes = b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    for word in [&file_header[..], &loaded_segment, &code].concat() {
        bytes.extend(word.to_le_bytes());
    }
    bytes
}

/// On aarch64, only a whole 32-bit program can call through the other ABI.
#[test]
#[cfg(target_arch = "aarch64")]
fn a_call_through_a_foreign_abi_is_fatal() {
    with_fake_host(|host| {
        host.ctx.write_executable("arm32", "");
        std::fs::write(host.ctx.path("arm32"), arm32_program()).unwrap();
        if host.run("-- ./arm32").finish().ending != Exited(0) {
            return skip("this machine runs no 32-bit programs");
        }
        for sandbox in ["--sandbox", "--sandbox --explain"] {
            let outcome = host.run(&format!("{sandbox} -- ./arm32")).finish();
            assert_eq!(outcome.ending, Killed(libc::SIGSYS));
        }
    });
}

#[test]
fn the_command_can_use_the_callers_terminal_but_not_inject_input() {
    with_fake_host(|host| {
        let type_with = |options| {
            let mut terminal = Pty::open();
            let script =
                "read line </dev/tty; echo got $line >/dev/tty; fixture attempt type; echo done";
            let run = terminal.attach(host.sh(options, script)).start();
            terminal.enter("hello");
            terminal.expect("got hello");
            let output = terminal.expect("done");
            assert_eq!(run.finish().ending, Exited(0));
            output
        };
        assert!(type_with("--sandbox").contains("type refused: Operation not permitted"));
        // A kernel may refuse the typing by itself, but it does so with another error.
        assert!(!type_with("").contains("not permitted"));
    });
}

#[test]
fn variables_come_from_the_allow_list_and_the_flags() {
    with_fake_host(|host| {
        let names = |options: &str| {
            let launch = host
                .run(&format!("{options} -- env"))
                .env("TOKEN", "t")
                .env("LANG", "C")
                .env("LC_X", "x");
            let listed = launch.succeeds();
            let mut names: Vec<_> = listed
                .lines()
                .filter_map(|line| Some(line.split_once('=')?.0))
                .collect();
            // Only root's sandbox has this one, and it has a test of its own.
            names.retain(|&name| name != "TAR_OPTIONS" || host.ctx.setting.user != User::Root);
            names.sort_unstable();
            names.join(" ")
        };
        assert_eq!(names(""), "HOME LANG LC_X PATH TOKEN");
        assert_eq!(names("--sandbox"), "HOME LANG PATH");
        assert_eq!(
            names("--sandbox --keep-env TOKEN --keep-env UNSET --env NEW=1"),
            "HOME LANG NEW PATH TOKEN"
        );
        host.assert_start_refused("--sandbox --keep-env A=b", "--env NAME=VALUE");
    });
}

#[test]
fn root_unpacks_an_archive_as_its_own_and_still_cannot_chown() {
    with_fake_host_as(User::Root, |host| {
        host.create_files("file");
        let pack = "chown 1234:1234 file; tar cf source.tar file; rm file";
        host.sh("", pack).succeeds();
        let unpack = "tar xf source.tar; ! chown 1234 file 2>/dev/null && stat -c %u:%g file";
        assert_eq!(host.sh("--sandbox", unpack).succeeds(), "0:0\n");

        let kept = host.sh("--sandbox --keep-env TAR_OPTIONS", "echo $TAR_OPTIONS");
        assert_eq!(
            kept.env("TAR_OPTIONS", "-v").succeeds(),
            "--no-same-owner -v\n"
        );
    });
}

#[test]
fn the_supervising_processes_cannot_be_inspected() {
    with_fake_host(|host| {
        let script = "cat /proc/[0-9]*/environ 2>/dev/null || :";
        let leaks = |options| {
            host.sh(options, script)
                .env("TOKEN", "made-up")
                .succeeds()
                .contains("made-up")
        };
        assert!(leaks(""));
        assert!(!leaks("--sandbox"));
        if host.ctx.setting.user == User::Root {
            let script = "fixture attempt read:/proc/1/environ read:/proc/$PPID/environ \
                          list:/proc/1/root/ link:/proc/$PPID/cwd";
            host.sh("--sandbox", script).all_fail();
            host.sh("", script).all_succeed();
        }
    });
}

#[test]
fn only_standard_and_named_descriptors_are_inherited() {
    with_fake_host(|host| {
        let run = |options| {
            host.sh(options, "echo line >&7")
                .redirect(&host.expand("7>>@/log"))
                .finish()
                .ending
        };
        // A shell exits with 1 or 2 on a closed descriptor, which tells it from a failed start.
        assert!(matches!(run("--sandbox"), Exited(1 | 2)));
        assert_eq!([run("--sandbox --keep-fd 7"), run("")], [Exited(0); 2]);
        assert_eq!(host.read("@/log"), "line\nline\n");
        host.assert_start_refused("--sandbox --keep-fd 7", "--keep-fd 7");
    });
}

#[test]
fn a_standard_descriptor_is_no_way_to_the_hosts_files() {
    with_fake_host(|host| {
        host.create_files("@/input");
        let reopen = |options| {
            host.attempt(options, "write:/dev/stdin")
                .redirect(&host.expand("<@/input"))
        };
        reopen("--sandbox").all_fail();
        reopen("").all_succeed();
        host.run("--sandbox -- true")
            .redirect(&host.expand("<@"))
            .finish_client()
            .assert_refused("descriptor 0");
    });
}
