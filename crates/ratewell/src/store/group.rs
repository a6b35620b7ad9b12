//! All or none: how several items become steps on single keys, and how their results become one
//! verdict. Every store runs this; `lua/batch/driver.lua` mirrors [`run`].

use std::cmp::Reverse;
use std::time::Duration;

use smallvec::SmallVec;

use crate::algorithm::Step;
use crate::decision::{Decision, Decisions, Reason, Results};
use crate::error::Error;
use crate::item::{AnyItem, Item, MAX_ITEMS, Mode};
use crate::operation::Operation;

pub(crate) type Items<'a> = SmallVec<[Item<'a>; 2]>;

/// Takes the items of a request, reading no further than the most that one may have.
#[inline]
pub(crate) fn collect<'a>(
    operation: Operation,
    items: impl IntoIterator<Item = Item<'a>>,
) -> Result<Items<'a>, Error> {
    let items = collect_any_kind(items)?;
    items
        .iter()
        .try_for_each(|item| item.validate_for(operation))?;
    Ok(items)
}

/// Like `collect`, but also accepts concurrent limits.
#[inline]
pub(crate) fn collect_any_kind<'a>(
    items: impl IntoIterator<Item = Item<'a>>,
) -> Result<Items<'a>, Error> {
    let mut items: Items = items.into_iter().take(MAX_ITEMS + 1).collect();
    if !(1..=MAX_ITEMS).contains(&items.len()) {
        return Err(Error::invalid(format_args!(
            "a request must have 1 to {MAX_ITEMS} checks"
        )));
    }
    items.iter().try_for_each(Item::validate)?;
    if items.len() > 1 {
        let shares = count_log_rewrites(&items);
        for index in 0..items.len() {
            items[index].params.need = need(index, &items);
            items[index].params.max_rewrites /= shares;
        }
    }
    Ok(items)
}

/// How many items share the entries that one request may rewrite in charge logs. It is at least 1.
pub(crate) fn count_log_rewrites(items: &[impl AnyItem]) -> u32 {
    let rewriting = items
        .iter()
        .filter(|item| item.params().rewrites_log(item.limit()))
        .count();
    rewriting.max(1) as u32
}

fn need(index: usize, all: &[Item]) -> u64 {
    let item = &all[index];
    if item.params.cost == 0 {
        return 0;
    }
    let is_rival = |(at, other): &(usize, &Item)| {
        // Of two alternatives, at most one is charged.
        let is_in_its_place = item.params.is_alternative() && other.params.is_alternative();
        other.params.mode <= item.params.mode
            && other.limit.shares_usage_with(item.limit)
            && other.key == item.key
            && (*at == index || !is_in_its_place)
    };
    let rivals = all.iter().enumerate().filter(is_rival);
    rivals.map(|(_, other)| other.params.cost).sum()
}

/// Whether the operation must look at several items before it charges any.
#[inline]
pub(crate) fn needs_two_passes(operation: Operation, items: &[impl AnyItem]) -> bool {
    match operation {
        Operation::Check => items.len() > 1,
        Operation::Record => alternatives(items).nth(1).is_some(),
        _ => false,
    }
}

/// The indexes of the any-of items of which only one is charged.
pub(crate) fn alternatives(items: &[impl AnyItem]) -> impl Iterator<Item = usize> {
    (0..items.len()).filter(|index| items[*index].params().is_alternative())
}

/// Whether an allowed check charges the item with this index.
pub(crate) fn is_charged(items: &[impl AnyItem], results: &[Decision], index: usize) -> bool {
    let first_that_fits = || alternatives(items).find(|at| results[*at].allowed);
    results[index].allowed
        && (!items[index].params().is_alternative() || first_that_fits() == Some(index))
}

/// Finds the alternative that a `record` charges, from their trials. A record denies nothing, so
/// their results are then changed to say so.
pub(crate) fn choose_for_record(items: &[impl AnyItem], results: &mut [Decision]) -> Option<usize> {
    let first_that_fits = alternatives(items).find(|at| results[*at].allowed);
    for at in alternatives(items) {
        results[at].allowed = true;
        results[at].retry_after = 0;
    }
    first_that_fits.or(alternatives(items).next())
}

/// Applies an operation through `step`, which acts on the key of the item with the given index.
/// The caller makes the whole of it atomic.
#[inline]
pub(crate) fn run(
    operation: Operation,
    items: &[impl AnyItem],
    mut step: impl FnMut(usize, Step) -> Decision,
) -> Results {
    let mut results = Results::with_capacity(items.len());
    if !needs_two_passes(operation, items) {
        for (index, item) in items.iter().enumerate() {
            results.push(step(index, item.params().step(operation)));
        }
        return results;
    }
    if operation == Operation::Record {
        return record_with_alternatives(items, step);
    }
    for (index, item) in items.iter().enumerate() {
        let trial = item.params().trial();
        // An any-of item offends only if all the others deny too, which is not yet known.
        results.push(step(
            index,
            Step {
                offends: trial.offends && item.params().mode != Mode::AnyOf,
                ..trial
            },
        ));
    }
    if is_allowed(items, &results) {
        for (index, item) in items.iter().enumerate() {
            if is_charged(items, &results, index) {
                results[index] = step(index, item.params().step(Operation::Record));
            }
        }
    } else if no_any_of_fits(items, &results) {
        for (index, item) in items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.params().mode == Mode::AnyOf)
        {
            results[index] = step(index, item.params().trial());
        }
    }
    results
}

