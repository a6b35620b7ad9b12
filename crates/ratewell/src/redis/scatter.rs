//! A request whose keys no one script call can reach. It cannot be atomic, so a check peeks everywhere, charges
//! everywhere, and refunds if it has lost a race in between.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use tokio::time::timeout_at;

use super::connection::timed_out;
use super::dispatch::{Undone, send};
use super::request::{Part, Parts};
use super::topology::Topology;
use crate::decision::Results;
use crate::error::Error;
use crate::group::{self, Claim, Claims};
use crate::item::{Mode, Operation};

/// Parts that go in one call, by their places in the request.
type Group = Vec<usize>;

/// Splits by slot or, if there is only one and it is migrating, by key.
fn split(parts: &[Part]) -> Vec<Group> {
    let one_slot = parts.iter().all(|part| part.shard == parts[0].shard);
    let together = |one: &Part, other: &Part| if one_slot { one.name == other.name } else { one.shard == other.shard };
    let mut groups = Vec::<Group>::new();
    for (place, part) in parts.iter().enumerate() {
        match groups.iter_mut().find(|group| together(&parts[group[0]], part)) {
            Some(group) => group.push(place),
            None => groups.push(vec![place]),
        }
    }
    groups
}

fn pick(parts: &[Part], group: &Group) -> Parts {
    group.iter().map(|place| parts[*place].clone()).collect()
}

fn claims(parts: &[Part]) -> Claims {
    parts.iter().map(|part| part.claim).collect()
}

/// Each group's results. A group that turns out to be migrating is scattered in its turn.
async fn each(
    topology: &Arc<Topology>,
    operation: Operation,
    parts: &[Part],
    groups: &[Group],
    deadline: Instant,
) -> Vec<Result<Results, Error>> {
    let settings = &topology.settings;
    let one = async |group: &Group| match timeout_at(
        deadline.into(),
        send(topology, operation, || pick(parts, group), deadline),
    )
    .await
    {
        Ok(Ok(results)) => Ok(results),
        Ok(Err(Undone::Failed(error))) => Err(error),
        Ok(Err(Undone::KeysApart)) => apply(topology.clone(), operation, pick(parts, group), deadline).await,
        Err(_) => Err(timed_out(&settings.url, settings.timeout)),
    };
    join_all(groups.iter().map(one)).await
}

fn merge(groups: &[Group], outcomes: &[Result<Results, Error>]) -> Result<Results, Error> {
    let mut placed = Vec::new();
    for (group, outcome) in groups.iter().zip(outcomes) {
        placed.extend(group.iter().zip(outcome.clone()?));
    }
    placed.sort_by_key(|(place, _)| **place);
    Ok(placed.into_iter().map(|(_, result)| result).collect())
}

pub(super) fn apply(
    topology: Arc<Topology>,
    operation: Operation,
    parts: Parts,
    deadline: Instant,
) -> futures_util::future::BoxFuture<'static, Result<Results, Error>> {
    Box::pin(async move {
        let groups = split(&parts);
        let first = if operation == Operation::Check { Operation::Peek } else { operation };
        let seen = merge(&groups, &each(&topology, first, &parts, &groups, deadline).await)?;
        match operation == Operation::Check && group::is_allowed(&claims(&parts), &seen) {
            true => charge(topology, parts, &groups, seen, deadline).await,
            false => Ok(seen),
        }
    })
}

async fn charge(
    topology: Arc<Topology>,
    mut parts: Parts,
    groups: &[Group],
    seen: Results,
    deadline: Instant,
) -> Result<Results, Error> {
    let whole = claims(&parts);
    // One group cannot tell whether an any-of item in another fits, so its own must not deny it.
    parts.iter_mut().filter(|part| part.claim.mode == Mode::AnyOf).for_each(|part| part.claim.mode = Mode::Shadow);
    let outcomes = each(&topology, Operation::Check, &parts, groups, deadline).await;
    let mut merged = merge(groups, &outcomes);
    if merged.as_ref().is_ok_and(|results| group::is_allowed(&whole, results)) {
        return merged;
    }
    let mut refunds = Parts::new();
    for (group, results) in groups.iter().zip(outcomes).filter_map(|(group, outcome)| Some((group, outcome.ok()?))) {
        if group::is_allowed(&claims(&pick(&parts, group)), &results) {
            for (&place, charge) in group.iter().zip(results).filter(|(_, result)| result.allowed) {
                refunds.push(Part {
                    claim: Claim { charged_at: Some(charge.at), ..parts[place].claim },
                    ..parts[place].clone()
                });
                merged.iter_mut().for_each(|results| results[place] = seen[place]);
            }
        }
    }
    if !refunds.is_empty() {
        // It has a deadline of its own, and goes on after the caller's has passed.
        let own_deadline = Instant::now() + topology.settings.timeout;
        let refunding = tokio::spawn(apply(topology, Operation::Refund, refunds, own_deadline));
        let _a_lost_refund_leaves_the_charge = timeout_at(deadline.into(), refunding).await;
    }
    merged
}
