//! A shard's calendar quotas. An account that has had a grant is money, so it is never evicted.

use super::key::Hashing;
use super::ledger::{Lasting, Ledger};
use super::table::Size;
use super::tables::{Cursor, Family, Tables, Target};
use crate::algorithm::{Account, CalendarWindow, Step};
use crate::billing::{GRANT_MEMORY, Grant, GrantOutcome, ListedAccount, StoredKey};
use crate::clock::Time;
use crate::decision::Decision;
use crate::error::Error;
use crate::item::AnyItem;

/// Only a grant adds to what is not evicted, so each grant looks at this many for any that ended.
const SWEEP_BUDGET: usize = 8;

struct GrantRecord {
    amount: i64,
    expires: u64,
}

impl Lasting for GrantRecord {
    fn lasts_until(&self) -> u64 {
        self.expires
    }

    fn weight(&self) -> usize {
        1
    }
}

pub(super) struct Accounts {
    /// These count against the store's cap on keys.
    pub(super) evictable: Tables<CalendarWindow>,
    funded: Tables<CalendarWindow>,
    grants: Ledger<GrantRecord>,
    /// The size of those two, which have a cap of their own.
    size: Size,
    cursor: Cursor,
}

impl Accounts {
    pub(super) fn new(most_extra_keys: usize) -> Self {
        Self {
            evictable: Tables::new(most_extra_keys),
            funded: Tables::new(0),
            grants: Ledger::new(),
            size: Size::default(),
            cursor: Cursor::default(),
        }
    }

    pub(super) fn apply(
        &mut self,
        meter: &CalendarWindow,
        target: Target,
        now: Time,
        step: Step,
        size: &mut Size,
    ) -> Decision {
        if self.funded.has(target) {
            self.funded.apply(meter, target, now, step, &mut self.size)
        } else {
            self.evictable.apply(meter, target, now, step, size)
        }
    }

    pub(super) fn get(&mut self, target: Target) -> Option<&mut Account> {
        self.funded
            .state_mut(target)
            .or_else(|| self.evictable.state_mut(target))
    }

    /// Gives the account its key's handle, if it has none yet.
    pub(super) fn name(&mut self, target: Target, item: &impl AnyItem) {
        if let Some(account) = self.get(target).filter(|it| it.handle.is_none()) {
            account.handle = item.handle().map(Into::into);
        }
    }

    /// `most` is the shard's share of the accounts with credits and the ids that a store may hold.
    pub(super) fn grant(
        &mut self,
        meter: &CalendarWindow,
        target: Target,
        now: Time,
        grant: Grant,
        (size, most): (&mut Size, usize),
    ) -> Result<bool, Error> {
        self.sweep(target.hashing, now);
        let id = target.hashing.id(target.id ^ grant.id, target.key.key);
        match self
            .grants
            .get(id)
            .filter(|record| now.steady < record.expires)
        {
            Some(record) if record.amount == grant.amount => {
                return GrantOutcome::Repeated.into_result();
            }
            Some(_) => return GrantOutcome::OtherAmount.into_result(),
            None if self.size.keys >= most => {
                return Err(Error::invalid(
                    "the memory store is full of grants; raise its max_keys, or use Redis",
                ));
            }
            None => {}
        }
        let taken = self.funded.take(target, &mut self.size);
        let mut account = taken
            .or_else(|| self.evictable.take(target, size))
            .unwrap_or_default();
        account.advance(meter.quota.grain, now.unix);
        let outcome = account.grant(grant.amount);
        self.funded.insert(
            meter,
            target,
            account,
            &Decision::unused(1, 0),
            &mut self.size,
        );
        if outcome == GrantOutcome::Granted {
            let record = GrantRecord {
                amount: grant.amount,
                expires: now.steady + GRANT_MEMORY,
            };
            self.grants
                .update(id, &mut self.size, |_, pressure| Some((record, pressure)));
        }
        outcome.into_result()
    }

    fn sweep(&mut self, hashing: &Hashing, now: Time) {
        let family: &mut dyn Family = match self.cursor.family % 2 {
            0 => &mut self.funded,
            _ => &mut self.grants,
        };
        family.sweep(hashing, &mut self.cursor, SWEEP_BUDGET, now, &mut self.size);
    }

    /// The accounts of the limits whose identity is this text and a period.
    pub(super) fn list(&self, before_period: &str, now: u64) -> Vec<ListedAccount> {
        let mut listed = Vec::new();
        for table in self.funded.iter().chain(self.evictable.iter()) {
            let CalendarWindow {
                quota, listed_as, ..
            } = table.meter();
            if let Some(period) = listed_as
                .as_ref()
                .and_then(|it| it.strip_prefix(before_period))
            {
                let list = |it: &Account| {
                    it.clone()
                        .listed(StoredKey::Unknown, period, quota.grain, now)
                };
                listed.extend(table.states().filter_map(list));
            }
        }
        listed
    }
}
