//! Shows at a terminal what a long operation on a workspace is doing.

use std::cell::{Cell, OnceCell};
use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::{Duration, Instant};

use boundary_workspace::Progress;
use indicatif::{ProgressBar, ProgressStyle};

/// An operation that takes less than this shows nothing.
const DELAY: Duration = Duration::from_millis(500);

/// One line on stderr, which is erased when this is dropped.
pub(super) struct ProgressLine(Rc<State>);

struct State {
    started: Instant,
    bar: OnceCell<ProgressBar>,
    activity: Cell<&'static str>,
}

impl ProgressLine {
    pub(super) fn new() -> Self {
        Self(Rc::new(State {
            started: Instant::now(),
            bar: OnceCell::new(),
            activity: Cell::new(""),
        }))
    }

    pub(super) fn progress(&self) -> Progress {
        if !std::io::stderr().is_terminal() {
            return Progress::default();
        }
        let state = self.0.clone();
        Progress::new(move |activity| {
            state.advance(activity);
            ControlFlow::Continue(())
        })
    }

    /// Erases the line for good, before something else is printed.
    pub(super) fn finish(&self) {
        self.0
            .bar
            .get_or_init(ProgressBar::hidden)
            .finish_and_clear();
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.finish();
    }
}

impl State {
    fn advance(&self, activity: &'static str) {
        if self.started.elapsed() < DELAY {
            return;
        }
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
            let bar = ProgressBar::new_spinner().with_elapsed(DELAY);
            bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        });
        if self.activity.replace(activity) != activity {
            bar.set_message(activity);
        }
        bar.inc(1);
    }
}
