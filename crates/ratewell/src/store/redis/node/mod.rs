//! One Redis node: its queue, its breaker, and the batchers that carry requests from the one to the
//! other.

mod batch;
mod batcher;
mod breaker;
pub(super) mod connection;
pub(super) mod error_reply;
mod in_flight;
mod outage_log;
mod pacer;
mod probe;
mod queue;
pub(super) mod refusal;
mod shared;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use self::batcher::Batcher;
use self::breaker::Breaker;
use self::connection::unavailable;
use self::in_flight::{InFlight, USUAL_BATCHES};
use self::probe::Probe;
use self::queue::{Queue, Refused};
use self::shared::Shared;
use super::keys::KeyShard;
use super::request::Queued;
use super::settings::Settings;
use super::url::Address;
use crate::error::Error;
use crate::store::task::Task;

/// This many waiting requests count as queueing, even if a free batcher has just not run yet.
const LONG_QUEUE: usize = 32;

pub(crate) struct Node {
    shared: Arc<Shared>,
    _tasks: Vec<Task>,
}

impl Node {
    /// `shard` is one that the node is thought to serve.
    pub(super) fn start(address: Address, shard: KeyShard, settings: &Arc<Settings>) -> Arc<Self> {
        let shared = Arc::new(Shared {
            queue: Queue::new(settings.max_queue),
            breaker: Breaker::new(address),
            in_flight: InFlight::default(),
            settings: settings.clone(),
            turn: Default::default(),
            clock_lead: Default::default(),
        });
        let mut tasks: Vec<_> = (0..USUAL_BATCHES)
            .map(|_| Task::spawn(Batcher::new(shared.clone()).run()))
            .collect();
        let maintained = shared.clone();
        tasks.push(Task::spawn(async move {
            let Shared {
                breaker, settings, ..
            } = &*maintained;
            let advise = async {
                breaker.until_up().await;
                probe::warn_of_eviction(&breaker.address, settings).await;
            };
            tokio::join!(breaker.maintain(Probe::new(settings, shard)), advise);
        }));
        tasks.push(Task::spawn(pacer::run(shared.clone())));
        Arc::new(Self {
            shared,
            _tasks: tasks,
        })
    }

    pub(super) fn address(&self) -> &Address {
        &self.shared.breaker.address
    }

    pub(crate) fn breaker(&self) -> &Breaker {
        &self.shared.breaker
    }

    pub(super) fn is_queueing(&self) -> bool {
        let has_to_wait = self.shared.in_flight.is_busy() || self.shared.queue.len() >= LONG_QUEUE;
        has_to_wait && self.breaker().health().is_ok()
    }

    pub(super) fn submit(&self, request: Queued) -> Result<(), Error> {
        self.breaker().health()?;
        self.shared
            .queue
            .push(request)
            .map_err(|refused| match refused {
                Refused::Full => {
                    let waiting = self.shared.settings.max_queue;
                    self.shared.settings.queue_timeouts.fetch_add(1, Relaxed);
                    unavailable(
                        self.address(),
                        format_args!("is behind: the queue of {waiting} requests is full"),
                    )
                }
                Refused::Closed => self.stopped(),
            })
    }

    pub(super) fn stopped(&self) -> Error {
        unavailable(
            self.address(),
            "is out of reach: the tokio runtime that made this store has shut down",
        )
    }
}
