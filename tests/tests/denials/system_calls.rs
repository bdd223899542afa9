//! Checks that `--explain` lists the calls that the filter refuses, and lets none of them through.

use boundary_tests::*;

use crate::fake_host::*;

/// This makes a call for each argument, which lists its number and values, and prints the error.
const CALLER: &str = "
import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
for call in sys.argv[1:]:
    failed = libc.syscall(*(ctypes.c_long(int(word)) for word in call.split(','))) < 0
    print(errno.errorcode[ctypes.get_errno()] if failed else 'done')
";

#[test]
fn each_refused_call_is_listed_and_still_refused() {
    let new_user = i64::from(libc::CLONE_NEWUSER);
    // The kernel would find fault with all these values, so no call could have an effect.
    let calls = [
        ("add_key", libc::SYS_add_key, [0, 0, 0]),
        ("keyctl", libc::SYS_keyctl, [-1, 0, 0]),
        ("request_key", libc::SYS_request_key, [0, 0, 0]),
        ("bpf", libc::SYS_bpf, [-1, 0, 0]),
        ("perf_event_open", libc::SYS_perf_event_open, [0, 0, 0]),
        ("userfaultfd", libc::SYS_userfaultfd, [-1, 0, 0]),
        ("io_uring_setup", libc::SYS_io_uring_setup, [0, 0, 0]),
        ("setns", libc::SYS_setns, [-1, 0, 0]),
        ("syslog", libc::SYS_syslog, [-1, 0, 0]),
        (
            "clone",
            libc::SYS_clone,
            [new_user | i64::from(libc::CLONE_FS), 0, 0],
        ),
        ("unshare", libc::SYS_unshare, [new_user | 1, 0, 0]),
        ("ioctl", libc::SYS_ioctl, [-1, libc::TIOCSTI as i64, 0]),
        ("socket", libc::SYS_socket, [libc::AF_VSOCK.into(), -1, 0]),
        ("prlimit64", libc::SYS_prlimit64, [-1, -1, 1]),
    ];
    with_fake_host(|host| {
        if !host.exists("/usr/bin/python3") {
            return skip("python3 is not installed");
        }
        host.write("caller.py", CALLER);
        let mut script = String::from("python3 -S caller.py");
        for (_, number, [first, second, third]) in calls {
            script += &format!(" {number},{first},{second},{third}");
        }
        for options in ["", "--workspace try"] {
            let run = host.explain(options, &script);
            assert_eq!(run.outcome.stdout, "EPERM\n".repeat(calls.len()));
            assert_eq!(
                run.denied,
                calls.map(|(name, ..)| format!("syscall {name}"))
            );
            assert_eq!(run.flags, "");
        }
    });
}

#[test]
fn the_end_of_a_job_fails_none_of_a_shells_own_calls() {
    only_where(one_containment, |ctx| {
        let script = "touch file
            for round in $(seq 300); do
                true & /bin/true & echo >other
                for try in 1 2 3 4 5 6 7 8; do [ -f file ] || echo missed; done
            done
            wait";
        let run = ctx.boundary("run --quiet --sandbox --explain -- sh -c");
        assert_eq!(run.args([script]).output(), "");
    });
}
