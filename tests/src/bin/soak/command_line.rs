//! Turns a plan into the command lines of `run`, `hold` and `exec`.

use boundary_tests::Launch;
use boundary_tests::live::STATE;

use crate::host::{Host, PROJECT, RECORD};
use crate::plan::{Mode, Plan, Request, Shortage};
use crate::{image, workspace};

/// The exit code of a main process that exits by itself.
pub const EXIT_CODE: i32 = 42;
pub const STOP_FILE: &str = "../record/stop";

pub fn run<'a>(host: &'a Host, plan: &Plan) -> Launch<'a> {
    let (boundary, command) = (boundary_options(host, plan), command(host, plan));
    with_shortage(host.boundary(&format!("run {boundary} {command}")), plan)
}

pub fn hold<'a>(host: &'a Host, plan: &Plan) -> Launch<'a> {
    let boundary = boundary_options(host, plan);
    host.boundary(&format!("hold --grace 8ms {boundary}"))
}

pub fn exec<'a>(host: &'a Host, plan: &Plan) -> Launch<'a> {
    let (state, command) = (host.path(STATE), command(host, plan));
    with_shortage(
        host.client(&format!("exec --state {state} {command}")),
        plan,
    )
}

/// Prepares the start of a job that runs until it is stopped.
pub fn job(host: &Host) -> Launch<'_> {
    let (state, fixture) = (host.path(STATE), host.path("../bin/fixture"));
    let name = host.path(&format!("{RECORD}/job"));
    host.client(&format!(
        "exec --state {state} --detach -- {fixture} app --name {name}"
    ))
}

fn with_shortage<'a>(launch: Launch<'a>, plan: &Plan) -> Launch<'a> {
    match plan.shortage {
        Some(Shortage::Descriptors(limit)) => {
            launch.called_by(&format!("fixture limited --descriptors {limit} --"))
        }
        Some(Shortage::Processes(limit)) => {
            launch.called_by(&format!("fixture limited --processes {limit} --"))
        }
        _ => launch,
    }
}

fn boundary_options(host: &Host, plan: &Plan) -> String {
    let parts = plan.parts;
    let mut options = Vec::new();
    if parts.sandbox {
        // A sandbox chooses namespaces, even as PID 1.
        let (programs, record) = (host.path("../bin"), host.path(RECORD));
        options.push(format!("--sandbox --read {programs} --write {record}"));
    } else {
        options.push(format!("--containment {}", plan.setting.containment.name()));
    }
    if plan.mode != Mode::Run {
        options.push(format!("--state {}", host.path(STATE)));
    }
    if parts.memory_limit {
        options.push("--memory 4G".into());
    }
    if parts.network {
        options.push(host.servers.boundary_options());
    }
    if parts.workspace {
        options.push(format!("--workspace {}", workspace::NAME));
    }
    if parts.image {
        let (image, project) = (image::NAME, host.path(PROJECT));
        options.push(format!(
            "--image {image} --overlay {project} --cwd {project}"
        ));
    }
    if parts.explain {
        options.push("--explain".into());
    }
    options.join(" ")
}

/// Returns the options that `run` and `exec` share, and the command.
fn command(host: &Host, plan: &Plan) -> String {
    let report = if plan.is_report_piped {
        "/dev/stdout".into()
    } else {
        host.path("report.json")
    };
    let events = host.path("events.jsonl");
    let mut options = format!("--report {report} --events {events} {}", plan.options);
    let (fixture, record) = (host.path("../bin/fixture"), host.path(RECORD));
    let mut workload = format!(
        "{fixture} random-tree --name {record}/app --seed {} --size {} --exit {EXIT_CODE}",
        plan.seed, plan.size
    );
    let micros = plan.request_at.as_micros();
    match plan.request {
        Request::NaturalExit => workload += &format!(" --life-us {micros}"),
        Request::Term | Request::StopBoundary => {}
        Request::StopFile => options += &format!(" --stop-file {}", host.path(STOP_FILE)),
        // The extra microsecond is there because `boundary` refuses a timeout of zero.
        Request::Timeout => options += &format!(" --timeout {:.6}", (micros + 1) as f64 / 1e6),
    }
    if plan.is_stubborn {
        workload += " --stubborn";
    }
    if plan.parts.network {
        workload += &format!(" {}", host.servers.workload_options());
    }
    if plan.parts.workspace {
        workload += &format!(" {}", workspace::workload_options(plan));
    }
    format!("{options} -- {workload}")
}
