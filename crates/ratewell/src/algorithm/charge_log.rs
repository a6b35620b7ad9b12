//! The sliding log and sliding slices. Both keep a log of charges, oldest first, each of which
//! counts for a fixed span. They differ only in how finely they note the time: to the microsecond,
//! or to the slice.

use std::collections::VecDeque;

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_USED, Meter, Step};

/// How far `record` may grow a log past its count.
const SPARE_ENTRIES: u64 = 1_000;

/// This many entries count as one more key against a memory store's cap.
const ENTRIES_PER_KEY: usize = 8;

#[derive(Debug, Clone, Copy)]
pub(crate) struct ChargeLog {
    count: u64,
    grain: u64,
    /// How long an entry counts, from its time.
    span: u64,
    max_entries: u64,
}

/// Entries hold running totals, so that any stretch is summed by one subtraction and searched by
/// bisection. Totals wrap; only their differences matter.
#[derive(Debug, Clone, Default)]
pub(crate) struct Entries {
    list: VecDeque<Entry>,
    /// The running total before the first entry.
    base: u64,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    time: u64,
    total: u64,
}

impl Entries {
    #[inline(always)]
    fn total_before(&self, index: usize) -> u64 {
        index
            .checked_sub(1)
            .map_or(self.base, |previous| self.list[previous].total)
    }

    #[inline(always)]
    fn used_from(&self, index: usize) -> u64 {
        self.list.back().map_or(0, |newest| {
            newest.total.wrapping_sub(self.total_before(index))
        })
    }

    /// The first entry from `start` on that is `reached`. It gallops, since the answer is nearly
    /// always close.
    #[inline(always)]
    fn search(&self, start: usize, reached: impl Fn(&Entry) -> bool) -> usize {
        let reached = |index| self.list.get(index).is_none_or(&reached);
        let mut low = start;
        let mut high = start;
        let mut stride = 1;
        while !reached(high) {
            low = high + 1;
            high += stride;
            stride *= 2;
        }
        while low < high {
            let middle = low.midpoint(high);
            if reached(middle) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        low
    }

    /// The entry at which the usage counted from `start` reaches `amount`.
    fn reaching(&self, start: usize, amount: u64) -> usize {
        let base = self.total_before(start);
        self.search(start, |entry| entry.total.wrapping_sub(base) >= amount)
    }

    fn refund_newest(&mut self, cost: u64) {
        match self.used_from(0).saturating_sub(cost) {
            0 => self.list.clear(),
            kept => {
                let last = self.reaching(0, kept);
                self.list.truncate(last + 1);
                self.list[last].total = self.base.wrapping_add(kept);
            }
        }
    }

    fn refund_entry(&mut self, time: u64, cost: u64, max_rewrites: u32) {
        let later = self.search(0, |entry| entry.time > time);
        let Some(index) = later
            .checked_sub(1)
            .filter(|index| self.list[*index].time == time)
        else {
            return;
        };
        let held = self.list[index]
            .total
            .wrapping_sub(self.total_before(index));
        let taken = cost.min(held);
        if self.list.len() - later > max_rewrites as usize {
            return self.refund_past_max_rewrites(index, held, taken);
        }
        for entry in self.list.range_mut(index..) {
            entry.total = entry.total.wrapping_sub(taken);
        }
        if taken == held {
            self.list.remove(index);
        }
    }

    /// Lowering every later total would hold Redis for too long. So the refunded units move to the
    /// next entry's time, and as many of the oldest units are dropped instead. Usage falls at once,
    /// and is never below what an exact refund would leave.
    fn refund_past_max_rewrites(&mut self, index: usize, held: u64, taken: u64) {
        if taken == held {
            self.list[index].time = self.list[index + 1].time;
        } else {
            self.list[index].total = self.list[index].total.wrapping_sub(taken);
        }
        let first_kept = self.reaching(0, taken + 1);
        self.list.drain(..first_kept);
        self.base = self.base.wrapping_add(taken);
    }
}

impl ChargeLog {
    pub(crate) fn log(count: u64, period: u64) -> Self {
        Self {
            count,
            grain: 1,
            span: period,
            max_entries: count + SPARE_ENTRIES,
        }
    }

    pub(crate) fn sliced(count: u64, period: u64, slices: u32) -> Self {
        let grain = period.div_ceil(slices.into());
        Self {
            count,
            grain,
            span: grain + period,
            max_entries: MAX_USED,
        }
    }

