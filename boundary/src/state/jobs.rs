//! Stores the logs and reports of jobs, which `exec --detach` and `--leftovers keep` make.
//!
//! Each boundary continues from the highest id in the folder, so an old id never names a new job.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;

use boundary_report::Report;
use boundary_supervisor::output::log;
use boundary_supervisor::report_sink::ReportSink;
use rustix::fs::{self, AtFlags, Mode, OFlags};

use super::entries::{names_in, read_report_in};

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

    /// Opens the input of a job that has a terminal and is running.
    pub(crate) fn open_input(&self, job: u64) -> Option<OwnedFd> {
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        fs::openat(&self.0, log::input_name(job), flags, Mode::empty()).ok()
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
        for name in [older_log, newer_log, log::input_name(job), report_name(job)] {
            let _ = fs::unlinkat(&self.0, name, AtFlags::empty());
        }
    }
}

fn report_name(job: u64) -> String {
    format!("{job}.json")
}
