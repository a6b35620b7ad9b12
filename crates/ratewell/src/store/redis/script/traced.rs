//! Works out what a call did to quotas, from the reply that its receipt has kept.

use redis::Value;

use super::decode::Decoder;
use super::encode::Call;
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

/// After the call's number, `lua/batch/driver.lua` has packed the time, the states and the first
/// readings with their lengths, and then the other readings.
fn reply_in(receipt: &[u8]) -> Option<Value> {
    fn split_number(bytes: &[u8], length: usize) -> Option<(u64, &[u8])> {
        let (number, rest) = bytes.split_at_checked(length)?;
        Some((
            number
                .iter()
                .fold(0, |sum, byte| sum << 8 | u64::from(*byte)),
            rest,
        ))
    }
    fn split_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let (length, rest) = split_number(bytes, 4)?;
        rest.split_at_checked(length as usize)
    }
    let (now, rest) = split_number(receipt.get(7..)?, 7)?;
    let (states, rest) = split_string(rest)?;
    let (quick_readings, later_readings) = split_string(rest)?;
    let strings =
        [states, quick_readings, later_readings].map(|bytes| Value::BulkString(bytes.into()));
    Some(Value::Array(
        [Value::Int(now as i64)]
            .into_iter()
            .chain(strings)
            .collect(),
    ))
}

/// Keys that note each change to a quota's usage.
struct Watched<'a, 'changes, K> {
    keys: K,
    items: &'a [RedisItem],
    changes: &'changes mut Vec<Change<'a>>,
}

impl<K: Keys> Keys for Watched<'_, '_, K> {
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
        let before = self.keys.step(index, holds::look());
        let after = self.keys.step(index, step);
        if after.used != before.used {
            // A refund that is reversed goes back to the time of its charge.
            let at = step.charged_at.unwrap_or(after.at);
            self.changes
                .push((item, at, after.used as i64 - before.used as i64));
        }
        after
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
