//! The contract, as a pure function of the evidence. It is the same for every platform.

use serde::Serialize;
use serde_json::json;

use crate::evidence::{Evidence, PLATFORM};
use crate::scenario::{BOUNDARY_EXEC, Kind, MAIN, Plan};

/// The grace of `boundary` when no option sets it.
const DEFAULT_GRACE_SECONDS: f64 = 5.0;
/// A layer reads the clock for its timer and for its log at slightly different moments.
const CLOCK_SLACK_SECONDS: f64 = 0.5;
const TERMINATED: i32 = 128 + libc::SIGTERM;
const KILLED: i32 = 128 + libc::SIGKILL;

/// From the outside in.
const LAYERS: [&str; 3] = ["launcher", "boundary", "supervisor"];
/// The layer at fault, when the entrypoint keeps no log of its layers.
const ENTRYPOINT: &str = "entrypoint";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The sandbox and its processes are gone in time.
    Deadline,
    /// Each workload gets one TERM.
    Term,
    /// Each handler runs to its end.
    Handler,
    /// Each layer handles the stop, and exits by itself.
    Layers,
    /// KILL is for a workload that has outlasted the grace, and no other.
    Escalation,
    /// The platform's exit status and the report say what happened.
    Status,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    pub rule: Rule,
    pub layer: String,
    pub message: String,
}

/// Every breach of the contract, with the likeliest cause first.
pub fn faults(plan: &Plan, evidence: &Evidence) -> Vec<Fault> {
    let mut judge = Judge {
        plan,
        evidence,
        faults: Vec::new(),
    };
    if plan.kind != Kind::Forced {
        if plan.is_boundary {
            judge.layers();
            judge.escalation();
            judge.reports();
        }
        plan.workloads
            .iter()
            .for_each(|workload| judge.workload(workload));
        judge.exit_status();
    }
    judge.deadline();
    judge.faults
}

struct Judge<'a> {
    plan: &'a Plan,
    evidence: &'a Evidence,
    faults: Vec<Fault>,
}

