//! One background thread for the whole process, which sweeps every memory store and keeps the clock
//! in step.

use std::sync::{self, Arc, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{process, thread};

use parking_lot::Mutex;

use super::shards::Shards;

const PAUSE: Duration = Duration::from_secs(1);

/// The pause grows with the work, so that huge stores cost at most a twentieth of one core.
const PAUSE_PER_WORK: u32 = 20;

struct Roster {
    stores: Vec<Weak<Shards>>,
    /// The process in which the thread runs. A forked child has no such thread.
    running_in: Option<u32>,
}

static ROSTER: Mutex<Roster> = Mutex::new(Roster {
    stores: Vec::new(),
    running_in: None,
});

/// It is the standard library's lock, which keeps no list of waiting threads for a forked child to
/// inherit.
static AT_WORK: sync::RwLock<()> = sync::RwLock::new(());

/// The janitor and the threads that work on the spool hold this whenever they hold any other lock,
/// so that a fork can wait for them.
pub(crate) fn at_work() -> impl Sized {
    AT_WORK.read()
}

impl Roster {
    fn start_thread(&mut self) {
        let has_started = thread::Builder::new()
            .name("ratewell-janitor".into())
            .spawn(run)
            .is_ok();
        self.running_in = has_started.then(process::id);
    }
}

/// Sweeps the store until it is dropped. If no thread can be started, the cap on keys still bounds
/// its memory.
pub(super) fn enrol(store: &Arc<Shards>) {
    let mut roster = ROSTER.lock();
    if roster.stores.len() == roster.stores.capacity() {
        roster.stores.retain(|store| store.strong_count() > 0);
    }
    roster.stores.push(Arc::downgrade(store));
    if roster.running_in != Some(process::id()) {
        store.clock.keep_in_step();
        roster.start_thread();
    }
}

fn run() {
    let mut pause = PAUSE;
    loop {
        thread::sleep(pause);
        let _at_work = at_work();
        let mut roster = ROSTER.lock();
        roster.stores.retain(|store| store.strong_count() > 0);
        if roster.stores.is_empty() {
            roster.running_in = None;
            return;
        }
        let stores = roster.stores.clone();
        drop(roster);

        let started = Instant::now();
        for store in stores.iter().filter_map(Weak::upgrade) {
            store.clock.keep_in_step();
            store.sweep();
        }
        pause = PAUSE.max(started.elapsed() * PAUSE_PER_WORK);
    }
}

/// While this lives, the threads that sweep the memory stores and work on the spool hold no lock,
/// and the process may fork.
pub struct JanitorAtRest(
    #[allow(dead_code, reason = "it is only held")] sync::RwLockWriteGuard<'static, ()>,
);

/// Waits for the current sweep and any work on the spool to end. Call it before a fork, while the
/// runtime is still running.
pub fn rest_janitor() -> JanitorAtRest {
    JanitorAtRest(AT_WORK.write().unwrap_or_else(PoisonError::into_inner))
}

impl JanitorAtRest {
    /// The child has copies of the stores, but neither the thread nor the parent's waiters.
    pub fn resume_in_child(self) {
        let mut roster = ROSTER.lock();
        roster
            .stores
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|store| store.lines.empty());
        if roster.running_in.is_some() {
            roster.start_thread();
        }
    }
}
