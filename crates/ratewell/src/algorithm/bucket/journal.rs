//! The recent charges of a bucket that has reservations or booked turns.

use crate::algorithm::slices::Slices;

/// A level, in a form that does not change as it drains. A higher level sorts later.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    /// The time at which only `rest` drops of the level are left.
    pub(crate) drained_at: u64,
    pub(crate) rest: u64,
}

impl Mark {
    pub(super) fn empty_at(drained_at: u64) -> Self {
        Self {
            drained_at,
            rest: 0,
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Journal {
    /// The marks hold only for a limit that drains this fast.
    pub(super) drain: u64,
    /// The charges from before this time are in `base`, and the others in `slices`.
    pub(super) since: u64,
    pub(super) base: Mark,
    /// The level when the journal was last used.
    pub(super) seen: Mark,
    pub(super) slices: Slices,
}
