//! Sliding slices, the default algorithm. A slice counts until one period after its last charge, so
//! no span of a period holds more than the limit.
//!
//! A booked turn and a lease are charges that are stamped in the future. They count from the moment
//! they are made, so whoever is admitted later has left room for them.

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_USED, Meter, Step};
use super::slices::Slices;

#[derive(Debug, Clone, Copy)]
pub(crate) struct SlidingSlices {
    count: u64,
    period: u64,
    /// The length of a slice.
    grain: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct Usage {
    /// The slices cannot show that the clock was set back, since they may be stamped ahead.
    written_at: u64,
    /// The units in all of the slices, including those that have expired since the last write.
    total: u64,
    slices: Slices,
}

impl SlidingSlices {
    pub(crate) fn new(count: u64, period: u64, slices: u32) -> Self {
        Self {
            count,
            period,
            grain: period.div_ceil(slices.into()),
        }
    }

    /// How many slices have expired, and the units in the others.
    #[inline(always)]
    fn expired_and_used(&self, usage: &Usage, now: u64) -> (usize, u64) {
        let (mut expired, mut used) = (0, usage.total);
        for slice in &usage.slices.0 {
            if slice.time + self.period > now {
                break;
            }
            expired += 1;
            used -= slice.units;
        }
        (expired, used)
    }

    /// Forgets the expired slices, before a change.
    fn trim(&self, usage: &mut Usage, now: u64) {
        let (expired, used) = self.expired_and_used(usage, now);
        if expired > 0 {
            usage.slices.forget(expired);
        }
        usage.total = used;
        usage.written_at = now;
    }
}

impl Meter for SlidingSlices {
    type State = Usage;

    fn capacity(&self) -> u64 {
        self.count
    }

    fn grain(&self) -> u64 {
        self.grain
    }

    fn open(&self, now: u64) -> Usage {
        Usage {
            written_at: now,
            total: 0,
            slices: Slices::default(),
        }
    }

    fn is_clear(&self, usage: &Usage, now: u64) -> bool {
        let newest = usage.slices.newest_time();
        newest.is_none_or(|time| now >= time + self.period)
    }

    fn stamp(usage: &Usage) -> u64 {
        usage.written_at
    }

    fn shift_back(usage: &mut Usage, by: u64) {
        usage.written_at -= by;
        for slice in &mut usage.slices.0 {
            slice.time = slice.time.saturating_sub(by);
        }
    }

    #[inline(always)]
    fn used(&self, usage: &Usage, now: u64) -> u64 {
        self.expired_and_used(usage, now).1
    }

    #[inline(always)]
    fn wait_for(&self, usage: &Usage, now: u64, units: u64) -> u64 {
        let slices = &usage.slices.0;
        let room = self.count - units;
        // The last slice that must expire is looked for from whichever end is nearer.
        let mut last_to_go = 0;
        if room < usage.total - room {
            let mut kept = 0;
            last_to_go = slices.len();
            while kept <= room {
                last_to_go -= 1;
                kept += slices[last_to_go].units;
            }
        } else {
            let mut kept = usage.total - slices[0].units;
            while kept > room {
                last_to_go += 1;
                kept -= slices[last_to_go].units;
            }
        }
        slices[last_to_go].time + self.period - now
    }

    fn charge(&self, usage: &mut Usage, now: u64, Step { cost, delay, .. }: Step) {
        let units = cost.min(MAX_USED - self.used(usage, now));
        if units > 0 {
            self.trim(usage, now);
            usage.total += units;
            usage.slices.add(now + u64::from(delay), units, self.grain);
        }
    }

    /// The same as the general steps, for one more charge in the newest slice.
    #[inline(always)]
    fn quick_check(&self, usage: &mut Usage, now: u64, cost: u64) -> Option<(u64, u64)> {
        let remaining = self.count.checked_sub(usage.total)?.checked_sub(cost)?;
        let slices = &mut usage.slices.0[..];
        let has_expired_slice = slices.first()?.time + self.period <= now;
        let newest = slices.last_mut()?;
        let is_in_newest = (now - now % self.grain..=now).contains(&newest.time);
        if has_expired_slice || !is_in_newest || usage.written_at > now {
            return None;
        }
        newest.time = now;
        newest.units += cost;
        usage.total += cost;
        usage.written_at = now;
        Some((remaining, self.period))
    }

    fn refund(&self, usage: &mut Usage, now: u64, step: Step) {
        self.trim(usage, now);
        usage.total -= match step.charged_at {
            Some(at) => usage.slices.take(at, step.cost, self.grain),
            None => usage.slices.take_newest(now, step.cost, self.grain),
        };
    }

    #[cfg(feature = "redis")]
    fn restore(&self, report: &Report, now: u64) -> Usage {
        let slice = |(wait, units): (u64, u64)| super::slices::Slice {
            time: (now + wait).saturating_sub(self.period),
            units,
        };
        Usage {
            written_at: now,
            total: report.decision.used,
            slices: Slices(report.expiries().map(slice).collect()),
        }
    }

    #[inline(always)]
    fn extra_keys(usage: &Usage) -> usize {
        usage.slices.extra_keys()
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for SlidingSlices {
    const KIND: u8 = 10;

    fn arguments(&self, step: Step, _about: u64) -> super::meter::Arguments {
        super::meter::padded([
            step.cost,
            super::meter::charged_at_argument(step),
            self.count,
            self.period,
            self.grain,
            step.delay.into(),
        ])
    }
}
