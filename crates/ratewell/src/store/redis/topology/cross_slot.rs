//! A request whose keys no one script call can reach. It cannot be atomic, so a check peeks
//! everywhere, charges everywhere, and refunds if it has lost a race in between. The failure policy
//! stands in for a node that is down, and for that node alone: a key on a live one is still decided
//! there.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{BoxFuture, join_all};
use tokio::time::timeout_at;

use super::dispatch::{SendError, send};
use super::lockout_apart::send_in_parts;
use super::routes::Topology;
use crate::decision::{Decision, Results};
use crate::error::Error;
use crate::hold_op::HoldOp;
use crate::item::{Mode, Params};
use crate::operation::Operation;
use crate::store::group;
use crate::store::redis::node::connection::timed_out;
use crate::store::redis::request::{RedisItem, RedisItems};

/// Items that go in one call.
#[derive(Clone)]
struct Group {
    /// Their places in the request.
    places: Vec<usize>,
    /// The items are all shadows, in a request that has others too. A failure of their node must
    /// then not affect the verdict.
    is_optional: bool,
}

/// Answers by the failure policy, if there is one, for the items at some places of the request.
pub(crate) type StandIn<'a> = &'a (dyn Fn(Operation, &[(usize, Params)]) -> Option<Results> + Sync);

pub(crate) const NO_STAND_IN: StandIn = &|_, _| None;

/// The places of the allowed items in the allowed groups.
#[derive(Default)]
struct Passed {
    in_redis: Vec<usize>,
    by_policy: Vec<usize>,
}

struct CrossSlot<'a> {
    topology: Arc<Topology>,
    items: RedisItems,
    deadline: Instant,
    stand_in: StandIn<'a>,
    /// The latest result of each item. One that its node never gave is degraded.
    results: Results,
}

pub(crate) fn send_apart(
    topology: Arc<Topology>,
    operation: Operation,
    mut items: RedisItems,
    deadline: Instant,
    stand_in: StandIn<'_>,
) -> BoxFuture<'_, Result<Results, Error>> {
    Box::pin(async move {
        // A turn must be booked under all of its limits at once.
        items
            .iter_mut()
            .for_each(|item| item.params.books_within = 0);
        let groups = split(&items, operation);
        let unanswered = |item: &RedisItem| Decision {
            degraded: true,
            ..Decision::unused(item.limit.capacity(), 0)
        };
        let results = items.iter().map(unanswered).collect();
        // A refund or a reset is done everywhere, or has failed.
        let stand_in = if matches!(operation, Operation::Refund | Operation::Reset) {
            NO_STAND_IN
        } else {
            stand_in
        };
        let mut request = CrossSlot {
            topology,
            items,
            deadline,
            stand_in,
            results,
        };
        match operation {
            Operation::Check => request.check(&groups).await?,
            _ if group::needs_two_passes(operation, &request.items) => {
                request.record_with_alternatives(&groups).await?
            }
            _ => request.run(operation, &groups).await.1?,
        }
        let latest = request
            .results
            .iter()
            .map(|result| result.at)
            .max()
            .unwrap_or(0);
        for unanswered in request.results.iter_mut().filter(|result| result.at == 0) {
            unanswered.at = latest;
        }
        Ok(request.results)
    })
}

/// Splits by slot or, if there is only one and it is migrating, by key.
fn split(items: &[RedisItem], operation: Operation) -> Vec<Group> {
    let one_slot = items.iter().all(|item| item.shard == items[0].shard);
    let together = |one: &RedisItem, other: &RedisItem| {
        if one_slot {
            one.name == other.name
        } else {
            one.shard == other.shard
        }
    };
    let has_verdict =
        operation == Operation::Check && items.iter().any(|item| item.params.mode != Mode::Shadow);
    let mut groups = Vec::<Group>::new();
    for (place, item) in items.iter().enumerate() {
        let is_optional = has_verdict && item.params.mode == Mode::Shadow;
        match groups
            .iter_mut()
            .find(|group| together(&items[group.places[0]], item))
        {
            Some(group) => {
                group.places.push(place);
                group.is_optional &= is_optional;
            }
            None => groups.push(Group {
                places: vec![place],
                is_optional,
            }),
        }
    }
    groups
}

/// The groups with only some of their places. None is empty.
fn narrowed(groups: &[Group], is_kept: impl Fn(usize) -> bool) -> Vec<Group> {
    let mut groups = groups.to_vec();
    groups.retain_mut(|group| {
        group.places.retain(|place| is_kept(*place));
        !group.places.is_empty()
    });
    groups
}

