//! A request whose keys no one script call can reach. It cannot be atomic, so a check peeks everywhere, charges
//! everywhere, and refunds if it has lost a race in between.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{BoxFuture, join_all};
use tokio::time::timeout_at;

use super::connection::timed_out;
use super::dispatch::{Undone, send};
use super::request::{Part, Parts};
use super::topology::Topology;
use crate::decision::{Decision, Results};
use crate::error::Error;
use crate::group::{self, Claim, Claims};
use crate::item::{Mode, Operation};

/// Parts that go in one call.
#[derive(Clone)]
struct Group {
    /// Their places in the request.
    places: Vec<usize>,
    /// They are all shadows, beside others that are not. Their node's failure must then decide nothing.
    is_optional: bool,
}

struct Scatter {
    topology: Arc<Topology>,
    parts: Parts,
    deadline: Instant,
    /// The latest result of each part. One that its node never gave is degraded.
    results: Results,
}

pub(super) fn apply(
    topology: Arc<Topology>,
    operation: Operation,
    parts: Parts,
    deadline: Instant,
) -> BoxFuture<'static, Result<Results, Error>> {
    Box::pin(async move {
        let groups = split(&parts, operation);
        let unanswered = |part: &Part| Decision { degraded: true, ..Decision::unused(part.limit.capacity(), 0) };
        let mut scatter = Scatter { results: parts.iter().map(unanswered).collect(), topology, parts, deadline };
        match operation {
            Operation::Check => scatter.check(&groups).await?,
            _ => scatter.run(operation, &groups).await.1?,
        }
        let at = scatter.results.iter().map(|result| result.at).max().unwrap_or(0);
        scatter.results.iter_mut().filter(|result| result.degraded).for_each(|result| result.at = at);
        Ok(scatter.results)
    })
}

/// Splits by slot or, if there is only one and it is migrating, by key.
fn split(parts: &[Part], operation: Operation) -> Vec<Group> {
    let one_slot = parts.iter().all(|part| part.shard == parts[0].shard);
    let together = |one: &Part, other: &Part| if one_slot { one.name == other.name } else { one.shard == other.shard };
    let has_verdict = operation == Operation::Check && parts.iter().any(|part| part.claim.mode != Mode::Shadow);
    let mut groups = Vec::<Group>::new();
    for (place, part) in parts.iter().enumerate() {
        let is_optional = has_verdict && part.claim.mode == Mode::Shadow;
        match groups.iter_mut().find(|group| together(&parts[group.places[0]], part)) {
            Some(group) => {
                group.places.push(place);
                group.is_optional &= is_optional;
            }
            None => groups.push(Group { places: vec![place], is_optional }),
        }
    }
    groups
}

fn claims(parts: &[Part]) -> Claims {
    parts.iter().map(|part| part.claim).collect()
}

impl Scatter {
    fn pick(&self, group: &Group) -> Parts {
        group.places.iter().map(|place| self.parts[*place].clone()).collect()
    }

    /// A group that turns out to be migrating is scattered in its turn.
    async fn send(&self, operation: Operation, group: &Group) -> Result<Results, Error> {
        let Self { topology, deadline, .. } = self;
        match timeout_at((*deadline).into(), send(topology, operation, || self.pick(group), *deadline)).await {
            Ok(Ok(results)) => Ok(results),
            Ok(Err(Undone::Failed(error))) => Err(error),
            Ok(Err(Undone::KeysApart)) => apply(topology.clone(), operation, self.pick(group), *deadline).await,
            Err(_) => Err(timed_out(&topology.settings.url, topology.settings.timeout)),
        }
    }

    /// Sends the groups at once. Gives the places that were allowed in a group that was, and the first failure.
    async fn run(&mut self, operation: Operation, groups: &[Group]) -> (Vec<usize>, Result<(), Error>) {
        let outcomes = join_all(groups.iter().map(|group| self.send(operation, group))).await;
        let (mut allowed, mut outcome) = (Vec::new(), Ok(()));
        for (group, results) in groups.iter().zip(outcomes) {
            match results {
                Ok(results) => {
                    let passed = group::is_allowed(&claims(&self.pick(group)), &results);
                    for (&place, result) in group.places.iter().zip(results) {
                        allowed.extend((passed && result.allowed && !result.degraded).then_some(place));
                        self.results[place] = result;
                    }
                }
                Err(_) if group.is_optional => {}
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        (allowed, outcome)
    }

    async fn check(&mut self, groups: &[Group]) -> Result<(), Error> {
        // The optional groups wait, so that one that hangs cannot use up the time for charging.
        let (optional, deciding): (Vec<_>, Vec<_>) = groups.iter().cloned().partition(|group| group.is_optional);
        let whole = claims(&self.parts);
        self.run(Operation::Peek, &deciding).await.1?;
        if !group::is_allowed(&whole, &self.results) {
            return self.run(Operation::Peek, &optional).await.1;
        }
        let seen = self.results.clone();
        // One group cannot tell whether an any-of item in another fits, so its own must not deny it.
        self.parts
            .iter_mut()
            .filter(|part| part.claim.mode == Mode::AnyOf)
            .for_each(|part| part.claim.mode = Mode::Shadow);
        let (charged, outcome) = self.run(Operation::Check, groups).await;
        if charged.is_empty() || outcome.is_ok() && group::is_allowed(&whole, &self.results) {
            return outcome;
        }
        let mut refunds = Parts::new();
        for place in charged {
            let (part, charge) = (&self.parts[place], self.results[place]);
            refunds.push(Part { claim: Claim { charged_at: Some(charge.at), ..part.claim }, ..part.clone() });
            let given_back = Decision { remaining: charge.remaining + part.claim.cost, ..charge };
            self.results[place] = if seen[place].degraded { given_back } else { seen[place] };
        }
        // It has a deadline of its own, and goes on after the caller's has passed.
        let own_deadline = Instant::now() + self.topology.settings.timeout;
        let refunding = tokio::spawn(apply(self.topology.clone(), Operation::Refund, refunds, own_deadline));
        let _a_lost_refund_leaves_the_charge = timeout_at(self.deadline.into(), refunding).await;
        outcome
    }
}
