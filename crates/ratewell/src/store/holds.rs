//! What reservations and waiters do to keys, on top of the plain operations. Every store runs this;
//! `lua/holds.lua` and `lua/bookings.lua` mirror it.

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
    /// This is Unix time; the other fields use steady time.
    pub(crate) charged_at: u64,
    pub(crate) expires: u64,
    /// A bucket's level just after the charge.
    pub(crate) mark: Mark,
}

/// The keys of one request, at one moment. Each key is named by the index of its item.
pub(crate) trait Keys {
    fn now(&self) -> Time;

    fn step(&mut self, index: usize, step: Step) -> Decision;

    /// A bucket's level, if it has any.
    fn level(&mut self, index: usize) -> Option<&mut Level>;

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
            for (index, item) in items
                .iter()
                .enumerate()
                .filter(|(index, _)| results[*index].allowed)
            {
                place_hold(keys, index, item, delay);
            }
        }
    }
    results
}

fn bucket_of(item: &impl AnyItem) -> Option<&Bucket> {
    match &item.limit().0.meter {
        AnyMeter::Bucket(bucket) => Some(bucket),
        _ => None,
    }
}

/// Counts the items that book a turn. They are leaky buckets, and come before their pauses.
pub(crate) fn booking_count(items: &[impl AnyItem]) -> usize {
    items
        .iter()
        .take_while(|item| item.params().books_within > 0)
        .count()
}

/// Turns a denial into a turn, if that is soon enough and nothing is paused. Each bucket is charged
/// as of the moment when all of them have room, which keeps its bound for the times at which
/// callers are let go. Returns the wait.
fn book(keys: &mut impl Keys, items: &[impl AnyItem], results: &mut Results) -> u64 {
    let (buckets, pauses) = results.split_at_mut(booking_count(items));
    let delay = buckets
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
    let turn = keys.now().steady + delay;
    for (index, (item, result)) in items.iter().zip(buckets).enumerate() {
        let cost = item.params().cost;
        keys.step(index, Step::new(Operation::Record, cost));
        let level = keys.level(index).filter(|_| cost > 0);
        let padding = bucket_of(item)
            .zip(level)
            .map_or(0, |(bucket, level)| bucket.postpone(level, cost, turn));
        *result = Decision {
            retry_after: delay,
            padding: padding as u32,
            ..keys.step(index, look())
        };
    }
    delay
}

/// A booked reservation's ttl counts from its turn, which is `delay` away.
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
    let now = keys.now();
    let mark = bucket_of(item)
        .filter(|_| cost > 0)
        .and_then(|bucket| Some(bucket.mark(keys.level(index)?)));
    let hold = Hold {
        charged_at: now.unix,
        expires: now.steady + delay + ttl,
        mark: mark.unwrap_or_default(),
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
            correct(keys, index, item, actual, hold);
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
        (HoldOp::Unbook { until, padding }, _) => {
            keys.step(index, look());
            if let Some((bucket, level)) = bucket_of(item).zip(keys.level(index)) {
                let until = until.wrapping_add(now.steady).wrapping_sub(now.unix);
                bucket.unbook(level, now.steady, params.cost, until, padding.into());
            }
        }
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
        ..Step::new(operation, actual.abs_diff(params.cost))
    }
}

fn correct(keys: &mut impl Keys, index: usize, item: &impl AnyItem, actual: u64, hold: Hold) {
    let step = correction(item.params(), actual);
    match bucket_of(item) {
        _ if step.cost == 0 => {}
        Some(bucket) if step.operation == Operation::Refund => {
            let now = keys.now().steady;
            keys.step(index, look());
            if let Some(level) = keys.level(index) {
                bucket.give_back(level, now, step.cost, hold.mark);
            }
        }
        _ => {
            _ = keys.step(
                index,
                Step {
                    charged_at: Some(hold.charged_at),
                    ..step
                },
            )
        }
    }
}