impl Judge<'_> {
    fn require(&mut self, holds: bool, rule: Rule, layer: &str, message: impl Into<String>) {
        if !holds {
            let layer = if self.plan.is_boundary || layer == PLATFORM {
                layer
            } else {
                ENTRYPOINT
            };
            self.faults.push(Fault {
                rule,
                layer: layer.into(),
                message: message.into(),
            });
        }
    }

    fn layers(&mut self) {
        let evidence = self.evidence;
        let required = match self.plan.kind {
            Kind::StartUp => &LAYERS[..1],
            Kind::Hold => &LAYERS[..2],
            _ => &LAYERS,
        };
        // A stop travels inwards, so only the outermost layer that missed it is to blame.
        if let Some(deaf) = required
            .iter()
            .find(|layer| !evidence.has(layer, "stop_requested"))
        {
            self.require(false, Rule::Layers, deaf, "it never logged the stop");
        }
        let started = evidence
            .timeline
            .iter()
            .filter(|step| step.event == "started" && !self.is_workload(&step.actor));
        let mut layers: Vec<_> = started.map(|step| step.actor.as_str()).collect();
        layers.extend(
            required
                .iter()
                .filter(|layer| !evidence.has(layer, "started")),
        );
        if self.plan.kind == Kind::Exec {
            layers.extend(
                ["exec launcher", "exec supervisor"]
                    .iter()
                    .filter(|layer| !evidence.has(layer, "started")),
            );
        }
        // An outer layer waits for an inner one, so the innermost comes first.
        for layer in layers.into_iter().rev() {
            self.require(
                evidence.has(layer, "layer_exited"),
                Rule::Layers,
                layer,
                "it did not exit by itself",
            );
        }
    }

    fn is_workload(&self, actor: &str) -> bool {
        self.plan.workloads.contains(&actor)
    }

    fn escalation(&mut self) {
        let evidence = self.evidence;
        let kill = evidence
            .timeline
            .iter()
            .find(|step| step.event == "escalated");
        let is_due = self.plan.kind == Kind::IgnoresTerm;
        let Some(kill) = kill else {
            return self.require(
                !is_due,
                Rule::Escalation,
                "supervisor",
                "it never sent KILL",
            );
        };
        self.require(
            is_due,
            Rule::Escalation,
            &kill.actor,
            "it sent KILL, though no workload called for it",
        );
        let stop = evidence
            .timeline
            .iter()
            .find(|step| step.event == "stop_requested");
        let grace = kill.time - stop.map_or(0.0, |stop| stop.time);
        let is_timely = !is_due || grace >= DEFAULT_GRACE_SECONDS - CLOCK_SLACK_SECONDS;
        self.require(
            is_timely,
            Rule::Escalation,
            &kill.actor,
            format!("it sent KILL after only {grace:.1} s"),
        );
    }

    fn reports(&mut self) {
        let names: &[_] = if self.plan.kind == Kind::Exec {
            &[MAIN, BOUNDARY_EXEC]
        } else {
            &[MAIN]
        };
        for &name in names {
            let Some(report) = self.evidence.reports.get(name) else {
                self.require(
                    false,
                    Rule::Status,
                    "launcher",
                    format!("there is no report on {name}"),
                );
                continue;
            };
            let is_killed = self.plan.kind == Kind::IgnoresTerm;
            let mut fields = vec![
                ("cause", json!("signal")),
                ("escalated", json!(is_killed)),
                ("survivors", json!([])),
            ];
            if name == MAIN {
                fields.extend(
                    self.evidence
                        .exit_status
                        .map(|status| ("exit_status", json!(status))),
                );
            }
            for (field, expected) in fields {
                let message = format!(
                    "the report on {name} has {field} {}, not {expected}",
                    report[field]
                );
                self.require(report[field] == expected, Rule::Status, "launcher", message);
            }
        }
    }

    fn workload(&mut self, name: &str) {
        let (kind, evidence) = (self.plan.kind, self.evidence);
        // A stop that comes first may keep the workload from starting, or end it before it has a handler.
        if kind == Kind::StartUp && !evidence.has(name, "started") {
            return;
        }
        let own_terms = usize::from(kind == Kind::InsideHandler);
        let terms = evidence.times(name, "term").len().saturating_sub(own_terms);
        if terms == 0 {
            return self.require(
                false,
                Rule::Term,
                "supervisor",
                format!("{name} never saw TERM"),
            );
        }
        self.require(
            terms == 1,
            Rule::Term,
            "supervisor",
            format!("{name} got {terms} TERMs"),
        );
        let is_finished = kind == Kind::IgnoresTerm || evidence.has(name, "finished");
        self.require(
            is_finished,
            Rule::Handler,
            "supervisor",
            format!("{name} was cut short in its handler"),
        );
    }

    fn exit_status(&mut self) {
        let Some(status) = self.evidence.exit_status else {
            return;
        };
        let expected = match self.plan.kind {
            Kind::IgnoresTerm => KILLED,
            Kind::StartUp if !self.evidence.has(MAIN, "started") => TERMINATED,
            _ => 0,
        };
        let message = format!("the platform has exit status {status}, not {expected}");
        self.require(status == expected, Rule::Status, "launcher", message);
    }

    fn deadline(&mut self) {
        let Evidence {
            overdue: Some(overdue),
            alive,
            ..
        } = self.evidence
        else {
            return;
        };
        match alive.as_slice() {
            [] => self.require(
                false,
                Rule::Deadline,
                PLATFORM,
                format!("no process was left, but we {overdue}"),
            ),
            _ => self.require(
                false,
                Rule::Deadline,
                "launcher",
                format!("alive at the deadline: {}", alive.join(", ")),
            ),
        }
    }
}
