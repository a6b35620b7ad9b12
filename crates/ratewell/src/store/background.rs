//! Work that goes on after its caller has gone, through an outage if need be.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::holds::GRACE;
use super::task::Task;

/// Past this many, a settlement is dropped: its estimate stays charged, and its slots last until
/// their time is up.
const MAX_PENDING: usize = 65_536;

/// Waiters tend to leave all at once. Their turns go back this many at a time, so that none of
/// them waits in Redis's queue until its deadline, and checks can get in between.
const UNDONE_AT_ONCE: usize = 16;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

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

    pub(super) fn pending(&self) -> usize {
        MAX_PENDING - self.places.available_permits()
    }

    /// Runs a follow-up to its end, unless too many are pending.
    pub(super) fn queue(&self, follow_up: impl Future<Output = ()> + Send + 'static) {
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            return;
        };
        self.runtime.spawn(async move {
            follow_up.await;
            drop(place);
        });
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

/// The growing pauses between the tries of one follow-up.
pub(super) struct Backoff {
    started: Instant,
    pause: Duration,
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
            pause: FIRST_PAUSE,
        }
    }

    /// Sleeps until the next try. Returns false once it is too late for a settlement to take
    /// effect.
    pub(super) async fn wait(&mut self) -> bool {
        if self.started.elapsed() >= Duration::from_micros(GRACE) {
            return false;
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (2 * self.pause).min(LONGEST_PAUSE);
        true
    }
}
