//! Lets the caller watch, or cancel, an operation that may take long.

use std::ops::ControlFlow;
use std::rc::Rc;

use crate::error::{Error, Result};

type Observer = dyn Fn(&'static str) -> ControlFlow<()>;

/// By default, nobody watches.
#[derive(Clone, Default)]
pub struct Progress(Option<Rc<Observer>>);

impl Progress {
    /// `observer` hears what is being done, once for each file and each few megabytes.
    pub fn new(observer: impl Fn(&'static str) -> ControlFlow<()> + 'static) -> Self {
        Self(Some(Rc::new(observer)))
    }

    pub(crate) fn advance(&self, activity: &'static str) -> Result<()> {
        match &self.0 {
            Some(observer) if observer(activity).is_break() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}
