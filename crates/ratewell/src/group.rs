//! All or none: how several items become steps on single keys, and how their results become one verdict.
//! Every store runs this; `redis/driver.lua` mirrors [`run`].

use std::ops::Deref;

use smallvec::SmallVec;

use crate::algorithm::Step;
use crate::decision::{Decision, Decisions, Results};
use crate::error::Error;
use crate::item::{Item, MAX_ITEMS, Mode, Operation};

pub(crate) type Claims = SmallVec<[Claim; 4]>;

/// What one item asks of its key.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) cost: u64,
    /// The room that it needs: its cost, and that of the items with an equal or prior claim on the same usage.
    pub(crate) need: u64,
    pub(crate) mode: Mode,
    pub(crate) charged_at: Option<u64>,
}

impl Claim {
    pub(crate) fn alone(item: &Item) -> Self {
        Self { cost: item.cost, need: item.cost, mode: item.mode, charged_at: item.charged_at }
    }

    /// The step that applies `operation` to this claim's key.
    pub(crate) fn step(&self, operation: Operation) -> Step {
        let cost = if operation == Operation::Peek { self.need } else { self.cost };
        Step { operation, cost, charged_at: self.charged_at }
    }
}

/// Takes the items of a request, reading no further than the most that one may have.
pub(crate) fn collect<'a, C>(items: impl IntoIterator<Item = Item<'a>>) -> Result<C, Error>
where
    C: FromIterator<Item<'a>> + Deref<Target = [Item<'a>]>,
{
    let items: C = items.into_iter().take(MAX_ITEMS + 1).collect();
    if !(1..=MAX_ITEMS).contains(&items.len()) {
        return Err(Error::invalid(format_args!("a request must have 1 to {MAX_ITEMS} checks")));
    }
    items.iter().try_for_each(Item::validate)?;
    Ok(items)
}

#[inline]
pub(crate) fn claims(items: &[Item]) -> Claims {
    if let [item] = items {
        return Claims::from_buf_and_len([Claim::alone(item); 4], 1);
    }
    let need = |item: &Item| {
        let rivals = items.iter().filter(|other| other.mode <= item.mode && other.limit.shares_usage_with(item.limit));
        rivals.filter(|other| other.key == item.key).map(|other| other.cost).sum()
    };
    items.iter().map(|item| Claim { need: if item.cost == 0 { 0 } else { need(item) }, ..Claim::alone(item) }).collect()
}

/// Whether the operation must look at every item before it charges any.
pub(crate) fn needs_two_passes(operation: Operation, items: usize) -> bool {
    operation == Operation::Check && items > 1
}

/// Applies an operation through `step`, which acts on the key of the item with the given index.
/// The caller makes the whole of it atomic.
#[inline]
pub(crate) fn run(operation: Operation, claims: &[Claim], mut step: impl FnMut(usize, Step) -> Decision) -> Results {
    let two_passes = needs_two_passes(operation, claims.len());
    let first = if two_passes { Operation::Peek } else { operation };
    let mut results: Results = claims.iter().enumerate().map(|(index, claim)| step(index, claim.step(first))).collect();
    if two_passes && is_allowed(claims, &results) {
        for (index, result) in results.iter_mut().enumerate().filter(|(_, result)| result.allowed) {
            *result = step(index, claims[index].step(Operation::Record));
        }
    }
    results
}

fn in_mode<'a>(mode: Mode, claims: &'a [Claim], results: &'a [Decision]) -> impl Iterator<Item = &'a Decision> + Clone {
    results.iter().zip(claims).filter(move |(_, claim)| claim.mode == mode).map(|(result, _)| result)
}

/// The result that denies the request and has the longest wait. One any-of item is enough, so the shortest of
/// their waits stands for them all.
fn denial<'a>(claims: &'a [Claim], results: &'a [Decision]) -> Option<&'a Decision> {
    let best_any_of = in_mode(Mode::AnyOf, claims, results).min_by_key(|result| result.retry_after);
    let denials = in_mode(Mode::Enforced, claims, results).chain(best_any_of).filter(|result| !result.allowed);
    denials.min_by_key(|result| std::cmp::Reverse(result.retry_after))
}

pub(crate) fn is_allowed(claims: &[Claim], results: &[Decision]) -> bool {
    denial(claims, results).is_none()
}

/// `results` has one entry for each claim, and there is at least one.
pub(crate) fn summarise(claims: &[Claim], results: Results) -> Decisions {
    if let ([Claim { mode: Mode::Enforced, .. }], &[summary]) = (claims, &results[..]) {
        return Decisions { summary, results };
    }
    let tightest = || {
        let counted = in_mode(Mode::Enforced, claims, &results).chain(in_mode(Mode::AnyOf, claims, &results));
        counted.filter(|result| result.allowed).min_by_key(|result| result.remaining)
    };
    let summary = denial(claims, &results).or_else(tightest).copied();
    Decisions { summary: summary.unwrap_or(Decision { allowed: true, retry_after: 0, ..results[0] }), results }
}
