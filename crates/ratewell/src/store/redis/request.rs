//! One caller's operation on its way to Redis, and the ways it can come back.

use std::time::Instant;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::keys::{KeyName, KeyNames, KeyShard};
use super::url::Address;
use crate::algorithm::{Algorithm, AnyMeter};
use crate::decision::Results;
use crate::error::Error;
use crate::hold_op::HoldOp;
use crate::item::{AnyItem, Params};
use crate::limit::Limit;
use crate::operation::Operation;
use crate::store::owned_item::KeyPlace;

pub(crate) struct Queued {
    pub(crate) operation: Operation,
    pub(crate) items: RedisItems,
    /// How much of a script call it takes up.
    pub(crate) weight: usize,
    pub(crate) delivery: Delivery,
    pub(crate) queued_at: Instant,
    /// Taken when the caller is answered.
    pub(crate) caller: Option<oneshot::Sender<Reply>>,
}

/// A request's items, of which there is at least one.
pub(crate) type RedisItems = SmallVec<[RedisItem; 1]>;

/// An item under its name in Redis.
#[derive(Clone)]
pub(crate) struct RedisItem {
    pub(crate) limit: Limit,
    pub(crate) name: KeyName,
    pub(crate) shard: KeyShard,
    pub(crate) params: Params,
    /// The key's offences, for a limit with a lock-out. They are in the same shard.
    pub(crate) offences: Option<Box<RedisItem>>,
    /// The key of its hold, for a rate that is reserved. That too is in the same shard.
    pub(crate) hold: Option<Box<KeyName>>,
    /// What its account is listed by, if its name has only a hash of the key.
    pub(crate) handle: Option<Box<str>>,
}

impl RedisItem {
    #[inline(always)]
    pub(crate) fn new(
        operation: Operation,
        limit: &Limit,
        params: Params,
        place: &KeyPlace,
        names: &KeyNames,
    ) -> Self {
        let mut item = Self::of_one_key(limit, params, place, names);
        if let Some(offences) = limit.offences(operation) {
            item.offences = Some(Box::new(Self::of_one_key(
                offences,
                Params::of_cost(1),
                place,
                names,
            )));
        }
        if let Some(hold) = params.hold_op.hold().filter(|_| !limit.is_concurrent()) {
            item.hold = Some(Box::new(names.hold_name(place.shard, hold)));
        }
        item
    }

    #[inline(always)]
    fn of_one_key(limit: &Limit, params: Params, place: &KeyPlace, names: &KeyNames) -> Self {
        let name = names.name(limit, place);
        Self {
            limit: limit.clone(),
            name,
            shard: place.shard,
            params,
            offences: None,
            hold: None,
            handle: None,
        }
    }

    pub(crate) fn place(&self, names: &KeyNames) -> KeyPlace {
        names.place_in(&self.name, &self.limit, self.shard)
    }
}

impl AnyItem for RedisItem {
    fn limit(&self) -> &Limit {
        &self.limit
    }

    fn params(&self) -> &Params {
        &self.params
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Delivery {
    Batched,
    /// In a script call of its own: a migrating slot serves a call only if all its keys are on one
    /// side.
    Alone,
    /// Alone and after `ASKING`, to the node that imports its slot.
    Asking,
}

pub(crate) type Reply = Result<Results, Failure>;

#[derive(Debug, Clone)]
pub(crate) enum Failure {
    /// The request may have run, or cannot. It is never sent again.
    Final(Error),
    /// Redis refused it before it ran, so it may be sent again.
    Redirected(Redirect),
}

#[derive(Debug, Clone)]
pub(crate) enum Redirect {
    /// The node is a replica now, or is still loading.
    NotServing,
    Moved(Address),
    Ask(Address),
    TryAgain,
    CrossSlot,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// The weight of a request that refunds entries of charge logs, or gives back a turn from among
/// many. Four such make a call.
const LOG_REFUND_WEIGHT: usize = 32;

/// The weight of an item on a log that can be so long that finding an entry takes Redis a while.
const LONG_LOG_WEIGHT: usize = 8;
const LONG_LOG_COUNT: u64 = 100_000;

/// A request's weight is one for each key, or more where Redis may work long on the key.
pub(crate) fn weight(operation: Operation, items: &[RedisItem]) -> usize {
    let is_long_log = |limit: &Limit| {
        limit.algorithm() == Algorithm::SlidingLog && limit.capacity() > LONG_LOG_COUNT
    };
    let weight: usize = items
        .iter()
        .map(|item| {
            if is_long_log(&item.limit) {
                LONG_LOG_WEIGHT
            } else {
                1
            }
        })
        .sum();
    let more_keys =
        |item: &RedisItem| usize::from(item.offences.is_some()) + usize::from(item.hold.is_some());
    let weight = weight + items.iter().map(more_keys).sum::<usize>();
    if matches!(items[0].limit.0.meter, AnyMeter::Offences(_)) {
        // This request gets its own call, so that no other item in it names these offences.
        return usize::MAX;
    }
    let is_slow = |item: &RedisItem| {
        item.params.rewrites_log(&item.limit)
            || matches!(item.params.hold_op, HoldOp::Unbook { .. })
    };
    if operation == Operation::Refund && items.iter().any(is_slow) {
        return weight.max(LOG_REFUND_WEIGHT);
    }
    weight
}

impl Queued {
    /// Whether it can charge a quota or make a reservation, which must count exactly.
    pub(crate) fn needs_receipt(&self) -> bool {
        let counts_exactly = |item: &RedisItem| match item.params.hold_op {
            HoldOp::None => item.limit.calendar().is_some() && item.params.cost > 0,
            hold_op => matches!(hold_op, HoldOp::Reserve { .. }),
        };
        !matches!(self.operation, Operation::Peek | Operation::Reset)
            && self.items.iter().any(counts_exactly)
    }

    pub(crate) fn without_caller(&self) -> Self {
        Self {
            items: self.items.clone(),
            caller: None,
            ..*self
        }
    }

    pub(crate) fn answer(&mut self, outcome: Reply) {
        if let Some(caller) = self.caller.take() {
            // A caller that has gone away needs no answer.
            let _ = caller.send(outcome);
        }
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.caller
            .as_ref()
            .is_some_and(|caller| !caller.is_closed())
    }
}
