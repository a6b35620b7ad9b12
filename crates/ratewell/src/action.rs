//! Everything that a request can ask of a store.

use std::time::Duration;

use crate::operation::Operation;

/// What [`Store::run`](crate::Store::run) does with a request's items.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Charges all of the items or none.
    Check {
        /// How long to wait for room. With `None` it answers at once.
        wait: Option<Duration>,
    },
    /// A check whose costs are estimates until it is settled. Until then it also holds a slot of
    /// each concurrent limit.
    Reserve {
        /// When the slots are freed if it is not settled: 100 ms to 24 h.
        ttl: Duration,
        /// How long to wait for room. The `ttl` counts from the end of that wait.
        wait: Option<Duration>,
    },
    /// For middleware: a reserve if any of the limits is concurrent, and otherwise a plain check.
    Admit {
        /// When the slots are freed if they are not settled: 100 ms to 24 h.
        ttl: Duration,
    },
    /// Holds back the items' waiters, in every process, for up to 24 hours.
    Pause(Duration),
    /// As [`Operation::Peek`].
    Peek,
    /// As [`Operation::Record`].
    Record,
    /// As [`Operation::Refund`].
    Refund,
    /// As [`Operation::Reset`].
    Reset,
}

impl Action {
    /// A check that does not wait.
    pub const CHECK: Self = Self::Check { wait: None };

    /// Whether the action asks to go ahead, and so charges if it is allowed.
    pub fn admits(self) -> bool {
        self.operation() == Operation::Check
    }

    /// How long it may wait for room.
    pub fn wait(self) -> Option<Duration> {
        match self {
            Self::Check { wait } | Self::Reserve { wait, .. } => wait,
            _ => None,
        }
    }

    /// What it does to each key.
    pub(crate) fn operation(self) -> Operation {
        match self {
            Self::Check { .. } | Self::Reserve { .. } | Self::Admit { .. } => Operation::Check,
            Self::Peek => Operation::Peek,
            Self::Record | Self::Pause(_) => Operation::Record,
            Self::Refund => Operation::Refund,
            Self::Reset => Operation::Reset,
        }
    }
}

impl From<Operation> for Action {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Check => Self::CHECK,
            Operation::Peek => Self::Peek,
            Operation::Record => Self::Record,
            Operation::Refund => Self::Refund,
            Operation::Reset => Self::Reset,
        }
    }
}
