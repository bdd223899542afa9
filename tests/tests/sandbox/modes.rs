//! Default, strict and best-effort, and what the report and `doctor` say of each layer.

use boundary_tests::*;
use rustix::mount::mount_bind;
use serde_json::{Value, json};

use crate::host::*;

/// As container runtimes do. An ordinary user then gets no namespace with its own `/proc`.
fn refuse_namespaces() {
    mount_bind("/dev/null", "/proc/uptime").unwrap();
}

fn missing(report: &Value) -> Vec<&str> {
    report["missing"]
        .as_array()
        .unwrap()
        .iter()
        .map(|gap| gap["layer"].as_str().unwrap())
        .collect()
}

#[test]
fn the_report_and_doctor_agree_on_the_layers() {
    on_a_host(|host| {
        host.run("--sandbox --report report.json -- true")
            .succeeds();
        let report = host.sandbox_report();
        let always = [
            "files",
            "processes",
            "network",
            "ipc",
            "hostname",
            "capabilities",
            "environment",
            "seccomp",
            "landlock",
        ];
        assert_eq!(report["mode"], "default");
        assert_eq!(
            json!(report["layers"].as_array().unwrap()[..always.len()]),
            json!(always)
        );
        for layer in ["files", "network", "ipc", "hostname", "seccomp", "landlock"] {
            assert!(host.has(&format!("sandbox-{layer}")), "{layer}");
        }
        assert_eq!(
            missing(&report),
            Vec::from_iter((!host.has("sandbox-sockets")).then_some("unix_sockets"))
        );

        host.run("--report report.json -- true").succeeds();
        assert_eq!(host.sandbox_report(), Value::Null);
    });
}

#[test]
fn strict_allows_no_exception() {
    on_a_host(|host| match host.has("sandbox-sockets") {
        true => assert_eq!(host.run("--sandbox=strict -- echo ran").output(), "ran\n"),
        false => host.rejects("--sandbox=strict", "Unix socket"),
    });
}

#[test]
fn without_namespaces_only_best_effort_runs() {
    on_a_host_as(User::Ordinary, |host| {
        refuse_namespaces();
        for options in [
            "--sandbox",
            "--sandbox=strict",
            "--sandbox=best-effort --root @",
        ] {
            host.rejects(&format!("{options} --report report.json"), "/proc");
            assert_eq!(host.ctx.report().cause, "start_failed");
        }
        assert!(
            !host.has("sandbox-files")
                && !host.has("sandbox-network")
                && host.has("sandbox-landlock")
        );
    });
}

#[test]
fn best_effort_keeps_what_it_can_and_lists_the_rest() {
    on_a_host_as(User::Ordinary, |host| {
        refuse_namespaces();
        let script = host.expand(
            "sleep 3600 & cat /proc/[0-9]*/environ 2>/dev/null | grep -c made-up || :
             fixture attempt write:file write:@/file write:@/home/file keyring | cut -d' ' -f2",
        );
        let outcome = host
            .sh("--sandbox=best-effort --report report.json", &script)
            .env("TOKEN", "made-up")
            .finish();
        assert_eq!(outcome.stdout, "0\nok\nrefused:\nrefused:\nrefused:\n");
        assert!(
            outcome
                .stderr
                .contains("lacks files, processes, network, ipc, hostname: "),
            "{}",
            outcome.stderr
        );
        assert_eq!(
            missing(&host.sandbox_report())[..5],
            ["files", "processes", "network", "ipc", "hostname"]
        );
        assert_eq!(host.ctx.report().containment, "subreaper");

        let read_only = host
            .attempt("--sandbox=best-effort --read @ --cwd @", "write:file")
            .finish();
        assert!(read_only.stdout.contains("refused"));
    });
}
