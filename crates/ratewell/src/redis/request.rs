//! One caller's operation on its way to Redis, and the ways it can come back.

use std::time::Instant;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::keys::{KeyName, KeyShard};
use super::url::Address;
use crate::decision::Results;
use crate::error::Error;
use crate::group::Claim;
use crate::item::Operation;
use crate::limit::Limit;

pub(super) struct Request {
    pub(super) operation: Operation,
    pub(super) parts: Parts,
    pub(super) delivery: Delivery,
    pub(super) deadline: Instant,
    /// Taken when the caller is answered, which a deadline can make happen before the reply comes.
    pub(super) caller: Option<oneshot::Sender<Outcome>>,
}

/// At least one.
pub(super) type Parts = SmallVec<[Part; 1]>;

#[derive(Clone)]
pub(super) struct Part {
    pub(super) limit: Limit,
    pub(super) name: KeyName,
    pub(super) shard: KeyShard,
    pub(super) claim: Claim,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Delivery {
    Batched,
    /// In a script call of its own: a migrating slot serves a call only if all its keys are on one side.
    Alone,
    /// Alone and after `ASKING`, to the node that imports its slot.
    Asking,
}

pub(super) type Outcome = Result<Results, Failure>;

#[derive(Debug, Clone)]
pub(super) enum Failure {
    /// The request may have run, or cannot. It is never sent again.
    Final(Error),
    /// Redis refused it before it ran, so it may be sent again.
    Bounced(Bounce),
}

#[derive(Debug, Clone)]
pub(super) enum Bounce {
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

impl Request {
    pub(super) fn answer(&mut self, outcome: Outcome) {
        if let Some(caller) = self.caller.take() {
            // A caller that has gone away needs no answer.
            let _ = caller.send(outcome);
        }
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| !caller.is_closed())
    }
}
