//! Units that a process has paid for in advance.

use crate::algorithm::Algorithm;
use crate::decision::Decision;
use crate::limit::Limit;

/// The time that a refund is given to reach Redis, in microseconds.
pub(super) const REFUND_TRAVEL: u64 = 250_000;

/// Its times are on this process's clock, and count from when the charge was sent. Redis made it
/// later than that, so no lease outlives its window however far apart the two clocks are.
#[derive(Clone, Copy)]
pub(super) struct Lease {
    /// The units not yet spent.
    pub(super) units: u64,
    pub(super) sent_at: u64,
    pub(super) expires: u64,
    /// The time that the charge counts from, on Redis's clock.
    pub(super) charged_at: u64,
    /// The window's end, or a token bucket's next refill. The others have neither.
    boundary: u64,
    /// How much of a leaky bucket's level was surely this process's own, just after the charge.
    own_level: u64,
}

impl Lease {
    /// `spent` is what the process had used, of units that it paid for since `spent_since`.
    pub(super) fn new(
        limit: &Limit,
        units: u64,
        sent_at: u64,
        charge: &Decision,
        (spent, spent_since): (u64, u64),
    ) -> Self {
        let boundary = match limit.algorithm() {
            Algorithm::LeakyBucket | Algorithm::SlidingSlices => u64::MAX,
            Algorithm::TokenBucket => {
                sent_at + charge.reset_after.saturating_sub(1) % limit.0.rate.period + 1
            }
            _ => sent_at + charge.reset_after,
        };
        Self {
            units,
            sent_at,
            expires: boundary.min(sent_at + limit.lease_time()),
            charged_at: charge.at + stamp_delay(limit),
            boundary,
            own_level: units
                + spent.saturating_sub(drained(limit, sent_at.saturating_sub(spent_since))),
        }
    }

    pub(super) fn with_units(self, units: u64) -> Self {
        Self { units, ..self }
    }

    /// What can be given back. A bucket may have drained this charge already, and to refund it then
    /// would take out another process's.
    pub(super) fn refundable(&self, limit: &Limit, now: u64) -> u64 {
        let arrival = now + REFUND_TRAVEL;
        match limit.algorithm() {
            Algorithm::LeakyBucket => self.units.min(
                self.own_level
                    .saturating_sub(drained(limit, arrival.saturating_sub(self.sent_at))),
            ),
            Algorithm::TokenBucket if arrival < self.boundary => self.units,
            // Redis itself refuses a refund to another window.
            Algorithm::FixedWindow if now < self.boundary => self.units,
            Algorithm::SlidingSlices => self.units,
            _ => 0,
        }
    }
}

/// Sliding slices stamp a lease at its end, since any of its units may be spent as late as that.
pub(super) fn stamp_delay(limit: &Limit) -> u64 {
    match limit.algorithm() {
        Algorithm::SlidingSlices => limit.lease_time(),
        _ => 0,
    }
}

/// The units that drain in `time`, rounded up.
fn drained(limit: &Limit, time: u64) -> u64 {
    let rate = limit.0.rate;
    let units =
        (u128::from(rate.thousandths) * u128::from(time)).div_ceil(1_000 * u128::from(rate.period));
    units.try_into().unwrap_or(u64::MAX)
}
