//! What every algorithm provides, and the one way in which an operation uses it.
//! `store/memory/mod.rs` says what `inline(always)` gains.

use crate::clock::{SECOND, Time};
use crate::decision::{Decision, NEVER};
use crate::operation::Operation;

/// Where the count of a window saturates.
pub(crate) const MAX_USED: u64 = 1_000_000_000_000_000;

/// Longer than any window or lock-out. A stored length above it is unreadable.
pub(crate) const MAX_LENGTH: u64 = 40_000_000 * SECOND;

/// One operation on one key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Step {
    pub(crate) operation: Operation,
    pub(crate) cost: u64,
    pub(crate) charged_at: Option<u64>,
    /// The most entries of a charge log that a refund may rewrite.
    pub(crate) max_rewrites: u32,
    /// A denial starts a lock-out, if the limit has any.
    pub(crate) offends: bool,
    /// Sliding slices stamp the charge this far in the future, for a booked turn or a lease.
    pub(crate) delay: u32,
    /// The step only shows where a calendar quota's window would end, and leaves it where it is.
    pub(crate) is_read_only: bool,
    /// The step corrects a reservation's estimate, and so leaves a bucket at the rate that it has.
    pub(crate) is_correction: bool,
}

/// The most log entries that a request's refunds may rewrite in all. Redis rewrites that many
/// entries in under 2 ms.
pub(crate) const MAX_REWRITES: u32 = 1_024;

impl Step {
    #[inline(always)]
    pub(crate) fn new(operation: Operation, cost: u64) -> Self {
        Self {
            operation,
            cost,
            charged_at: None,
            max_rewrites: MAX_REWRITES,
            offends: operation == Operation::Check,
            delay: 0,
            is_read_only: operation == Operation::Peek,
            is_correction: false,
        }
    }
}

/// What another store said of a key.
#[cfg(feature = "redis")]
#[derive(Clone, Copy)]
pub(crate) struct Report {
    pub(crate) decision: Decision,
    /// The cost that was asked for.
    pub(crate) cost: u64,
}

#[cfg(feature = "redis")]
impl Report {
    /// The latest that a sliding window's usage can expire: each wait, with the units that go then.
    /// A denial tells when its cost will fit, and the rest may be as new as the newest charge.
    pub(super) fn expiries(&self) -> impl Iterator<Item = (u64, u64)> {
        let Decision {
            allowed,
            limit,
            used,
            retry_after,
            reset_after,
            ..
        } = self.decision;
        let lacking = (used + self.cost).saturating_sub(limit);
        let goes_early = !allowed && retry_after < reset_after && lacking < used;
        let early = if goes_early { lacking } else { 0 };
        [(retry_after, early), (reset_after, used - early)]
            .into_iter()
            .filter(|(_, units)| *units > 0)
    }
}

/// An algorithm with its parameters. Apart from `is_clear`, methods get a state that is open or not
/// yet clear, and a `now` that is not before its stamp.
pub(crate) trait Meter: Clone {
    type State;

    fn capacity(&self) -> u64;

    /// Stored times may move back only by multiples of this, to stay aligned.
    fn grain(&self) -> u64;

    /// The state of a key with no usage.
    fn open(&self, now: u64) -> Self::State;

    /// Whether the state equals a fresh key's. All limits with the same identity must agree on
    /// this.
    fn is_clear(&self, state: &Self::State, now: u64) -> bool;

    /// The newest time that the state holds.
    fn stamp(state: &Self::State) -> u64;

    fn shift_back(state: &mut Self::State, by: u64);

    /// The whole units that could be charged now.
    #[inline(always)]
    fn available(&self, state: &Self::State, now: u64) -> u64 {
        self.capacity().saturating_sub(self.used(state, now))
    }

    /// The units in use, rounded up. They can be above the capacity.
    fn used(&self, state: &Self::State, now: u64) -> u64;

    /// The shortest wait until `units` are available. `units` must be within the capacity, and not
    /// available now.
    fn wait_for(&self, state: &Self::State, now: u64, units: u64) -> u64;

    fn charge(&self, state: &mut Self::State, now: u64, step: Step);

    /// A short cut for a check with a cost: if it is plainly allowed, charges it and gives what
    /// remains and the wait until reset. Otherwise it changes nothing. It takes any state.
    #[inline(always)]
    fn quick_check(&self, _state: &mut Self::State, _clock: u64, _cost: u64) -> Option<(u64, u64)> {
        None
    }

    fn refund(&self, state: &mut Self::State, now: u64, step: Step);

    /// A state that explains a report which was made at `now`. Where several do, it is the
    /// strictest.
    #[cfg(feature = "redis")]
    fn restore(&self, report: &Report, now: u64) -> Self::State;

    /// How many keys' worth of memory the state takes, beyond its own key's.
    #[inline(always)]
    fn extra_keys(_state: &Self::State) -> usize {
        0
    }

    /// The clock that the meter counts by. Only a limit that is aligned to the clock or the
    /// calendar follows a step of the system's clock.
    #[inline(always)]
    fn time(&self, now: Time) -> u64 {
        now.steady
    }

