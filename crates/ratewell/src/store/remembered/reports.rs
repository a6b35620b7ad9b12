//! Redis's last word on each remembered key, within a cap.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};

use crate::algorithm::Report;
use crate::algorithm::lockout::{Part, locked_out};
use crate::clock::SECOND;
use crate::decision::{Decision, NEVER};
use crate::item::Item;
use crate::limit::Limit;
use crate::operation::Operation;
use crate::store::key_ids::KeyId;
use crate::store::memory::eviction::{self, InUse, Pressure};
use crate::store::memory::indexed_table::IndexedTable;

const MAX_KEYS: usize = 131_072;
const SHARDS: usize = 32;

/// For how long a denial may be repeated without asking Redis.
const FRESH: u64 = SECOND;

struct Entry {
    id: KeyId,
    /// The limit that the report is under. Another with its identity may have another count.
    limit: Limit,
    report: Report,
    heard_at: u64,
    /// When it last had room or was first heard of, for evictions.
    since: u64,
    pressure: Pressure,
    /// The local policy's store has this very report.
    is_handed_over: bool,
    /// The local policy's store has had this report or an earlier one.
    was_handed_over: bool,
}

impl Entry {
    /// Callers that Redis answered together come here in any order, and its last word must stand.
    fn is_newer_than(&self, operation: Operation, other: &Decision) -> bool {
        let own = &self.report.decision;
        if own.at == other.at {
            return own.remaining < other.remaining
                && !matches!(operation, Operation::Refund | Operation::Reset);
        }
        // A lead of a second or more means that Redis's clock has stepped back.
        own.at > other.at && own.at - other.at < SECOND
    }

    /// Only a lock-out is repeated. Any other denial may be an offence, which Redis must hear of.
    fn predict_with_lockout(&self, item: &Item, age: u64) -> Decision {
        let Decision {
            used, locked_for, ..
        } = self.report.decision;
        let usage = |cost| {
            self.limit
                .0
                .meter
                .estimate(&self.report.of(Part::Usage), age, cost)
        };
        if age >= locked_for.min(FRESH) {
            return usage(0);
        }
        Decision {
            used,
            ..locked_out(usage(item.params.need), Operation::Check, locked_for - age)
        }
    }

    fn has_run_out(&self, now: u64) -> bool {
        let Decision {
            reset_after,
            credits,
            ..
        } = self.report.decision;
        credits == 0 && now >= self.heard_at + reset_after
    }
}

#[derive(Default)]
struct Shard {
    entries: IndexedTable<Entry>,
    cursor: usize,
}

impl Shard {
    fn find(&self, id: KeyId) -> Option<usize> {
        self.entries.find(id as u64, |entry| entry.id == id)
    }

    fn remove(&mut self, at: usize) {
        self.entries.remove(at, |entry| entry.id as u64);
    }

    /// Drops an entry if the shard is full, or if the one at the cursor has run out. Says whether
    /// it did.
    fn make_room(&mut self, now: u64) -> bool {
        let Self { entries, cursor } = self;
        if entries.len() == 0 {
            return false;
        }
        if entries.len() >= MAX_KEYS / SHARDS {
            let at = eviction::choose(entries.len(), cursor, |at| {
                let entry = &entries[at];
                (!entry.has_run_out(now)).then_some(InUse {
                    pressure: entry.pressure,
                    stamp: entry.since,
                })
            });
            self.remove(at);
            return true;
        }
        *cursor = (*cursor + 1) % entries.len();
        let has_run_out = entries[*cursor].has_run_out(now);
        if has_run_out {
            self.remove(self.cursor);
        }
        has_run_out
    }
}

/// Times are those of the steady clock.
#[derive(Default)]
pub(super) struct Reports {
    shards: [Mutex<Shard>; SHARDS],
    len: AtomicUsize,
}

