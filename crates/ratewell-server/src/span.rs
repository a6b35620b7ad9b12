//! The busiest span of a given length in a stream of charges.

use std::collections::VecDeque;

#[derive(Default)]
pub(crate) struct Span {
    /// Times and costs within the latest span, one entry an instant.
    recent: VecDeque<(u64, u64)>,
    total: u64,
    /// The most units in any span so far.
    pub(crate) worst: u64,
    /// The time of that span's first charge.
    pub(crate) worst_start: u64,
}

impl Span {
    /// Times never go back. A span holds its start and not its end.
    pub(crate) fn add(&mut self, time: u64, cost: u64, length: u64) {
        self.forget(time, length);
        match self.recent.back_mut() {
            Some((latest, sum)) if *latest == time => *sum = sum.saturating_add(cost),
            _ => self.recent.push_back((time, cost)),
        }
        self.total = self.total.saturating_add(cost);
        if self.total > self.worst {
            (self.worst, self.worst_start) = (self.total, self.recent[0].0);
        }
    }

    /// Drops the charges that no span from `time` on can hold.
    pub(crate) fn forget(&mut self, time: u64, length: u64) {
        while let Some((_, cost)) = self.recent.pop_front_if(|(oldest, _)| *oldest + length <= time) {
            self.total = self.total.saturating_sub(cost);
        }
        if self.recent.len() < self.recent.capacity() / 8 {
            self.recent.shrink_to(self.recent.len() * 2);
        }
    }
}
