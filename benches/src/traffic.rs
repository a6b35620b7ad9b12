//! Which keys the callers ask about, and in what order.

use crate::measure::{self, Picker};

/// The length of the sequence, which callers enter at different places and go round.
const REQUESTS: usize = 1 << 21;

const ABUSERS: usize = 10;

pub(crate) struct Traffic {
    pub(crate) keys: Vec<String>,
    pub(crate) order: Vec<u32>,
}

impl Traffic {
    fn new(key_count: usize, mut pick: impl FnMut(&mut Picker) -> usize) -> Self {
        let mut picker = Picker::new(0);
        Self {
            keys: measure::keys(key_count),
            order: (0..REQUESTS).map(|_| pick(&mut picker) as u32).collect(),
        }
    }

    pub(crate) fn even(key_count: usize) -> Self {
        Self::new(key_count, |picker| picker.below(key_count))
    }

    /// One request in twenty is from one of ten keys, which so pass their limits.
    pub(crate) fn with_abusers(key_count: usize) -> Self {
        Self::new(key_count, |picker| {
            let is_abuse = picker.below(20) == 0;
            picker.below(if is_abuse { ABUSERS } else { key_count })
        })
    }

    /// The nth busiest key has 1/n of the requests of the busiest.
    pub(crate) fn zipf(key_count: usize) -> Self {
        const STEPS: usize = 1 << 30;
        let running_total = |total: &mut f64, rank| {
            *total += 1.0 / rank as f64;
            Some(*total)
        };
        let totals: Vec<f64> = (1..=key_count).scan(0.0, running_total).collect();
        Self::new(key_count, |picker| {
            let point = picker.below(STEPS) as f64 / STEPS as f64 * totals[key_count - 1];
            totals.partition_point(|total| *total < point)
        })
    }
}
