//! The five things that can be done to a key.

/// What to do with the items given to [`Store::apply`](crate::Store::apply).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "redis", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Operation {
    /// Charge if allowed. A denial costs nothing.
    Check,
    /// Say whether a check would be allowed, and change nothing.
    Peek,
    /// Charge even past the limit, for a cost known only afterwards. The debt delays later
    /// requests.
    Record,
    /// Give usage back, never below zero.
    Refund,
    /// Forget the key.
    Reset,
}

impl Operation {
    /// Whether it asks for room, and so can be denied.
    pub(crate) fn can_be_denied(self) -> bool {
        matches!(self, Self::Check | Self::Peek)
    }
}
