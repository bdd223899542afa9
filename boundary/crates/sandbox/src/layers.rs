//! Records which layers of a sandbox are in force, and decides whether it may run without one.

use boundary_report::{Gap, SandboxLayer, SandboxMode, SandboxReport};
use boundary_sys::error::StepError;

/// How much a sandbox depends on a layer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Importance {
    /// Only the best-effort mode runs without the layer.
    Required,
    /// Only the strict mode insists on the layer.
    Optional,
}

pub(crate) struct Layers {
    report: SandboxReport,
}

impl Layers {
    pub(crate) fn new(mode: SandboxMode) -> Self {
        let report = SandboxReport {
            mode,
            layers: Vec::new(),
            missing: Vec::new(),
        };
        Self { report }
    }

    pub(crate) fn report(&self) -> &SandboxReport {
        &self.report
    }

    pub(crate) fn has(&self, layer: SandboxLayer) -> bool {
        self.report.layers.contains(&layer)
    }

    pub(crate) fn add(&mut self, layer: SandboxLayer) {
        self.report.layers.push(layer);
    }

    /// Records an attempt to build a required layer. Returns `None` if it failed and the mode
    /// allows that.
    pub(crate) fn record<T>(
        &mut self,
        layer: SandboxLayer,
        attempt: Result<T, StepError>,
    ) -> Result<Option<T>, StepError> {
        match attempt {
            Ok(built) => {
                self.add(layer);
                Ok(Some(built))
            }
            Err(error) => {
                self.record_missing(layer, Importance::Required, error)?;
                Ok(None)
            }
        }
    }

    /// Records that a layer is missing, or returns `error` if the mode does not allow that.
    ///
    /// This is the one place where a sandbox can become weaker than was asked, so the report
    /// always says when it has.
    pub(crate) fn record_missing(
        &mut self,
        layer: SandboxLayer,
        importance: Importance,
        error: StepError,
    ) -> Result<(), StepError> {
        match self.report.mode {
            SandboxMode::Strict => return Err(error),
            SandboxMode::Default if importance == Importance::Required => return Err(error),
            _ => {}
        }
        let reason = error.to_string();
        self.report.missing.push(Gap { layer, reason });
        Ok(())
    }

    /// Returns the warnings about missing layers. Neighbours with one reason share a line.
    pub(crate) fn warnings(&self) -> Vec<String> {
        // The read-only substitute for an overlay weakens nothing. In the best-effort mode,
        // though, the overlay may be one that was asked for.
        let is_best_effort = self.report.mode == SandboxMode::BestEffort;
        let gaps: Vec<_> = self
            .report
            .missing
            .iter()
            .filter(|gap| gap.layer != SandboxLayer::Overlay || is_best_effort)
            .collect();
        let mut warnings = Vec::new();
        for group in gaps.chunk_by(|a, b| a.reason == b.reason) {
            let Gap { layer, reason } = group[0];
            if *layer == SandboxLayer::UnixSockets {
                warnings.push("this kernel is too old to block every host Unix socket".into());
            } else {
                let layers: Vec<_> = group.iter().map(|gap| gap.layer.to_string()).collect();
                warnings.push(format!("the sandbox lacks {}: {reason}", layers.join(", ")));
            }
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error() -> StepError {
        StepError::because("build it", "it is off")
    }

    #[test]
    fn the_mode_decides_whether_a_layer_may_be_missing() {
        for (mode, importance, is_allowed) in [
            (SandboxMode::Strict, Importance::Required, false),
            (SandboxMode::Strict, Importance::Optional, false),
            (SandboxMode::Default, Importance::Required, false),
            (SandboxMode::Default, Importance::Optional, true),
            (SandboxMode::BestEffort, Importance::Required, true),
            (SandboxMode::BestEffort, Importance::Optional, true),
        ] {
            let mut layers = Layers::new(mode);
            let result = layers.record_missing(SandboxLayer::Ipc, importance, error());
            assert_eq!(result.is_ok(), is_allowed);
            assert_eq!(layers.report().missing.len(), usize::from(is_allowed));
        }
    }

    #[test]
    fn layers_that_are_missing_for_one_reason_share_a_warning() {
        let mut layers = Layers::new(SandboxMode::BestEffort);
        for layer in [SandboxLayer::Files, SandboxLayer::Network] {
            layers.record::<()>(layer, Err(error())).unwrap();
        }
        let expected = "the sandbox lacks files, network: cannot build it: it is off";
        assert_eq!(layers.warnings(), [expected]);
    }
}
