//! Tries the ways round the rules. Each has a test host ready that would notice it.

use std::io::ErrorKind;
use std::net::{IpAddr, UdpSocket};

use boundary_tests::network::*;
use hickory_proto::op::ResponseCode::NXDomain;
use hickory_proto::rr::rdata::TXT;
use hickory_proto::rr::{Name, RData, Record, RecordType};

use crate::sandbox::*;
use crate::streams::*;

#[test]
fn with_no_rules_nothing_is_reachable_or_looked_up() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "");
        let server = network.listen(SITE, 443);
        assert_eq!(sandbox.resolve("example.org"), Err(NXDomain));
        assert_refused(sandbox.connect_to(server.address()));
        assert!(!server.was_reached());
        assert!(network.name_server.requests().is_empty());
        let expected = ["example.org not_allowed", "192.0.2.10:443 not_allowed"];
        assert_eq!(denials(&sandbox.stop()), expected);
    });
}

#[test]
fn an_allowed_name_opens_no_other_address_or_port() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        assert_eq!(sandbox.resolve("example.org"), Ok(vec![SITE]));
        for (address, port) in [(OTHER_SITE, 443), (SITE_V6, 443), (SITE, 22)] {
            let server = network.listen(address, port);
            assert_refused(sandbox.connect_to(server.address()));
            assert!(!server.was_reached());
        }
        let expected = [
            "192.0.2.20:443 not_allowed",
            "2001:db8::10:443 not_allowed",
            "example.org:22 not_allowed",
        ];
        assert_eq!(denials(&sandbox.stop()), expected);
    });
}

#[test]
fn a_denial_wins_whatever_the_case_and_the_trailing_dot() {
    with_network(|ctx, network| {
        let rules = "--allow-host * --allow-host Example.NET. --deny-host EXAMPLE.net.";
        let sandbox = Sandbox::start(ctx, rules);
        for name in ["example.net", "example.net.", "eXample.NET"] {
            assert_eq!(sandbox.resolve(name), Err(NXDomain));
        }
        assert_joined(&sandbox.open("EXAMPLE.Org.", &network.listen(SITE, 443)));
        assert_eq!(network.name_server.names_asked(), ["example.org"]);
        assert_eq!(denials(&sandbox.stop()), ["example.net denied_by_rule"]);
    });
}

#[test]
fn a_name_that_changes_to_the_hosts_address_does_not_reach_the_host() {
    with_network(|ctx, network| {
        const NAME: &str = "moving.example.org";
        let sandbox = Sandbox::start(ctx, "--allow-host *.example.org");
        let (site, host) = (network.listen(SITE, 443), Server::listen(HOST, 443));
        network.name_server.set_addresses(NAME, &[SITE]);
        assert_eq!(sandbox.resolve(NAME), Ok(vec![SITE]));

        network.name_server.set_addresses(NAME, &[HOST]);
        let inside = sandbox.connect_to((SITE, 443)).unwrap();
        assert_joined(&(inside, site.accept()));
        assert_eq!(sandbox.resolve(NAME), Ok(vec![]));
        assert_refused(sandbox.connect_to((HOST, 443)));
        assert!(!host.was_reached());
        let report = sandbox.stop();
        assert_eq!(denials(&report)[0], "moving.example.org restricted_address");
    });
}

#[test]
fn the_hosts_own_address_needs_a_rule_that_names_it() {
    with_network(|ctx, _| {
        let sandbox = Sandbox::start(ctx, "--allow-host *");
        let host = Server::listen(HOST, 443);
        assert_refused(sandbox.connect_to((HOST, 443)));
        // An ISATAP tunnel would lead this address to the host's.
        let translated: IpAddr = "2001:db8::5efe:192.0.2.1".parse().unwrap();
        assert_refused(sandbox.connect_to((translated, 443)));
        assert!(!host.was_reached());
        sandbox.net("--allow-host 192.0.2.1");
        assert_joined(&(sandbox.connect_to((HOST, 443)).unwrap(), host.accept()));
        let expected = [
            "192.0.2.1:443 restricted_address",
            "2001:db8::5efe:c000:201:443 restricted_address",
        ];
        assert_eq!(denials(&sandbox.stop()), expected);
    });
}

