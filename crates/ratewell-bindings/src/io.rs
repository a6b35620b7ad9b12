//! Which thread runs the runtime: ours, or a blocked caller's.
//!
//! To hand a call to our thread and back takes two wake-ups, which cost as much as the call. So
//! while one caller blocks in call after call, our thread stands by, and the caller does the I/O as
//! it waits. Tokio lets only one thread at a time run the tasks, and passes that on when it leaves.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Wake;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

/// Our thread takes over when a lone caller has been away for this long. Timers and background work
/// can be late by as much.
const STAND_BY: Duration = Duration::from_millis(1);

/// The waker of a thread that is blocked in a call.
#[derive(Default)]
pub struct Blocker(Notify);

impl Wake for Blocker {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

pub struct Io {
    runtime: Runtime,
    callers: Mutex<Callers>,
    step_aside: Notify,
    take_over: Condvar,
}

#[derive(Default)]
struct Callers {
    blocked: usize,
    /// Set when a caller that was alone stops waiting.
    expected_back_by: Option<Instant>,
}

impl Callers {
    fn time_to_stand_by(&self) -> Option<Duration> {
        self.expected_back_by?
            .checked_duration_since(Instant::now())
    }
}

impl Io {
    pub(crate) fn start() -> std::io::Result<Arc<Self>> {
        let io = Arc::new(Self {
            runtime: Builder::new_current_thread().enable_all().build()?,
            callers: Mutex::default(),
            step_aside: Notify::new(),
            take_over: Condvar::new(),
        });
        let served = io.clone();
        std::thread::Builder::new()
            .name("ratewell-io".into())
            .spawn(move || served.serve())?;
        Ok(io)
    }

    pub(crate) fn handle(&self) -> &Handle {
        self.runtime.handle()
    }

    fn callers(&self) -> MutexGuard<'_, Callers> {
        self.callers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        loop {
            self.runtime.block_on(self.step_aside.notified());
            let mut callers = self.callers();
            while let Some(time) = callers.time_to_stand_by() {
                let waited = self.take_over.wait_timeout(callers, time);
                callers = waited.unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }

    /// Blocks this thread until `blocker` is woken, or for `longest`.
    pub fn block(&self, blocker: &Blocker, longest: Duration) {
        let mut callers = self.callers();
        callers.blocked += 1;
        let was_alone = callers.blocked == 1;
        if was_alone && callers.time_to_stand_by().is_some() {
            self.step_aside.notify_one();
        }
        drop(callers);

        let wait = async { tokio::time::timeout(longest, blocker.0.notified()).await };
        let _it_may_have_timed_out = self.runtime.block_on(wait);

        let mut callers = self.callers();
        callers.blocked -= 1;
        if was_alone && callers.blocked == 0 {
            callers.expected_back_by = Some(Instant::now() + STAND_BY);
        }
    }

    /// A call is waiting that does not block, so no caller will do its I/O.
    pub(crate) fn serve_now(&self) {
        if self.callers().expected_back_by.take().is_some() {
            self.take_over.notify_one();
        }
    }
}
