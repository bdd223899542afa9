//! Black-box tests of `--memory`, `--pids`, `--cpus` and `--cpu-time`.
//!
//! The tests hide the machine's cgroups, and so exercise the fallbacks. `tests/guest/run` runs them
//! a second time with `BOUNDARY_TEST_CGROUPS` set, which delegates a cgroup to each test. That run
//! includes the tests that are marked as ignored.

mod cgroup_setup;
mod cgroups;
mod cpu_time;
mod memory;
mod phases;
mod pids;
mod refused_limits;

use boundary_tests::{Setting, TestContext, User, one_containment};

/// These options ask for a sandbox that shows the programs under test. They are in a temporary
/// folder, which a sandbox would otherwise hide.
const SANDBOX_OPTIONS: &str = "--sandbox --read ../bin";

/// Selects a single setting, for a test that uses much CPU time and does not depend on the setting.
fn one_setting(setting: Setting) -> bool {
    one_containment(setting) && setting.user == User::Ordinary
}

/// Returns the mechanism that, according to the report, enforced this limit.
#[track_caller]
fn reported_mechanism(ctx: &TestContext, limit: &str) -> String {
    ctx.report()
        .enforcement_of(limit)
        .expect("the report names the mechanism")
        .into()
}
