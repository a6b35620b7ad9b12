//! The spool is a folder on this machine, for what must outlast a process while Redis is down: its
//! backlog, and its copy of the overrides. Each user and Redis has one. This module only keeps the
//! files, and docs/internals/stored-format.md lists them.

mod backlogs;
mod folder;

use std::io;
use std::time::Duration;

pub(crate) use self::backlogs::BacklogFolder;
pub(crate) use self::folder::Spool;
use super::memory::janitor::at_work;

/// Runs work on files where a slow disk holds up no check.
pub(crate) async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let guarded = || {
        let _at_work = at_work();
        work()
    };
    tokio::task::spawn_blocking(guarded).await?
}

/// The rest after a save that took so long. It bounds the share of a core that saving takes.
pub(crate) fn rest_after(took: Duration) -> Duration {
    (10 * took).max(Duration::from_millis(50))
}
