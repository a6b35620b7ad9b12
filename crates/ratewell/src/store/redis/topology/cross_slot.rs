//! A request whose keys no one script call can reach. It cannot be atomic, so a check peeks
//! everywhere, charges everywhere, and refunds if it has lost a race in between. The failure policy
//! stands in for a node that is down, and for that node alone: a key on a live one is still decided
//! there.
//!
//! The steps run on the store's runtime, so a caller that is busy or has left cannot keep them from
//! their end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{BoxFuture, join_all};

use super::dispatch::{SendError, send};
use super::lockout_apart::send_in_parts;
use super::routes::Topology;
use super::stand_in::{Caller, StandIn};
use crate::decision::{Decision, Results};
use crate::error::{Error, Fate};
use crate::hold_op::HoldOp;
use crate::item::{Mode, Params};
use crate::operation::Operation;
use crate::store::group;
use crate::store::redis::node::connection::unavailable;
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

/// The places of the allowed items in the allowed groups.
#[derive(Default)]
struct Passed {
    in_redis: Vec<usize>,
    /// Each with the fate of the call that the policy stood in for.
    by_policy: Vec<(usize, Fate)>,
}

struct CrossSlot<'a> {
    topology: Arc<Topology>,
    items: RedisItems,
    /// A group that is split again has none, and leaves the policy to the whole request.
    caller: Option<&'a Caller>,
    /// How many requests that span slots had ended when this one started.
    ended_before: u64,
    /// The latest result of each item. One that its node never gave is degraded.
    results: Results,
}

pub(crate) async fn send_apart(
    topology: &Arc<Topology>,
    operation: Operation,
    items: RedisItems,
    stand_in: StandIn<'_>,
) -> Result<Results, Error> {
    let ((caller, mut questions), shared) = (Caller::new(), topology.clone());
    topology.spanning_started.fetch_add(1, Relaxed);
    let steps = topology.runtime.spawn(async move {
        // A reset is done everywhere, or has failed.
        let caller = Some(&caller).filter(|_| operation != Operation::Reset);
        let outcome = take_steps(shared.clone(), operation, items, caller).await;
        shared.spanning_ended.fetch_add(1, Relaxed);
        outcome
    });
    while let Some(question) = questions.recv().await {
        question.answer(stand_in);
    }
    let stopped = "is out of reach: the tokio runtime that made this store has shut down";
    steps
        .await
        .unwrap_or_else(|_| Err(unavailable(&topology.settings.url, stopped)))
}

fn take_steps(
    topology: Arc<Topology>,
    operation: Operation,
    mut items: RedisItems,
    caller: Option<&Caller>,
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
        let mut request = CrossSlot {
            ended_before: topology.spanning_ended.load(Relaxed),
            topology,
            items,
            caller,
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
        let topology = &self.topology;
        match send(topology, operation, || self.pick(group)).await {
            Ok(results) => return Ok(results),
            Err(SendError::Failed(error)) => return Err(error),
            Err(SendError::KeysApart) => {}
        }
        let items = self.pick(group);
        let in_parts = match items.iter().find_map(|item| item.offences.as_deref()) {
            Some(offences) if items.iter().all(|item| item.name == items[0].name) => {
                send_in_parts(topology, operation, &items, offences).await
            }
            _ => Err(SendError::KeysApart),
        };
        let outcome = match in_parts {
            Ok(results) => Ok(results),
            Err(SendError::Failed(error)) => Err(error),
            Err(SendError::KeysApart) => take_steps(topology.clone(), operation, items, None).await,
        };
        // Some of its parts may have run, and only a check refunds those.
        outcome.map_err(|mut error| {
            if operation != Operation::Check {
                error.fate = Fate::Unknown;
            }
            error
        })
    }

    async fn stand_in(
        &self,
        operation: Operation,
        items: Vec<(usize, Params)>,
        fate: Fate,
    ) -> Option<Results> {
        self.caller?.ask(operation, items, fate).await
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
                    match self.stand_in(operation, items, error.fate).await {
                        Some(results) => {
                            let places = self.take_results(group, results).into_iter();
                            passed
                                .by_policy
                                .extend(places.map(|place| (place, error.fate)));
                        }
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
        // The optional groups wait, so that one that hangs holds up no charge.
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
        let is_abandoned = self.caller.is_some_and(Caller::has_left);
        if outcome.is_err() || is_abandoned || !group::is_allowed(&whole, &self.results) {
            self.refund(charged, &seen).await;
            self.lock_out_any_of(&whole).await;
        }
        outcome
    }

    /// A charge that is about to be refunded must not fill a limit that has lock-outs, or the next
    /// caller offends. Nor should it fill one that this process's other requests are racing for, or
    /// each could win one key and lose another. So those are charged last, one by one and the
    /// tightest first, and only while the request can still pass.
    async fn charge(
        &mut self,
        groups: &[Group],
        whole: &[RedisItem],
    ) -> (Passed, Result<(), Error>) {
        // The requests that may have charged since this one peeked, and as many again to come.
        let racing = 2 * (self.topology.spanning_started.load(Relaxed) - self.ended_before);
        let can_lock_out = |group: &Group| {
            group
                .places
                .iter()
                .any(|place| whole[*place].offences.is_some())
        };
        let is_contended = |group: &Group| {
            let is_scarce = |place: &usize| {
                self.results[*place].remaining < whole[*place].params.cost.saturating_mul(racing)
            };
            group.places.iter().any(is_scarce)
        };
        let (mut later, first): (Vec<_>, Vec<_>) = groups
            .iter()
            .cloned()
            .partition(|group| !group.is_optional && (can_lock_out(group) || is_contended(group)));
        later.sort_by_key(|group| {
            // Racing requests must agree on the order, and each saw another remainder.
            let room = |place: &usize| match can_lock_out(group) {
                true => self.results[*place].remaining,
                false => self.results[*place].limit,
            };
            (
                can_lock_out(group),
                group.places.iter().map(room).min(),
                whole[group.places[0]].shard,
            )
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
        let by_policy: Vec<_> = charged
            .by_policy
            .into_iter()
            .map(|(place, fate)| (undo(place), fate))
            .collect();
        let in_redis: Vec<_> = charged.in_redis.into_iter().map(&mut undo).collect();
        let mut lost = Vec::new();
        for (item, fate) in by_policy {
            if self
                .stand_in(Operation::Refund, vec![item], fate)
                .await
                .is_none()
            {
                lost.push((item, fate));
            }
        }
        let refund = |&(place, params): &(usize, Params)| RedisItem {
            params,
            ..self.items[place].clone()
        };
        let send_refund = |item| {
            send(&self.topology, Operation::Refund, move || {
                RedisItems::from_buf([refund(item)])
            })
        };
        let outcomes = join_all(in_redis.iter().map(send_refund)).await;
        for (item, outcome) in in_redis.iter().zip(outcomes) {
            match outcome {
                Ok(_) => {}
                Err(SendError::Failed(error)) => lost.push((*item, error.fate)),
                Err(SendError::KeysApart) => lost.push((*item, Fate::NotRun)),
            }
        }
        let settings = &self.topology.settings;
        for (item, fate) in lost {
            let item = refund(&item);
            let place = item.place(&settings.names);
            settings
                .lost_calls
                .backlog
                .keep(Operation::Refund, &item, &place, 0, fate);
        }
    }
}
