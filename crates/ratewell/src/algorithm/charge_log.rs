//! The sliding log: every charge, oldest first, each of which counts for one period.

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
    period: u64,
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
    pub(crate) fn new(count: u64, period: u64) -> Self {
        Self {
            count,
            period,
            max_entries: count + SPARE_ENTRIES,
        }
    }

    #[inline(always)]
    fn first_live(&self, entries: &Entries, now: u64) -> usize {
        entries.search(0, |entry| entry.time + self.period > now)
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
        1
    }

    fn open(&self, _now: u64) -> Entries {
        Entries::default()
    }

    fn is_clear(&self, entries: &Entries, now: u64) -> bool {
        entries
            .list
            .back()
            .is_none_or(|newest| now >= newest.time + self.period)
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
            return Self::stamp(entries) + self.period - now;
        }
        let first = self.first_live(entries, now);
        let excess = entries.used_from(first) + units - self.count;
        entries.list[entries.reaching(first, excess)].time + self.period - now
    }

    #[inline(always)]
    fn charge(&self, entries: &mut Entries, now: u64, Step { cost, .. }: Step) {
        self.trim(entries, now);
        let used = entries.used_from(0);
        if used == MAX_USED {
            return;
        }
        let total = entries.base.wrapping_add((used + cost).min(MAX_USED));
        let full = entries.list.len() as u64 >= self.max_entries;
        let entry = Entry { time: now, total };
        match entries.list.back_mut() {
            Some(newest) if full || newest.time == now => *newest = entry,
            Some(_) => entries.list.push_back(entry),
            None => {
                // Most keys are seen once, and a list would start with room for four.
                entries.list.reserve_exact(1);
                entries.list.push_back(entry);
            }
        }
    }

    #[cfg(feature = "redis")]
    fn restore(&self, report: &Report, now: u64) -> Entries {
        let (mut entries, mut total) = (Entries::default(), 0);
        for (wait, units) in report.expiries() {
            total += units;
            let time = (now + wait).saturating_sub(self.period);
            entries.list.push_back(Entry { time, total });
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
            Some(at) => entries.refund_entry(at, cost, max_rewrites),
            None => entries.refund_newest(cost),
        }
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for ChargeLog {
    const KIND: u8 = 4;

    fn arguments(&self, step: Step, _about: u64) -> super::meter::Arguments {
        super::meter::padded([
            step.cost,
            super::meter::charged_at_argument(step),
            self.count,
            self.period,
            self.max_entries,
            step.max_rewrites.into(),
        ])
    }
}
