//! Keeps the root in Docker's store, as an image that only the benchmark uses.

use std::time::Duration;

use super::{ROOT_ARCHIVE, run};
use crate::subject::Bench;

/// An image that stays in the engine until this value is dropped.
pub struct DockerImage<'a> {
    bench: &'a Bench,
    pub name: String,
}

impl<'a> DockerImage<'a> {
    /// Returns `None` if Docker is not installed, or its engine does not answer.
    pub fn import(bench: &'a Bench) -> Option<Self> {
        let mut probe = bench.command("env PATH=/usr/bin:/usr/local/bin docker version");
        if !probe.output().unwrap().status.success() {
            return None;
        }
        let driver = run(bench, "docker info --format {{.Driver}}");
        println!("Docker's storage driver is {}.", driver.trim());
        let unique = bench.folder.path().file_name().unwrap().display();
        let name = format!("boundary-bench-image{unique}").to_lowercase();
        run(bench, &format!("docker import {ROOT_ARCHIVE} {name}"));
        Some(Self { bench, name })
    }

    /// Removes the image, so that Docker has none of its layers, and times loading it again.
    pub fn time_load(&self, archive: &str) -> Duration {
        run(self.bench, &format!("docker rmi {}", self.name));
        super::import::time_on_quiet_disk(self.bench, &format!("docker load --input {archive}"))
    }
}

impl Drop for DockerImage<'_> {
    fn drop(&mut self) {
        let words = format!("docker rmi {}", self.name);
        let _ = self.bench.command(&words).status();
    }
}
