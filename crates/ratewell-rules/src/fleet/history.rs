//! The last few minutes of each rule's counts, for charts.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::member::Member;
use crate::tally::Outcome;

/// The length of a step of a chart.
pub const STEP_MS: u64 = 5_000;
const STEPS: u64 = 60;

/// A step's start in Unix milliseconds, and the checks that were allowed and denied in it. A
/// shadow's denials count as denied.
pub type Point = [u64; 3];

#[derive(Default)]
pub(super) struct Histories(HashMap<String, History>);

#[derive(Default)]
struct History {
    /// The allowed and denied totals at the last sample.
    totals: [u64; 2],
    /// Only the steps in which something happened.
    points: VecDeque<Point>,
}

impl Histories {
    /// Steps go by the store's time, so that those of all servers line up.
    pub(super) fn sample(&mut self, member: &dyn Member) {
        let step = member.engine().overrides().now() / 1_000 / STEP_MS * STEP_MS;
        let mut before = std::mem::take(&mut self.0);
        for tally in member.tallies() {
            let count = |outcome| tally.outcomes.get(outcome);
            let totals = [
                count(Outcome::Allowed),
                count(Outcome::Denied) + count(Outcome::ShadowDenied),
            ];
            if totals != [0, 0] {
                let mut history = before.remove(&tally.name).unwrap_or_default();
                history.add(step, totals);
                self.0.insert(tally.name.clone(), history);
            }
        }
    }

    pub(super) fn of(&self, rule: &str) -> Vec<Point> {
        self.0
            .get(rule)
            .map(|history| history.points.iter().copied().collect())
            .unwrap_or_default()
    }
}

impl History {
    fn add(&mut self, step: u64, totals: [u64; 2]) {
        let [allowed, denied] = [0, 1].map(|at| totals[at].saturating_sub(self.totals[at]));
        self.totals = totals;
        match self.points.back_mut() {
            Some(last) if last[0] >= step => *last = [last[0], last[1] + allowed, last[2] + denied],
            _ if allowed + denied > 0 => self.points.push_back([step, allowed, denied]),
            _ => {}
        }
        self.points
            .retain(|point| point[0] + STEPS * STEP_MS > step);
    }
}
