//! Work that goes on after its caller has gone, through an outage if need be.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::holds::GRACE;
use super::task::Task;

/// Past this many, a settlement is dropped: its estimate stays charged, and its slots last until
/// their time is up.
const MAX_PENDING: usize = 65_536;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Background {
    runtime: Handle,
    places: Arc<Semaphore>,
}

impl Background {
    /// The work will run on the current tokio runtime.
    pub(super) fn new() -> Self {
        Self {
            runtime: Handle::current(),
            places: Arc::new(Semaphore::new(MAX_PENDING)),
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
