//! Checks that names resolve as they do on the host, however the host is set up.

use std::fs;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::symlink;

use boundary_tests::network::*;
use boundary_tests::*;
use hickory_proto::op::ResponseCode::{NXDomain, ServFail};
use hickory_proto::rr::rdata::SRV;
use hickory_proto::rr::{Name, RData, RecordType};
use rustix::mount::{MountFlags, mount};

use crate::sandbox::*;
use crate::streams::*;

/// Asserts that a program in the live sandbox reaches the server by this name.
#[track_caller]
fn assert_program_reaches(ctx: &TestContext, name: &str, server: &Server) {
    let action = format!("fetch:{name}:{}", server.address().port());
    let client = ctx.exec(&format!("-- fixture attempt {action}")).start();
    server.accept().write_all(b"hello").unwrap();
    assert_eq!(
        client.finish_client().success(),
        format!("{action} ok hello\n")
    );
}

#[test]
fn a_name_in_the_hosts_file_is_found_and_held_to_the_rules() {
    with_network(|ctx, network| {
        let hosts = format!("127.0.0.1 localhost\n{SITE} Build build.example.org # ours\r\n");
        fs::write("/etc/hosts", format!("{hosts}{OTHER_SITE}\tother\n")).unwrap();
        let sandbox = Sandbox::start(ctx, "--allow-host build:22");
        assert_program_reaches(ctx, "build", &network.listen(SITE, 22));
        assert_eq!(sandbox.resolve("other"), Err(NXDomain));
        assert!(network.name_server.requests().is_empty());
        sandbox.stop();
    });
}

#[test]
fn search_domains_complete_a_short_name() {
    with_network(|ctx, network| {
        let settings = format!("search example.net example.org\nnameserver {NAME_SERVER}\n");
        fs::write("/etc/resolv.conf", settings).unwrap();
        network.name_server.set_addresses("db.example.org", &[SITE]);
        let server = network.listen(SITE, 5432);
        for rule in ["db.example.org:5432", "db:5432"] {
            let sandbox = Sandbox::start(ctx, &format!("--allow-host {rule}"));
            assert_program_reaches(ctx, "db", &server);
            assert_eq!(sandbox.resolve("secret"), Err(NXDomain));
            sandbox.stop();
        }
        let asked = network.name_server.names_asked();
        assert_eq!(asked, ["db.example.net", "db.example.org"]);
    });
}

#[test]
fn the_stub_of_systemd_resolved_is_used_and_its_file_may_be_replaced() {
    with_network(|ctx, network| {
        const FILE: &str = "/run/systemd/resolve/stub-resolv.conf";
        mount("run", "/run", "tmpfs", MountFlags::empty(), c"mode=755").unwrap();
        ctx.write(
            FILE,
            "nameserver 127.0.0.53\noptions edns0 trust-ad\nsearch .\n",
        );
        fs::remove_file("/etc/resolv.conf").unwrap();
        symlink(format!("..{FILE}"), "/etc/resolv.conf").unwrap();
        let stub = NameServer::start([127, 0, 0, 53].into());
        stub.set_addresses("example.org", &[OTHER_SITE]);

        let sandbox = Sandbox::start(ctx, "--allow-host example.org:22");
        assert_program_reaches(ctx, "example.org", &network.listen(OTHER_SITE, 22));
        ctx.write(
            &format!("{FILE}.new"),
            &format!("nameserver {NAME_SERVER}\n"),
        );
        fs::rename(format!("{FILE}.new"), FILE).unwrap();
        assert_program_reaches(ctx, "example.org", &network.listen(SITE, 22));
        sandbox.stop();
    });
}

