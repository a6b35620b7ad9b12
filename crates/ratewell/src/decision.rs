//! The answers: one limit's, and those of several limits asked at once.

use std::fmt;
use std::time::{Duration, SystemTime};

use smallvec::SmallVec;

use crate::clock::{MAX_TIME, capped_micros, system_time, unix_micros};

/// The wait of a request that can never be allowed. It sorts after every real wait.
pub(crate) const NEVER: u64 = u64::MAX;

/// Why a request was denied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The limit has no room for the cost.
    Limit,
    /// Every slot of a [concurrent limit](crate::Limit::concurrent) is taken.
    Concurrent,
    /// The key is [locked out](crate::LimitBuilder::lockout), by this denial or by an earlier one.
    Lockout,
    /// The store could not answer, and the failure policy is to deny.
    Store,
    /// An operator has blocked the key. Only the rules of a rules file give this.
    Blocked,
}

impl Reason {
    /// Every reason.
    pub const ALL: &[Self] = &[
        Self::Limit,
        Self::Concurrent,
        Self::Lockout,
        Self::Store,
        Self::Blocked,
    ];

    /// The name used in the HTTP API and in metrics, such as `lockout`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Limit => "limit",
            Self::Concurrent => "concurrent",
            Self::Lockout => "lockout",
            Self::Store => "store",
            Self::Blocked => "blocked",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What an operation did, beyond what its figures show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    /// This very denial began a lock-out.
    Offence,
    /// A settlement or a renewal found what its reservation holds.
    HoldFound,
}

/// Whether a request may go ahead, and what is left.
///
/// ```
/// use ratewell::{Limiter, ManualClock, MemoryStore};
/// use std::time::Duration;
///
/// let store = MemoryStore::builder().clock(ManualClock::new()).build()?;
/// let limiter = Limiter::with_store(store, "1/min".parse()?);
/// assert!(limiter.check("alice").is_allowed());
///
/// let denial = limiter.check("alice");
/// assert_eq!((denial.is_allowed(), denial.remaining()), (false, 0));
/// assert_eq!(denial.retry_after(), Some(Duration::from_secs(60)));
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decision {
    pub(crate) allowed: bool,
    pub(crate) degraded: bool,
    /// While `allowed` is true, this says only whether the limit is a concurrent one.
    pub(crate) reason: Reason,
    pub(crate) effect: Effect,
    /// Only a calendar quota has overage and credits.
    pub(crate) is_of_quota: bool,
    pub(crate) overage: u64,
    pub(crate) credits: u64,
    pub(crate) limit: u64,
    pub(crate) used: u64,
    pub(crate) remaining: u64,
    /// On an allowed decision it is 0, or the wait for a booked turn, which no caller sees.
    pub(crate) retry_after: u64,
    pub(crate) reset_after: u64,
    /// What is left of a lock-out. The waits above include it.
    pub(crate) locked_for: u64,
    pub(crate) at: u64,
}

impl Decision {
    /// The answer for a key that has no usage and is not charged.
    pub(crate) fn unused(limit: u64, at: u64) -> Self {
        Self {
            allowed: true,
            degraded: false,
            reason: Reason::Limit,
            effect: Effect::None,
            is_of_quota: false,
            overage: 0,
            credits: 0,
            limit,
            used: 0,
            remaining: limit,
            retry_after: 0,
            reset_after: 0,
            locked_for: 0,
            at,
        }
    }

    /// The denial of a cost that can never fit.
    pub(crate) fn never(limit: u64, at: u64) -> Self {
        Self {
            allowed: false,
            retry_after: NEVER,
            ..Self::unused(limit, at)
        }
    }

    /// Whether the request may go ahead. Always true for `record`, `refund` and `reset`.
    #[must_use]
    pub fn is_allowed(&self) -> bool {
        self.allowed
    }

    /// Why the request was denied, or `None` if it was allowed.
    pub fn reason(&self) -> Option<Reason> {
        (!self.allowed).then_some(self.reason)
    }

    /// Whether a failure policy answered, because the store could not.
    pub fn is_degraded(&self) -> bool {
        self.degraded
    }

    /// The limit's [capacity](crate::Limit::capacity).
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The units in use after this operation, rounded up. After a `record`, or a move to a lower
    /// limit, it can be above the [limit](Self::limit).
    pub fn used(&self) -> u64 {
        self.used
    }

    /// For a calendar quota: the units of this window that went beyond the quota and the credits.
    /// They are among those [used](Self::used).
    pub fn overage(&self) -> Option<u64> {
        self.is_of_quota.then_some(self.overage)
    }

    /// For a calendar quota: the balance of [credits](crate::Store::grant).
    pub fn credits(&self) -> Option<u64> {
        self.is_of_quota.then_some(self.credits)
    }

