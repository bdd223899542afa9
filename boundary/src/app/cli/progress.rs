//! Shows at a terminal what a long operation on a workspace or an image is doing.

use std::cell::{OnceCell, RefCell};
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
    activity: RefCell<String>,
}

impl ProgressLine {
    pub(super) fn new() -> Self {
        Self(Rc::new(State {
            started: Instant::now(),
            bar: OnceCell::new(),
            activity: RefCell::default(),
        }))
    }

    pub(super) fn progress(&self) -> Progress {
        if !std::io::stderr().is_terminal() {
            return Progress::default();
        }
        let state = self.0.clone();
        Progress::new(move |activity| {
            if let Some(bar) = state.show(activity, "{spinner} {msg} ({elapsed})") {
                bar.inc(1);
            }
            ControlFlow::Continue(())
        })
    }

    /// Shows that an activity has got through this many bytes.
    pub(super) fn show_bytes(&self, activity: &str, bytes: u64) {
        if let Some(bar) = self
            .0
            .show(activity, "{spinner} {msg}: {bytes} ({elapsed})")
        {
            bar.set_position(bytes);
        }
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
    /// Returns the line once it is time to show one. It draws nothing unless stderr is a terminal.
    fn show(&self, activity: &str, template: &str) -> Option<&ProgressBar> {
        if self.started.elapsed() < DELAY {
            return None;
        }
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template(template);
            let bar = ProgressBar::new_spinner().with_elapsed(DELAY);
            bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        });
        if *self.activity.borrow() != activity {
            self.activity.replace(activity.into());
            bar.set_message(activity.to_owned());
        }
        Some(bar)
    }
}
