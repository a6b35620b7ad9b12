//! Takes whatever is waiting, sends it as one flight of script calls, and answers each caller by its deadline.
//! There is no batching timer: a lone request leaves at once, and others gather while flights are out.

use std::ops::Range;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use redis::{Pipeline, ServerError, Value};
use smallvec::SmallVec;
use tokio::time::Sleep;

use super::connection::{Connection, refusal, timed_out, unavailable};
use super::lane::Node;
use super::plan::{MAX_CALL_ITEMS, Plan};
use super::reply::deliver;
use super::request::{Bounce, Delivery, Failure, Request};
use crate::error::Error;

/// When calls go by slot each is small, so a flight carries several calls' worth.
const MAX_SLOTTED_FLIGHT_ITEMS: usize = 8 * MAX_CALL_ITEMS;

const LARGE_FLIGHT: usize = 32;

/// One script call: a run of the flight's requests.
struct Call {
    requests: Range<usize>,
    plan: Plan,
    asking: bool,
}

type Calls = SmallVec<[Call; 1]>;

pub(super) struct Courier {
    node: Arc<Node>,
    flight: Vec<Request>,
    /// One timer serves a whole flight, which costs far less than one for each request.
    timer: Pin<Box<Sleep>>,
}

impl Drop for Courier {
    /// If the runtime shuts down under a store that is still in use, its callers must not wait for ever.
    fn drop(&mut self) {
        self.node.queue.close();
    }
}

impl Courier {
    pub(super) fn new(node: Arc<Node>) -> Self {
        let timer = Box::pin(tokio::time::sleep(node.settings.timeout));
        Self { node, flight: Vec::new(), timer }
    }

    pub(super) async fn run(mut self) {
        loop {
            self.node.queue.until_not_empty().await;
            let by_slot = self.node.settings.by_slot.load(Relaxed);
            self.node.queue.take(if by_slot { MAX_SLOTTED_FLIGHT_ITEMS } else { MAX_CALL_ITEMS }, &mut self.flight);
            if let Err(error) = self.fly(by_slot).await {
                self.flight.iter_mut().for_each(|request| request.answer(Err(error.clone().into())));
            }
            self.flight.clear();
        }
    }

    async fn fly(&mut self, by_slot: bool) -> Result<(), Error> {
        let mut connection = match self.node.link.current() {
            Some(current) => current?,
            None => {
                let node = self.node.clone();
                self.supervise(node.link.settled()).await.inspect_err(|error| node.link.trip(None, error.clone()))?
            }
        };
        self.expire(Instant::now());
        self.flight.retain(Request::is_awaited);
        let calls = self.plan_calls(by_slot);
        let unknown_script = self.exchange(&mut connection, calls, false).await?;
        self.exchange(&mut connection, unknown_script, true).await?;
        Ok(())
    }

    fn plan_calls(&mut self, by_slot: bool) -> Calls {
        let slot = |request: &Request| if by_slot { request.parts[0].shard } else { 0 };
        if by_slot {
            // Stable, so that the requests for each key keep their order.
            self.flight.sort_by_cached_key(|request| (request.delivery, slot(request)));
        }
        let (mut calls, mut start, settings) = (Calls::new(), 0, &self.node.settings);
        while let Some(first) = self.flight.get(start) {
            let (mut end, mut items) = (start + 1, first.parts.len());
            while let Some(next) = self.flight.get(end)
                && (first.delivery, next.delivery) == (Delivery::Batched, Delivery::Batched)
                && slot(first) == slot(next)
                && items + next.parts.len() <= MAX_CALL_ITEMS
            {
                (end, items) = (end + 1, items + next.parts.len());
            }
            if let Some(observe) = &settings.batch_observer {
                observe(items);
            }
            let plan = Plan::new(&self.flight[start..end], settings.injected_time());
            calls.push(Call { requests: start..end, plan, asking: first.delivery == Delivery::Asking });
            start = end;
        }
        calls
    }

