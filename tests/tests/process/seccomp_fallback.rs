//! Tests that `--containment auto` survives a seccomp filter of the host that kills on a refused
//! call.

use boundary_tests::*;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

#[test]
fn auto_falls_back_under_a_filter_that_kills_on_mount() {
    only_where(one_containment, |ctx| {
        let rules = [(libc::SYS_mount, Vec::new())].into();
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            SeccompAction::KillProcess,
            architecture,
        )
        .unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();

        let outcome = ctx.run("--containment auto -- echo once").finish();
        assert_eq!(
            (outcome.ending, outcome.stdout.as_str()),
            (Exited(0), "once\n")
        );
        let report = ctx.report();
        assert_eq!(report.containment, "subreaper");
        assert!(report.containment_reason.contains("filter"));
    });
}
