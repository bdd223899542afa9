//! Plays one round, and checks that it leaves nothing behind.

use std::fs;
use std::path::Path;

use boundary_tests::await_that;
use boundary_tests::processes::{self, is_alive};
use libc::SIGTERM;

use crate::check::{Observed, check_evidence};
use crate::fault::Targets;
use crate::host::{HOME, Host, PROJECT, files_below};
use crate::plan::{FaultKind, Mode, Plan, Request, Shortage, Target};
use crate::{command_line, image, live, network, timeline, workspace};

/// These files outlast a round by design. Each is a path in the working folder, or the start of one.
const LASTING_FILES: [&str; 12] = [
    "report.json",
    "events.jsonl",
    "project/",
    "state/lock",
    "state/stop",
    "state/control",
    "state/network.socket",
    "state/events.jsonl",
    "state/report.json",
    "state/jobs/1.",
    "state/workspace.link",
    "home/.cache/boundary/images/store.json",
];

/// Plays the round and returns the rows of the tally in which it counts. Panics if a check fails.
pub fn play(host: &Host, plan: &Plan) -> Vec<String> {
    let mounts = || fs::read_to_string("/proc/self/mountinfo").expect("list the mounts");
    let mounts_before = mounts();
    prepare_files(host, plan);
    let observed = if plan.mode.is_exec() {
        live::play(host, plan)
    } else {
        play_run(host, plan)
    };
    if let Some(Shortage::Disk(..)) = plan.shortage {
        host.disk.make_room();
    }
    if plan.parts.network {
        network::check_published_port_is_free();
    }
    let summary = check_evidence(host, plan, &observed);
    if plan.parts.workspace {
        // The manual says what is left of a rename that loses its helper or its room.
        let happened = &observed.happened;
        let lost_pid_1 = host.ctx.is_init() && happened.has_killed(&[Target::Launcher]);
        let may_tear_rename =
            happened.has_killed(&[Target::Helper]) || lost_pid_1 || plan.shortage.is_some();
        let during_snapshot = happened.edits_during_snapshot.clone();
        workspace::apply_and_remove(host, plan, during_snapshot, may_tear_rename);
    }
    if plan.parts.image {
        if observed.happened.has_killed(&[Target::Launcher]) || host.workload_log().is_empty() {
            image::clear_claim(host);
        }
        image::remove(host, plan);
    }
    check_no_file_is_left(host);
    // A mount vanishes from here if another program of the machine removes its mount point.
    for mount in mounts().lines() {
        assert!(mounts_before.contains(mount), "a mount is left: {mount}");
    }
    host.clear();
    tally_rows(host, plan, &observed, &summary)
}

fn prepare_files(host: &Host, plan: &Plan) {
    if plan.parts.sandbox {
        for folder in [HOME, PROJECT] {
            fs::create_dir(host.ctx.path(folder)).expect("make a folder");
        }
    }
    if plan.parts.workspace {
        workspace::write_project(host);
    }
    if plan.parts.image {
        image::import(host, plan);
    }
}

fn play_run(host: &Host, plan: &Plan) -> Observed {
    let run = command_line::run(host, plan).start();
    // The kernel drops a TERM for which a PID 1 is not yet listening.
    if host.ctx.is_init() && plan.request == Request::Term {
        await_that("PID 1 to listen", || {
            processes::listens_for(run.pid(), SIGTERM) || !is_alive(run.pid())
        });
    }
    let targets = Targets {
        started: run.pid(),
        launcher: run.pid(),
        is_sandboxed: plan.parts.sandbox,
        residents: &[],
    };
    let happened = timeline::play(host, plan, &targets);
    let outcome = if happened.has_killed(&[Target::Launcher]) {
        run.finish_without_parent()
    } else {
        run.finish()
    };
    Observed {
        happened,
        ending: outcome.ending,
        stdout: outcome.stdout,
        stderr: outcome.stderr,
        traffic: host.servers.collect(),
    }
}

fn check_no_file_is_left(host: &Host) {
    let mut left = files_below(&host.ctx.folder());
    left.retain(|path| {
        let path = path.to_string_lossy();
        !LASTING_FILES.iter().any(|start| path.starts_with(start))
    });
    assert!(left.is_empty(), "files are left: {left:?}");
}

fn tally_rows(host: &Host, plan: &Plan, observed: &Observed, summary: &str) -> Vec<String> {
    let mut rows = vec![format!("cause: {summary}")];
    if let Some(fault) = observed.happened.fault {
        let verb = match fault.kind {
            FaultKind::Kill => "kill",
            FaultKind::Suspend => "suspend",
            FaultKind::Freeze(_) => "freeze",
        };
        rows.push(format!("fault: {verb} {:?}", fault.target));
    }
    if let Some(interruption) = plan.interruption {
        rows.push(format!("interrupted: {:?}", interruption.operation));
    }
    match plan.shortage {
        Some(Shortage::Descriptors(_)) => rows.push("short of: descriptors".into()),
        Some(Shortage::Processes(_)) => rows.push("short of: processes".into()),
        Some(Shortage::Disk(..)) if host.disk.can_be_filled() => rows.push("short of: disk".into()),
        Some(Shortage::Disk(..)) => rows.push("SKIPPED: a full disk needs Linux 6.6".into()),
        None => {}
    }
    let parts = plan.parts;
    for (is_used, name) in [
        (plan.mode != Mode::Run, "a live boundary"),
        (plan.live_snapshot.is_some(), "a live snapshot"),
        (parts.sandbox, "a sandbox"),
        (parts.network, "a network"),
        (parts.workspace, "a workspace"),
        (parts.image, "an image"),
        (
            parts.network || parts.workspace || parts.image,
            "a network, a workspace or an image",
        ),
    ] {
        if is_used {
            rows.push(format!("with: {name}"));
        }
    }
    rows
}

/// Returns the logs, the reports and the processes that a failed round has left.
pub fn diagnostics(folder: &Path) -> String {
    let mut text = String::new();
    for name in [
        "../record/app.log",
        "report.json",
        "events.jsonl",
        "state/report.json",
        "state/events.jsonl",
    ] {
        if let Ok(content) = fs::read_to_string(folder.join(name)) {
            text += &format!("{name}:\n{content}");
        }
    }
    format!("{text}processes: {:?}", processes::all())
}
