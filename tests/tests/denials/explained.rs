//! Runs a script under `--explain`, and again with the flags that were suggested.

use boundary_tests::live::ClientOutcome;
use boundary_tests::*;
use serde_json::Value;

use crate::fake_host::FakeHost;

/// What one run said of itself.
pub(crate) struct Explained {
    pub(crate) outcome: ClientOutcome,
    /// Each is `KIND TARGET`, and has `credentials` after it if it is marked so.
    pub(crate) denied: Vec<String>,
    /// The suggested flags, each of them once.
    pub(crate) flags: String,
}

impl FakeHost<'_> {
    /// Runs a script in a sandbox. A shell reads the options, as if they had been pasted.
    #[track_caller]
    pub(crate) fn explain(&self, options: &str, script: &str) -> Explained {
        let run = "exec boundary run --sandbox --explain --report report.json";
        let line = format!(r#"{run} {options} -- sh -ec "$0""#);
        let words = [self.expand(&line), self.expand(script)];
        let outcome = self.command("sh -c").args(words).finish_client();
        self.read_explanation("report.json", outcome)
    }

    /// Reads a report's denials, and writes `@` for the folder that it stands for.
    #[track_caller]
    pub(crate) fn read_explanation(&self, report: &str, outcome: ClientOutcome) -> Explained {
        let text = self.read(report).replace(&self.expand("@/"), "@/");
        let report: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(report["denials_recorded"], true, "{}", outcome.stderr);
        let (mut denied, mut flags) = (Vec::new(), Vec::new());
        for denial in report["denied"].as_array().unwrap() {
            let field = |name: &str| denial[name].as_str().unwrap();
            let mut entry = format!("{} {}", field("kind"), field("target"));
            if denial["credentials"] == true {
                entry += " credentials";
            }
            denied.push(entry);
            if let Some(flag) = denial["allow"].as_str()
                && !flags.contains(&flag)
            {
                flags.push(flag);
            }
        }
        let flags = flags.join(" ");
        Explained {
            outcome,
            denied,
            flags,
        }
    }

    /// Asserts that the script fails, that exactly these flags are suggested, and that it succeeds
    /// with them.
    #[track_caller]
    pub(crate) fn assert_cured_by(&self, options: &str, script: &str, flags: &str) {
        let first = self.explain(options, script);
        assert_ne!(first.outcome.ending, Exited(0), "{script}");
        assert_eq!(first.flags, flags, "{script}: {:?}", first.denied);
        self.assert_nothing_denied(&format!("{options} {flags}"), script);
    }

    /// Asserts that the script succeeds, and that its report lists nothing.
    #[track_caller]
    pub(crate) fn assert_nothing_denied(&self, options: &str, script: &str) {
        let Explained {
            outcome, denied, ..
        } = self.explain(options, script);
        assert_eq!(
            (outcome.ending, denied),
            (Exited(0), vec![]),
            "{script}: {}",
            outcome.stderr
        );
    }
}