    /// The whole units that are available after this operation, with a quota's credits and without
    /// its overage. During a lock-out there are none.
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// The shortest wait after which the same request is allowed, if nothing else is charged
    /// meanwhile. Zero when allowed. `None` means never: the cost is above the limit.
    ///
    /// For a concurrent limit it is only a hint: one second, or less if a slot expires sooner.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_after != NEVER).then(|| Duration::from_micros(self.retry_after))
    }

    /// The shortest wait after which the whole limit is available again.
    pub fn reset_after(&self) -> Duration {
        Duration::from_micros(self.reset_after)
    }

    /// The store's time of the decision. Pass it to `refund` to give back this very charge.
    pub fn at(&self) -> SystemTime {
        system_time(self.at)
    }

    /// Whether this very denial began a lock-out.
    pub fn began_lockout(&self) -> bool {
        self.effect == Effect::Offence
    }

    /// The figures of a key with no usage under a limit of this size, for an answer that asks no
    /// store.
    pub fn with_no_usage(limit: u64, at: SystemTime) -> Self {
        Self::unused(limit, unix_micros(at))
    }

    /// The same figures under an operator's block, which ends after `lasts`, or never if that is
    /// `None`.
    #[must_use]
    pub fn blocked(self, lasts: Option<Duration>) -> Self {
        let lasts = lasts.map(capped_micros);
        let retry_after = self.retry_after.max(lasts.unwrap_or(NEVER));
        let reset_after = self.reset_after.max(lasts.unwrap_or(0));
        Self {
            allowed: false,
            reason: Reason::Blocked,
            remaining: 0,
            retry_after,
            reset_after,
            ..self
        }
    }

    /// The same denial with other waits, for a caller who knows that the limit is about to change.
    /// A `wait` of [`Duration::MAX`] means that none will do. The reset is never before the retry.
    #[must_use]
    pub fn with_waits(self, wait: Duration, reset_after: Duration) -> Self {
        if wait == Duration::MAX {
            return Self {
                retry_after: NEVER,
                ..self
            };
        }
        let retry_after = capped_micros(wait);
        Self {
            retry_after,
            reset_after: capped_micros(reset_after).max(retry_after),
            ..self
        }
    }

    /// The decision as plain numbers, to carry it into another language. In order, they are the
    /// place of its reason in [`Reason::ALL`] or -1, 1 if it is degraded, the limit, used,
    /// remaining, the retry wait or -1 for never, the reset wait, the Unix time, the overage,
    /// and the credits or -1 if it is not of a quota. Times are microseconds.
    #[inline]
    pub fn to_numbers(&self) -> [i64; 10] {
        [
            self.reason().map_or(-1, |reason| reason as i64),
            self.degraded.into(),
            self.limit as i64,
            self.used as i64,
            self.remaining as i64,
            if self.retry_after == NEVER {
                -1
            } else {
                self.retry_after as i64
            },
            self.reset_after as i64,
            self.at as i64,
            self.overage as i64,
            self.credits().map_or(-1, |credits| credits as i64),
        ]
    }

    /// Reads what [`to_numbers`](Self::to_numbers) gave.
    pub fn from_numbers(numbers: [i64; 10]) -> Self {
        let [
            reason,
            degraded,
            limit,
            used,
            remaining,
            retry_after,
            reset_after,
            at,
            overage,
            credits,
        ] = numbers.map(|number| u64::try_from(number).ok());
        let reason = reason.and_then(|place| Reason::ALL.get(place as usize).copied());
        Self {
            allowed: reason.is_none(),
            reason: reason.unwrap_or(Reason::Limit),
            degraded: degraded == Some(1),
            is_of_quota: credits.is_some(),
            overage: overage.unwrap_or(0),
            credits: credits.unwrap_or(0),
            used: used.unwrap_or(0),
            remaining: remaining.unwrap_or(0),
            retry_after: retry_after.unwrap_or(NEVER),
            reset_after: reset_after.unwrap_or(0),
            ..Self::unused(limit.unwrap_or(0), at.unwrap_or(0).min(MAX_TIME))
        }
    }
}

pub(crate) type Results = SmallVec<[Decision; 1]>;

/// The answer to several [`Item`](crate::Item)s asked at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decisions {
    pub(crate) summary: Decision,
    pub(crate) results: Results,
}

impl Decisions {
    /// Whether the request as a whole may go ahead.
    #[must_use]
    pub fn is_allowed(&self) -> bool {
        self.summary.allowed
    }

    /// The decision to show the caller: the denying limit with the longest wait or, if the request
    /// is allowed, the limit with the least remaining. Concurrent limits that allow it, and shadow
    /// items, lend their figures only when there is no other item.
    pub fn summary(&self) -> Decision {
        self.summary
    }

    /// Each item's own result, in the order given. An item that fits shows as allowed even when
    /// another denied the request; it was not charged then.
    pub fn results(&self) -> &[Decision] {
        &self.results
    }
}