fn record_with_alternatives(
    items: &[impl AnyItem],
    mut step: impl FnMut(usize, Step) -> Decision,
) -> Results {
    let mut results = Results::from_elem(Decision::unused(0, 0), items.len());
    for index in alternatives(items) {
        let trial = items[index].params().trial();
        results[index] = step(
            index,
            Step {
                offends: false,
                ..trial
            },
        );
    }
    let chosen = choose_for_record(items, &mut results);
    for (index, item) in items.iter().enumerate() {
        if !item.params().is_alternative() || chosen == Some(index) {
            results[index] = step(index, item.params().step(Operation::Record));
        }
    }
    results
}

pub(crate) fn no_any_of_fits(items: &[impl AnyItem], results: &[Decision]) -> bool {
    in_mode(Mode::AnyOf, items, results).all(|result| !result.allowed)
}

fn in_mode<'a>(
    mode: Mode,
    items: &'a [impl AnyItem],
    results: &'a [Decision],
) -> impl Iterator<Item = &'a Decision> + Clone {
    results
        .iter()
        .zip(items)
        .filter(move |(_, item)| item.params().mode == mode)
        .map(|(result, _)| result)
}

/// The result that denies the request and has the longest wait.
fn denial(items: &[impl AnyItem], results: &[Decision]) -> Option<Decision> {
    let any_of = any_of_as_one(in_mode(Mode::AnyOf, items, results)).map(|(_, result)| result);
    let denials = in_mode(Mode::Enforced, items, results)
        .copied()
        .chain(any_of)
        .filter(|result| !result.allowed);
    denials.min_by_key(|result| Reverse(result.retry_after))
}

/// To a client, the any-of items are one limit. Of their results, this gives the one that says when
/// it may call again, and its place among them. If none fit, that has the shortest wait. Otherwise
/// it is the first that fit and has units left, or else the first with any left, or else the one
/// that is whole again soonest.
pub(crate) fn any_of_as_one<'a>(
    results: impl Iterator<Item = &'a Decision> + Clone,
) -> Option<(usize, Decision)> {
    let numbered = results.copied().enumerate();
    if numbered.clone().all(|(_, result)| !result.allowed) {
        return numbered.min_by_key(|(_, result)| result.retry_after);
    }
    let (place, best) = numbered.min_by_key(|(_, result)| match result.remaining {
        1.. if result.allowed => (0, 0),
        1.. => (1, 0),
        0 if result.limit > 0 => (2, result.reset_after),
        0 => (3, 0),
    })?;
    let allowed = Decision {
        allowed: true,
        retry_after: 0,
        ..best
    };
    Some((place, allowed))
}

pub(crate) fn is_allowed(items: &[impl AnyItem], results: &[Decision]) -> bool {
    denial(items, results).is_none()
}

/// `results` has one entry for each item, and there is at least one.
pub(crate) fn summarise(items: &[impl AnyItem], results: Results) -> Decisions {
    if items.len() == 1 && items[0].params().mode == Mode::Enforced {
        return Decisions {
            summary: results[0],
            results,
        };
    }
    if let Some(summary) = denial(items, &results) {
        return Decisions { summary, results };
    }
    let counted =
        || in_mode(Mode::Enforced, items, &results).chain(in_mode(Mode::AnyOf, items, &results));
    let tightness = |result: &&Decision| (result.reason == Reason::Concurrent, result.remaining);
    let any_of = any_of_as_one(in_mode(Mode::AnyOf, items, &results)).map(|(_, result)| result);
    let summary = match in_mode(Mode::Enforced, items, &results)
        .chain(&any_of)
        .min_by_key(tightness)
    {
        Some(tightest) => Decision {
            degraded: counted().any(|result| result.degraded),
            ..*tightest
        },
        // There are only shadows.
        None => {
            let degraded = results.iter().any(|result| result.degraded);
            Decision {
                allowed: true,
                retry_after: 0,
                degraded,
                ..results[0]
            }
        }
    };
    Decisions { summary, results }
}

impl Decisions {
    /// The verdict on items that were decided in separate calls, each with its result. Returns
    /// `None` if there are no items.
    pub fn combine<'a>(decided: impl IntoIterator<Item = (Item<'a>, Decision)>) -> Option<Self> {
        let (items, results): (Items, Results) = decided.into_iter().unzip();
        let mut decisions = (!items.is_empty()).then(|| summarise(&items, results))?;
        // A block is the reason even when the longest wait is another limit's.
        if decisions
            .results
            .iter()
            .any(|result| result.reason() == Some(Reason::Blocked))
        {
            decisions.summary = decisions.summary.blocked(Some(Duration::ZERO));
        }
        Some(decisions)
    }
}
