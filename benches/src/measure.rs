//! The method that every section shares: pinned cores, interleaved rounds, medians.

use std::process::Command;
use std::time::Duration;

const ROUNDS: usize = 5;
pub(crate) const ROUND_TIME: Duration = Duration::from_secs(1);

pub(crate) const FIRST_CORE: &str = "0";
pub(crate) const SECOND_CORE: &str = "1";
pub(crate) const BOTH_CORES: &str = "0,1";

/// Pins every thread of a process, and those that it starts later.
pub(crate) fn pin(process: u32, cores: &str) {
    let output =
        Command::new(testkit::program("taskset")).args(["-acp", cores, &process.to_string()]).output().unwrap();
    assert!(output.status.success(), "cannot pin to cores {cores}: the benchmark needs cores 0 and 1");
}

/// The value below which this share of the values falls.
pub(crate) fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Runs the contenders in turn, round after round, so that noise falls on all alike. After one round of warming up,
/// gives the median of each of a contender's figures.
pub(crate) fn interleaved<const N: usize>(
    contenders: usize,
    mut round: impl FnMut(usize) -> [f64; N],
) -> Vec<[f64; N]> {
    let rounds: Vec<Vec<_>> = (0..=ROUNDS).map(|_| (0..contenders).map(&mut round).collect()).collect();
    let median = |contender: usize, figure: usize| {
        percentile(&mut rounds[1..].iter().map(|round| round[contender][figure]).collect::<Vec<_>>(), 0.5)
    };
    (0..contenders).map(|contender| std::array::from_fn(|figure| median(contender, figure))).collect()
}

pub(crate) fn keys(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("user:{number}")).collect()
}

/// A seeded stream of indexes (xorshift), so that every contender sees the same keys in the same order.
pub(crate) struct Picker(u64);

impl Picker {
    pub(crate) fn new(seed: usize) -> Self {
        Self((seed as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    #[inline]
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (((self.0 >> 32) * bound as u64) >> 32) as usize
    }
}
