//! Calls that got no reply. Their callers have had an error or the failure policy's answer, so
//! whatever Redis did to a quota or a reservation in such a call was for nobody, and is reversed.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::keys::{KeyNames, KeyShard};
use super::receipts::Receipt;
use super::request::{Queued, RedisItem};
use super::script::{Call, quota_changes};
use crate::hold_op::HoldOp;
use crate::operation::Operation;
use crate::store::backlog::{Backlog, Entry, Hindrance};

pub(crate) struct LostCall {
    pub(crate) receipt: Receipt,
    pub(super) call: Call,
    pub(super) requests: Vec<Queued>,
}

impl LostCall {
    /// For each change that it made to a quota in the shard: the item, the time of the change, and
    /// the units that reverse it. `receipt` is what Redis had under the receipt's name.
    pub(super) fn corrections(
        &self,
        shard: KeyShard,
        receipt: &[u8],
    ) -> impl Iterator<Item = (&RedisItem, u64, i64)> {
        quota_changes(&self.call, &self.requests, receipt)
            .into_iter()
            .filter(move |(item, ..)| item.shard == shard)
            .map(|(item, at, units)| (item, at, -units))
    }
}

/// A lost call, and what holds up the write-backs of one of its shards.
type InShard = (Arc<LostCall>, Hindrance);

/// The lost calls that are yet to be traced, under each shard that they have keys in.
pub(crate) struct LostCalls {
    by_shard: Mutex<HashMap<KeyShard, Vec<InShard>>>,
    pub(crate) backlog: Arc<Backlog>,
}

impl LostCalls {
    pub(crate) fn new(backlog: Arc<Backlog>) -> Self {
        Self {
            by_shard: Mutex::default(),
            backlog,
        }
    }

    /// It must be called before the call's requests are answered, so that nothing which the
    /// failure policy then grants is written back first.
    pub(crate) fn add(&self, call: Call, requests: &[Queued], names: &KeyNames) {
        if let Some(receipt) = call.receipt.clone() {
            let lost = Arc::new(LostCall {
                receipt,
                call,
                requests: requests.iter().map(Queued::without_caller).collect(),
            });
            let mut by_shard = self.by_shard.lock();
            let items = requests.iter().flat_map(|request| &request.items);
            for shard in items.map(|item| item.shard).collect::<BTreeSet<_>>() {
                let hindrance = self.backlog.hinder(shard);
                by_shard
                    .entry(shard)
                    .or_default()
                    .push((lost.clone(), hindrance));
            }
        }
        // To settle a hold that was never placed changes nothing.
        let checks = requests
            .iter()
            .filter(|request| request.operation == Operation::Check);
        let checked = checks.flat_map(|request| &request.items);
        for item in checked.filter(|item| matches!(item.params.hold_op, HoldOp::Reserve { .. })) {
            self.backlog
                .keep_settlement(item, &item.place(names), false);
        }
    }

    pub(crate) fn first_of(&self, shard: KeyShard) -> Option<Arc<LostCall>> {
        Some(self.by_shard.lock().get(&shard)?.first()?.0.clone())
    }

    /// The shard's lost calls and its entries in the backlog, as they were at one moment.
    pub(super) fn with_entries_of(&self, shard: KeyShard) -> (Vec<Arc<LostCall>>, Vec<Entry>) {
        let by_shard = self.by_shard.lock();
        let calls = by_shard.get(&shard).into_iter().flatten();
        let calls = calls.map(|(call, _)| call.clone()).collect();
        (calls, self.backlog.entries_of(shard))
    }

    /// Ends the shard's first lost call. `receipt` is what Redis had under its name.
    pub(crate) fn reverse_first(&self, shard: KeyShard, receipt: &[u8], names: &KeyNames) {
        // The lock is held to the end, so that a copy has either the call or its corrections.
        let mut by_shard = self.by_shard.lock();
        let Some((lost, _hindrance)) = by_shard.get_mut(&shard).map(|calls| calls.remove(0)) else {
            return;
        };
        for (item, at, units) in lost.corrections(shard, receipt) {
            self.backlog
                .keep_correction(&item.limit, &item.place(names), at, units);
        }
    }
}
