//! The one path from every front to the store.

use std::borrow::Cow;
use std::time::SystemTime;

use ratewell::http::Quota;
use ratewell::{Decision, Decisions, Error, FailurePolicy, Item, Limit, Operation, Store};
use smallvec::SmallVec;

/// One limit on one key, as a front asks for it.
pub(crate) struct Check<'a> {
    pub(crate) limit: &'a Limit,
    /// What headers and results call it.
    pub(crate) label: &'a str,
    pub(crate) key: Cow<'a, [u8]>,
    pub(crate) cost: u64,
    pub(crate) charged_at: Option<SystemTime>,
}

pub(crate) type Checks<'a> = SmallVec<[Check<'a>; 2]>;

impl Check<'_> {
    fn item(&self) -> Item<'_> {
        let item = self.limit.on(&*self.key).cost(self.cost);
        self.charged_at.map_or(item, |at| item.charged_at(at))
    }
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

    /// The limits to tell a client about.
    pub(crate) fn quotas<'a>(&'a self, checks: &'a [Check]) -> impl Iterator<Item = Quota<'a>> {
        checks.iter().zip(self.decisions.results()).map(|(check, result)| Quota::new(check.label, check.limit, *result))
    }
}

pub(crate) struct Engine {
    pub(crate) store: Store,
    pub(crate) policy: FailurePolicy,
}

impl Engine {
    /// The only errors are for bad input, since a policy answers when the store cannot.
    pub(crate) async fn decide(&self, operation: Operation, checks: &[Check<'_>]) -> Result<Verdict, Error> {
        let decisions = self.store.apply(operation, checks.iter().map(Check::item)).await?;
        let summary = decisions.summary();
        let failed_closed = summary.is_degraded() && !summary.is_allowed() && self.policy == FailurePolicy::Deny;
        Ok(Verdict { decisions, failed_closed })
    }
}
