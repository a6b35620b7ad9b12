//! Which key to forget when a table is full. A forgotten key starts afresh, so a caller must not be
//! able to choose it.

use smallvec::SmallVec;

use crate::decision::Decision;

/// An eviction picks among the first few keys that it meets, and looks further only if none of them
/// has room.
const FIRST_SAMPLE: usize = 8;
const WHOLE_SAMPLE: usize = 128;

/// How much forgetting a key would give away: 0 while it has room, 1 once it has none, and one more
/// for each denial.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pressure(u8);

impl Pressure {
    #[inline(always)]
    pub(crate) fn after(self, decision: &Decision) -> Self {
        if !decision.allowed {
            Self(self.0.max(1).saturating_add(1))
        } else if decision.remaining == 0 {
            Self(self.0.max(1))
        } else {
            Self(0)
        }
    }

    fn has_room(self) -> bool {
        self.0 == 0
    }
}

/// A key that still has usage. The one that sorts lowest is evicted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InUse {
    pub(crate) pressure: Pressure,
    /// When it was last charged.
    pub(crate) stamp: u64,
}

/// Chooses a position in a table that is not empty. `look` gives `None` for a key whose usage has
/// run out.
pub(crate) fn choose(
    len: usize,
    cursor: &mut usize,
    look: impl Fn(usize) -> Option<InUse>,
) -> usize {
    // Neighbours are of about one age, so the sample strides over the whole table.
    let stride = (len / WHOLE_SAMPLE).max(1);
    let start = *cursor;
    *cursor = (start + FIRST_SAMPLE * stride + 1) % len;
    let mut sample = SmallVec::<[(InUse, usize); FIRST_SAMPLE]>::new();
    for nth in 0..len.min(WHOLE_SAMPLE) {
        if nth == FIRST_SAMPLE && sample.iter().any(|(key, _)| key.pressure.has_room()) {
            break;
        }
        let at = (start + nth * stride) % len;
        match look(at) {
            Some(key) => sample.push((key, at)),
            None => return at,
        }
    }
    // Of the keys with no room, only the newest quarter can go. A flood of invented keys then
    // displaces itself, and never a caller that was blocked before it began.
    sample.sort_unstable_by_key(|(key, _)| key.stamp);
    let first_new = sample[sample.len() * 3 / 4].0.stamp;
    let candidates = sample
        .iter()
        .filter(|(key, _)| key.pressure.has_room() || key.stamp >= first_new);
    candidates.min().map_or(start % len, |(_, at)| *at)
}
