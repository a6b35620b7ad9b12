//! A limit with a lock-out has two states for each key, its usage and its offences. This is how one
//! step uses both.

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::Step;
use crate::decision::{Decision, Effect, NEVER, Reason};
use crate::operation::Operation;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Usage,
    Offences,
}

/// Applies a step through `apply`, which acts on one of the two states. The caller makes the whole
/// of it atomic.
#[inline(always)]
pub(crate) fn apply(step: Step, mut apply: impl FnMut(Part, Step) -> Decision) -> Decision {
    let locked_for = apply(Part::Offences, Step::new(on_offences(step.operation), 1)).reset_after;
    let usage = apply(
        Part::Usage,
        Step {
            operation: on_usage(step.operation, locked_for),
            ..step
        },
    );
    if locked_for > 0 {
        return locked_out(usage, step.operation, locked_for);
    }
    if !is_offence(step, &usage) {
        return usage;
    }
    let locked_for = apply(Part::Offences, Step::new(Operation::Record, 1)).reset_after;
    Decision {
        effect: Effect::Offence,
        ..locked_out(usage, step.operation, locked_for)
    }
}

/// What an operation first does to the offences.
#[inline(always)]
pub(crate) fn on_offences(operation: Operation) -> Operation {
    if operation == Operation::Reset {
        operation
    } else {
        Operation::Peek
    }
}

/// During a lock-out a check charges nothing, though its answer still needs the limit's own wait.
#[inline(always)]
pub(crate) fn on_usage(operation: Operation, locked_for: u64) -> Operation {
    if locked_for > 0 && operation == Operation::Check {
        Operation::Peek
    } else {
        operation
    }
}

/// A cost that could never fit is no offence: it is the programmer's mistake, not the client's.
#[inline(always)]
pub(crate) fn is_offence(step: Step, usage: &Decision) -> bool {
    step.offends && !usage.allowed && usage.retry_after != NEVER
}

/// The answer for a key that is locked out, from that of its usage alone.
pub(crate) fn locked_out(usage: Decision, operation: Operation, locked_for: u64) -> Decision {
    let allowed = !operation.can_be_denied();
    Decision {
        allowed,
        reason: Reason::Lockout,
        remaining: 0,
        retry_after: if allowed {
            0
        } else {
            usage.retry_after.max(locked_for)
        },
        reset_after: usage.reset_after.max(locked_for),
        locked_for,
        ..usage
    }
}

#[cfg(feature = "redis")]
impl Report {
    /// What the report says of one of the two states. Usage that runs out before the lock-out does
    /// counts as none.
    pub(crate) fn of(&self, part: Part) -> Self {
        let Decision {
            limit,
            used,
            reset_after,
            locked_for,
            at,
            credits,
            ..
        } = self.decision;
        let decision = match part {
            Part::Usage if locked_for == 0 => self.decision,
            Part::Usage if reset_after == locked_for => Decision {
                credits,
                remaining: limit + credits,
                ..Decision::unused(limit, at)
            },
            Part::Usage => Decision {
                remaining: limit.saturating_sub(used) + credits,
                ..self.decision
            },
            Part::Offences => Decision {
                reset_after: locked_for,
                ..self.decision
            },
        };
        Self {
            decision,
            cost: self.cost,
        }
    }
}
