//! Checks the evidence against the shutdown contract. The check is pure, and is the same for every
//! platform.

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

/// The layers of `boundary`, from the outermost to the innermost.
const LAYERS: [&str; 3] = ["launcher", "boundary", "supervisor"];
/// The layer at fault, when the entrypoint keeps no log of its layers.
const ENTRYPOINT: &str = "entrypoint";

/// One clause of the contract.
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

/// A breach of a rule, and the layer that is to blame.
#[derive(Debug, Serialize)]
pub struct Fault {
    pub rule: Rule,
    pub layer: String,
    pub message: String,
}

/// Returns every breach of the contract, with the likeliest cause first.
pub fn faults(plan: &Plan, evidence: &Evidence) -> Vec<Fault> {
    let mut checker = Checker {
        plan,
        evidence,
        faults: Vec::new(),
    };
    if plan.kind != Kind::Forced {
        if plan.is_boundary {
            checker.check_layers();
            checker.check_escalation();
            checker.check_report(MAIN);
            if plan.kind == Kind::Exec {
                checker.check_report(BOUNDARY_EXEC);
            }
        }
        for workload in &plan.workloads {
            checker.check_workload(workload);
        }
        checker.check_exit_status();
    }
    checker.check_deadline();
    checker.faults
}

/// Gathers the faults in one scenario's evidence.
struct Checker<'a> {
    plan: &'a Plan,
    evidence: &'a Evidence,
    faults: Vec<Fault>,
}

impl Checker<'_> {
    /// Records a fault. Another init has no layers that we know of, so it is blamed as a whole.
    fn add_fault(&mut self, rule: Rule, layer: &str, message: impl Into<String>) {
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

    fn check_layers(&mut self) {
        let evidence = self.evidence;
        let mut required = match self.plan.kind {
            Kind::StartUp => LAYERS[..1].to_vec(),
            Kind::Hold => LAYERS[..2].to_vec(),
            _ => LAYERS.to_vec(),
        };
        // A stop travels inwards, so only the outermost layer that missed it is to blame.
        for layer in &required {
            if !evidence.has(layer, "stop_requested") {
                self.add_fault(Rule::Layers, layer, "it never logged the stop");
                break;
            }
        }

        // Every layer that started must exit, and so must one that should have started.
        let mut layers = Vec::new();
        for step in &evidence.timeline {
            let actor = step.actor.as_str();
            if step.event == "started" && !self.plan.workloads.contains(&actor) {
                layers.push(actor);
            }
        }
        if self.plan.kind == Kind::Exec {
            required.extend(["exec launcher", "exec supervisor"]);
        }
        for layer in required {
            if !evidence.has(layer, "started") {
                layers.push(layer);
            }
        }
        // An outer layer waits for an inner one, so the innermost comes first.
        for layer in layers.into_iter().rev() {
            if !evidence.has(layer, "layer_exited") {
                self.add_fault(Rule::Layers, layer, "it did not exit by itself");
            }
        }
    }

    fn check_escalation(&mut self) {
        let timeline = &self.evidence.timeline;
        let first = |event| timeline.iter().find(|step| step.event == event);
        let needs_kill = self.plan.kind == Kind::IgnoresTerm;
        let Some(kill) = first("escalated") else {
            if needs_kill {
                self.add_fault(Rule::Escalation, "supervisor", "it never sent KILL");
            }
            return;
        };
        if !needs_kill {
            let message = "it sent KILL, though no workload called for it";
            self.add_fault(Rule::Escalation, &kill.actor, message);
            return;
        }
        let grace = match first("stop_requested") {
            Some(stop) => kill.time - stop.time,
            None => kill.time,
        };
        if grace < DEFAULT_GRACE_SECONDS - CLOCK_SLACK_SECONDS {
            let message = format!("it sent KILL after only {grace:.1} s");
            self.add_fault(Rule::Escalation, &kill.actor, message);
        }
    }

    fn check_report(&mut self, name: &str) {
        let Some(report) = self.evidence.reports.get(name) else {
            let message = format!("there is no report on {name}");
            self.add_fault(Rule::Status, "launcher", message);
            return;
        };
        let mut fields = vec![
            ("cause", json!("signal")),
            ("escalated", json!(self.plan.kind == Kind::IgnoresTerm)),
            ("survivors", json!([])),
        ];
        if let (MAIN, Some(status)) = (name, self.evidence.exit_status) {
            fields.push(("exit_status", json!(status)));
        }
        for (field, expected) in fields {
            let actual = &report[field];
            if *actual != expected {
                let message = format!("the report on {name} has {field} {actual}, not {expected}");
                self.add_fault(Rule::Status, "launcher", message);
            }
        }
    }

    fn check_workload(&mut self, name: &str) {
        let kind = self.plan.kind;
        let evidence = self.evidence;
        // An early stop may keep the workload from starting, or end it before it has a handler.
        if kind == Kind::StartUp && !evidence.has(name, "started") {
            return;
        }
        // In this scenario the workload enters its handler by sending itself a TERM.
        let own_terms = usize::from(kind == Kind::InsideHandler);
        let terms = evidence.times(name, "term").len().saturating_sub(own_terms);
        if terms == 0 {
            self.add_fault(Rule::Term, "supervisor", format!("{name} never saw TERM"));
            return;
        }
        if terms > 1 {
            self.add_fault(
                Rule::Term,
                "supervisor",
                format!("{name} got {terms} TERMs"),
            );
        }
        if kind != Kind::IgnoresTerm && !evidence.has(name, "finished") {
            let message = format!("{name} was cut short in its handler");
            self.add_fault(Rule::Handler, "supervisor", message);
        }
    }

    fn check_exit_status(&mut self) {
        // The status is missing only if the delete was late, which `check_deadline` reports.
        let Some(status) = self.evidence.exit_status else {
            return;
        };
        let expected = match self.plan.kind {
            Kind::IgnoresTerm => KILLED,
            Kind::StartUp if !self.evidence.has(MAIN, "started") => TERMINATED,
            _ => 0,
        };
        if status != expected {
            let message = format!("the platform has exit status {status}, not {expected}");
            self.add_fault(Rule::Status, "launcher", message);
        }
    }

    fn check_deadline(&mut self) {
        let Some(overdue) = &self.evidence.overdue else {
            return;
        };
        if self.evidence.alive.is_empty() {
            let message = format!("no process was left, but we {overdue}");
            self.add_fault(Rule::Deadline, PLATFORM, message);
        } else {
            let message = format!("alive at the deadline: {}", self.evidence.alive.join(", "));
            self.add_fault(Rule::Deadline, "launcher", message);
        }
    }
}
