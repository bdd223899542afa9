//! Stores the logs and reports of jobs, which are the commands started with `exec --detach`.
//!
//! Each boundary continues from the highest id in the folder, so an old id never names a new job.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::fd::OwnedFd;

use boundary_report::Report;
use boundary_supervisor::output::log;
use boundary_supervisor::report_sink::ReportSink;
use rustix::fs::{self, AtFlags};

use super::entries::{names_in, open_in, read_report_in};

/// Wraps the open `jobs` folder of a state folder.
pub(crate) struct JobFiles(pub(crate) OwnedFd);

impl JobFiles {
    /// Returns the ids of the jobs that have a log or a report, in rising order.
    pub(crate) fn ids(&self) -> Vec<u64> {
        let mut ids = BTreeSet::new();
        for name in names_in(&self.0) {
            if let Some((stem, "log" | "json")) = name.rsplit_once('.')
                && let Ok(id) = stem.parse()
            {
                ids.insert(id);
            }
        }
        ids.into_iter().collect()
    }

    /// Returns what is kept of a job's output, or `None` if it has no readable log.
    pub(crate) fn log(&self, job: u64) -> Option<Vec<u8>> {
        // The newer file is opened first. A rotation between the two calls then gives us the same
        // file twice, which can be detected, whereas the other order would leave a gap.
        let [older, newer] = log::file_names(job);
        let mut files = Vec::new();
        for name in [newer, older] {
            if let Ok(file) = open_in(&self.0, &name) {
                files.push(file);
            }
        }
        if files.is_empty() {
            return None;
        }
        files.dedup_by_key(|file| fs::fstat(file).ok().map(|stat| stat.st_ino));

        let mut output = Vec::new();
        for file in files.iter_mut().rev() {
            file.read_to_end(&mut output).ok()?;
        }
        Some(output)
    }

    pub(crate) fn report(&self, job: u64) -> Option<Report> {
        read_report_in(&self.0, &report_name(job))
    }

    /// Writes a job's final report.
    pub(crate) fn record(&self, job: u64, report: &mut Report) {
        if let Ok(folder) = self.0.try_clone() {
            ReportSink::in_folder(folder, report_name(job).into()).record(report);
        }
    }

    /// Removes a job's log and report.
    pub(crate) fn forget(&self, job: u64) {
        let [older_log, newer_log] = log::file_names(job);
        for name in [older_log, newer_log, report_name(job)] {
            let _ = fs::unlinkat(&self.0, name, AtFlags::empty());
        }
    }
}

fn report_name(job: u64) -> String {
    format!("{job}.json")
}
