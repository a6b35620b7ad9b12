//! The timer of waiters. By default it has a thread of its own, and so needs no async runtime.

use std::pin::Pin;
use std::sync::OnceLock;
use std::time::Duration;

/// A future that completes once its delay has passed.
pub type Sleep = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

static TIMER: OnceLock<fn(Duration) -> Sleep> = OnceLock::new();

/// Replaces the timer. A program that forks needs this, since the default timer's thread cannot be
/// started again. Only the first call counts.
pub fn set_timer(timer: fn(Duration) -> Sleep) {
    TIMER.get_or_init(|| timer);
}

pub(super) fn delay(length: Duration) -> Sleep {
    TIMER.get().map_or_else(
        || Box::pin(futures_timer::Delay::new(length)) as Sleep,
        |timer| timer(length),
    )
}
