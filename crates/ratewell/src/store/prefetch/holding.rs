//! What one process holds of one key, and when it asks for more. It has no clock and makes no call.

use std::sync::Arc;

use super::lease::{Lease, stamp_delay};
use crate::decision::Decision;
use crate::item::{Item, ItemCopy, Mode};
use crate::limit::Limit;

/// A lease is at most one part in so many of what the key has left, so that others are not starved
/// and a crash loses little.
const SHARE_OF_REMAINING: u64 = 32;

/// A lease for fewer checks would save Redis nothing.
const LEAST_CHECKS: u64 = 2;

/// The limit and key that a holding is for.
pub(super) type Subject = ItemCopy;

/// A charge for a lease, on its way to Redis.
pub(super) struct Fetch {
    pub(super) subject: Arc<Subject>,
    units: u64,
    sent_at: u64,
    /// The units spent lately, and the earliest time at which they can have been charged.
    spent: (u64, u64),
}

impl Fetch {
    pub(super) fn item(&self) -> Item<'_> {
        let mut item = self.subject.item().cost(self.units);
        item.params.delay = stamp_delay(item.limit) as u32;
        item
    }

    pub(super) fn lease(&self, charge: &Decision) -> Option<Lease> {
        charge.allowed.then(|| {
            Lease::new(
                &self.subject.limit,
                self.units,
                self.sent_at,
                charge,
                self.spent,
            )
        })
    }
}

/// The units admitted in the current period and the one before. A period is the time that a lease
/// lasts.
#[derive(Default)]
struct Usage {
    start: u64,
    period: u64,
    current: u64,
    previous: u64,
}

impl Usage {
    fn add(&mut self, cost: u64, period: u64, now: u64) {
        if self.is_over(now) || period != self.period {
            *self = Self {
                start: now,
                period,
                current: 0,
                previous: 0,
            };
        } else if now >= self.start + period {
            *self = Self {
                start: self.start + period,
                period,
                current: 0,
                previous: self.current,
            };
        }
        self.current = self.current.saturating_add(cost);
    }

    fn is_over(&self, now: u64) -> bool {
        now >= self.start + 2 * self.period
    }
}

/// Redis's latest word on the key.
#[derive(Default)]
struct Heard {
    /// What is left without credits. A crash would lose a lease, so none is paid for with them.
    remaining: u64,
    credits: u64,
    overage: u64,
    /// The units that credits and overage have paid for.
    used_beyond: u64,
    reset_after: u64,
    /// When Redis decided, on its clock.
    at: u64,
    /// When the answer arrived, on this process's clock.
    received_at: u64,
}

#[derive(Default)]
pub(super) struct Holding {
    usage: Usage,
    heard: Heard,
    /// Set by the first fetch.
    subject: Option<Arc<Subject>>,
    /// Oldest first.
    leases: Vec<Lease>,
    is_fetching: bool,
    /// The last fetch got no answer, and no check has had one since.
    is_cut_off: bool,
}

impl Holding {
    /// A lease that was paid for under one count must not serve another, as after an override.
    fn serves(&self, limit: &Limit) -> bool {
        self.subject
            .as_ref()
            .is_some_and(|subject| subject.limit == *limit)
    }

    fn is_in_use(&self) -> bool {
        self.is_fetching || !self.leases.is_empty()
    }

    fn held(&self, now: u64) -> u64 {
        self.leases
            .iter()
            .filter(|lease| now < lease.expires)
            .map(|lease| lease.units)
            .sum()
    }

    /// Spends the item's cost, and gives the decision with the part of the lease that was spent.
    pub(super) fn take(&mut self, item: &Item, now: u64) -> Option<(Decision, Lease)> {
        let cost = item.params.cost;
        let at = self
            .leases
            .iter()
            .position(|lease| now < lease.expires && lease.units >= cost)?;
        if !self.serves(item.limit) {
            return None;
        }
        let taken = self.leases[at].with_units(cost);
        self.leases[at].units -= cost;
        if self.leases[at].units == 0 {
            self.leases.remove(at);
        }
        self.usage.add(cost, item.limit.lease_time(), now);
        let (limit, age) = (
            item.limit.capacity(),
            now.saturating_sub(self.heard.received_at),
        );
        let remaining = (self.heard.remaining + self.held(now)).min(limit - cost);
        let reset_after = self.heard.reset_after.saturating_sub(age).max(1);
        Some((
            Decision {
                used: limit - remaining + self.heard.used_beyond,
                remaining: remaining + self.heard.credits,
                is_of_quota: item.limit.quota().is_some(),
                credits: self.heard.credits,
                overage: self.heard.overage,
                reset_after,
                ..Decision::unused(limit, self.heard.at + age)
            },
            taken,
        ))
    }

