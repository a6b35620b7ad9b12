//! The thread that talks to Redis and keeps the timers, and how our threads get through a fork.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ratewell::fork::{JanitorAtRest, Sleep, rest_janitor};

use crate::error::Error;
use crate::io::Io;
use crate::process::PerProcess;

static RUNTIME: PerProcess<Arc<Io>> = PerProcess::new();

/// It takes a lock, so Python calls it only while no other thread can fork.
pub fn runtime() -> Result<Arc<Io>, Error> {
    let io = RUNTIME
        .get_or_make(Io::start)
        .map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))?;
    Ok(Arc::clone(&io))
}

/// The timer for waiters. The library's own has a thread that a forked child could not restart.
pub(crate) fn sleep(length: Duration) -> Sleep {
    let runtime = runtime().expect("a waiter needs a timer thread");
    let _inside = runtime.handle().enter();
    Box::pin(tokio::time::sleep(length))
}

/// While it lives, our threads hold no lock.
struct AtRest {
    janitor: JanitorAtRest,
    /// Dropping it lets the runtime go on.
    resume_runtime: mpsc::Sender<()>,
}

thread_local! {
    static AT_REST: RefCell<Option<AtRest>> = const { RefCell::new(None) };
}

/// Stops our threads, since a lock that one of them held during a fork would stay locked in the
/// child.
pub fn before_fork() {
    let janitor = rest_janitor();
    let (resume_runtime, resumed) = mpsc::channel();
    if let Some(runtime) = RUNTIME.get() {
        let (report_stop, stopped) = mpsc::channel();
        runtime.handle().spawn(async move {
            let _ = report_stop.send(());
            let _ = resumed.recv();
        });
        let _ = stopped.recv();
    }
    AT_REST.set(Some(AtRest {
        janitor,
        resume_runtime,
    }));
}

pub fn after_fork_in_parent() {
    AT_REST.set(None);
}

pub fn after_fork_in_child() {
    if let Some(AtRest {
        janitor,
        resume_runtime,
    }) = AT_REST.take()
    {
        std::mem::forget(resume_runtime);
        janitor.resume_in_child();
    }
}
