//! What a reservation or a waiter does to a key, on top of the plain operation.

/// The name of a hold, which is the mark that a reservation leaves on one limit. Nobody can guess
/// it.
pub(crate) type HoldId = [u8; 16];

/// A hold operation, which `store/holds.rs` carries out. Times are microseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "redis", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum HoldOp {
    None,
    /// Goes with a check, and places a hold if that is allowed.
    Reserve {
        hold: HoldId,
        ttl: u64,
    },
    /// Settles a hold. Like `Renew` and `Unbook`, it goes with a refund. The item's cost is the
    /// estimate.
    Settle {
        hold: HoldId,
        actual: u64,
    },
    Renew {
        hold: HoldId,
        ttl: u64,
    },
    /// Gives back the turn that a waiter booked for this Unix time.
    Unbook {
        turn: u64,
    },
}

impl HoldOp {
    /// The settlement at no cost that undoes a reserve.
    pub(crate) fn cancellation(&self) -> Option<Self> {
        self.hold().map(|&hold| Self::Settle { hold, actual: 0 })
    }

    pub(crate) fn hold(&self) -> Option<&HoldId> {
        match self {
            Self::Reserve { hold, .. } | Self::Settle { hold, .. } | Self::Renew { hold, .. } => {
                Some(hold)
            }
            Self::None | Self::Unbook { .. } => None,
        }
    }
}
