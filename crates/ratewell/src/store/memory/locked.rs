//! The shards of one request, while it holds their locks.

use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::key::Hashing;
use super::shard::Shard;
use super::table::{Hashed, Size};
use super::tables::Target;
use crate::algorithm::{AnyMeter, Level, Step};
use crate::clock::Time;
use crate::decision::Decision;
use crate::hold_op::HoldOp;
use crate::item::AnyItem;
use crate::store::holds::{Hold, Keys};

pub(super) struct Locked<'a, I> {
    pub(super) hashing: &'a Hashing,
    pub(super) shards: SmallVec<[MutexGuard<'a, Shard>; 4]>,
    pub(super) items: &'a [I],
    /// For each item, the place of its shard in `shards`, and its key.
    pub(super) places: SmallVec<[(usize, Hashed); 4]>,
    pub(super) now: Time,
}

impl<'a, I: AnyItem> Locked<'a, I> {
    pub(super) fn size(&self) -> Size {
        Size {
            keys: self.shards.iter().map(|shard| shard.size.keys).sum(),
            extra_keys: self.shards.iter().map(|shard| shard.size.extra_keys).sum(),
        }
    }

    /// Only the accounts that can be listed need their keys' handles.
    pub(super) fn name_accounts(&mut self) {
        let items = self.items;
        for (index, item) in items.iter().enumerate() {
            if item.limit().is_listed() {
                let (shard, target) = self.find(index);
                shard.accounts.name(target, item);
            }
        }
    }

    fn find(&mut self, index: usize) -> (&mut Shard, Target<'a>) {
        let (shard, key) = self.places[index];
        (
            &mut self.shards[shard],
            Target {
                hashing: self.hashing,
                id: self.items[index].limit().0.table.id,
                key,
            },
        )
    }

    /// The id depends on the key too, so that no hold can settle another key.
    fn hold_id(&self, index: usize) -> Option<u128> {
        let hold = self.items[index].params().hold_op.hold()?;
        Some(
            self.hashing
                .id(u128::from_le_bytes(*hold), self.places[index].1.key),
        )
    }
}

impl<I: AnyItem> Keys for Locked<'_, I> {
    fn now(&self) -> Time {
        self.now
    }

    fn step(&mut self, index: usize, step: Step) -> Decision {
        let (item, now) = (&self.items[index], self.now);
        let (shard, target) = self.find(index);
        match (&item.limit().0.meter, item.params().hold_op) {
            (AnyMeter::Slots(slots), hold_op) if hold_op != HoldOp::None => {
                shard.apply_to_slots(slots, target, now, step, hold_op)
            }
            _ => shard.apply(target.hashing, item.limit(), target.key, now, step),
        }
    }

    fn amend(&mut self, index: usize, change: impl FnOnce(&mut Level)) {
        let now = self.now;
        let (shard, target) = self.find(index);
        shard.amend_bucket(target, now, change);
    }

    fn hold(&mut self, index: usize) -> Option<Hold> {
        let id = self.hold_id(index)?;
        self.find(index).0.hold(id)
    }

    fn set_hold(&mut self, index: usize, hold: Option<Hold>) {
        if let Some(id) = self.hold_id(index) {
            self.find(index).0.set_hold(id, hold);
        }
    }
}