impl Reports {
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// The tables use the id's lower half.
    fn shard(&self, id: KeyId) -> MutexGuard<'_, Shard> {
        self.shards[(id >> 64) as usize % SHARDS].lock()
    }

    pub(super) fn has(&self, id: KeyId) -> bool {
        self.shard(id).find(id).is_some()
    }

    pub(super) fn insert(
        &self,
        id: KeyId,
        limit: &Limit,
        operation: Operation,
        report: Report,
        now: u64,
    ) {
        let mut shard = self.shard(id);
        let Some(at) = shard.find(id) else {
            if !shard.make_room(now) {
                self.len.fetch_add(1, Relaxed);
            }
            let entry = Entry {
                id,
                limit: limit.clone(),
                report,
                heard_at: now,
                since: now,
                pressure: Pressure::default().after(&report.decision),
                is_handed_over: false,
                was_handed_over: false,
            };
            shard.entries.push(entry, |entry| entry.id as u64);
            return;
        };
        let entry = &mut shard.entries[at];
        let new = report.decision;
        if entry.is_newer_than(operation, &new) {
            return;
        }
        if entry.limit != *limit {
            entry.limit = limit.clone();
        }
        if new.remaining > 0 {
            entry.since = now;
        }
        entry.report = report;
        entry.heard_at = now;
        entry.pressure = entry.pressure.after(&new);
        entry.is_handed_over = false;
    }

    /// Forgets a key that a decision shows as little used. Returns true if the local policy's store
    /// had taken usage from it.
    pub(super) fn remove(&self, id: KeyId, operation: Operation, decision: &Decision) -> bool {
        let mut shard = self.shard(id);
        let found = shard
            .find(id)
            .filter(|at| !shard.entries[*at].is_newer_than(operation, decision));
        let Some(at) = found else { return false };
        let was_handed_over = shard.entries[at].was_handed_over;
        shard.remove(at);
        self.len.fetch_sub(1, Relaxed);
        was_handed_over
    }

    /// Gives `adopt` the key's limit, its report and when that was heard, once for each report. It
    /// runs under the lock, so that no other caller is decided before the usage is in place.
    pub(super) fn hand_over(&self, id: KeyId, adopt: impl FnOnce(&Limit, &Report, u64)) {
        let mut shard = self.shard(id);
        let Some(at) = shard.find(id) else { return };
        let entry = &mut shard.entries[at];
        if !entry.is_handed_over {
            adopt(&entry.limit, &entry.report, entry.heard_at);
            entry.is_handed_over = true;
            entry.was_handed_over = true;
        }
    }

    /// What Redis would say of an item, if its key is remembered. It is a denial only if Redis has
    /// just denied this cost or a lower one: a denial of 500 says nothing about 1.
    pub(super) fn predict(&self, id: KeyId, item: &Item, now: u64) -> Option<Decision> {
        let shard = self.shard(id);
        let entry = &shard.entries[shard.find(id)?];
        if entry.limit != *item.limit {
            return None;
        }
        let Report { decision, cost } = entry.report;
        let age = now.saturating_sub(entry.heard_at);
        if entry.limit.offences(Operation::Check).is_some() {
            return Some(entry.predict_with_lockout(item, age));
        }
        let is_in_force = !decision.allowed
            && decision.retry_after != NEVER
            && age < decision.retry_after.min(FRESH);
        if !is_in_force || item.params.need < cost {
            return Some(entry.limit.0.meter.estimate(&entry.report, age, 0));
        }
        let mut retry_after = decision.retry_after - age;
        if item.params.need > cost {
            retry_after = retry_after.max(
                entry
                    .limit
                    .0
                    .meter
                    .estimate(&entry.report, age, item.params.need)
                    .retry_after,
            );
        }
        let reset_after = decision.reset_after.saturating_sub(age);
        Some(Decision {
            retry_after,
            reset_after,
            at: decision.at + age,
            ..decision
        })
    }
}

// With its place in the index, an entry stays under the 200 bytes that docs/guarantees.md gives.
const _: () = assert!(size_of::<Entry>() <= 176);