    /// Returns the units of a request that another limit has denied.
    pub(super) fn put_back(&mut self, item: &Item, taken: Lease) {
        if !self.serves(item.limit) {
            return;
        }
        self.usage.current = self.usage.current.saturating_sub(taken.units);
        match self
            .leases
            .iter_mut()
            .find(|lease| lease.sent_at == taken.sent_at)
        {
            Some(lease) => lease.units += taken.units,
            None => self.leases.insert(0, taken),
        }
    }

    /// Takes in an answer of Redis's, which has admitted `admitted` units.
    pub(super) fn hear(&mut self, limit: &Limit, decision: &Decision, admitted: u64, now: u64) {
        if self.is_in_use() && !self.serves(limit) {
            return;
        }
        self.usage.add(admitted, limit.lease_time(), now);
        self.is_cut_off = false;
        // Answers can overtake each other. A much older one means that Redis's clock was set back.
        if !(1..limit.lease_time()).contains(&self.heard.at.saturating_sub(decision.at)) {
            let remaining = decision.remaining.saturating_sub(decision.credits);
            self.heard = Heard {
                remaining,
                credits: decision.credits,
                overage: decision.overage,
                used_beyond: match decision.is_of_quota {
                    true => (decision.used + remaining).saturating_sub(decision.limit),
                    false => 0,
                },
                reset_after: decision.reset_after,
                at: decision.at,
                received_at: now,
            };
        }
    }

    /// The size of the lease to fetch now, if the key is busy and what is held runs low.
    pub(super) fn wants(&self, item: &Item, now: u64) -> Option<u64> {
        if self.is_fetching || self.is_cut_off {
            return None;
        }
        // A little less than a period's use, so that it is usually spent whole and needs no refund.
        let by_use = self.usage.current.max(self.usage.previous) / 3 * 2;
        let units = rounded_down(by_use.min(self.heard.remaining / SHARE_OF_REMAINING));
        let is_worth_it = units >= LEAST_CHECKS * item.params.cost && self.held(now) < units / 2;
        (is_worth_it && (self.leases.is_empty() || self.serves(item.limit))).then_some(units)
    }

    pub(super) fn start_fetch(&mut self, item: &Item, units: u64, now: u64) -> Fetch {
        let subject = self
            .subject
            .take()
            .filter(|subject| subject.limit == *item.limit);
        let subject = subject.unwrap_or_else(|| Arc::new(Subject::of(&item.mode(Mode::Enforced))));
        self.subject = Some(subject.clone());
        self.is_fetching = true;
        // The period before this one may have spent a lease from the period before that.
        let Usage {
            start,
            period,
            current,
            previous,
        } = self.usage;
        Fetch {
            subject,
            units,
            sent_at: now,
            spent: (
                current.saturating_add(previous),
                start.saturating_sub(2 * period),
            ),
        }
    }

    /// Takes in a fetch's answer. Returns false if the key was reset meanwhile.
    pub(super) fn end_fetch(&mut self, fetch: &Fetch, answer: Option<&Decision>, now: u64) -> bool {
        if !self
            .subject
            .as_ref()
            .is_some_and(|subject| Arc::ptr_eq(subject, &fetch.subject))
        {
            return false;
        }
        self.is_cut_off = true;
        if let Some(answer) = answer {
            self.hear(&fetch.subject.limit, answer, 0, now);
            self.leases.extend(fetch.lease(answer));
        }
        self.is_fetching = false;
        true
    }

    /// Gives up the leases that expire by this time.
    pub(super) fn release(&mut self, by: u64, mut each: impl FnMut(&Arc<Subject>, Lease)) {
        if let Some(subject) = &self.subject {
            self.leases
                .extract_if(.., |lease| lease.expires <= by)
                .for_each(|lease| each(subject, lease));
        }
    }

    /// Whether the holding has no lease, fetch or recent usage, and so can be dropped.
    pub(super) fn is_idle(&self, now: u64) -> bool {
        !self.is_in_use() && self.usage.is_over(now)
    }
}

/// Rounds down to 2, 3, 4, 6, 8, 12, 16 and so on. Redis works on equal costs together, so a batch
/// should have few that differ.
fn rounded_down(units: u64) -> u64 {
    let spare_bits = units.checked_ilog2().unwrap_or(0).saturating_sub(1);
    units >> spare_bits << spare_bits
}