    /// [`apply`](Self::apply) in this process, where callers' times are Unix time and the state's
    /// may not be.
    #[inline(always)]
    fn apply_here(&self, state: &mut Self::State, now: Time, step: Step) -> Decision {
        let own = self.time(now);
        let lead = now.unix.wrapping_sub(own) as i64;
        let charged_at = step.charged_at.map(|at| at.saturating_add_signed(-lead));
        let decision = self.apply(state, own, Step { charged_at, ..step });
        Decision {
            at: decision.at.wrapping_add_signed(lead),
            ..decision
        }
    }

    /// A limit of 0 denies every cost, and neither reads nor writes state. It can still forget a
    /// key.
    #[inline(always)]
    fn is_closed_to(&self, step: Step) -> bool {
        self.capacity() == 0 && step.operation != Operation::Reset
    }

    /// Applies a step at the store's time `clock`. The store may drop the state afterwards if it is
    /// clear.
    #[inline(always)]
    fn apply(&self, state: &mut Self::State, clock: u64, step: Step) -> Decision {
        self.decide(state, clock, step)
    }

    /// The part of [`apply`](Self::apply) that is the same for every algorithm.
    #[inline(always)]
    fn decide(&self, state: &mut Self::State, clock: u64, step: Step) -> Decision {
        let limit = self.capacity();
        let Step {
            operation, cost, ..
        } = step;
        if operation == Operation::Check
            && cost > 0
            && step.delay == 0
            && let Some((remaining, reset_after)) = self.quick_check(state, clock, cost)
        {
            return Decision {
                used: limit - remaining,
                remaining,
                reset_after,
                ..Decision::unused(limit, clock)
            };
        }
        if self.is_closed_to(step) {
            return closed(clock, step);
        }
        if operation == Operation::Reset || self.is_clear(state, clock) {
            *state = self.open(clock);
        }
        let now = if Self::stamp(state) > clock {
            self.after_clock_step(state, clock)
        } else {
            clock
        };

        let mut remaining = self.available(state, now);
        let allowed = cost <= remaining || !operation.can_be_denied();
        if allowed && cost > 0 {
            match operation {
                Operation::Check | Operation::Record => {
                    self.charge(state, now, step);
                    remaining = remaining.saturating_sub(cost);
                }
                Operation::Refund => {
                    self.refund(state, now, step);
                    remaining = self.available(state, now);
                }
                Operation::Peek | Operation::Reset => {}
            }
        }
        // No time passes for the key until the clock is back at `now`, so an honest wait includes
        // that lag.
        let wait_for = |units| self.wait_for(state, now, units) + (now - clock);
        let retry_after = if allowed {
            0
        } else if cost > limit {
            NEVER
        } else {
            wait_for(cost)
        };
        let reset_after = if remaining == limit {
            0
        } else {
            wait_for(limit)
        };
        let used = if remaining > 0 {
            limit - remaining
        } else {
            self.used(state, now)
        };
        Decision {
            allowed,
            used,
            remaining,
            retry_after,
            reset_after,
            ..Decision::unused(limit, now)
        }
    }

    /// The clock is behind the state. A small step counts as no time passing. A larger one moves
    /// the state back, never past the clock: the key neither gets a free refill nor freezes for
    /// more than one grain.
    #[cold]
    fn after_clock_step(&self, state: &mut Self::State, clock: u64) -> u64 {
        let lag = Self::stamp(state) - clock;
        if lag >= SECOND {
            Self::shift_back(state, lag - lag % self.grain());
        }
        Self::stamp(state)
    }
}

/// The answer of a limit of 0.
pub(crate) fn closed(clock: u64, step: Step) -> Decision {
    if step.cost > 0 && step.operation.can_be_denied() {
        Decision::never(0, clock)
    } else {
        Decision::unused(0, clock)
    }
}

/// How an algorithm and its Lua twin talk.
#[cfg(feature = "redis")]
pub(crate) trait Scripted: Meter {
    /// The algorithm's place in the script's `ALGORITHMS`, from 1.
    const KIND: u8;

    /// The twin's arguments for a step, each below 2^53. `about` is a guess at Redis's time.
    fn arguments(&self, step: Step, about: u64) -> Arguments;
}

#[cfg(feature = "redis")]
pub(crate) type Arguments = [u64; 10];

/// The arguments of an algorithm that takes fewer than there is room for.
#[cfg(feature = "redis")]
pub(crate) fn padded<const N: usize>(numbers: [u64; N]) -> Arguments {
    std::array::from_fn(|at| numbers.get(at).copied().unwrap_or(0))
}

/// An algorithm whose state in Redis is four numbers. `unpack` must reject exactly the states that
/// the Lua twin rejects.
#[cfg(feature = "redis")]
pub(crate) trait Packed: Scripted {
    fn unpack(&self, fields: [u64; 4]) -> Option<Self::State>;
}

/// `charged_at` for Lua, where 0 stands for none.
#[cfg(feature = "redis")]
pub(super) fn charged_at_argument(step: Step) -> u64 {
    step.charged_at.map_or(0, |at| at + 1)
}

/// `a / b` for a quotient that fits 64 bits. The dividend nearly always does too, and then it is
/// one instruction.
#[inline(always)]
pub(super) fn divide(a: u128, b: u64) -> u64 {
    match u64::try_from(a) {
        Ok(a) => a / b,
        Err(_) => (a / u128::from(b)) as u64,
    }
}

#[inline(always)]
pub(super) fn divide_up(a: u128, b: u64) -> u64 {
    divide(a + u128::from(b - 1), b)
}

#[inline(always)]
pub(super) fn product(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}