impl CrossSlot<'_> {
    fn pick(&self, group: &Group) -> RedisItems {
        group
            .places
            .iter()
            .map(|place| self.items[*place].clone())
            .collect()
    }

    /// A group that turns out to be migrating is split in its turn.
    async fn send(&self, operation: Operation, group: &Group) -> Result<Results, Error> {
        let Self {
            topology, deadline, ..
        } = self;
        let sending = async {
            let outcome = send(topology, operation, || self.pick(group), *deadline).await;
            let Err(SendError::KeysApart) = outcome else {
                return outcome;
            };
            let items = self.pick(group);
            match items.iter().find_map(|item| item.offences.as_deref()) {
                Some(offences) if items.iter().all(|item| item.name == items[0].name) => {
                    send_in_parts(topology, operation, &items, offences, *deadline).await
                }
                _ => outcome,
            }
        };
        match timeout_at((*deadline).into(), sending).await {
            Ok(Ok(results)) => Ok(results),
            Ok(Err(SendError::Failed(error))) => Err(error),
            Ok(Err(SendError::KeysApart)) => {
                send_apart(
                    topology.clone(),
                    operation,
                    self.pick(group),
                    *deadline,
                    NO_STAND_IN,
                )
                .await
            }
            Err(_) => Err(timed_out(&topology.settings.url, topology.settings.timeout)),
        }
    }

    /// Sends the groups at once. Gives what passed, and the first failure that nothing stood in
    /// for.
    async fn run(&mut self, operation: Operation, groups: &[Group]) -> (Passed, Result<(), Error>) {
        let outcomes = join_all(groups.iter().map(|group| self.send(operation, group))).await;
        let mut passed = Passed::default();
        let mut failure = Ok(());
        for (group, outcome) in groups.iter().zip(outcomes) {
            match outcome {
                Ok(results) => {
                    let places = self.take_results(group, results);
                    // In a group that was split again, a shadow may have gone unanswered.
                    passed.in_redis.extend(
                        places
                            .into_iter()
                            .filter(|place| !self.results[*place].degraded),
                    );
                }
                Err(_) if group.is_optional => {}
                Err(error) => {
                    let items: Vec<_> = group
                        .places
                        .iter()
                        .map(|&place| (place, self.items[place].params))
                        .collect();
                    match (self.stand_in)(operation, &items) {
                        Some(results) => passed.by_policy.extend(self.take_results(group, results)),
                        None => failure = failure.and(Err(error)),
                    }
                }
            }
        }
        (passed, failure)
    }

    /// Gives the group's places that passed.
    fn take_results(&mut self, group: &Group, results: Results) -> Vec<usize> {
        let is_allowed = group::is_allowed(&self.pick(group), &results);
        for (&place, result) in group.places.iter().zip(results) {
            self.results[place] = result;
        }
        group
            .places
            .iter()
            .copied()
            .filter(|&place| is_allowed && self.results[place].allowed)
            .collect()
    }

    async fn check(&mut self, groups: &[Group]) -> Result<(), Error> {
        // The optional groups wait, so that one that hangs cannot use up the time for charging.
        let (optional, deciding): (Vec<_>, Vec<_>) =
            groups.iter().cloned().partition(|group| group.is_optional);
        let whole = self.items.clone();
        for params in self.items.iter_mut().map(|item| &mut item.params) {
            params.is_trial = true;
            params.offends &= params.mode != Mode::AnyOf;
        }
        self.run(Operation::Peek, &deciding).await.1?;
        if !group::is_allowed(&whole, &self.results) {
            self.lock_out_any_of(&whole).await;
            return self.run(Operation::Peek, &optional).await.1;
        }
        let seen = self.results.clone();
        // One group cannot tell whether an any-of item in another fits. So those that are always
        // charged go as shadows, which cannot deny it, and the others are tried afterwards.
        for params in self.items.iter_mut().map(|item| &mut item.params) {
            if params.mode == Mode::AnyOf && params.is_always_charged {
                params.mode = Mode::Shadow;
            }
        }
        let others = narrowed(groups, |place| !whole[place].params.is_alternative());
        let (mut charged, mut outcome) = self.charge(&others, &whole).await;
        for place in group::alternatives(&whole).filter(|place| seen[*place].allowed) {
            if outcome.is_err() || !group::is_allowed(&whole, &self.results) {
                break;
            }
            outcome = self
                .charge_more(&narrowed(groups, |own| own == place), &mut charged)
                .await;
            if self.results[place].allowed {
                break;
            }
        }
        if outcome.is_err() || !group::is_allowed(&whole, &self.results) {
            self.refund(charged, &seen).await;
            self.lock_out_any_of(&whole).await;
        }
        outcome
    }

    /// A charge that is about to be refunded must not fill a limit that has lock-outs, or the next
    /// caller offends. So those are charged last, one by one and the tightest first, and only while
    /// the request can still pass.
    async fn charge(
        &mut self,
        groups: &[Group],
        whole: &[RedisItem],
    ) -> (Passed, Result<(), Error>) {
        let can_lock_out = |group: &Group| {
            !group.is_optional
                && group
                    .places
                    .iter()
                    .any(|place| whole[*place].offences.is_some())
        };
        let (mut later, first): (Vec<_>, Vec<_>) = groups.iter().cloned().partition(can_lock_out);
        later.sort_by_key(|group| {
            group
                .places
                .iter()
                .map(|place| self.results[*place].remaining)
                .min()
        });
        let (mut charged, mut outcome) = self.run(Operation::Check, &first).await;
        for group in later {
            if outcome.is_err() || !group::is_allowed(whole, &self.results) {
                break;
            }
            outcome = self.charge_more(&[group], &mut charged).await;
        }
        (charged, outcome)
    }

    async fn charge_more(&mut self, groups: &[Group], charged: &mut Passed) -> Result<(), Error> {
        let (more, outcome) = self.run(Operation::Check, groups).await;
        charged.in_redis.extend(more.in_redis);
        charged.by_policy.extend(more.by_policy);
        outcome
    }

    async fn record_with_alternatives(&mut self, groups: &[Group]) -> Result<(), Error> {
        let alternatives: Vec<_> = group::alternatives(&self.items).collect();
        let trials = narrowed(groups, |place| alternatives.contains(&place));
        self.run(Operation::Peek, &trials).await.1?;
        let chosen = group::choose_for_record(&self.items, &mut self.results);
        let is_charged = |place| !alternatives.contains(&place) || chosen == Some(place);
        self.run(Operation::Record, &narrowed(groups, is_charged))
            .await
            .1
    }

    /// If no any-of item fits, each of them has offended. `whole` has the items as they were given.
    async fn lock_out_any_of(&mut self, whole: &[RedisItem]) {
        if !group::no_any_of_fits(whole, &self.results) {
            return;
        }
        let mut offenders = Vec::new();
        for (place, item) in whole.iter().enumerate() {
            if item.params.mode == Mode::AnyOf && item.params.offends && item.offences.is_some() {
                self.items[place].params.offends = true;
                offenders.push(Group {
                    places: vec![place],
                    is_optional: true,
                });
            }
        }
        let denials = self.results.clone();
        let _optional_groups_never_fail = self.run(Operation::Peek, &offenders).await;
        // An item that has found room since then keeps its denial.
        for (result, denial) in self
            .results
            .iter_mut()
            .zip(denials)
            .filter(|(result, _)| result.allowed)
        {
            *result = denial;
        }
    }

    /// `seen` has the results from before the charges.
    async fn refund(&mut self, charged: Passed, seen: &[Decision]) {
        let mut undo = |place: usize| {
            let params = self.items[place].params;
            let charge = self.results[place];
            let used = charge.used.saturating_sub(params.cost);
            let given_back = Decision {
                used,
                remaining: charge.limit.saturating_sub(used),
                ..charge
            };
            self.results[place] = if seen[place].degraded {
                given_back
            } else {
                seen[place]
            };
            let hold_op = params.hold_op.cancellation().unwrap_or(HoldOp::None);
            (
                place,
                Params {
                    charged_at: Some(charge.at),
                    hold_op,
                    ..params
                },
            )
        };
        let by_policy: Vec<_> = charged.by_policy.into_iter().map(&mut undo).collect();
        let in_redis: Vec<_> = charged.in_redis.into_iter().map(&mut undo).collect();
        if !by_policy.is_empty() {
            (self.stand_in)(Operation::Refund, &by_policy);
        }
        if in_redis.is_empty() {
            return;
        }
        let refunds = in_redis.into_iter().map(|(place, params)| RedisItem {
            params,
            ..self.items[place].clone()
        });
        // The refund has a deadline of its own, and goes on after the caller's has passed.
        let own_deadline = Instant::now() + self.topology.settings.timeout;
        let refunding = send_apart(
            self.topology.clone(),
            Operation::Refund,
            refunds.collect(),
            own_deadline,
            NO_STAND_IN,
        );
        let _a_lost_refund_leaves_the_charge =
            timeout_at(self.deadline.into(), tokio::spawn(refunding)).await;
    }
}
