//! Privileges, variables and descriptors.

use boundary_tests::pty::Pty;
use boundary_tests::*;

use crate::host::*;

#[test]
fn there_are_no_capabilities_and_no_way_to_new_ones() {
    on_a_host(|host| {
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
        host.refuses("", "keyring user-namespace");
    });
}

#[test]
fn root_cannot_undo_a_mount_or_pass_over_permissions() {
    on_a_host_as(User::Root, |host| {
        host.make("@/closed/file");
        host.command("chmod 0 @/closed").output();
        host.refuses("", "remount:@ read:@/closed/file");
    });
}

#[test]
fn it_has_namespaces_of_its_own() {
    on_a_host(|host| {
        let links = "link:/proc/self/ns/ipc link:/proc/self/ns/uts link:/proc/self/ns/net";
        let (inside, outside) = (
            host.allows("", links),
            host.attempt("", links).all_succeed(),
        );
        assert!(
            inside.iter().all(|namespace| !outside.contains(namespace)),
            "{inside:?}"
        );
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_call_through_a_foreign_abi_is_fatal() {
    on_a_host(|host| {
        let ending = |options| host.attempt(options, "foreign-abi").finish().ending;
        // A kernel that has no such ABI leaves nothing to refuse.
        let expected = Some(ending(""))
            .filter(|&control| control != Exited(0))
            .unwrap_or(Killed(libc::SIGSYS));
        assert_eq!(ending("--sandbox"), expected);
    });
}

#[test]
fn it_can_use_the_callers_terminal_but_not_type_into_it() {
    on_a_host(|host| {
        let type_with = |options| {
            let mut terminal = Pty::open();
            let script =
                "read line </dev/tty; echo got $line >/dev/tty; fixture attempt type; echo done";
            let run = terminal.attach(host.sh(options, script)).start();
            terminal.enter("hello");
            terminal.expect("got hello");
            let said = terminal.expect("done");
            assert_eq!(run.finish().ending, Exited(0));
            said
        };
        assert!(type_with("--sandbox").contains("type refused: Operation not permitted"));
        // A kernel may refuse it by itself, but with another error.
        assert!(!type_with("").contains("not permitted"));
    });
}

#[test]
fn variables_come_from_the_allow_list_and_the_flags() {
    on_a_host(|host| {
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
            names.sort_unstable();
            names.join(" ")
        };
        assert_eq!(names(""), "HOME LANG LC_X PATH TOKEN");
        assert_eq!(names("--sandbox"), "HOME LANG PATH");
        assert_eq!(
            names("--sandbox --keep-env TOKEN --keep-env UNSET --env NEW=1"),
            "HOME LANG NEW PATH TOKEN"
        );
        host.rejects("--sandbox --keep-env A=b", "--env NAME=VALUE");
    });
}

#[test]
fn the_layers_above_cannot_be_read() {
    on_a_host(|host| {
        let script = "cat /proc/[0-9]*/environ 2>/dev/null || :";
        let leaks = |options| {
            host.sh(options, script)
                .env("TOKEN", "made-up")
                .succeeds()
                .contains("made-up")
        };
        assert!(leaks("") && !leaks("--sandbox"));
        if host.ctx.setting.user == User::Root {
            host.refuses(
                "",
                "read:/proc/1/environ read:/proc/2/environ list:/proc/1/root/ link:/proc/2/cwd",
            );
        }
    });
}

#[test]
fn only_the_standard_descriptors_and_those_named_come_in() {
    on_a_host(|host| {
        let run = |options| {
            host.sh(options, "echo line >&7")
                .redirect(&host.expand("7>>@/log"))
                .finish()
                .ending
        };
        assert_ne!(run("--sandbox"), Exited(0));
        assert_eq!([run("--sandbox --keep-fd 7"), run("")], [Exited(0); 2]);
        assert_eq!(host.read("@/log"), "line\nline\n");
        host.rejects("--sandbox --keep-fd 7", "--keep-fd 7");
    });
}

#[test]
fn a_standard_descriptor_is_no_way_to_the_hosts_files() {
    on_a_host(|host| {
        host.make("@/input");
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
