//! Writes the backlog back to Redis. Each shard that has work gets a task, which sends one call at
//! a time, so the entries of a key arrive in order.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc};
use tokio::time::{sleep, timeout};

use super::saving::Saver;
use super::turns::Turns;
use crate::error::Error;
use crate::store::backlog::Backlog;
use crate::store::owned_item::KeyPlace;
use crate::store::redis::{RedisStore, WriteBack};
use crate::store::task::Task;

/// How often a shard asks whether its node is back, and the pause after a try that failed.
pub(super) const RETRY_EVERY: Duration = Duration::from_millis(50);

/// Callers that wait can cut that pause short, but not below this.
const LEAST_PAUSE: Duration = Duration::from_millis(2);

const WARN_EVERY: Duration = Duration::from_secs(60);
const FORGET_EVERY: Duration = Duration::from_secs(1);

/// For how long the backlog of a store that was dropped still waits for Redis. After that it
/// is left in the spool.
const ORPHAN_LIFE: Duration = Duration::from_secs(3_600);

pub(super) struct Drain {
    pub(super) redis: RedisStore,
    pub(super) backlog: Arc<Backlog>,
    pub(super) saver: Arc<Saver>,
    _saving: Task,
    signals: Box<[Signals]>,
    /// A call needs a turn, unless callers are waiting for it.
    pub(super) turns: Turns,
    pub(super) orphaned_at: OnceLock<Instant>,
    warned_at: Mutex<Option<Instant>>,
}

/// How a shard's task and the callers that wait for it wake each other.
#[derive(Default)]
struct Signals {
    hurried: Notify,
    tried: Notify,
    failures: AtomicU64,
}

impl Drain {
    /// `wanted` gives the shards that need draining.
    pub(super) fn start(
        redis: RedisStore,
        backlog: Arc<Backlog>,
        saver: Arc<Saver>,
        mut wanted: mpsc::UnboundedReceiver<u16>,
    ) -> Arc<Self> {
        let drain = Arc::new(Self {
            signals: (0..backlog.shards()).map(|_| Signals::default()).collect(),
            turns: Turns::new(redis.timeout()),
            orphaned_at: OnceLock::new(),
            warned_at: Mutex::default(),
            _saving: Task::spawn(saver.clone().run()),
            redis,
            backlog,
            saver,
        });
        let weak: Weak<Self> = Arc::downgrade(&drain);
        tokio::spawn(async move {
            while let Some(shard) = wanted.recv().await
                && let Some(drain) = weak.upgrade()
            {
                tokio::spawn(drain.run(shard));
            }
        });
        drain
    }

    /// Waits until Redis has all of a key's usage, or a try to send it has failed.
    pub(super) async fn until_caught_up(&self, place: &KeyPlace) {
        let signals = &self.signals[usize::from(place.shard)];
        let failures = signals.failures.load(Relaxed);
        loop {
            let tried = signals.tried.notified();
            let is_worth_waiting =
                self.redis.is_up(place.shard) && signals.failures.load(Relaxed) == failures;
            if !is_worth_waiting || !self.backlog.hurry(place) {
                return;
            }
            signals.hurried.notify_one();
            tried.await;
        }
    }

    async fn run(self: Arc<Self>, shard: u16) {
        let signals = &self.signals[usize::from(shard)];
        let mut forgot_at = Instant::now();
        while !self.backlog.stop_draining(shard) && !self.has_given_up() {
            let is_sent = self.redis.is_up(shard)
                && self
                    .send_next(shard)
                    .await
                    .inspect_err(|error| self.warn(shard, error))
                    .is_ok();
            signals.failures.fetch_add((!is_sent).into(), Relaxed);
            signals.tried.notify_waiters();
            if is_sent {
                continue;
            }
            if forgot_at.elapsed() > FORGET_EVERY {
                self.backlog.forget_run_out(shard);
                forgot_at = Instant::now();
            }
            self.saver.note_failure(shard);
            sleep(LEAST_PAUSE).await;
            let _in_a_hurry_or_not = timeout(RETRY_EVERY, signals.hurried.notified()).await;
        }
        signals.tried.notify_waiters();
        if self.backlog.is_empty() {
            self.turns.start_again();
        }
    }

    /// The breaker reports an outage, and a call that got no reply is worth no second line.
    pub(super) fn warn(&self, shard: u16, error: &Error) {
        let mut warned_at = self.warned_at.lock();
        let is_news = warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY);
        if is_news && !error.is_timeout() && self.redis.is_up(shard) {
            *warned_at = Some(Instant::now());
            tracing::warn!(%error, "Redis did not take a write-back, which is kept and sent again");
        }
    }

    fn has_given_up(&self) -> bool {
        self.orphaned_at
            .get()
            .is_some_and(|at| at.elapsed() > ORPHAN_LIFE)
    }

    async fn send_next(&self, shard: u16) -> Result<(), Error> {
        self.redis.reverse_lost_calls(shard).await?;
        let hurried = async {
            while !self.backlog.has_urgent_keys(shard) {
                self.signals[usize::from(shard)].hurried.notified().await;
            }
        };
        let turn = tokio::select! {
            biased;
            turn = self.turns.take() => turn,
            () = hurried => None,
        };
        let take = || {
            let entries = self.backlog.take(shard, turn.is_some());
            (!entries.is_empty()).then(|| self.redis.prepare(shard, entries))
        };
        if let Some(write_back) = self.saver.next_write_back(shard, take).await? {
            self.send(&write_back, turn).await?;
            self.saver.confirm(shard).await;
            self.redis.finish(&write_back);
        }
        Ok(())
    }

    pub(super) async fn send(
        &self,
        write_back: &WriteBack,
        turn: Option<OwnedSemaphorePermit>,
    ) -> Result<(), Error> {
        let sent_at = Instant::now();
        let outcome = self.redis.write_back(write_back).await;
        if let Some(turn) = turn {
            self.turns
                .end(turn, outcome.is_ok().then(|| sent_at.elapsed()));
        }
        outcome
    }
}
