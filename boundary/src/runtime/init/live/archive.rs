//! Keeps the logs and reports of the jobs that have ended most recently.

use std::collections::VecDeque;

use boundary_report::Report;

use crate::state::jobs::JobFiles;

/// This many jobs keep their log and report after they have ended.
const ENDED_JOBS_KEPT: usize = 32;

pub(super) struct JobArchive {
    pub(super) files: JobFiles,
    /// The ids are in the order in which the jobs ended.
    ended: VecDeque<u64>,
}

impl JobArchive {
    /// Takes over what earlier boundaries have left in the folder.
    pub(super) fn new(files: JobFiles) -> Self {
        Self {
            ended: files.ids().into(),
            files,
        }
    }

    pub(super) fn highest_id(&self) -> u64 {
        self.ended.iter().copied().max().unwrap_or(0)
    }

    /// Stores the report of a job that has ended, and removes the files of the oldest jobs.
    pub(super) fn add(&mut self, job: u64, report: &mut Report) {
        report.job = Some(job);
        self.ended.push_back(job);
        let highest = self.highest_id();
        while self.ended.len() > ENDED_JOBS_KEPT {
            // The highest id stays however old it is, because the next boundary counts on from it.
            let index = if self.ended[0] == highest { 1 } else { 0 };
            if let Some(oldest) = self.ended.remove(index) {
                self.files.forget(oldest);
            }
        }
        self.files.record(job, report);
    }
}
