//! Takes whatever is waiting, sends it as one batch, and answers each caller by its deadline. There
//! is no batching timer: a lone request leaves at once, and others gather while batches are out.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use redis::{Pipeline, Value};
use tokio::time::Sleep;

use super::batch::{Batch, Calls};
use super::connection::{Connection, unavailable};
use super::error_reply::diagnose;
use super::shared::Shared;
use crate::error::Error;
use crate::store::redis::request::Queued;
use crate::store::redis::script::{Delivered, MAX_CALL_ITEMS};

/// When calls go by slot each is small, so a batch carries several calls' worth.
const MAX_SLOTTED_BATCH_ITEMS: usize = 8 * MAX_CALL_ITEMS;

const LARGE_BATCH: usize = 32;

/// A call can come back unrun because Redis lacks the script, and because our guess at its time was
/// wrong.
const MOST_TRIES: usize = 3;

pub(super) struct Batcher {
    node: Arc<Shared>,
    batch: Batch,
    weight: usize,
    by_slot: bool,
    /// One timer serves a whole batch, which costs far less than one for each request.
    timer: Pin<Box<Sleep>>,
}

/// If the runtime shuts down under a store that is still in use, its callers must not wait for
/// ever.
struct ClosesQueue(Arc<Shared>);

impl Drop for ClosesQueue {
    fn drop(&mut self) {
        self.0.queue.close();
    }
}

impl Batcher {
    pub(super) fn new(node: Arc<Shared>) -> Self {
        let timer = Box::pin(tokio::time::sleep(node.settings.timeout));
        Self {
            node,
            batch: Batch::default(),
            weight: 0,
            by_slot: false,
            timer,
        }
    }

    /// Sends batch after batch, for the life of the node.
    pub(super) fn run(mut self) -> impl Future<Output = ()> {
        let closes_queue = ClosesQueue(self.node.clone());
        async move {
            let _closes_queue = closes_queue;
            loop {
                self.node.queue.until_not_empty().await;
                if self.take(usize::MAX) {
                    self.send_taken().await;
                }
            }
        }
    }

    /// Takes the oldest requests from the queue, up to a weight of `most`. Says whether there were
    /// any.
    pub(super) fn take(&mut self, most: usize) -> bool {
        let by_slot = self.node.settings.by_slot.load(Relaxed);
        let full = if by_slot {
            MAX_SLOTTED_BATCH_ITEMS
        } else {
            MAX_CALL_ITEMS
        };
        self.weight = self
            .node
            .queue
            .take(most.min(full), &mut self.batch.requests);
        self.by_slot = by_slot;
        if self.weight > 0 {
            self.node.in_flight.add(self.weight);
        }
        self.weight > 0
    }

    pub(super) async fn send_taken(&mut self) {
        if let Err(error) = self.send_batch().await {
            self.batch.fail_all(&error);
        }
        self.batch.requests.clear();
        self.node.in_flight.remove(self.weight);
    }

    async fn send_batch(&mut self) -> Result<(), Error> {
        let mut connection = self.connection().await?;
        self.node
            .count_queue_timeouts(self.batch.expire(Instant::now(), || self.node.timed_out()));
        self.batch.requests.retain(Queued::is_awaited);
        let mut calls = self
            .batch
            .calls(self.by_slot, &self.node.settings, self.node.call_time());
        for call in &mut calls {
            call.with_source = !connection.knows_script(call.script_number());
        }
        for _ in 0..MOST_TRIES {
            calls = self.exchange(&mut connection, calls).await?;
            if calls.is_empty() {
                return Ok(());
            }
        }
        Err(unavailable(
            &self.node.breaker.address,
            "has a clock that keeps jumping",
        ))
    }

    async fn connection(&mut self) -> Result<Connection, Error> {
        if let Some(current) = self.node.breaker.current() {
            return current;
        }
        let node = self.node.clone();
        self.supervise(node.breaker.settled())
            .await
            .inspect_err(|error| node.breaker.trip(None, error.clone()))
    }

