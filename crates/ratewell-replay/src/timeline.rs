//! Requests over time, in bounded memory however long the log is.

use std::cmp::Reverse;

const MAX_BINS: usize = 150;
const BUSIEST_KEPT: usize = 3;

/// Round widths in seconds, each a multiple of the one before. After the last they double.
const WIDTHS: [u64; 12] = [
    1, 5, 10, 30, 60, 300, 600, 1_800, 3_600, 10_800, 21_600, 86_400,
];

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) requests: u64,
    pub(crate) denied: u64,
    /// Requests that this rule had room for, and another denied.
    pub(crate) denied_by_others: u64,
}

impl Counts {
    /// One request, with whether this rule denied it and whether the rules together did.
    pub(crate) fn one(is_denied_here: bool, is_denied_anywhere: bool) -> Self {
        Self {
            requests: 1,
            denied: is_denied_here.into(),
            denied_by_others: (is_denied_anywhere && !is_denied_here).into(),
        }
    }

    pub(crate) fn admitted(self) -> u64 {
        self.requests - self.denied - self.denied_by_others
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.denied += other.denied;
        self.denied_by_others += other.denied_by_others;
    }
}

/// Counts of requests over time. All times are Unix seconds.
#[derive(Default)]
pub(crate) struct Timeline {
    pub(crate) total: Counts,
    /// The start and the counts of each bin that has requests.
    pub(crate) bins: Vec<(u64, Counts)>,
    pub(crate) bin_seconds: u64,
    /// The seconds with the most requests, busiest first.
    pub(crate) busiest: Vec<(u64, Counts)>,
    /// The seconds with the most denials.
    pub(crate) most_denied: Vec<(u64, Counts)>,
    current: (u64, Counts),
}

impl Timeline {
    /// Counts one request. `second` must not be earlier than in the previous call.
    pub(crate) fn add(&mut self, second: u64, request: Counts) {
        if second != self.current.0 {
            self.flush();
            self.current.0 = second;
        }
        self.current.1.add(request);
    }

    /// Adds the second that is still being counted to the totals and the bins.
    pub(crate) fn flush(&mut self) {
        let (second, counts) = std::mem::take(&mut self.current);
        if counts.requests == 0 {
            return;
        }
        self.total.add(counts);
        keep_highest(&mut self.busiest, (second, counts), |counts| {
            counts.requests
        });
        if counts.denied > 0 {
            keep_highest(&mut self.most_denied, (second, counts), |counts| {
                counts.denied
            });
        }

        self.bin_seconds = self.bin_seconds.max(1);
        while self
            .bins
            .first()
            .is_some_and(|(start, _)| (second - start) / self.bin_seconds >= MAX_BINS as u64)
        {
            self.bin_seconds = WIDTHS
                .into_iter()
                .find(|width| *width > self.bin_seconds)
                .unwrap_or(2 * self.bin_seconds);
            std::mem::take(&mut self.bins)
                .into_iter()
                .for_each(|(start, counts)| self.bin(start, counts));
        }
        self.bin(second, counts);
    }

    fn bin(&mut self, second: u64, counts: Counts) {
        let start = second - second % self.bin_seconds;
        match self.bins.last_mut() {
            Some((last, sum)) if *last == start => sum.add(counts),
            _ => self.bins.push((start, counts)),
        }
    }
}

fn keep_highest(seconds: &mut Vec<(u64, Counts)>, new: (u64, Counts), measure: fn(&Counts) -> u64) {
    seconds.push(new);
    seconds.sort_by_key(|(_, counts)| Reverse(measure(counts)));
    seconds.truncate(BUSIEST_KEPT);
}
