//! Checks that the program still writes every JSON field of the release, with its type and meaning.

use boundary_tests::*;

use crate::superset::assert_superset;

#[test]
fn the_script_that_wrote_the_samples_writes_a_superset_of_them() {
    only_where(one_containment, |ctx| {
        ctx.write("write-samples.sh", stored!("write-samples.sh"));
        ctx.unwrapped("sh write-samples.sh").output();
        let samples = samples![
            "reports.jsonl",
            "events.jsonl",
            "status-live.json",
            "status-ended.json",
            "list.json",
            "wait.json",
            "wait-job.json",
            "doctor.json",
            "state/report.json",
            "state/jobs/1.json",
            "state/jobs/2.json",
        ];
        for (name, released) in samples {
            assert_superset(name, &ctx.read(&format!("samples/{name}")), released);
        }
        assert_eq!(
            ctx.read("samples/state/jobs/1.log"),
            stored!("samples/state/jobs/1.log")
        );
    });
}
