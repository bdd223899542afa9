//! Black-box tests of `--memory`, `--pids`, `--cpus` and `--cpu-time`.
//!
//! They hide the machine's cgroups, and so test the fallbacks. `tests/guest/run` runs them a second time with
//! `BOUNDARY_TEST_CGROUPS` set, which delegates a group to each, and then includes those that are marked as ignored.

mod cgroups;
mod cpu;
mod memory;
mod pids;
mod refusals;
mod site;

use boundary_tests::{Setting, TestContext, User, one_containment};

/// The programs under test are in a temporary folder, which a sandbox would hide.
const SANDBOX: &str = "--sandbox --read ../bin";

/// For what takes a long time on the processor and does not depend on the setting.
fn one_setting(setting: Setting) -> bool {
    one_containment(setting) && setting.user == User::Ordinary
}

/// What the report says has enforced this limit.
#[track_caller]
fn means(ctx: &TestContext, limit: &str) -> String {
    ctx.report()
        .enforcement_of(limit)
        .expect("the report names the means")
        .into()
}
