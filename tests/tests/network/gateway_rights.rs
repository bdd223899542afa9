//! Checks that the gateway runs only where it is needed, apart from the sandbox and with few rights.

use boundary_tests::*;
use procfs::process::Process;

use crate::sandbox::*;

#[test]
fn only_a_filtered_network_has_a_gateway() {
    with_network(|ctx, _| {
        for network in ["none", "host"] {
            let boundary = ctx.hold(&format!("--sandbox --net {network}"));
            assert!(processes::named(GATEWAY).is_empty());
            boundary.stop();
            assert!(network_report(ctx, "state/report.json").is_null());
        }
    });
}

#[test]
fn a_command_can_neither_see_nor_signal_the_gateway() {
    with_network(|ctx, _| {
        let sandbox = Sandbox::start(ctx, "");
        let gateway = processes::await_named(GATEWAY);
        // The supervisor of an earlier command may exit while the list is read.
        let names = ctx
            .exec_sh("", "cat /proc/[0-9]*/comm 2>/dev/null || true")
            .output();
        assert!(
            names.contains("sh\n") && !names.contains(GATEWAY),
            "{names}"
        );
        ctx.exec_sh("", "kill -KILL -1 0").finish_client();
        assert!(processes::is_alive(gateway));
        assert_eq!(sandbox.stop()["gateway_lost"], false);
    });
}

#[test]
fn every_thread_of_the_gateway_has_a_seccomp_filter_and_no_capability_but_low_ports() {
    const NET_BIND_SERVICE: u64 = 1 << 10;
    with_network(|ctx, _| {
        let sandbox = Sandbox::start(ctx, "");
        let allowed = match ctx.setting.user {
            User::Root => NET_BIND_SERVICE,
            User::Ordinary => 0,
        };
        let gateway = Process::new(processes::await_named(GATEWAY)).unwrap();
        for thread in gateway.tasks().unwrap() {
            let status = thread.unwrap().status().unwrap();
            assert_eq!(status.capprm & !allowed, 0);
            assert_eq!((status.seccomp, status.nonewprivs), (Some(2), Some(1)));
        }
        sandbox.stop();
    });
}
