//! What reservations and waiters do to keys, on top of the plain operations. Every store runs this;
//! `lua/holds.lua` mirrors it.

use super::group;
use crate::algorithm::{AnyMeter, Bucket, Level, Mark, Step};
use crate::clock::{SECOND, Time};
use crate::decision::{Decision, Effect, Results};
use crate::hold_op::HoldOp;
use crate::item::{AnyItem, Params};
use crate::operation::Operation;

/// For how long after a reservation has expired its cost can still be corrected.
pub(crate) const GRACE: u64 = 3_600 * SECOND;

/// What a store keeps for one check of a reservation, until that is settled. A concurrent limit has
/// its slot instead.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    /// When the charge counts from, in Unix time. The other fields use steady time.
    pub(crate) charged_at: u64,
    pub(crate) expires: u64,
    /// The level that the charge would have made in an empty bucket.
    pub(crate) mark: Mark,
}

/// The keys of one request, at one moment. Each key is named by the index of its item.
pub(crate) trait Keys {
    fn now(&self) -> Time;

    fn step(&mut self, index: usize, step: Step) -> Decision;

    /// Changes a bucket's level, if it has any. A step must have just brought it up to date.
    fn amend(&mut self, index: usize, change: impl FnOnce(&mut Level));

    fn hold(&mut self, index: usize) -> Option<Hold>;

    fn set_hold(&mut self, index: usize, hold: Option<Hold>);
}

/// The step that only reads the figures. Nothing denies it.
pub(crate) fn look() -> Step {
    Step::new(Operation::Record, 0)
}

/// Applies an operation with its items' hold operations. The caller makes the whole of it atomic.
#[inline]
pub(crate) fn run(operation: Operation, items: &[impl AnyItem], keys: &mut impl Keys) -> Results {
    let has_hold_ops = items
        .iter()
        .any(|item| item.params().hold_op != HoldOp::None);
    if has_hold_ops && operation == Operation::Refund {
        return items
            .iter()
            .enumerate()
            .map(|(index, item)| follow_up(keys, index, item))
            .collect();
    }
    let mut results = group::run(operation, items, |index, step| keys.step(index, step));
    if operation == Operation::Check {
        let delay = if items[0].params().books_within > 0 {
            book(keys, items, &mut results)
        } else {
            0
        };
        if has_hold_ops && group::is_allowed(items, &results) {
            for (index, item) in items.iter().enumerate() {
                if group::is_charged(items, &results, index) {
                    place_hold(keys, index, item, delay);
                }
            }
        }
    }
    results
}

fn bucket_of(item: &impl AnyItem) -> Option<&Bucket> {
    match &item.limit().0.meter {
        AnyMeter::Bucket(bucket) if item.limit().capacity() > 0 => Some(bucket),
        _ => None,
    }
}

/// Counts the items that book a turn. They come before their pauses.
pub(crate) fn booking_count(items: &[impl AnyItem]) -> usize {
    items
        .iter()
        .take_while(|item| item.params().books_within > 0)
        .count()
}

/// Turns a denial into a turn, if that is soon enough and nothing is paused. Each limit is charged
/// as of the moment when all of them have room, which keeps its bound for the times at which
/// callers are let go. Returns the wait.
fn book(keys: &mut impl Keys, items: &[impl AnyItem], results: &mut Results) -> u64 {
    let (limits, pauses) = results.split_at_mut(booking_count(items));
    let delay = limits
        .iter()
        .map(|result| result.retry_after)
        .max()
        .unwrap_or(0);
    if delay == 0
        || delay > items[0].params().books_within.into()
        || pauses.iter().any(|pause| !pause.allowed)
    {
        return 0;
    }
    let now = keys.now().steady;
    for (index, (item, result)) in items.iter().zip(limits).enumerate() {
        let cost = item.params().cost;
        *result = keys.step(
            index,
            Step {
                delay: delay as u32,
                ..Step::new(Operation::Record, cost)
            },
        );
        if let Some(bucket) = bucket_of(item).filter(|_| cost > 0) {
            keys.amend(index, |level| {
                _ = bucket.note_charge(level, now, cost, delay)
            });
            *result = keys.step(index, look());
        }
        result.retry_after = delay;
    }
    delay
}

/// A booked reservation counts from its turn, which is `delay` away.
fn place_hold(keys: &mut impl Keys, index: usize, item: &impl AnyItem, delay: u64) {
    let Params {
        hold_op: HoldOp::Reserve { ttl, .. },
        cost,
        ..
    } = *item.params()
    else {
        return;
    };
    if item.limit().is_concurrent() {
        return;
    }
    let (now, mut mark) = (keys.now(), Mark::default());
    if let Some(bucket) = bucket_of(item).filter(|_| cost > 0) {
        // A booked turn is in the journal already.
        let mut start = now.steady + delay;
        if delay == 0 {
            keys.amend(index, |level| {
                start = bucket.note_charge(level, now.steady, cost, 0)
            });
        }
        mark = bucket.mark_alone(start, cost);
    }
    let hold = Hold {
        charged_at: now.unix + delay,
        expires: now.steady + delay + ttl,
        mark,
    };
    keys.set_hold(index, Some(hold));
}

/// Settles, renews or unbooks one item.
fn follow_up(keys: &mut impl Keys, index: usize, item: &impl AnyItem) -> Decision {
    let (params, now) = (item.params(), keys.now());
    if params.hold_op == HoldOp::None || item.limit().is_concurrent() {
        return keys.step(index, params.step(Operation::Refund));
    }
    let mut effect = Effect::None;
    match (params.hold_op, keys.hold(index)) {
        (HoldOp::Settle { actual, .. }, Some(hold)) if now.steady < hold.expires + GRACE => {
            keys.set_hold(index, None);
            correct(keys, index, item, actual, hold.charged_at, hold.mark);
            effect = Effect::HoldFound;
        }
        (HoldOp::Renew { ttl, .. }, Some(hold)) if now.steady < hold.expires => {
            keys.set_hold(
                index,
                Some(Hold {
                    expires: now.steady + ttl,
                    ..hold
                }),
            );
            effect = Effect::HoldFound;
        }
        (HoldOp::Unbook { turn }, _) => correct(keys, index, item, 0, turn, Mark::default()),
        _ => {}
    }
    Decision {
        effect,
        ..keys.step(index, look())
    }
}

/// The step from a reservation's estimate to its actual cost. A refund still needs the time of the
/// charge.
pub(crate) fn correction(params: &Params, actual: u64) -> Step {
    let operation = if actual < params.cost {
        Operation::Refund
    } else {
        Operation::Record
    };
    Step {
        max_rewrites: params.max_rewrites,
        is_correction: true,
        ..Step::new(operation, actual.abs_diff(params.cost))
    }
}

/// Changes a charge from the item's cost to `actual`.
fn correct(
    keys: &mut impl Keys,
    index: usize,
    item: &impl AnyItem,
    actual: u64,
    charged_at: u64,
    mark: Mark,
) {
    let step = correction(item.params(), actual);
    match bucket_of(item) {
        _ if step.cost == 0 => {}
        Some(bucket) if step.operation == Operation::Refund => {
            let now = keys.now();
            let charged_at = now.to_steady(charged_at);
            keys.step(index, look());
            keys.amend(index, |level| {
                bucket.take_back(level, now.steady, step.cost, charged_at, mark)
            });
        }
        _ => {
            _ = keys.step(
                index,
                Step {
                    charged_at: Some(charged_at),
                    ..step
                },
            )
        }
    }
}
