//! Works out what a call did to quotas, from the reply that its receipt has kept.

use redis::Value;

use super::decode::{Decoder, RequestKeys};
use super::encode::Call;
use super::stored::{NUMBER_BYTES, numbers};
use crate::algorithm::{Level, Step};
use crate::clock::Time;
use crate::decision::Decision;
use crate::hold_op::HoldOp;
use crate::operation::Operation;
use crate::store::holds::{self, Hold, Keys};
use crate::store::redis::request::{Queued, RedisItem};

/// An item, the time at which it changed its quota, and by how many units.
type Change<'a> = (&'a RedisItem, u64, i64);

/// Reservations are left out, since their holds undo them. A call that never ran has no changes.
pub(crate) fn quota_changes<'a>(
    call: &Call,
    requests: &'a [Queued],
    receipt: &[u8],
) -> Vec<Change<'a>> {
    let (reply, mut changes) = (reply_in(receipt).unwrap_or(Value::Nil), Vec::new());
    let Some(mut decoder) = Decoder::new(call, &reply) else {
        return changes;
    };
    for request in requests {
        let mut keys = Watched {
            keys: decoder.next_keys(&request.items),
            items: &request.items,
            changes: &mut changes,
        };
        holds::run(request.operation, &request.items, &mut keys);
    }
    changes
}

/// After the call's number, `lua/batch/driver.lua` has packed the time, and each string of the reply
/// with its length.
fn reply_in(receipt: &[u8]) -> Option<Value> {
    let (numbered, mut rest) = receipt.split_at_checked(2 * NUMBER_BYTES)?;
    let [_, now] = numbers(numbered);
    let mut reply = vec![Value::Int(now as i64)];
    while let Some((length, after)) = rest.split_first_chunk() {
        let string;
        (string, rest) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        reply.push(Value::BulkString(string.into()));
    }
    Some(Value::Array(reply))
}

/// Keys that note each change to a quota's usage.
struct Watched<'a, 'changes, 'reply> {
    keys: RequestKeys<'changes, 'reply>,
    items: &'a [RedisItem],
    changes: &'changes mut Vec<Change<'a>>,
}

impl Keys for Watched<'_, '_, '_> {
    fn now(&self) -> Time {
        self.keys.now()
    }

    fn step(&mut self, index: usize, step: Step) -> Decision {
        let item = &self.items[index];
        let is_watched = item.limit.calendar().is_some()
            && item.params.hold_op == HoldOp::None
            && !matches!(step.operation, Operation::Peek | Operation::Reset);
        if !is_watched {
            return self.keys.step(index, step);
        }
        let before = self.keys.used_in_all_windows(index);
        let decision = self.keys.step(index, step);
        let change = self.keys.used_in_all_windows(index) as i64 - before as i64;
        if change != 0 {
            // A refund that is reversed goes back to the time of its charge.
            let charged_at = step.charged_at.filter(|_| change < 0);
            self.changes
                .push((item, charged_at.unwrap_or(decision.at), change));
        }
        decision
    }

    fn amend(&mut self, index: usize, change: impl FnOnce(&mut Level)) {
        self.keys.amend(index, change);
    }

    fn hold(&mut self, index: usize) -> Option<Hold> {
        self.keys.hold(index)
    }

    fn set_hold(&mut self, index: usize, hold: Option<Hold>) {
        self.keys.set_hold(index, hold);
    }
}
