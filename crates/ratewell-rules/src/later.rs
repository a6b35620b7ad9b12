//! The wait of a denial that outlasts a temporary override. The store knows only the limits that a
//! key has now, but the retry will be decided under those that it has then.

use std::sync::Arc;
use std::time::Duration;

use ratewell::{Decision, Decisions, Mode};

use crate::check::{Check, wait};

/// The time until the first of the request's overrides ends, if a wait lasts that long.
pub(crate) fn change_within(checks: &[Check], wait: Duration) -> Option<Duration> {
    let changes = checks.iter().filter_map(|check| check.later.as_ref());
    let first = changes.map(|later| later.starts_in).min()?;
    (first <= wait).then_some(first)
}

/// The checks as they will be after the next change, which is `change` away.
pub(crate) fn after<'a>(checks: &[Check<'a>], change: Duration) -> Vec<Check<'a>> {
    let later_of = |check: &Check<'a>| check.later.as_ref().map(Arc::as_ptr);
    checks
        .chunk_by(|one, next| later_of(one) == later_of(next))
        .flat_map(|own| match &own[0].later {
            Some(later) if later.starts_in == change => &later.checks,
            _ => own,
        })
        .cloned()
        .collect()
}

/// The denial with another wait on each result whose own wait reaches past the first change.
/// `at_retry` has the checks that will decide the retry.
pub(crate) fn with_wait(
    checks: &[Check],
    at_retry: &[Check],
    denial: &Decisions,
    true_wait: Duration,
) -> Option<Decisions> {
    let corrected = |(check, result): (&Check, &Decision)| {
        let denies = check.mode != Mode::Shadow && !result.is_allowed();
        if !denies || change_within(checks, wait(result)).is_none() {
            return *result;
        }
        // A client must not wait for the reset of a limit that is gone by its retry.
        let stays = at_retry
            .iter()
            .any(|later| later.limit == check.limit && later.key == check.key);
        let reset_after = if stays {
            result.reset_after()
        } else {
            true_wait
        };
        result.with_waits(true_wait, reset_after)
    };
    let results = checks.iter().zip(denial.results()).map(corrected);
    Decisions::combine(checks.iter().map(Check::item).zip(results))
}