#[test]
fn the_sandbox_keeps_its_name_server_when_the_host_replaces_its_files() {
    with_network(|ctx, network| {
        // As on most hosts, and unlike in the test network's `/etc`, nothing is mounted below this.
        mount("etc", "/etc", "tmpfs", MountFlags::empty(), c"mode=755").unwrap();
        for name in ["resolv.conf", "hosts", "other", "granted", "hidden"] {
            ctx.write(&format!("/etc/{name}"), "# old\n");
        }
        let options = "--allow-host *.example.org:22 --write /etc/granted --hide /etc/hidden";
        let sandbox = Sandbox::start(ctx, options);
        for (file, text) in [
            ("/etc/resolv.conf", format!("nameserver {NAME_SERVER}\n")),
            ("/etc/hosts", format!("{SITE} new.example.org\n")),
        ] {
            ctx.write("/etc/new", &text);
            fs::rename("/etc/new", file).unwrap();
        }
        assert_program_reaches(ctx, "six.example.org", &network.listen(SITE_V6, 22));
        assert_program_reaches(ctx, "new.example.org", &network.listen(SITE, 22));

        let script = "cat /etc/other /etc/hidden; echo new >>/etc/granted
            for name in other new; do touch /etc/$name 2>/dev/null && echo wrote $name; done";
        assert_eq!(ctx.exec_sh("", script).finish_client().stdout, "# old\n");
        assert_eq!(ctx.read("/etc/granted"), "# old\nnew\n");
        sandbox.stop();
    });
}

#[test]
fn a_name_with_more_addresses_than_fit_a_datagram_is_found() {
    with_network(|ctx, network| {
        let addresses: Vec<IpAddr> = (100..160)
            .map(|last| Ipv4Addr::new(192, 0, 2, last).into())
            .collect();
        let names = &network.name_server;
        names.set_addresses("example.org", &[&[SITE], &addresses[..]].concat());
        let sandbox = Sandbox::start(ctx, "--allow-host example.org:22");
        let request = question("example.org", RecordType::A);
        assert!(ask(&sandbox.name_socket(), &request).metadata.truncation);
        assert_program_reaches(ctx, "example.org", &network.listen(SITE, 22));
        sandbox.stop();
    });
}

#[test]
fn service_records_of_an_allowed_name_are_passed_on() {
    with_network(|ctx, network| {
        const NAME: &str = "_db._tcp.example.org";
        let target = Name::from_ascii("db.example.org.").unwrap();
        let service = RData::SRV(SRV::new(0, 5, 5432, target));
        network.name_server.set_records(NAME, vec![service.clone()]);
        let sandbox = Sandbox::start(ctx, "--allow-host *.example.org");
        let response = ask(&sandbox.name_socket(), &question(NAME, RecordType::SRV));
        assert_eq!(response.answers[0].data, service);
        assert_eq!(sandbox.resolve("missing.example.org"), Err(NXDomain));
        assert!(denials(&sandbox.stop()).is_empty());
    });
}

#[test]
fn a_silent_name_server_fails_the_lookup_and_holds_up_nothing_else() {
    with_network(|ctx, network| {
        let sandbox = Sandbox::start(ctx, "--allow-host example.org --allow-host 192.0.2.20");
        network.name_server.set_silent(true);
        let socket = sandbox.name_socket();
        let request = question("example.org", RecordType::A).to_vec().unwrap();
        socket.send(&request).unwrap();

        let server = network.listen(OTHER_SITE, 443);
        let inside = sandbox.connect_to(server.address()).unwrap();
        assert_joined(&(inside, server.accept()));
        assert_eq!(sandbox.resolve("example.net"), Err(NXDomain));
        assert_eq!(receive_response(&socket).metadata.response_code, ServFail);
        // A lookup that is under way must not delay the end.
        socket.send(&request).unwrap();
        assert_eq!(sandbox.stop()["gateway_lost"], false);
    });
}

#[test]
fn the_second_name_server_answers_for_a_silent_first() {
    with_network(|ctx, network| {
        let silent = network.world.within(|| NameServer::start(OTHER_SITE));
        silent.set_silent(true);
        let settings = format!("nameserver {OTHER_SITE}\nnameserver {NAME_SERVER}\n");
        fs::write("/etc/resolv.conf", settings).unwrap();
        let sandbox = Sandbox::start(ctx, "--allow-host example.org:22");
        assert_program_reaches(ctx, "example.org", &network.listen(SITE, 22));
        assert_eq!(silent.names_asked(), ["example.org"]);
        sandbox.stop();
    });
}
