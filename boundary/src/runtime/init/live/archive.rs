//! The jobs that have ended, of which only the latest are remembered.

use std::collections::VecDeque;

use boundary_report::Report;

use crate::state::jobs::JobFiles;

/// How many jobs keep their log and report after they have ended.
const ENDED_JOBS_KEPT: usize = 32;

pub struct Archive {
    pub files: JobFiles,
    /// In the order of their ends.
    ended: VecDeque<u64>,
}

impl Archive {
    /// Takes over what earlier holders of the folder have left.
    pub fn new(files: JobFiles) -> Self {
        Self {
            ended: files.ids().into(),
            files,
        }
    }

    pub fn highest_id(&self) -> u64 {
        self.ended.iter().copied().max().unwrap_or(0)
    }

    pub fn add(&mut self, job: u64, report: &mut Report) {
        report.job = Some(job);
        self.ended.push_back(job);
        // The highest id stays however old it is, since the folder's next holder counts on from it.
        let highest = self.highest_id();
        while self.ended.len() > ENDED_JOBS_KEPT
            && let Some(oldest) = self.ended.remove(usize::from(self.ended[0] == highest))
        {
            self.files.forget(oldest);
        }
        self.files.record(job, report);
    }
}
