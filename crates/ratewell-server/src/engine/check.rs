//! What fronts ask of the engine, and what they get back.

use std::time::SystemTime;

use ratewell::http::Quota;
use ratewell::{Decision, Decisions, Item, Limit};
use smallvec::SmallVec;

use super::{Key, Origin, Outcome};

/// The most checks that a store takes in one request.
pub(crate) const MAX_CHECKS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Enforce,
    /// Denies only if every other check of this mode does.
    AnyOf,
    Shadow,
}

/// One limit on one key.
#[derive(Clone)]
pub(crate) struct Check<'a> {
    pub(crate) origin: &'a Origin,
    pub(crate) limit: &'a Limit,
    /// What headers and results call it.
    pub(crate) label: &'a str,
    pub(crate) key: Key,
    pub(crate) cost: u64,
    pub(crate) mode: Mode,
    pub(crate) charged_at: Option<SystemTime>,
}

pub(crate) type Checks<'a> = SmallVec<[Check<'a>; 2]>;

impl Check<'_> {
    pub(crate) fn item(&self) -> Item<'_> {
        self.item_for(&self.key, self.cost)
    }

    /// This check, on another key at another cost.
    pub(crate) fn item_for<'k>(&'k self, key: &'k Key, cost: u64) -> Item<'k> {
        let item = self.limit.on(key.as_bytes()).cost(cost);
        let item = if key.is_secret() { item.secret() } else { item };
        let item = self.charged_at.map_or(item, |at| item.charged_at(at));
        match self.mode {
            Mode::Enforce => item,
            Mode::AnyOf => item.any_of(),
            Mode::Shadow => item.shadow(),
        }
    }
}

/// Each origin's own verdict on a request, with its first check that did not fit, or else its first.
pub(super) fn outcomes<'c, 'a>(
    checks: &'c [Check<'a>],
    results: &'c [Decision],
) -> impl Iterator<Item = (&'c Check<'a>, Outcome)> {
    let mut results = results;
    checks.chunk_by(|one, next| std::ptr::eq(one.origin, next.origin)).map(move |group| {
        let own;
        (own, results) = results.split_at(group.len());
        match group.iter().zip(own).find(|(_, result)| !result.is_allowed()) {
            Some((check, _)) if check.mode == Mode::Shadow => (check, Outcome::ShadowDenied),
            Some((check, _)) => (check, Outcome::Denied),
            None => (&group[0], Outcome::Allowed),
        }
    })
}

pub(crate) struct Verdict {
    pub(crate) decisions: Decisions,
    /// The store failed, and the policy `deny` answered.
    pub(crate) failed_closed: bool,
}

impl Verdict {
    pub(crate) fn summary(&self) -> Decision {
        self.decisions.summary()
    }

    /// The limits to tell a client about: none in shadow, and of a limit on several keys only the tightest.
    pub(crate) fn quotas<'a>(&'a self, checks: &'a [Check]) -> SmallVec<[Quota<'a>; 2]> {
        let mut shown = SmallVec::<[(&Check, &Decision); 2]>::new();
        let slack = |result: &Decision| (result.is_allowed(), result.remaining());
        for (check, result) in
            checks.iter().zip(self.decisions.results()).filter(|(check, _)| check.mode != Mode::Shadow)
        {
            match shown.iter_mut().find(|(other, _)| other.label == check.label && other.limit == check.limit) {
                Some(same) if slack(result) < slack(same.1) => *same = (check, result),
                Some(_) => {}
                None => shown.push((check, result)),
            }
        }
        shown.into_iter().map(|(check, result)| Quota::new(check.label, check.limit, *result)).collect()
    }
}
