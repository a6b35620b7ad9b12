//! Time as whole Unix microseconds: the system's, read cheaply, or one that a test moves by hand.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) const SECOND: u64 = 1_000_000;
pub(crate) const DAY: u64 = 86_400 * SECOND;

/// A time in 2128. With a hundred years of debt on top, it is still exact in Lua's doubles.
pub(crate) const MAX_TIME: u64 = 5_000_000_000_000_000;

pub(crate) fn capped_micros(length: Duration) -> u64 {
    length.as_micros().min(MAX_TIME.into()) as u64
}

pub(crate) fn unix_micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, capped_micros)
}

pub(crate) fn system_time(micros: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(micros)
}

/// A clock that moves only when told to, for tests and simulations. Clones share their time.
///
/// It holds whole microseconds from 1970 to 2128, and stops at either end. `wait` on a store with
/// this clock moves the clock forward in place of sleeping.
///
/// ```
/// use ratewell::{Limiter, ManualClock, MemoryStore};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let limiter = Limiter::with_store(
///     MemoryStore::builder().clock(clock.clone()).build()?,
///     "1/h".parse()?,
/// );
/// assert!(limiter.check("alice").is_allowed());
/// assert!(!limiter.check("alice").is_allowed());
/// clock.advance(Duration::from_secs(3600));
/// assert!(limiter.check("alice").is_allowed());
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock at the Unix epoch.
    pub fn new() -> Self {
        Self::default()
    }

    /// The clock's time.
    pub fn now(&self) -> SystemTime {
        system_time(self.micros())
    }

    /// Sets the time, forward or back.
    pub fn set(&self, time: SystemTime) {
        self.0.store(unix_micros(time), Relaxed);
    }

    /// Moves the time forward.
    pub fn advance(&self, by: Duration) {
        let later = |now| Some((u128::from(now) + by.as_micros()).min(MAX_TIME.into()) as u64);
        let _always_ok = self.0.fetch_update(Relaxed, Relaxed, later);
    }

    pub(crate) fn micros(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One moment on two clocks, which are equal until the system's is stepped.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Time {
    pub(crate) unix: u64,
    /// Follows the time that has really passed, and ignores steps of the system's clock.
    pub(crate) steady: u64,
}

impl Time {
    /// A Unix time, on the steady clock.
    pub(crate) fn to_steady(self, unix: u64) -> u64 {
        unix.saturating_add_signed(self.steady.wrapping_sub(self.unix) as i64)
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Clock {
    System(&'static SystemClock),
    Manual(ManualClock),
}

impl Clock {
    pub(crate) fn system() -> Self {
        Self::System(&SYSTEM_CLOCK)
    }

    #[inline]
    pub(crate) fn now(&self) -> Time {
        match self {
            Self::System(clock) => clock.now(),
            Self::Manual(clock) => {
                let micros = clock.micros();
                Time {
                    unix: micros,
                    steady: micros,
                }
            }
        }
    }

    /// Corrects the drift from Unix time. Called about once a second.
    pub(crate) fn keep_in_step(&self) {
        if let Self::System(clock) = self {
            clock.keep_in_step();
        }
    }
}

static SYSTEM_CLOCK: LazyLock<SystemClock> = LazyLock::new(|| {
    let counter = quanta::Clock::new();
    let clock = SystemClock {
        origin: counter.raw(),
        counter,
        offset: AtomicU64::new(0),
        steps: AtomicU64::new(0),
    };
    while !clock.keep_in_step() {}
    // The first correction only sets the clock, so it belongs in the offset and is not a step.
    clock
        .offset
        .fetch_add(clock.steps.swap(0, Relaxed), Relaxed);
    clock
});

/// The processor's counter, which is cheaper to read than the system's clock, with offsets to Unix
/// time.
#[derive(Debug)]
pub(crate) struct SystemClock {
    counter: quanta::Clock,
    origin: u64,
    /// From the counter to the steady time. It follows drift.
    offset: AtomicU64,
    /// From the steady time to Unix time: the sum of the steps so far. Both wrap, and so can be
    /// negative.
    steps: AtomicU64,
}

impl SystemClock {
    /// Drift below this is left alone, so that the time rarely moves back.
    const TOLERANCE: u64 = 2_000;

    /// A difference this large is no drift: someone has set the system's clock.
    const STEP: u64 = SECOND;

    #[inline]
    fn now(&self) -> Time {
        let counted = self.counter.delta_as_nanos(self.origin, self.counter.raw()) / 1_000;
        let steady = counted.wrapping_add(self.offset.load(Relaxed));
        Time {
            unix: steady.wrapping_add(self.steps.load(Relaxed)),
            steady,
        }
    }

    /// Corrects for drift or a step. Returns false, and changes nothing, if the thread was held up
    /// between the readings.
    #[allow(
        clippy::disallowed_methods,
        reason = "the one place that reads the system's time"
    )]
    fn keep_in_step(&self) -> bool {
        let before = self.now().unix;
        let unix = unix_micros(SystemTime::now());
        let after = self.now().unix;
        if after.abs_diff(before) >= Self::TOLERANCE / 2 {
            return false;
        }
        if unix.abs_diff(after) >= Self::STEP {
            self.steps.fetch_add(unix.wrapping_sub(after), Relaxed);
        } else if unix.abs_diff(after) > Self::TOLERANCE {
            self.offset.fetch_add(unix.wrapping_sub(after), Relaxed);
        }
        true
    }
}
