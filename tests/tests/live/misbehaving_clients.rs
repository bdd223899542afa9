//! Tests that a boundary keeps serving despite clients that are silent, slow, garbled, too many or
//! of another user.

use std::fs::{self, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use boundary_tests::*;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};
use rustix::process::Uid;

const STATUS: &[u8] = br#"{"version":1,"request":"Status"}"#;

fn connect(ctx: &TestContext) -> OwnedFd {
    connect_to(&ctx.path("state/control"))
}

fn connect_to(path: &Path) -> OwnedFd {
    let socket = net::socket_with(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )
    .unwrap();
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(LIVENESS_LIMIT)).unwrap();
    net::connect(&socket, &SocketAddrUnix::new(path).unwrap()).unwrap();
    socket
}

fn send(socket: OwnedFd, request: &[u8]) -> OwnedFd {
    net::send(&socket, request, SendFlags::NOSIGNAL).unwrap();
    socket
}

fn receive(socket: &OwnedFd) -> String {
    let mut packet = vec![0; 64 * 1024];
    let (length, _) = net::recv(socket, &mut packet, RecvFlags::empty()).unwrap();
    String::from_utf8_lossy(&packet[..length]).into()
}

/// Starts a boundary that has descriptors for only 41 commands.
fn hold_with_few_descriptors(ctx: &TestContext) -> Run<'_> {
    let boundary = ctx
        .hold_command("--grace 1h")
        .called_by_sh(r#"ulimit -n 320; exec "$@""#)
        .start();
    ctx.await_live();
    boundary
}

/// Checks that the boundary still runs a command, answers `status` and stops cleanly.
#[track_caller]
fn assert_serves_and_stops(ctx: &TestContext, boundary: Run) {
    assert_eq!(ctx.exec("echo hello").output(), "hello\n");
    assert_eq!(ctx.status()["stopping"], false);
    ctx.client("stop", "").output();
    assert_eq!(boundary.finish().ending, Exited(0));
}

#[test]
fn more_silent_clients_than_descriptors_delay_nobody() {
    everywhere(|ctx| {
        let boundary = hold_with_few_descriptors(ctx);
        let _silent: Vec<_> = (0..700).map(|_| connect(ctx)).collect();
        assert_serves_and_stops(ctx, boundary);
    });
}

#[test]
fn more_waiting_clients_than_descriptors_delay_nobody() {
    everywhere(|ctx| {
        let boundary = hold_with_few_descriptors(ctx);
        let job = ctx.start_job("", &format!("{}; exit 9", until_exists("gate")));
        let wait_for =
            |job: &str| format!(r#"{{"version":1,"request":{{"Wait":{{"job":{job}}}}}}}"#);
        let requests = [wait_for("null"), wait_for(&job.to_string())];
        let _waiting: Vec<_> = (0..700)
            .map(|it| send(connect(ctx), requests[it % 2].as_bytes()))
            .collect();

        // The boundary has no room for this client either, which must still get its answer.
        let waiter = ctx.client("wait", &format!("--job {job}")).start();
        assert_eq!(ctx.exec("echo hello").output(), "hello\n");
        ctx.touch("gate");
        assert_eq!(waiter.finish_client().ending, Exited(9));
        assert_serves_and_stops(ctx, boundary);
    });
}

#[test]
fn a_slow_client_is_served_and_one_that_never_reads_delays_nobody() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let slow = connect(ctx);
        let _never_reading: Vec<_> = (0..10).map(|_| send(connect(ctx), STATUS)).collect();
        ctx.exec("true").output();
        assert!(receive(&send(slow, STATUS)).contains(r#""stopping":false"#));
        assert_serves_and_stops(ctx, boundary);
    });
}

