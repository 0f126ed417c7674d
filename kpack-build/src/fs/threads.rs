//! Keeps the number of threads within the limit on open files.

use crate::error::{Error, Result};

/// The most threads that can all have their files open at once.
#[cfg(unix)]
fn most_threads() -> usize {
    use rustix::process::{Resource, getrlimit};
    /// The standard streams, the lock, a build tool's pipes, and the files that wait to be flushed.
    const OTHER_FILES: u64 = 16 + super::flush::MOST_PENDING as u64;
    /// A thread copies from one file to another, and may help another thread while it waits.
    const FILES_PER_THREAD: u64 = 6;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    usize::try_from(limit.saturating_sub(OTHER_FILES) / FILES_PER_THREAD)
        .unwrap_or(usize::MAX)
        .max(1)
}

#[cfg(not(unix))]
fn most_threads() -> usize {
    usize::MAX
}

/// Runs `work` with `jobs` threads, or with rayon's current pool, unless that many would run out of
/// file descriptors.
pub(crate) fn with_threads<T: Send>(
    jobs: Option<usize>,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let most = most_threads();
    let threads = match jobs.filter(|&jobs| jobs > 0) {
        Some(jobs) => jobs.min(most),
        None if rayon::current_num_threads() > most => most,
        None => return work(),
    };
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .map_err(Error::new)?
        .install(work)
}
