//! Tracks the connections of one listener. It closes those that are overdue, and closes others when
//! the listener is full or holds too much memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{MissedTickBehavior, timeout};

use super::activity::{Activity, Totals};

pub(super) struct Roster {
    /// The open connections, by serial number.
    connections: Mutex<HashMap<u64, Arc<Activity>>>,
    next_number: AtomicU64,
    room: Arc<Semaphore>,
    totals: Arc<Totals>,
}

/// A connection's place on the roster, which it gives up when dropped.
pub(super) struct Place {
    pub(super) activity: Arc<Activity>,
    roster: Arc<Roster>,
    number: u64,
    _room: OwnedSemaphorePermit,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.activity.close();
        self.roster.connections.lock().remove(&self.number);
    }
}

impl Roster {
    pub(super) fn new(most_connections: usize) -> Self {
        Self {
            connections: Mutex::default(),
            next_number: AtomicU64::new(0),
            room: Arc::new(Semaphore::new(most_connections)),
            totals: Arc::default(),
        }
    }

    /// On a full listener, a new connection takes the place of the one that has been idle longest.
    pub(super) async fn admit(self: &Arc<Self>) -> Place {
        let room = loop {
            if self.room.available_permits() == 0 {
                self.close_least_used();
            }
            if let Ok(Ok(room)) =
                timeout(Duration::from_millis(50), self.room.clone().acquire_owned()).await
            {
                break room;
            }
        };
        let activity = Arc::new(Activity::new(self.totals.clone()));
        let number = self.next_number.fetch_add(1, Relaxed);
        self.connections.lock().insert(number, activity.clone());
        Place {
            activity,
            roster: self.clone(),
            number,
            _room: room,
        }
    }

    fn close_least_used(&self) {
        let connections = self.connections.lock();
        let ranked = connections
            .iter()
            .filter_map(|(number, activity)| Some((activity.rank_by_use()?, number)));
        if let Some((_, number)) = ranked.min() {
            close(&connections[number], "the listener is full");
        }
    }

    /// Closes overdue connections and enforces the memory budget, for the life of the listener.
    pub(super) async fn patrol(&self) {
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        // Time during which the process was suspended must not count against the clients.
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = seconds.tick() => {
                    self.totals.clock.fetch_add(1, Relaxed);
                    self.close_overdue();
                }
                () = self.totals.went_over_budget.notified() => self.close_largest(),
            }
        }
    }

    fn close_overdue(&self) {
        for activity in self.connections.lock().values() {
            if let Some(why) = activity.overdue() {
                close(activity, why);
            }
        }
    }

    /// Closes connections until the rest are within the budget.
    fn close_largest(&self) {
        let connections = self.connections.lock();
        let mut ranked: Vec<_> = connections
            .iter()
            .filter_map(|(number, activity)| Some((activity.rank_by_memory()?, number)))
            .collect();
        ranked.sort_unstable();
        while self.totals.is_over_budget()
            && let Some((_, number)) = ranked.pop()
        {
            close(
                &connections[number],
                "it holds the most memory, and the listener holds too much",
            );
        }
    }
}

fn close(activity: &Activity, why: &str) {
    tracing::debug!("closing a connection: {why}");
    activity.close();
}
