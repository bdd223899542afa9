//! Many commands leave nothing behind in the boundary.

use std::fs;
use std::path::Path;

use boundary_tests::processes::{self, BOUNDARY};
use boundary_tests::*;

use crate::fixtures;

#[derive(Debug)]
struct Footprint {
    descriptors: usize,
    /// Resident memory that no file backs.
    memory_kib: u64,
    disk_bytes: u64,
}

impl Footprint {
    /// Of a boundary that runs nothing, and so may have no child, not even a zombie.
    fn at_rest(ctx: &TestContext) -> Self {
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
            disk_bytes: size_of_tree(&ctx.path("state")),
        }
    }

    #[track_caller]
    fn assert_unchanged(&self, ctx: &TestContext, memory_allowance_kib: u64) {
        let now = Self::at_rest(ctx);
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
fn thousands_of_commands_in_a_row() {
    everywhere(|ctx| {
        // The same loop serves every setting, so one long run shows a slow leak.
        let is_long =
            ctx.setting.containment == Containment::Namespace && ctx.setting.user == User::Ordinary;
        let boundary = ctx.hold("");
        let run = |times| (0..times).for_each(|_| _ = ctx.exec("true").output());
        run(20);
        let before = Footprint::at_rest(ctx);
        run(if is_long { 5000 } else { 200 });
        before.assert_unchanged(ctx, 64);
        boundary.stop();
    });
}

#[test]
fn two_hundred_commands_at_once() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.exec("true").output();
        let before = Footprint::at_rest(ctx);
        let start = |number| {
            ctx.exec(&format!(
                "--grace 1h fixture --name {number} app --exit {number}"
            ))
            .start()
        };
        let clients: Vec<_> = (0..200).map(start).collect();
        (0..200).for_each(|number| ctx.await_ready(&number.to_string()));
        assert_eq!(ctx.status()["commands"].as_array().unwrap().len(), 200);

        clients
            .iter()
            .for_each(|client| client.signal(libc::SIGTERM));
        (0..)
            .zip(clients)
            .for_each(|(number, client)| assert_eq!(client.finish_client().ending, Exited(number)));
        assert_eq!(fixtures(), 0);
        before.assert_unchanged(ctx, 2048);
        boundary.stop();
    });
}
