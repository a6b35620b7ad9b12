//! The requests that travel to a node together, and how they are cut into script calls.

use std::ops::Range;

use redis::{Cmd, Value};
use smallvec::SmallVec;

use crate::error::{Error, Fate};
use crate::store::redis::request::{Delivery, Failure, Queued};
use crate::store::redis::script::{Call, CallTime, Delivered, MAX_CALL_ITEMS, deliver};
use crate::store::redis::settings::Settings;

#[derive(Default)]
pub(super) struct Batch {
    pub(super) requests: Vec<Queued>,
}

/// One script call, for a run of the batch's requests.
pub(super) struct BatchCall {
    requests: Range<usize>,
    call: Call,
    /// The call must follow an `ASKING`.
    pub(super) asking: bool,
    /// The call carries the script's source, and not only its hash.
    pub(super) with_source: bool,
}

impl BatchCall {
    pub(super) fn script_number(&self) -> usize {
        self.call.script_number()
    }

    /// The call has been answered, so another may have its receipt.
    pub(super) fn finish(self, settings: &Settings) {
        if let Some(receipt) = self.call.receipt {
            settings.receipts.put_back(receipt);
        }
    }
}

pub(super) type Calls = SmallVec<[BatchCall; 1]>;

impl Batch {
    /// With `by_slot`, each call keeps to one Cluster slot.
    pub(super) fn calls(&mut self, by_slot: bool, settings: &Settings, time: CallTime) -> Calls {
        let slot = |request: &Queued| if by_slot { request.items[0].shard } else { 0 };
        if by_slot {
            // Stable, so that the requests for each key keep their order.
            self.requests
                .sort_by_cached_key(|request| (request.delivery, slot(request)));
        }
        let mut calls = Calls::new();
        let mut start = 0;
        while let Some(first) = self.requests.get(start) {
            let mut end = start + 1;
            let mut weight = first.weight;
            while let Some(next) = self.requests.get(end)
                && first.delivery == Delivery::Batched
                && next.delivery == Delivery::Batched
                && slot(first) == slot(next)
                && weight + next.weight <= MAX_CALL_ITEMS
            {
                end += 1;
                weight += next.weight;
            }
            if let Some(observe) = &settings.batch_observer {
                observe(
                    self.requests[start..end]
                        .iter()
                        .map(|request| request.items.len())
                        .sum(),
                );
            }
            let requests = &self.requests[start..end];
            let mut call = Call::new(requests, time, settings.names.shards());
            // A slot that is moving would refuse the call, if its receipt were on the other side.
            if first.delivery == Delivery::Batched && requests.iter().any(Queued::needs_receipt) {
                let shard = by_slot.then_some(first.items[0].shard);
                call.receipt = Some(settings.receipts.take(shard, &settings.names));
            }
            calls.push(BatchCall {
                requests: start..end,
                call,
                asking: first.delivery == Delivery::Asking,
                with_source: false,
            });
            start = end;
        }
        calls
    }

    pub(super) fn command(&self, call: &BatchCall) -> Cmd {
        call.call
            .command(&self.requests[call.requests.clone()], call.with_source)
    }

    /// Answers a call's requests from the script's reply.
    pub(super) fn deliver(&mut self, call: &BatchCall, reply: &Value) -> Result<Delivered, Error> {
        deliver(&call.call, &mut self.requests[call.requests.clone()], reply)
    }

    /// The same call with another guess at the time. Redis has just run its script, and so has the
    /// source.
    pub(super) fn at_another_time(&self, old: BatchCall, time: CallTime) -> BatchCall {
        BatchCall {
            call: old
                .call
                .at_another_time(&self.requests[old.requests.clone()], time),
            with_source: false,
            ..old
        }
    }

    pub(super) fn fail(&mut self, call: &BatchCall, failure: Failure) {
        for request in &mut self.requests[call.requests.clone()] {
            request.answer(Err(failure.clone()));
        }
    }

    /// Fails the requests of a call that may have run.
    pub(super) fn lose(&mut self, call: BatchCall, mut error: Error, settings: &Settings) {
        let requests = &mut self.requests[call.requests];
        error.fate = if call.call.receipt.is_some() {
            Fate::Traced
        } else {
            Fate::Unknown
        };
        settings
            .lost_calls
            .add(call.call, requests, &settings.names);
        for request in requests {
            request.answer(Err(error.clone().into()));
        }
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        for request in &mut self.requests {
            request.answer(Err(error.clone().into()));
        }
    }
}
