//! The instructions of reservations and waiters, as `lua/batch/instructions.lua` reads them. Each
//! starts with three bytes: an argument, the instruction's number, and a 0 that tells it from a
//! plain step. Keys are numbered from 0 here, and from 1 in Lua.

use super::prepared::{write_numbers, write_spelled_out};
use crate::algorithm::{AnyMeter, Scripted, Step};
use crate::operation::Operation;
use crate::store::holds::{correction, look};
use crate::store::redis::request::RedisItem;

fn bucket(bytes: &mut Vec<u8>, item: &RedisItem, key: u8) {
    bytes.push(key + 1);
    if let AnyMeter::Bucket(bucket) = &item.limit.0.meter {
        write_numbers(
            bytes,
            bucket.arguments(Step::new(Operation::Record, item.params.cost), 0),
        );
    }
}

/// `place_in_group` counts from 1, and is 0 for an item that is in no group.
pub(super) fn place_hold(
    item: &RedisItem,
    place_in_group: u8,
    key: u8,
    hold_key: u8,
    ttl: u64,
) -> Vec<u8> {
    let [.., drain, tick, max_ticks] = match &item.limit.0.meter {
        AnyMeter::Bucket(bucket) if item.params.cost > 0 => bucket.arguments(look(), 0),
        _ => [0; 7],
    };
    let mut bytes = vec![place_in_group, 1, 0, key + 1, hold_key + 1];
    write_numbers(&mut bytes, [ttl, drain, tick, max_ticks]);
    bytes
}

/// `about` is a guess at Redis's time.
pub(super) fn settle(item: &RedisItem, key: u8, hold_key: u8, actual: u64, about: u64) -> Vec<u8> {
    let mut bytes = vec![hold_key + 1, 2, 0, key + 1];
    write_spelled_out(
        &mut bytes,
        &item.limit,
        correction(&item.params, actual),
        about,
    );
    bytes
}

pub(super) fn renew(hold_key: u8, ttl: u64) -> Vec<u8> {
    let mut bytes = vec![hold_key + 1, 3, 0];
    write_numbers(&mut bytes, [ttl]);
    bytes
}

pub(super) fn book(buckets: &[RedisItem], keys: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut bytes = vec![buckets.len() as u8, 4, 0];
    write_numbers(&mut bytes, [buckets[0].params.books_within.into()]);
    for (item, key) in buckets.iter().zip(keys) {
        bucket(&mut bytes, item, key);
    }
    bytes
}

pub(super) fn unbook(item: &RedisItem, key: u8, until: u64, padding: u32) -> Vec<u8> {
    let mut bytes = vec![0, 5, 0];
    write_numbers(&mut bytes, [until, padding.into()]);
    bucket(&mut bytes, item, key);
    bytes
}
