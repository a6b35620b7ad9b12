//! The instructions of reservations and waiters, as `lua/batch/instructions.lua` reads them. Each
//! starts with three bytes: an argument, the instruction's number, and a 0 that tells it from a
//! plain step. Keys are numbered from 0 here, and from 1 in Lua.

use super::prepared::{write_numbers, write_spelled_out};
use crate::algorithm::{AnyMeter, Bucket, CalendarWindow, Scripted, Step};
use crate::limit::{Former, Limit};
use crate::operation::Operation;
use crate::store::holds::correction;
use crate::store::redis::request::RedisItem;

const PLACE_HOLD: u8 = 1;
const SETTLE: u8 = 2;
const RENEW_HOLD: u8 = 3;
const BOOK: u8 = 4;
const UNBOOK: u8 = 5;

/// Writes a key, a number of units, and a step of that cost. `about` is a guess at Redis's time.
pub(super) fn write_change(bytes: &mut Vec<u8>, limit: &Limit, key: u8, step: Step, about: u64) {
    bytes.push(key + 1);
    write_numbers(bytes, [step.cost]);
    write_spelled_out(bytes, limit, step, about);
}

fn charge(item: &RedisItem) -> Step {
    Step::new(Operation::Record, item.params.cost)
}

/// `place_in_group` counts from 1, and is 0 for an item that is in no group.
pub(super) fn place_hold(
    item: &RedisItem,
    place_in_group: u8,
    key: u8,
    hold_key: u8,
    ttl: u64,
) -> Vec<u8> {
    // A bucket keeps a record of the charge, and a quota's hold is a kept key.
    let kind = match item.limit.0.meter {
        AnyMeter::Bucket(_) => Bucket::KIND,
        AnyMeter::CalendarWindow(_) => CalendarWindow::KIND,
        _ => 0,
    };
    let mut bytes = vec![place_in_group, PLACE_HOLD, 0, hold_key + 1, kind];
    write_numbers(&mut bytes, [ttl]);
    if kind == Bucket::KIND {
        write_change(&mut bytes, &item.limit, key, charge(item), 0);
    }
    bytes
}

pub(super) fn settle(item: &RedisItem, key: u8, hold_key: u8, actual: u64, about: u64) -> Vec<u8> {
    let mut bytes = vec![hold_key + 1, SETTLE, 0];
    write_change(
        &mut bytes,
        &item.limit,
        key,
        correction(&item.params, actual),
        about,
    );
    bytes
}

pub(super) fn renew(hold_key: u8, ttl: u64) -> Vec<u8> {
    let mut bytes = vec![hold_key + 1, RENEW_HOLD, 0];
    write_numbers(&mut bytes, [ttl]);
    bytes
}

pub(super) fn book(items: &[RedisItem], keys: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut bytes = vec![items.len() as u8, BOOK, 0];
    write_numbers(&mut bytes, [items[0].params.books_within.into()]);
    for (item, key) in items.iter().zip(keys) {
        write_change(&mut bytes, &item.limit, key, charge(item), 0);
    }
    bytes
}

pub(super) fn unbook(item: &RedisItem, key: u8, turn: u64) -> Vec<u8> {
    let mut bytes = vec![0, UNBOOK, 0];
    write_numbers(&mut bytes, [turn]);
    write_change(&mut bytes, &item.limit, key, correction(&item.params, 0), 0);
    bytes
}

/// Adds the key to the list of those whose state may still be under a name of format 1. Plain
/// rates are far too common for that, so their algorithm looks there by itself.
pub(super) fn carry_over(list: &mut Vec<u8>, limit: &Limit, key: u8, about: u64) {
    let Some(identity) = &limit.0.former_identity else {
        return;
    };
    let is_usage = !matches!(limit.0.meter, AnyMeter::Offences(_) | AnyMeter::Pause(_));
    if is_usage && limit.has_default_slices() {
        return;
    }
    let was_bucket = is_usage && limit.0.former == Some(Former::LeakyBucket);
    list.extend([key + 1, is_usage.into(), was_bucket.into()]);
    list.extend((identity.len() as u16).to_le_bytes());
    list.extend(identity.as_bytes());
    if was_bucket {
        write_numbers(list, [limit.0.rate.period]);
        write_spelled_out(list, limit, Step::new(Operation::Record, 1), about);
    }
}
