//! Kills and freezes the gateway and its neighbours. The network must close, and nothing may leak.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};

use boundary_tests::network::*;
use boundary_tests::*;

use crate::sandbox::*;
use crate::streams::*;

const OPTIONS: &str = "--allow-host example.org:22 --publish 8080:80";

fn published() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, 8080).into()
}

#[test]
fn a_killed_gateway_closes_the_network_and_the_report_says_so() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, OPTIONS);
        let server = network.listen(SITE, 22);
        let ends = sandbox.open("example.org", &server);
        assert_joined(&ends);
        processes::signal(processes::await_named(GATEWAY), libc::SIGKILL);
        assert_reset(&ends.0);
        assert_reset(&ends.1);
        await_that("the gateway to be reaped", || {
            processes::all().iter().all(|it| it.name != GATEWAY)
        });

        assert_refused(sandbox.connect_to(server.address()));
        assert_refused(connect(published()));
        let lookup = ctx.exec("-- fixture attempt fetch:example.org:22").output();
        assert!(lookup.contains(" refused: "), "{lookup}");
        assert!(!server.was_reached());
        let change = ctx.client("net", "--allow-host *").finish_client();
        change.assert_refused("its network is closed");
        let report = sandbox.stop();
        assert_eq!(report["gateway_lost"], true);
        assert_eq!(report["allowed"][0]["connections"], 1);
    });
}

#[test]
fn a_gateway_that_is_suspended_or_sent_term_goes_on() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, OPTIONS);
        let server = network.listen(SITE, 22);
        for signal in [libc::SIGSTOP, libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            processes::signal(processes::await_named(GATEWAY), signal);
            assert_joined(&sandbox.open("example.org", &server));
        }
        assert_eq!(sandbox.stop()["gateway_lost"], false);
    });
}

#[test]
fn a_gateway_that_is_suspended_during_the_set_up_goes_on() {
    with_network(|ctx, _| {
        let launch = ctx.run(&format!("--sandbox {OPTIONS} -- sh -c :"));
        let run = launch.called_by_sh(r#"kill -STOP $$; exec "$@""#).start();
        await_that("the caller to pause", || processes::all()[0].state == 'T');
        // The gateway is the launcher's first fork, and the boundary process comes later.
        let gateway = || processes::children(run.pid()).first().copied();
        let resume = || run.signal(libc::SIGCONT);
        let held = trace::Starved::after_call(run.pid(), resume, || gateway().is_some());
        processes::signal(gateway().unwrap(), libc::SIGSTOP);
        drop(held);
        assert_eq!(run.finish().ending, Exited(0));
    });
}

#[test]
fn a_frozen_gateway_does_not_hold_up_the_end() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, OPTIONS);
        let ends = sandbox.open("example.org", &network.listen(SITE, 22));
        assert_joined(&ends);
        trace::freeze(processes::await_named(GATEWAY));
        assert_eq!(sandbox.stop()["gateway_lost"], true);
        assert_reset(&ends.1);
        assert_refused(connect(published()));
    });
}

#[test]
fn a_peer_that_never_reads_holds_up_neither_others_nor_the_end() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, OPTIONS);
        let server = network.listen(SITE, 22);
        let (inside, mut outside) = sandbox.open("example.org", &server);
        for stream in [&inside, &outside] {
            await_that("every buffer on the way to be full", || fill(stream) == 0);
        }
        assert_joined(&sandbox.open("example.org", &server));
        assert_eq!(sandbox.stop()["gateway_lost"], false);
        // The stream was cut off, and must not look complete.
        let rest = io::copy(&mut outside, &mut io::sink());
        assert_eq!(rest.unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_stop_in_the_middle_of_a_download_ends_the_run_and_the_connection() {
    with_network(|ctx, network| {
        let server = network.listen(SITE, 22);
        let run = ctx
            .run("--sandbox --allow-host example.org:22 --stop-file stop --")
            .args(["fixture", "attempt", "fetch:example.org:22"])
            .start();
        let mut outside = server.accept();
        let sent = fill(&outside);
        ctx.touch("stop");
        let rest = io::copy(&mut io::Read::take(io::repeat(0), 1 << 30), &mut outside);
        let kind = rest.unwrap_err().kind();
        assert!([ErrorKind::ConnectionReset, ErrorKind::BrokenPipe].contains(&kind));
        run.finish();
        assert!(sent > 0);
        assert_eq!(ctx.report().cause, "stop_file");
        assert_eq!(network_report(ctx, "report.json")["gateway_lost"], false);
    });
}

#[test]
fn the_gateway_ends_with_a_killed_launcher_or_boundary_process() {
    with_network(|ctx, network| {
        let server = network.listen(SITE, 22);
        for victim in [processes::LAUNCHER, processes::BOUNDARY] {
            ctx.clear();
            let sandbox = Sandbox::start(ctx, OPTIONS);
            let ends = sandbox.open("example.org", &server);
            assert_joined(&ends);
            processes::signal(processes::await_named(victim), libc::SIGKILL);
            if victim == processes::LAUNCHER {
                sandbox.run.finish_without_parent();
            } else {
                sandbox.run.finish();
            }
            assert_reset(&ends.1);
            assert_refused(connect(published()));
            let leftovers = ctx.state_report().leftovers;
            assert!(
                leftovers.iter().all(|it| it.name != GATEWAY),
                "{leftovers:?}"
            );
            let report = network_report(ctx, "state/report.json");
            assert_eq!(report["allowed"][0]["bytes_sent"], 3);
        }
    });
}

#[test]
fn a_stop_or_a_kill_at_any_instant_of_the_start_leaves_nothing() {
    with_network(|ctx, _| {
        ctx.repeat(120, |jitter| {
            for signal in [libc::SIGTERM, libc::SIGKILL] {
                let run = ctx
                    .run(&format!("--sandbox {OPTIONS} -- sleep 600"))
                    .start();
                jitter.pause();
                jitter.pause();
                if signal == libc::SIGTERM {
                    assert_eq!(run.stop().ending, Killed(signal));
                } else {
                    run.kill();
                }
                assert_refused(connect(published()));
            }
        });
    });
}

#[test]
fn the_network_lasts_through_the_grace_and_is_no_leftover_of_a_container() {
    let has_namespaces = |setting: Setting| setting.containment != Containment::Subreaper;
    only_where(has_namespaces, |ctx| {
        let network = TestNetwork::enter(ctx);
        let server = network.listen(SITE, 22);
        let script = "trap 'fixture attempt fetch:example.org:22; exit' TERM
            : >app.ready; while :; do sleep 0.01; done";
        let run = ctx
            .boundary("run --sandbox --allow-host example.org:22 --grace 1h --report report.json")
            .args(["--", "sh", "-c", script])
            .start_until_ready(&["app"]);
        run.signal(libc::SIGTERM);
        io::Write::write_all(&mut server.accept(), b"goodbye").unwrap();
        assert_eq!(run.finish().stdout, "fetch:example.org:22 ok goodbye\n");
        let report = ctx.report();
        assert!(report.leftovers.iter().all(|it| it.name != GATEWAY));
        assert_eq!(network_report(ctx, "report.json")["gateway_lost"], false);
    });
}
