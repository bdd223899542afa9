//! Checks the default, strict and best-effort modes, and what the report and `doctor` say of each
//! layer.

use boundary_tests::*;
use rustix::mount::mount_bind;
use serde_json::{Value, json};

use crate::fake_host::*;
use crate::kernel_probes;

/// Covers a file in `/proc`, as container runtimes do. The kernel then refuses an ordinary user a
/// namespace with its own `/proc`.
fn refuse_namespaces() {
    mount_bind("/dev/null", "/proc/uptime").unwrap();
}

/// Returns whether `doctor` reports this check as passed. The answer is itself under test, so it
/// must never decide what a test expects.
fn doctor_passes(host: &FakeHost, name: &str) -> bool {
    let output = host.command("boundary doctor --json").output();
    let diagnosis: Value = serde_json::from_str(&output).unwrap();
    let checks = diagnosis["checks"].as_array().unwrap();
    let check = checks.iter().find(|check| check["name"] == name).unwrap();
    check["ok"].as_bool().unwrap()
}

fn missing_layers(report: &Value) -> Vec<&str> {
    report["missing"]
        .as_array()
        .unwrap()
        .iter()
        .map(|gap| gap["layer"].as_str().unwrap())
        .collect()
}

#[test]
fn the_report_and_doctor_list_the_layers_that_the_kernel_supports() {
    with_fake_host(|host| {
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
            assert!(doctor_passes(host, &format!("sandbox-{layer}")), "{layer}");
        }
        assert_eq!(
            doctor_passes(host, "sandbox-overlay"),
            kernel_probes::can_replace_folder_in_overlay(host)
        );
        if kernel_probes::can_block_unix_sockets() {
            assert!(doctor_passes(host, "sandbox-sockets"));
            assert_eq!(missing_layers(&report), [""; 0]);
        } else {
            assert!(!doctor_passes(host, "sandbox-sockets"));
            assert_eq!(missing_layers(&report), ["unix_sockets"]);
        }

        host.run("--report report.json -- true").succeeds();
        assert_eq!(host.sandbox_report(), Value::Null);
    });
}

#[test]
fn strict_allows_no_exception() {
    with_fake_host(|host| {
        if kernel_probes::can_block_unix_sockets() {
            assert_eq!(host.run("--sandbox=strict -- echo ran").output(), "ran\n");
        } else {
            host.assert_start_refused("--sandbox=strict", "Unix socket");
        }
    });
}

#[test]
fn without_namespaces_only_best_effort_runs() {
    with_fake_host_as(User::Ordinary, |host| {
        refuse_namespaces();
        for options in [
            "--sandbox",
            "--sandbox=strict",
            "--sandbox=best-effort --root @",
        ] {
            host.assert_start_refused(&format!("{options} --report report.json"), "/proc");
            assert_eq!(host.ctx.report().cause, "start_failed");
        }
        assert!(!doctor_passes(host, "sandbox-files"));
        assert!(!doctor_passes(host, "sandbox-network"));
        assert!(doctor_passes(host, "sandbox-landlock"));
    });
}

#[test]
fn best_effort_keeps_what_it_can_and_lists_the_rest() {
    with_fake_host_as(User::Ordinary, |host| {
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
            missing_layers(&host.sandbox_report())[..5],
            ["files", "processes", "network", "ipc", "hostname"]
        );
        assert_eq!(host.ctx.report().containment, "subreaper");

        let read_only = host
            .attempt("--sandbox=best-effort --read @ --cwd @", "write:file")
            .finish();
        assert!(read_only.stdout.contains("refused"));
    });
}