#[test]
fn a_garbled_request_or_another_version_is_refused_by_name() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        for (request, expected) in [
            (&b"\xff\x00GET / HTTP/1.1"[..], "garbled"),
            (&STATUS[..20], "garbled"),
            (&[b'['; 100_000], "garbled"),
            (br#"{"version":1,"request":{"Exec":{}}}"#, "garbled"),
            (
                br#"{"version":3,"request":{"Stop":{"job":null}}}"#,
                "protocol 2 and this client 3",
            ),
        ] {
            let answer = receive(&send(connect(ctx), request));
            assert!(answer.contains(expected), "{answer}");
        }
        drop(connect(ctx));
        assert_serves_and_stops(ctx, boundary);
    });
}

#[test]
fn a_command_beyond_the_limit_is_refused_and_the_others_run_on() {
    everywhere(|ctx| {
        let boundary = hold_with_few_descriptors(ctx);
        let jobs: Vec<_> = (0..41)
            .map(|_| ctx.start_job("", "exec sleep 999"))
            .collect();
        ctx.exec("true")
            .finish_client()
            .assert_refused("41 commands");
        ctx.client("stop", &format!("--job {}", jobs[0])).output();
        assert_eq!(ctx.status()["jobs"].as_array().unwrap().len(), 40);
        assert_serves_and_stops(ctx, boundary);
    });
}

#[test]
fn a_descriptor_beyond_the_boundarys_limit_is_named() {
    everywhere(|ctx| {
        if !ctx.has_program("bash") {
            return skip("it needs bash");
        }
        let boundary = hold_with_few_descriptors(ctx);
        let client = ctx
            .unwrapped("bash -c")
            .args(["exec boundary exec --state state true 400>high"]);
        client.finish_client().assert_refused("descriptor 400");
        assert_serves_and_stops(ctx, boundary);
    });
}

#[test]
fn another_user_is_refused_even_if_the_folder_is_opened_up() {
    only_where(
        |setting| setting.user == User::Root,
        |ctx| {
            let boundary = ctx.hold("");
            let as_other = |words: &str| {
                ctx.unwrapped(&format!("boundary run --user 4242:4242 boundary {words}"))
            };
            as_other("exec --state state true")
                .finish_client()
                .assert_refused("Permission denied");

            for name in ["state", "state/control"] {
                fs::set_permissions(ctx.path(name), Permissions::from_mode(0o777)).unwrap();
            }
            for words in [
                "exec --state state true",
                "stop --state state",
                "hold --state state",
            ] {
                as_other(words)
                    .finish_client()
                    .assert_refused("belongs to uid 0");
            }
            let control = ctx.path("state/control");
            let other = thread::spawn(move || {
                rustix::thread::set_thread_uid(Uid::from_raw(4242)).unwrap();
                receive(&send(
                    connect_to(&control),
                    br#"{"version":1,"request":{"Stop":{"job":null}}}"#,
                ))
            });
            assert!(other.join().unwrap().contains("another user"));
            assert_serves_and_stops(ctx, boundary);
        },
    );
}

#[test]
fn a_follower_that_finds_no_room_to_wait_still_follows() {
    only_where(one_containment, |ctx| {
        let boundary = hold_with_few_descriptors(ctx);
        let gates = ["first", "second", "third", "fourth"];
        let steps = gates.map(|gate| format!("echo {gate}; {}", until_exists(gate)));
        let job = ctx.start_job("", &steps.join("; "));
        let request = format!(r#"{{"version":1,"request":{{"Wait":{{"job":{job}}}}}}}"#);
        let mut waiting = Vec::new();
        for _ in 0..41 {
            waiting.push(send(connect(ctx), request.as_bytes()));
        }
        ctx.status();
        assert!(receive(&send(connect(ctx), request.as_bytes())).contains("Refused"));

        let mut follower = ctx.client("logs", &format!("--follow --job {job}")).start();
        for gate in gates {
            follower.await_that(gate, |run| run.stdout.text().contains(gate));
            ctx.touch(gate);
        }
        follower.finish_client().success();
        assert_serves_and_stops(ctx, boundary);
    });
}
