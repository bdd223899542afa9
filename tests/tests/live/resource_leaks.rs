//! Tests that many commands leave no descriptors, memory or files behind in the boundary.

use std::fs;
use std::path::Path;

use boundary_tests::processes::{self, BOUNDARY};
use boundary_tests::*;

use crate::fixture_count;

#[derive(Debug)]
struct ResourceUsage {
    descriptors: usize,
    /// This is the resident memory that no file backs.
    memory_kib: u64,
    /// This leaves out the event log, which has a line for each command.
    disk_bytes: u64,
}

impl ResourceUsage {
    /// Measures the boundary once it is idle. It then runs nothing, and so may have no child, not
    /// even a zombie.
    fn when_idle(ctx: &TestContext) -> Self {
        await_that("only the two layers to be left", || {
            processes::all().len() == 2
        });
        let pid = processes::await_named(BOUNDARY);
        await_that("the boundary to sleep", || {
            processes::named(BOUNDARY)[0].state == 'S'
        });
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let memory = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))
            .unwrap();
        Self {
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            memory_kib: memory.trim().parse().unwrap(),
            disk_bytes: size_of_tree(&ctx.path("state"))
                - size_of_tree(&ctx.path("state/events.jsonl")),
        }
    }

    #[track_caller]
    fn assert_unchanged(&self, ctx: &TestContext, memory_allowance_kib: u64) {
        let now = Self::when_idle(ctx);
        eprintln!("{}: from {self:?} to {now:?}", ctx.setting);
        assert_eq!(
            (now.descriptors, now.disk_bytes),
            (self.descriptors, self.disk_bytes)
        );
        assert!(now.memory_kib <= self.memory_kib + memory_allowance_kib);
    }
}

fn size_of_tree(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| size_of_tree(&entry.unwrap().path()))
            .sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

#[test]
fn thousands_of_commands_in_a_row_leak_nothing() {
    everywhere(|ctx| {
        // The same loop serves every setting, so one long run shows a slow leak.
        let is_long =
            ctx.setting.containment == Containment::Namespace && ctx.setting.user == User::Ordinary;
        let boundary = ctx.hold("");
        let run = |times| {
            for _ in 0..times {
                ctx.exec("true").output();
            }
        };
        run(20);
        let before = ResourceUsage::when_idle(ctx);
        run(if is_long { share_of_rounds(5000) } else { 200 });
        before.assert_unchanged(ctx, 64);
        boundary.stop();
    });
}

#[test]
fn two_hundred_commands_at_once_leak_nothing() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.exec("true").output();
        let before = ResourceUsage::when_idle(ctx);
        let mut clients = Vec::new();
        for number in 0..200 {
            let words = format!("--grace 1h fixture --name {number} app --exit {number}");
            clients.push(ctx.exec(&words).start());
        }
        for number in 0..200 {
            ctx.await_ready(&number.to_string());
        }
        assert_eq!(ctx.status()["commands"].as_array().unwrap().len(), 200);

        for client in &clients {
            client.signal(libc::SIGTERM);
        }
        for (number, client) in (0..).zip(clients) {
            assert_eq!(client.finish_client().ending, Exited(number));
        }
        assert_eq!(fixture_count(), 0);
        before.assert_unchanged(ctx, 2048);
        boundary.stop();
    });
}
