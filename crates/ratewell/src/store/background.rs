//! Work that goes on after its caller has gone.

use std::pin::Pin;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::task::Task;

/// Past this many, a follow-up goes straight to the backlog, and leaves the queue for Redis to checks.
const MAX_PENDING: usize = 16_384;

/// Waiters tend to leave all at once. Their turns go back this many at a time, since each takes
/// Redis long, so that checks can get in between.
const UNDONE_AT_ONCE: usize = 16;

pub(crate) struct Background {
    runtime: Handle,
    places: Arc<Semaphore>,
    pub(super) turns_to_undo: Semaphore,
}

impl Background {
    /// The work will run on the current tokio runtime.
    pub(super) fn new() -> Self {
        Self {
            runtime: Handle::current(),
            places: Arc::new(Semaphore::new(MAX_PENDING)),
            turns_to_undo: Semaphore::new(UNDONE_AT_ONCE),
        }
    }

    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> Task {
        Task::spawn_on(&self.runtime, work)
    }

    /// The work goes on even if its handle is dropped.
    pub(super) fn detach(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.runtime.spawn(work)
    }

    pub(super) fn pending(&self) -> usize {
        MAX_PENDING - self.places.available_permits()
    }

    /// Runs a follow-up to its end, and returns false if too many are pending.
    pub(super) fn queue(&self, follow_up: impl Future<Output = ()> + Send + 'static) -> bool {
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            return false;
        };
        self.runtime.spawn(async move {
            follow_up.await;
            drop(place);
        });
        true
    }

    /// Awaits a call. If the caller leaves first, the call is finished here and its result dropped.
    pub(super) async fn finish_if_dropped<T: 'static>(
        &self,
        call: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let mut unfinished = Unfinished {
            background: self,
            call: None,
        };
        let result = unfinished.call.insert(Box::pin(call)).await;
        unfinished.call = None;
        result
    }
}

struct Unfinished<'a, F: Future + Send + 'static> {
    background: &'a Background,
    call: Option<Pin<Box<F>>>,
}

impl<F: Future + Send + 'static> Drop for Unfinished<'_, F> {
    fn drop(&mut self) {
        if let Some(call) = self.call.take() {
            self.background.queue(async move { drop(call.await) });
        }
    }
}
