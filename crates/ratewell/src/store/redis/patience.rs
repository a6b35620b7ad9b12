//! Time-outs that do not blame Redis for a stall of this process.
//!
//! While the process is frozen, throttled or busy, it neither sends its requests nor reads their
//! replies. So a time-out is counted in short ticks, and a tick that oversleeps counts for no more
//! than two. One that ends with the runtime swamped does not count.

use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::time::Sleep;

const TICKS: u32 = 10;

/// The timer's resolution. After the last tick, the socket gets this long to be read.
const MOMENT: Duration = Duration::from_millis(1);

/// A moment that took longer than this had a stall in it, and is given again, a few times at most.
const LONG_MOMENT: Duration = Duration::from_millis(5);
const MOST_MOMENTS: usize = 3;

/// In a burst, the connection's task can wait behind thousands of others in the runtime's shared
/// queue, while timers still fire on time.
const SWAMPED_QUEUE: usize = 64;

/// A runtime that is always swamped must still notice an outage.
const MOST_TIME_SWAMPED: Duration = Duration::from_secs(3);

/// Gives `None` if `work` is not done after this process has run for `limit`.
pub(crate) async fn within_running_time<T>(
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    with_timer(pin!(tokio::time::sleep(limit)), limit, work).await
}

/// The same on a timer of the caller's, which is cheaper to use again than a new one is to make.
pub(super) async fn with_timer<T>(
    timer: Pin<&mut Sleep>,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        outcome = work => Some(outcome),
        () = run_for(timer, limit) => None,
    }
}

async fn run_for(mut timer: Pin<&mut Sleep>, limit: Duration) {
    let mut sleep = async |length: Duration| {
        let start = Instant::now();
        timer.as_mut().reset((start + length).into());
        timer.as_mut().await;
        start.elapsed()
    };
    let (tick, mut left) = ((limit / TICKS).max(MOMENT), limit);
    let mut time_swamped = Duration::ZERO;
    while !left.is_zero() {
        let slept = sleep(tick.min(left)).await;
        let is_swamped = Handle::current().metrics().global_queue_depth() > SWAMPED_QUEUE;
        if is_swamped && time_swamped < MOST_TIME_SWAMPED {
            time_swamped += slept;
        } else {
            left = left.saturating_sub(slept.min(2 * tick));
        }
    }
    for _ in 0..MOST_MOMENTS {
        if sleep(MOMENT).await <= LONG_MOMENT {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn work_that_waits_behind_a_burst_of_tasks_is_not_timed_out() {
        for _ in 0..1_200 {
            tokio::spawn(async { std::thread::sleep(Duration::from_micros(300)) });
        }
        let last = tokio::spawn(async {});
        let outcome = within_running_time(Duration::from_millis(100), last).await;
        assert!(outcome.is_some());
    }
}