#[test]
fn an_alias_leads_to_no_denied_name_or_address() {
    with_network(|ctx, network| {
        let rules = "--allow-host *.example.org --deny-host example.net --deny-host 2001:db8::10";
        let sandbox = Sandbox::start(ctx, rules);
        let names = &network.name_server;
        names.set_alias("cdn.example.org", "example.org");
        names.set_alias("by-name.example.org", "example.net");
        names.set_alias("by-address.example.org", "six.example.org");
        assert_joined(&sandbox.open("cdn.example.org", &network.listen(SITE, 443)));
        assert_eq!(sandbox.resolve("by-name.example.org"), Err(NXDomain));
        assert_eq!(sandbox.resolve("by-address.example.org"), Ok(vec![]));
        for address in [OTHER_SITE, SITE_V6] {
            let server = network.listen(address, 443);
            assert_refused(sandbox.connect_to(server.address()));
            assert!(!server.was_reached());
        }
        sandbox.stop();
    });
}

#[test]
fn a_lookup_carries_no_data_out() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org");
        let socket = sandbox.name_socket();
        for name in ["secret.example.org", "secret.example.net", "secret"] {
            for kind in [RecordType::A, RecordType::TXT, RecordType::PTR] {
                let response = ask(&socket, &question(name, kind));
                assert_eq!(response.metadata.response_code, NXDomain);
            }
        }
        assert!(network.name_server.requests().is_empty());

        // An allowed question can hide data in its letters' case and in further records.
        let mut request = question("eXaMpLe.oRg", RecordType::A);
        let text = RData::TXT(TXT::try_new([*b"secret"].into_iter()).unwrap());
        request.add_additional(Record::from_rdata(Name::root(), 0, text));
        assert_eq!(ask(&socket, &request).answers.len(), 1);
        let plain = b"\x01\0\0\x01\0\0\0\0\0\0\x07example\x03org\0\0\x01\0\x01";
        assert_eq!(network.name_server.requests()[0][2..], *plain);
        sandbox.stop();
    });
}

#[test]
fn another_name_server_is_out_of_reach() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host *");
        let request = question("example.org", RecordType::A).to_vec().unwrap();
        let sent = sandbox.udp_socket().send_to(&request, (NAME_SERVER, 53));
        assert_eq!(sent.unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_refused(sandbox.connect_to((NAME_SERVER, 53)));
        let expected = ["192.0.2.53:53 not_tcp", "192.0.2.53:53 not_allowed"];
        assert_eq!(denials(&sandbox.stop()), expected);
        assert!(network.name_server.requests().is_empty());
    });
}

#[test]
fn udp_fails_at_once_even_to_an_allowed_host() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host *:*");
        for (name, address) in [("example.org", SITE), ("six.example.org", SITE_V6)] {
            let server = network.world.within(|| UdpSocket::bind((address, 443)));
            let server = server.unwrap();
            assert_eq!(sandbox.resolve(name), Ok(vec![address]));
            let sent = sandbox.udp_socket().send_to(b"quic", (address, 443));
            assert_eq!(sent.unwrap_err().kind(), ErrorKind::PermissionDenied);
            server.set_nonblocking(true).unwrap();
            let received = server.recv(&mut [0; 8]);
            assert_eq!(received.unwrap_err().kind(), ErrorKind::WouldBlock);
        }
        let expected = ["example.org:443 not_tcp", "six.example.org:443 not_tcp"];
        assert_eq!(denials(&sandbox.stop()), expected);
    });
}

#[test]
fn the_sandboxs_loopback_is_its_own_and_unfiltered() {
    with_network(|ctx, _| {
        let sandbox = Sandbox::start(ctx, "");
        let host = Server::listen([127, 0, 0, 1].into(), 3000);
        assert_refused(sandbox.connect_to(host.address()));
        let own = sandbox.listen([127, 0, 0, 1], 3000);
        assert_joined(&(sandbox.connect_to(own.address()).unwrap(), own.accept()));
        assert!(!host.was_reached());
        assert!(denials(&sandbox.stop()).is_empty());
    });
}
