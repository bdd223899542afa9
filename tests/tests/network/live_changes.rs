//! Checks `boundary net`, which changes the network of a live boundary.

use std::net::{IpAddr, Ipv4Addr};

use boundary_tests::network::*;
use hickory_proto::op::ResponseCode::NXDomain;
use serde_json::json;

use crate::sandbox::*;
use crate::streams::*;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[test]
fn taking_a_host_away_closes_its_connections_and_no_others() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.net:22");
        let (server, other) = (network.listen(SITE, 22), network.listen(OTHER_SITE, 22));
        let kept = sandbox.open("example.net", &other);
        for (give, take) in [
            ("--allow-host example.org:22", "--revoke example.org:22"),
            ("--allow-host example.org:22", "--deny-host example.org"),
            ("--undeny example.org", "--revoke Example.ORG."),
        ] {
            assert_eq!(sandbox.resolve("example.org"), Err(NXDomain));
            sandbox.net(give);
            let ends = sandbox.open("example.org", &server);
            assert_joined(&ends);
            assert_eq!(sandbox.net(take)["open_connections"], 1);
            assert_reset(&ends.0);
            assert_reset(&ends.1);
            // A program may have kept the address.
            assert_refused(sandbox.connect_to(server.address()));
            assert_joined(&kept);
        }
        assert_eq!(sandbox.net("")["allow_host"], json!(["example.net:22"]));
        drop(kept);
        sandbox.stop();
    });
}

#[test]
fn ports_are_opened_and_closed_with_their_connections() {
    with_network(|ctx, _| {
        let sandbox = Sandbox::start(ctx, "");
        let (inner, outer) = (sandbox.listen(LOOPBACK, 80), Server::listen(LOOPBACK, 9000));
        sandbox.net("--publish 8080:80 --host-port 9000");
        let inward = (connect((LOOPBACK, 8080).into()).unwrap(), inner.accept());
        let outward = (sandbox.connect_to(outer.address()).unwrap(), outer.accept());
        assert_joined(&inward);
        assert_joined(&outward);

        assert_eq!(sandbox.net("--unpublish 80")["published"], json!([]));
        assert_reset(&inward.0);
        assert_refused(connect((LOOPBACK, 8080).into()));
        assert_joined(&outward);
        sandbox.net("--revoke-host-port 9000");
        assert_reset(&outward.0);
        assert_refused(sandbox.connect_to(outer.address()));
        sandbox.stop();
    });
}

#[test]
fn a_request_with_one_bad_change_makes_none() {
    with_network(|ctx, _| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let _taken = Server::listen(LOOPBACK, 8080);
        let before = sandbox.net("");
        for (bad, culprit) in [
            ("--publish 8080:80", "that port is taken"),
            ("--revoke exmaple.org", "no allowance is written like that"),
            ("--unpublish 80", "it is not published"),
            ("--host-port 53", "it is taken"),
        ] {
            let changes = format!("--allow-host example.net --publish 8081:81 {bad}");
            let outcome = ctx.client("net", &changes).finish_client();
            outcome.assert_refused(culprit);
            assert_eq!(sandbox.net(""), before);
            assert_refused(connect((LOOPBACK, 8081).into()));
        }
        sandbox.stop();
    });
}

#[test]
fn a_command_cannot_change_its_own_network() {
    with_network(|ctx, _| {
        let program = ctx.folder().with_file_name("bin");
        let sandbox = Sandbox::start(ctx, &format!("--read {}", program.display()));
        let outcome = ctx
            .exec("-- boundary net --state state --allow-host *")
            .finish_client();
        assert_eq!(outcome.ending, boundary_tests::Exited(125));
        assert_eq!(sandbox.net("")["allow_host"], json!([]));
        sandbox.stop();
    });
}
