//! Times the phases of a run, for the log.

use std::time::Instant;

/// Logs its time when it is dropped.
#[must_use]
pub(crate) struct Phase {
    name: &'static str,
    start: Instant,
}

impl Phase {
    pub fn start(name: &'static str) -> Self {
        Self {
            name,
            start: Instant::now(),
        }
    }
}

impl Drop for Phase {
    fn drop(&mut self) {
        log::info!("{} took {:.1?}", self.name, self.start.elapsed());
    }
}
