//! Descriptors that carry their own `hits_addend`. As in envoyproxy/ratelimit, the cost is always
//! charged, and the descriptor is denied if that leaves its usage over the limit.
//!
//! Token budgets depend on this. Envoy asks at a cost of 0, and charges after the response in a
//! call that looks like any other. If that call could be denied and cost nothing, a budget would
//! never run out.

use ratewell::Mode;
use ratewell::{Decision, Decisions, Error, FailurePolicy, Item, Operation, Store};
use ratewell_rules::check::Check;

/// As in envoyproxy/ratelimit, every quota that has room is charged, and not only the first.
pub(super) fn item<'a>(check: &'a Check) -> Item<'a> {
    check.item().always_charged()
}

/// Decides a request in which some checks have an explicit cost. The other checks are charged only
/// if the request is allowed.
pub(super) async fn decide(
    store: &Store,
    checks: &[Check<'_>],
    is_explicit: &[bool],
) -> Result<Decisions, Error> {
    let (explicit, plain): (Vec<usize>, Vec<usize>) =
        (0..checks.len()).partition(|at| is_explicit[*at]);
    let pick = |places: &[usize]| {
        places
            .iter()
            .map(|at| checks[*at].clone())
            .collect::<Vec<_>>()
    };

    let explicit_checks = pick(&explicit);
    let explicit_results = charge(store, &explicit_checks).await?;
    let mut placed: Vec<_> = explicit
        .into_iter()
        .zip(explicit_results.iter().copied())
        .collect();
    if !plain.is_empty() {
        let results = check_plain(
            store,
            pick(&plain),
            explicit_checks.iter().zip(&explicit_results),
        )
        .await?;
        placed.extend(plain.into_iter().zip(results.results().iter().copied()));
    }
    placed.sort_by_key(|(at, _)| *at);
    let decided = placed
        .into_iter()
        .map(|(at, result)| (checks[at].item(), result));
    Ok(Decisions::combine(decided).expect("at least one check has an explicit cost"))
}

/// Records each cost. For a check that is then over its limit, a peek gives the denial and its
/// wait.
async fn charge(store: &Store, checks: &[Check<'_>]) -> Result<Vec<Decision>, Error> {
    let mut results = store
        .apply(Operation::Record, checks.iter().map(item))
        .await?
        .results()
        .to_vec();
    let fails_closed = store.failure_policy() == Some(FailurePolicy::Deny);
    let is_over = |result: &Decision| {
        result.used() > result.limit()
            || result.limit() == 0
            || fails_closed && result.is_degraded()
    };
    let over: Vec<_> = (0..checks.len())
        .filter(|at| is_over(&results[*at]))
        .collect();
    if !over.is_empty() {
        let items = over
            .iter()
            .map(|at| &checks[*at])
            .map(|check| check.item().cost(check.cost.max(1)));
        for (at, denial) in over
            .iter()
            .zip(store.apply(Operation::Peek, items).await?.results())
        {
            results[*at] = *denial;
        }
    }
    Ok(results)
}

async fn check_plain<'c>(
    store: &Store,
    mut plain: Vec<Check<'_>>,
    explicit: impl Iterator<Item = (&'c Check<'c>, &'c Decision)> + Clone,
) -> Result<Decisions, Error> {
    let any_explicit = |mode, is_allowed| {
        explicit
            .clone()
            .any(|(check, result)| check.mode == mode && result.is_allowed() == is_allowed)
    };
    let is_quota_met = any_explicit(Mode::AnyOf, true);
    let is_quota_spent = !is_quota_met
        && any_explicit(Mode::AnyOf, false)
        && plain.iter().all(|check| check.mode != Mode::AnyOf);
    if is_quota_met {
        waive_quotas(&mut plain);
    }
    let is_denied = is_quota_spent || any_explicit(Mode::Enforced, false);
    store
        .apply(
            if is_denied {
                Operation::Peek
            } else {
                Operation::Check
            },
            plain.iter().map(item),
        )
        .await
}

/// One quota that has room is enough, so once there is one, the others cannot deny.
pub(super) fn waive_quotas(checks: &mut [Check]) {
    for check in checks.iter_mut().filter(|check| check.mode == Mode::AnyOf) {
        check.mode = Mode::Shadow;
    }
}
