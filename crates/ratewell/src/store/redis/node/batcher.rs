//! Takes whatever is waiting, and sends it as one batch. There is no batching timer: a lone request
//! leaves at once, and others gather while batches are out.
//!
//! Only a batch has a time-out, and no request in the queue has one. So a request waits for as long
//! as Redis is answering those ahead of it, and fails as soon as one of them has timed out.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use redis::{Pipeline, Value};
use tokio::time::Sleep;

use super::batch::{Batch, BatchCall, Calls};
use super::connection::{Connection, timed_out, unavailable};
use super::error_reply::{diagnose, may_have_run};
use super::shared::Shared;
use crate::error::Error;
use crate::store::redis::patience::with_timer;
use crate::store::redis::request::{Failure, Queued};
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

    /// An error is for the requests that are not answered yet, none of which has run.
    async fn send_batch(&mut self) -> Result<(), Error> {
        let settings = &self.node.settings;
        let mut connection = self.node.breaker.open_connection(settings.timeout).await?;
        self.batch.requests.retain(Queued::is_awaited);
        let mut calls = self
            .batch
            .calls(self.by_slot, settings, self.node.call_time());
        for call in &mut calls {
            call.with_source = !connection.knows_script(call.script_number());
        }
        for _ in 0..MOST_TRIES {
            calls = self.exchange(&mut connection, calls).await;
            if calls.is_empty() {
                return Ok(());
            }
        }
        Err(unavailable(
            &self.node.breaker.address,
            "has a clock that keeps jumping",
        ))
    }

    /// Sends the calls and answers their requests. Returns the calls that did not run, and can be
    /// tried again.
    async fn exchange(&mut self, connection: &mut Connection, calls: Calls) -> Calls {
        if calls.is_empty() {
            return calls;
        }
        let sent = Instant::now();
        // These calls may have run, so from here on only a reply that proves otherwise allows a
        // second try.
        let replies = match self.send(connection, &calls).await {
            Ok(replies) => replies,
            Err(error) => {
                self.node.breaker.report(connection, &error);
                for call in calls {
                    self.batch.lose(call, error.clone(), &self.node.settings);
                }
                return Calls::new();
            }
        };
        self.node.in_flight.note_round_trip(sent.elapsed());
        if self.batch.requests.len() < LARGE_BATCH {
            return self.answer(connection, calls, replies);
        }
        // If large batches were answered together, their callers' next requests would leave
        // together, and Redis would sit idle while this process works. So each lets its callers run
        // and send again before the next batch is answered.
        let node = self.node.clone();
        let _turn = node.turn.lock().await;
        let unrun = self.answer(connection, calls, replies);
        tokio::task::yield_now().await;
        unrun
    }

    async fn send(
        &mut self,
        connection: &mut Connection,
        calls: &Calls,
    ) -> Result<Vec<Value>, Error> {
        let (batch, timeout) = (&self.batch, self.node.settings.timeout);
        let sending = async {
            if let [call] = calls.as_slice()
                && !call.asking
            {
                return Ok(vec![connection.send(&batch.command(call)).await?]);
            }
            let mut pipeline = Pipeline::with_capacity(calls.len());
            for call in calls {
                if call.asking {
                    pipeline.cmd("ASKING");
                }
                pipeline.add_command(batch.command(call));
            }
            connection.send_all(&pipeline).await
        };
        with_timer(self.timer.as_mut(), timeout, sending)
            .await
            .unwrap_or_else(|| Err(timed_out(&self.node.breaker.address, timeout)))
    }

    fn answer(&mut self, connection: &Connection, calls: Calls, replies: Vec<Value>) -> Calls {
        let mut replies = replies.into_iter();
        let mut unrun = Calls::new();
        for mut call in calls {
            let to_asking = if call.asking { replies.next() } else { None };
            match (to_asking, replies.next().unwrap_or(Value::Nil)) {
                (Some(Value::ServerError(error)), Value::ServerError(_)) => {
                    self.fail(call, connection, &error);
                }
                (_, Value::ServerError(error))
                    if error.code() == "NOSCRIPT" && !call.with_source =>
                {
                    call.with_source = true;
                    unrun.push(call);
                }
                (_, Value::ServerError(error)) => self.fail(call, connection, &error),
                (_, reply) => {
                    if call.with_source {
                        connection.note_script(call.script_number());
                    }
                    let settings = &self.node.settings;
                    match self.batch.deliver(&call, &reply) {
                        Ok(Delivered::Answered) => call.finish(settings),
                        Ok(Delivered::WrongTime(now)) => {
                            self.node.note_time(now);
                            unrun.push(self.batch.at_another_time(call, self.node.call_time()));
                        }
                        Err(error) => self.batch.lose(call, error, settings),
                    }
                }
            }
        }
        unrun
    }

    fn fail(&mut self, call: BatchCall, connection: &Connection, reply: &redis::ServerError) {
        let settings = &self.node.settings;
        match diagnose(&self.node.breaker, connection, reply) {
            Failure::Final(error) if may_have_run(reply) => self.batch.lose(call, error, settings),
            failure => {
                self.batch.fail(&call, failure);
                call.finish(settings);
            }
        }
    }
}