    /// Sends the calls and answers their requests. Returns the calls that did not run for want of the script.
    async fn exchange(&mut self, connection: &mut Connection, calls: Calls, with_script: bool) -> Result<Calls, Error> {
        let command = |call: &Call| call.plan.command(&self.flight[call.requests.clone()], with_script);
        let replies = match calls.as_slice() {
            [] => return Ok(calls),
            [call] if !call.asking => {
                let command = command(call);
                self.supervise(connection.send(&command)).await.map(|reply| vec![reply])
            }
            _ => {
                let mut pipeline = Pipeline::with_capacity(calls.len());
                for call in &calls {
                    if call.asking {
                        pipeline.cmd("ASKING");
                    }
                    pipeline.add_command(command(call));
                }
                self.supervise(connection.send_all(&pipeline)).await
            }
        };
        // These calls may have run, so from here on only a reply that proves otherwise allows a second try.
        let replies = replies.inspect_err(|error| match error.is_timeout() {
            true => self.node.link.trip(Some(connection), error.clone()),
            false => self.node.link.reconnect(connection),
        })?;
        // Flights that land together would leave together, and Redis and we would then work in turns. So a large one
        // lets its callers run, and their next requests leave, before another is answered.
        let node = self.node.clone();
        let turn = if self.flight.len() >= LARGE_FLIGHT { Some(node.turn.lock().await) } else { None };
        let (mut replies, mut unknown_script) = (replies.into_iter(), Calls::new());
        for call in calls {
            let asking = if call.asking { replies.next() } else { None };
            let failure = match (asking, replies.next().unwrap_or(Value::Nil)) {
                (Some(Value::ServerError(reply)), Value::ServerError(_)) => self.diagnose(connection, &reply),
                (_, Value::ServerError(reply)) if reply.code() == "NOSCRIPT" && !with_script => {
                    unknown_script.push(call);
                    continue;
                }
                (_, Value::ServerError(reply)) => self.diagnose(connection, &reply),
                (_, reply) => match deliver(&call.plan, &mut self.flight[call.requests.clone()], &reply) {
                    Ok(()) => continue,
                    Err(error) => error.into(),
                },
            };
            self.flight[call.requests].iter_mut().for_each(|request| request.answer(Err(failure.clone())));
        }
        if turn.is_some() {
            tokio::task::yield_now().await;
        }
        Ok(unknown_script)
    }

    /// What an error reply means for its requests, and for the link.
    fn diagnose(&self, connection: &Connection, reply: &ServerError) -> Failure {
        let (link, details) = (&self.node.link, reply.details().unwrap_or_default());
        let target = || {
            let (host, port) = details.split_once(' ')?.1.rsplit_once(':')?;
            Some(link.address.peer(host, port.parse().ok()?))
        };
        // An error raised inside the script names it. By then it may have written, whatever the code says.
        let started = details.contains(" script: ") || details.contains("user_script");
        let bounce = match reply.code() {
            _ if started => None,
            "MOVED" => target().map(Bounce::Moved),
            "ASK" => target().map(Bounce::Ask),
            "TRYAGAIN" => Some(Bounce::TryAgain),
            "CROSSSLOT" => Some(Bounce::CrossSlot),
            "READONLY" | "LOADING" | "MASTERDOWN" => {
                link.reconnect(connection);
                Some(Bounce::NotServing)
            }
            _ => None,
        };
        bounce.map(Failure::Bounced).unwrap_or_else(|| {
            let error = match reply.code() {
                "MOVED" | "ASK" => unavailable(&link.address, format_args!("gave a bad redirection: {details}")),
                _ => refusal(&link.address, reply),
            };
            link.trip(Some(connection), error.clone());
            error.into()
        })
    }

    /// Waits for `work`, and meanwhile answers each request whose deadline passes, here or in the queue. The node
    /// itself gets a full time-out from now before it counts as down, however long the requests had already waited.
    async fn supervise<T>(&mut self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let give_up = Instant::now() + self.node.settings.timeout;
        let mut next = self.next_deadline();
        let mut work = pin!(work);
        loop {
            self.timer.as_mut().reset(next.map_or(give_up, |next| next.min(give_up)).into());
            tokio::select! {
                biased;
                result = &mut work => return result,
                () = &mut self.timer => {}
            }
            let now = Instant::now();
            if now >= give_up {
                return Err(self.timed_out());
            }
            self.expire(now);
            next = self.next_deadline().into_iter().chain(self.node.queue.expire(now, &self.timed_out())).min();
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.flight.iter().filter(|request| request.caller.is_some()).map(|request| request.deadline).min()
    }

    fn expire(&mut self, now: Instant) {
        if self.next_deadline().is_some_and(|deadline| deadline <= now) {
            let error = self.timed_out();
            let expired = self.flight.iter_mut().filter(|request| request.deadline <= now);
            expired.for_each(|request| request.answer(Err(error.clone().into())));
        }
    }

    fn timed_out(&self) -> Error {
        timed_out(&self.node.link.address, self.node.settings.timeout)
    }
}
