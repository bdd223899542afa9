//! The logs and reports of jobs. Ids go on from one holder of a folder to the next, so an old id never means a new job.

use std::io::Read;
use std::os::fd::OwnedFd;

use boundary_report::Report;
use boundary_supervisor::output::log;
use boundary_supervisor::report_sink::ReportSink;
use rustix::fs::{self, AtFlags};

use super::entries::{names_in, open_in, read_in};

pub struct JobFiles(pub OwnedFd);

impl JobFiles {
    /// In rising order.
    pub fn ids(&self) -> Vec<u64> {
        let id = |name: &String| {
            name.strip_suffix(".log")
                .or(name.strip_suffix(".json"))?
                .parse()
                .ok()
        };
        let ids: std::collections::BTreeSet<u64> =
            names_in(&self.0).iter().filter_map(id).collect();
        ids.into_iter().collect()
    }

    pub fn log(&self, job: u64) -> Option<Vec<u8>> {
        // In this order, a rotation in between gives us the same file twice, and never a gap.
        let [older, newer] = log::file_names(job);
        let mut files: Vec<_> = [newer, older]
            .iter()
            .filter_map(|name| open_in(&self.0, name).ok())
            .collect();
        files.dedup_by_key(|file| fs::fstat(file).ok().map(|stat| stat.st_ino));
        let mut log = Vec::new();
        files
            .iter_mut()
            .rev()
            .try_for_each(|file| file.read_to_end(&mut log).map(drop))
            .ok()?;
        (!files.is_empty()).then_some(log)
    }

    pub fn report(&self, job: u64) -> Option<Report> {
        serde_json::from_slice(&read_in(&self.0, &report_name(job)).ok()?).ok()
    }

    pub fn record(&self, job: u64, report: &mut Report) {
        if let Ok(folder) = self.0.try_clone() {
            ReportSink::in_folder(folder, report_name(job).into()).record(report);
        }
    }

    pub fn forget(&self, job: u64) {
        for name in log::file_names(job).into_iter().chain([report_name(job)]) {
            let _ = fs::unlinkat(&self.0, name, AtFlags::empty());
        }
    }
}

fn report_name(job: u64) -> String {
    format!("{job}.json")
}
