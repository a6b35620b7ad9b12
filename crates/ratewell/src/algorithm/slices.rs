//! Charges, summed by slices of time. A sliding window counts with them, and a bucket's journal
//! replays them. The Lua twin is `lua/slices.lua`.

use smallvec::SmallVec;

/// This many slices count as one more key against a memory store's cap.
const SLICES_PER_KEY: usize = 8;

/// The charges of one slice of time.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slice {
    /// The time of its last charge. That is in the future for a booked turn or a lease.
    pub(super) time: u64,
    pub(super) units: u64,
}

/// Oldest first, and none is empty. Slices start at multiples of a `grain`.
#[derive(Debug, Clone, Default)]
pub(super) struct Slices(pub(super) SmallVec<[Slice; 1]>);

impl Slices {
    /// Where the slice that has this time is, or else where it belongs.
    fn find(&self, time: u64, grain: u64) -> Result<usize, usize> {
        let start = time - time % grain;
        let at = self.0.partition_point(|slice| slice.time < start);
        match self.0.get(at) {
            Some(slice) if slice.time < start + grain => Ok(at),
            _ => Err(at),
        }
    }

    pub(super) fn add(&mut self, time: u64, units: u64, grain: u64) {
        match self.find(time, grain) {
            Ok(at) => {
                let slice = &mut self.0[at];
                slice.time = slice.time.max(time);
                slice.units += units;
            }
            Err(at) => self.0.insert(at, Slice { time, units }),
        }
    }

    /// Takes up to `units` from the charge that was made at `time`, and says how many it took.
    pub(super) fn take(&mut self, time: u64, units: u64, grain: u64) -> u64 {
        match self.find(time, grain) {
            Ok(at) if self.0[at].time >= time => self.take_from(at, units),
            _ => 0,
        }
    }

    /// Takes up to `units` from the newest charges, and says how many it took. Later slices than
    /// the present one hold booked turns, which stay.
    pub(super) fn take_newest(&mut self, now: u64, units: u64, grain: u64) -> u64 {
        let mut end = self.find(now, grain).map_or_else(|at| at, |at| at + 1);
        let mut taken = 0;
        while end > 0 && taken < units {
            end -= 1;
            taken += self.take_from(end, units - taken);
        }
        taken
    }

    fn take_from(&mut self, at: usize, units: u64) -> u64 {
        let held = self.0[at].units;
        if units < held {
            self.0[at].units -= units;
            return units;
        }
        self.0.remove(at);
        held
    }

    /// Removes the oldest `count` slices.
    pub(super) fn forget(&mut self, count: usize) {
        self.0.drain(..count);
        if self.0.capacity() > 4 * self.0.len().max(4) {
            self.0.shrink_to_fit();
        }
    }

    #[inline(always)]
    pub(super) fn newest_time(&self) -> Option<u64> {
        self.0.last().map(|slice| slice.time)
    }

    #[inline(always)]
    pub(super) fn extra_keys(&self) -> usize {
        self.0.len() / SLICES_PER_KEY
    }
}
