//! The busiest span of a given length in a stream of charges.

use std::collections::VecDeque;

use ratewell::Limit;

const EXACT_ENTRIES: usize = 1_024;

/// A limit's period, as the length of a span. A month counts as 30 days, and a concurrent limit has
/// no period.
pub fn period_micros(limit: &Limit) -> u64 {
    limit
        .rate()
        .map_or(0, |rate| rate.period().typical_length().as_micros() as u64)
}

/// Follows a stream of charges, and finds the most units in any span of one length.
#[derive(Clone, Default)]
pub struct Span {
    recent: Recent,
    /// The most units in any span so far.
    pub worst: u64,
}

/// The charges within the latest span. Most of a log's clients have one at most, and that needs no
/// allocation.
#[derive(Clone, Default)]
enum Recent {
    #[default]
    None,
    One {
        time: u64,
        cost: u32,
    },
    Many(Box<Charges>),
}

#[derive(Clone, Default)]
struct Charges {
    /// Times and costs, one entry an instant.
    list: VecDeque<(u64, u64)>,
    total: u64,
}

impl Charges {
    fn add(&mut self, time: u64, cost: u64) {
        match self.list.back_mut() {
            Some((latest, sum)) if *latest == time => *sum = sum.saturating_add(cost),
            _ => self.list.push_back((time, cost)),
        }
        self.total = self.total.saturating_add(cost);
    }

    fn expire(&mut self, time: u64, length: u64) {
        while let Some((_, cost)) = self
            .list
            .pop_front_if(|(oldest, _)| *oldest + length <= time)
        {
            self.total = self.total.saturating_sub(cost);
        }
    }
}

impl Span {
    /// Adds a charge. `time` must never go back. A span includes its start but not its end.
    pub fn add(&mut self, time: u64, cost: u64, length: u64) {
        if let Recent::Many(charges) = &mut self.recent {
            charges.expire(time, length);
            charges.add(time, cost);
            self.worst = self.worst.max(charges.total);
            return;
        }
        let earlier = match self.recent {
            Recent::One {
                time: earlier,
                cost,
            } if time < earlier + length => Some((earlier, u64::from(cost))),
            _ => None,
        };
        let total = cost.saturating_add(earlier.map_or(0, |(_, cost)| cost));
        self.worst = self.worst.max(total);
        self.recent = match u32::try_from(total) {
            Ok(cost) if earlier.is_none_or(|(earlier, _)| earlier == time) => {
                Recent::One { time, cost }
            }
            _ => {
                let mut charges = Charges {
                    list: VecDeque::with_capacity(2),
                    total: 0,
                };
                earlier
                    .into_iter()
                    .chain([(time, cost)])
                    .for_each(|(time, cost)| charges.add(time, cost));
                Recent::Many(Box::new(charges))
            }
        };
    }

    /// The time of the latest span's first charge.
    pub fn start(&self) -> Option<u64> {
        match &self.recent {
            Recent::None => None,
            Recent::One { time, .. } => Some(*time),
            Recent::Many(charges) => charges.list.front().map(|(time, _)| *time),
        }
    }

    /// Reads the two entries that the next `add` needs, to warm the cache. The result is arbitrary.
    pub(crate) fn ends(&self) -> u64 {
        let Recent::Many(charges) = &self.recent else {
            return 0;
        };
        charges
            .list
            .front()
            .zip(charges.list.back())
            .map_or(0, |(oldest, latest)| oldest.0 ^ latest.0)
    }

    /// Whether `add_bounded` would no longer be exact.
    pub(crate) fn is_full(&self) -> bool {
        matches!(&self.recent, Recent::Many(charges) if charges.list.len() >= EXACT_ENTRIES)
    }

    /// Like `add`, in bounded memory. Once a span has `EXACT_ENTRIES` instants, a charge may count
    /// as made up to `length / EXACT_ENTRIES` later, so the result can only overstate.
    pub(crate) fn add_bounded(&mut self, time: u64, cost: u64, length: u64) {
        if self.is_full()
            && let Recent::Many(charges) = &mut self.recent
            && let Some((latest, _)) = charges.list.back_mut()
        {
            let cell = length.div_ceil(EXACT_ENTRIES as u64);
            *latest = if *latest / cell == time / cell {
                time
            } else {
                *latest
            };
        }
        self.add(time, cost, length);
    }

    /// Drops the charges that no span from `time` on can hold, and their memory.
    pub(crate) fn forget(&mut self, time: u64, length: u64) {
        if let Recent::Many(charges) = &mut self.recent {
            charges.expire(time, length);
            charges.list.shrink_to(2 * charges.list.len());
        }
        if self.start().is_none() {
            self.recent = Recent::None;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_worst_span_is_that_of_a_plain_count(
            steps in prop::collection::vec((0..15u64, prop_oneof![0..4u64, Just(1 << 32)], any::<bool>()), 1..30),
        ) {
            let (mut span, mut charges, mut time, mut worst) = (Span::default(), Vec::new(), 0, 0);
            for (gap, cost, forgets) in steps {
                time += gap;
                if forgets {
                    span.forget(time, 10);
                }
                span.add(time, cost, 10);
                charges.push((time, cost));
                worst = charges.iter().filter(|(at, _)| time < at + 10).map(|(_, cost)| cost).sum::<u64>().max(worst);
                prop_assert_eq!(span.worst, worst);
            }
        }
    }
}