    /// Sends the calls and answers their requests. Returns the calls that did not run, and can be
    /// tried again.
    async fn exchange(
        &mut self,
        connection: &mut Connection,
        calls: Calls,
    ) -> Result<Calls, Error> {
        if calls.is_empty() {
            return Ok(calls);
        }
        let sent = Instant::now();
        // These calls may have run, so from here on only a reply that proves otherwise allows a
        // second try.
        let replies = self.send(connection, &calls).await.inspect_err(|error| {
            if error.is_timeout() {
                self.node.breaker.trip(Some(connection), error.clone());
            } else {
                self.node.breaker.reconnect(connection);
            }
        })?;
        self.node.in_flight.note_round_trip(sent.elapsed());
        if self.batch.requests.len() < LARGE_BATCH {
            return Ok(self.answer(connection, calls, replies));
        }
        // If large batches were answered together, their callers' next requests would leave
        // together, and Redis would sit idle while this process works. So each lets its callers run
        // and send again before the next batch is answered.
        let node = self.node.clone();
        let _turn = node.turn.lock().await;
        let unrun = self.answer(connection, calls, replies);
        tokio::task::yield_now().await;
        Ok(unrun)
    }

    async fn send(
        &mut self,
        connection: &mut Connection,
        calls: &Calls,
    ) -> Result<Vec<Value>, Error> {
        if let [call] = calls.as_slice()
            && !call.asking
        {
            let command = self.batch.command(call);
            return Ok(vec![self.supervise(connection.send(&command)).await?]);
        }
        let mut pipeline = Pipeline::with_capacity(calls.len());
        for call in calls {
            if call.asking {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(self.batch.command(call));
        }
        self.supervise(connection.send_all(&pipeline)).await
    }

    fn answer(&mut self, connection: &Connection, calls: Calls, replies: Vec<Value>) -> Calls {
        let mut replies = replies.into_iter();
        let mut unrun = Calls::new();
        for mut call in calls {
            let to_asking = if call.asking { replies.next() } else { None };
            match (to_asking, replies.next().unwrap_or(Value::Nil)) {
                (Some(Value::ServerError(error)), Value::ServerError(_)) => {
                    self.batch
                        .fail(&call, diagnose(&self.node.breaker, connection, &error));
                }
                (_, Value::ServerError(error))
                    if error.code() == "NOSCRIPT" && !call.with_source =>
                {
                    call.with_source = true;
                    unrun.push(call);
                }
                (_, Value::ServerError(error)) => {
                    self.batch
                        .fail(&call, diagnose(&self.node.breaker, connection, &error));
                }
                (_, reply) => {
                    if call.with_source {
                        connection.note_script(call.script_number());
                    }
                    if let Delivered::WrongTime(now) = self.batch.deliver(&call, &reply) {
                        self.node.note_time(now);
                        unrun.push(self.batch.at_another_time(call, self.node.call_time()));
                    }
                }
            }
        }
        unrun
    }

    /// Waits for `work`, and meanwhile answers each request whose deadline passes, here or in the
    /// queue. The node itself gets a full time-out from now before it counts as down, however long
    /// the requests had already waited.
    async fn supervise<T>(
        &mut self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let give_up = Instant::now() + self.node.settings.timeout;
        let mut next = self.batch.next_deadline();
        let mut work = pin!(work);
        loop {
            self.timer
                .as_mut()
                .reset(next.map_or(give_up, |next| next.min(give_up)).into());
            tokio::select! {
                biased;
                result = &mut work => return result,
                () = &mut self.timer => {}
            }
            let now = Instant::now();
            if now >= give_up {
                return Err(self.node.timed_out());
            }
            self.batch.expire(now, || self.node.timed_out());
            self.node
                .count_queue_timeouts(self.node.queue.expire(now, &self.node.timed_out()));
            next = self
                .batch
                .next_deadline()
                .into_iter()
                .chain(self.node.queue.next_deadline())
                .min();
        }
    }
}
