//! What a request must pass: limits on keys, each with the rule that it comes from.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ratewell::http::Key;
use ratewell::{Decision, FailurePolicy, Item, Limit, Mode};
use smallvec::SmallVec;

use crate::tally::{Outcome, Tally};

/// Where a check comes from: a rule, an Envoy descriptor, or an inline limit.
pub struct CheckSource {
    /// The source's name. It is a label in the metrics, so it comes from the config and never from
    /// a request.
    pub name: String,
    /// Its place among the sources of its config. An inline limit has no config.
    pub position: Option<usize>,
    /// The source's own failure policy. Without one, the store's policy holds.
    pub policy: Option<FailurePolicy>,
    /// What its checks have decided so far.
    pub tally: Arc<Tally>,
    /// The limits of all its plans. A reset or a pause reaches a key under each of them.
    pub(crate) limits_of_plans: Vec<Limit>,
}

impl CheckSource {
    /// A source at this place in a config.
    pub fn new(name: String, position: usize, policy: Option<FailurePolicy>) -> Self {
        let tally = Tally::new(&name).into();
        Self {
            name,
            position: Some(position),
            policy,
            tally,
            limits_of_plans: Vec::new(),
        }
    }

    /// After a reload, gives each new source the counts of the old one with its name.
    pub fn carry_counts<'a>(
        old: impl Iterator<Item = &'a Self>,
        new: impl Iterator<Item = &'a mut Self>,
    ) {
        let tallies: foldhash::HashMap<_, _> =
            old.map(|source| (&source.name, &source.tally)).collect();
        for source in new {
            if let Some(&tally) = tallies.get(&source.name) {
                source.tally = tally.clone();
            }
        }
    }
}

/// How a check bears on its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The check is charged and can deny, as usual.
    Limit,
    /// The check only reads the usage of an address that is never limited.
    Exempt,
    /// The check counts a quota that an override has lifted.
    Lifted,
    /// The check stands for an allowance with no limits, so that the caller and the metrics still
    /// get an answer.
    Unlimited,
}

/// An operator's block on a check's key.
#[derive(Clone, Copy)]
pub struct Block {
    /// How much longer the block lasts. `None` never ends.
    pub(crate) lasts: Option<Duration>,
}

/// What takes the place of a key's checks when its next temporary override ends.
pub struct Later<'a> {
    pub(crate) starts_in: Duration,
    pub(crate) checks: Vec<Check<'a>>,
}

/// One limit on one key.
#[derive(Clone)]
pub struct Check<'a> {
    /// The rule that it is counted under.
    pub source: &'a CheckSource,
    /// The limit that holds for this key.
    pub limit: Cow<'a, Limit>,
    /// What headers and results call it.
    pub label: Cow<'a, str>,
    /// Whose usage it is.
    pub key: Key,
    /// The units to charge.
    pub cost: u64,
    /// How it bears on the request's verdict.
    pub mode: Mode,
    /// For a refund: the time of the decision that charged.
    pub charged_at: Option<SystemTime>,
    /// Whether the key is limited at all.
    pub role: Role,
    /// If the key is blocked, the request is denied and nothing is charged.
    pub block: Option<Block>,
    /// If the key has a temporary override, what follows it. All of the key's checks share this.
    pub later: Option<Arc<Later<'a>>>,
    /// The plan that the limit is from.
    pub plan: Option<&'a str>,
    /// The index of the caller's check that this one comes from, and so of the cost that settles
    /// it. A rule's limits share one. With `None` the cost is final, and a reservation holds only
    /// its slot.
    pub number: Option<u8>,
}

/// The checks of one request.
pub type Checks<'a> = SmallVec<[Check<'a>; 2]>;

impl<'a> Check<'a> {
    /// An enforced check that belongs to no plan.
    pub fn new(
        source: &'a CheckSource,
        limit: Cow<'a, Limit>,
        label: Cow<'a, str>,
        key: Key,
        cost: u64,
    ) -> Self {
        let (mode, role) = (Mode::Enforced, Role::Limit);
        Self {
            source,
            limit,
            label,
            key,
            cost,
            mode,
            role,
            charged_at: None,
            block: None,
            later: None,
            plan: None,
            number: None,
        }
    }

    /// The check as a store takes it.
    pub fn item(&self) -> Item<'_> {
        self.item_for(&self.key, self.cost)
    }

    /// The check as a store takes it, on another key at another cost.
    pub fn item_for<'k>(&'k self, key: &'k Key, cost: u64) -> Item<'k> {
        let mut item = key
            .under(&self.limit)
            .cost(cost)
            .mode(self.mode)
            .label(&self.label);
        item = match self.number {
            Some(number) => item.settled_by_cost(number),
            None => item.unheld(),
        };
        if matches!(self.role, Role::Exempt | Role::Unlimited) {
            item = item.look_only();
        }
        self.charged_at.map_or(item, |at| item.charged_at(at))
    }
}

/// A wait that never ends is the longest there is.
pub(crate) fn wait(result: &Decision) -> Duration {
    result.retry_after().unwrap_or(Duration::MAX)
}

/// Each source's outcome, with its denial that has the longest wait, or else its first check.
pub fn outcomes<'c, 'a: 'c>(
    results: impl Iterator<Item = (&'c Check<'a>, &'c Decision)>,
) -> impl Iterator<Item = (&'c Check<'a>, &'c Decision, Outcome)> {
    let mut results = results.peekable();
    std::iter::from_fn(move || {
        let (mut check, mut result) = results.next()?;
        let position = check.source.position;
        while let Some(next) = results.next_if(|(next, _)| next.source.position == position) {
            if !next.1.is_allowed() && (result.is_allowed() || wait(next.1) > wait(result)) {
                (check, result) = next;
            }
        }
        let outcome = if result.is_allowed() {
            Outcome::Allowed
        } else if check.mode == Mode::Shadow && check.block.is_none() {
            Outcome::ShadowDenied
        } else {
            Outcome::Denied
        };
        Some((check, result, outcome))
    })
}