    #[inline(always)]
    fn first_live(&self, entries: &Entries, now: u64) -> usize {
        entries.search(0, |entry| entry.time + self.span > now)
    }

    #[inline(always)]
    fn trim(&self, entries: &mut Entries, now: u64) {
        let first = self.first_live(entries, now);
        if first > 0 {
            entries.base = entries.total_before(first);
            entries.list.drain(..first);
            if entries.list.capacity() > 4 * entries.list.len().max(4) {
                entries.list.shrink_to(2 * entries.list.len());
            }
        }
    }
}

impl Meter for ChargeLog {
    type State = Entries;

    fn capacity(&self) -> u64 {
        self.count
    }

    fn grain(&self) -> u64 {
        self.grain
    }

    fn open(&self, _now: u64) -> Entries {
        Entries::default()
    }

    fn is_clear(&self, entries: &Entries, now: u64) -> bool {
        entries
            .list
            .back()
            .is_none_or(|newest| now >= newest.time + self.span)
    }

    fn stamp(entries: &Entries) -> u64 {
        entries.list.back().map_or(0, |newest| newest.time)
    }

    fn shift_back(entries: &mut Entries, by: u64) {
        entries
            .list
            .iter_mut()
            .for_each(|entry| entry.time = entry.time.saturating_sub(by));
    }

    #[inline(always)]
    fn used(&self, entries: &Entries, now: u64) -> u64 {
        entries.used_from(self.first_live(entries, now))
    }

    #[inline(always)]
    fn wait_for(&self, entries: &Entries, now: u64, units: u64) -> u64 {
        if units == self.count {
            return Self::stamp(entries) + self.span - now;
        }
        let first = self.first_live(entries, now);
        let excess = entries.used_from(first) + units - self.count;
        entries.list[entries.reaching(first, excess)].time + self.span - now
    }

    #[inline(always)]
    fn charge(&self, entries: &mut Entries, now: u64, cost: u64) {
        self.trim(entries, now);
        let used = entries.used_from(0);
        if used == MAX_USED {
            return;
        }
        let total = entries.base.wrapping_add((used + cost).min(MAX_USED));
        let full = entries.list.len() as u64 >= self.max_entries;
        let time = || {
            if self.grain == 1 {
                now
            } else {
                now - now % self.grain
            }
        };
        match entries.list.back_mut() {
            Some(newest) if now < newest.time + self.grain => newest.total = total,
            Some(newest) if full => {
                *newest = Entry {
                    time: time(),
                    total,
                }
            }
            Some(_) => entries.list.push_back(Entry {
                time: time(),
                total,
            }),
            None => {
                // Most keys are seen once, and a list would start with room for four.
                entries.list.reserve_exact(1);
                entries.list.push_back(Entry {
                    time: time(),
                    total,
                });
            }
        }
    }

    #[cfg(feature = "redis")]
    fn restore(&self, Report { decision, cost }: &Report, now: u64) -> Entries {
        let used = decision.used;
        let expiring_in = |wait: u64, total: u64| Entry {
            time: (now + wait).saturating_sub(self.span),
            total,
        };
        let mut entries = Entries::default();
        // A denial tells when its cost will fit. The rest may be as new as the newest charge.
        let lacking = (used + cost).saturating_sub(self.count);
        if !decision.allowed
            && decision.retry_after < decision.reset_after
            && (1..used).contains(&lacking)
        {
            entries
                .list
                .push_back(expiring_in(decision.retry_after, lacking));
        }
        if used > 0 {
            entries
                .list
                .push_back(expiring_in(decision.reset_after, used));
        }
        entries
    }

    #[inline(always)]
    fn extra_keys(entries: &Entries) -> usize {
        entries.list.len() / ENTRIES_PER_KEY
    }

    fn refund(
        &self,
        entries: &mut Entries,
        now: u64,
        Step {
            cost,
            charged_at,
            max_rewrites,
            ..
        }: Step,
    ) {
        self.trim(entries, now);
        match charged_at {
            Some(at) => entries.refund_entry(at - at % self.grain, cost, max_rewrites),
            None => entries.refund_newest(cost),
        }
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for ChargeLog {
    const KIND: u8 = 4;

    fn arguments(&self, step: Step, _about: u64) -> [u64; 7] {
        [
            step.cost,
            super::meter::charged_at_argument(step),
            self.count,
            self.span,
            self.grain,
            self.max_entries,
            step.max_rewrites.into(),
        ]
    }
}
