//! How many write-backs may be on their way at once. Live requests wait behind them in Redis, and
//! after an outage every process is catching up. So the number starts at one, and grows only while
//! Redis answers promptly.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A distant Redis needs this many to write a million keys back within a minute.
const MOST_TURNS: usize = 8;

/// Write-backs may delay others by this fraction of the time-out.
const SHARE_OF_TIME_OUT: u32 = 12;

const LONGEST_REST: Duration = Duration::from_secs(1);

pub(super) struct Turns {
    free: Arc<Semaphore>,
    longest_delay: Duration,
    state: Mutex<State>,
}

struct State {
    turns: usize,
    /// What the quickest write-back since the last failure took. The rest of any other's time was
    /// spent in a queue.
    quickest: Duration,
}

impl Turns {
    pub(super) fn new(timeout: Duration) -> Self {
        Self {
            free: Arc::new(Semaphore::new(1)),
            longest_delay: timeout / SHARE_OF_TIME_OUT,
            state: Mutex::new(State {
                turns: 1,
                quickest: Duration::MAX,
            }),
        }
    }

    /// Goes back to one turn, once there is nothing left to write back.
    pub(super) fn start_again(&self) {
        let state = &mut *self.state.lock();
        state.turns -= self.free.forget_permits(state.turns - 1);
        state.quickest = Duration::MAX;
    }

    pub(super) async fn take(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().acquire_owned().await.ok()
    }

    /// Ends a turn whose write-back took so long, or failed.
    pub(super) fn end(&self, turn: OwnedSemaphorePermit, took: Option<Duration>) {
        let state = &mut *self.state.lock();
        state.quickest = took.map_or(Duration::MAX, |took| took.min(state.quickest));
        let delay = took.map(|took| took - state.quickest);
        let is_prompt = delay.is_some_and(|delay| delay <= self.longest_delay);
        if is_prompt && state.turns < MOST_TURNS {
            state.turns += 1;
            self.free.add_permits(1);
        } else if !is_prompt && state.turns > 1 {
            state.turns -= 1;
            turn.forget();
        } else if !is_prompt && let Some(delay) = delay {
            // Even one at a time is too many, so the last turn rests. The rest grows faster than
            // the delay does, which leaves room for a fleet of any size.
            let rest = delay.mul_f64(delay.div_duration_f64(self.longest_delay));
            tokio::spawn(async move {
                tokio::time::sleep(rest.min(LONGEST_REST)).await;
                drop(turn);
            });
        }
    }
}
