//! What to answer when the store cannot.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, quoted};

/// What a [`Store`](crate::Store) answers when Redis cannot. Such answers are
/// [degraded](crate::Decision::is_degraded). Policies are ordered from the most lenient to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FailurePolicy {
    /// Allow every request.
    Allow,
    /// Apply the same limits in this process alone. Each of M processes then admits up to the limit.
    Local,
    /// Deny every request that has a cost, with a wait of one second.
    Deny,
}

impl FailurePolicy {
    #[cfg(feature = "redis")]
    pub(crate) fn answer(
        self,
        local: &crate::memory::Shards,
        operation: crate::Operation,
        items: &[crate::Item],
        claims: &[crate::group::Claim],
    ) -> crate::decision::Results {
        use crate::rate::SECOND;
        use crate::{Decision, Item, Operation};

        let deniable = self == Self::Deny && matches!(operation, Operation::Check | Operation::Peek);
        let without_counting = |item: &Item| match Decision::unused(item.limit.capacity(), local.clock.now()) {
            unused if deniable && item.cost > 0 => {
                Decision { allowed: false, remaining: 0, retry_after: SECOND, reset_after: SECOND, ..unused }
            }
            unused => unused,
        };
        let mut results = match self {
            Self::Local => local.apply(operation, items, claims),
            Self::Allow | Self::Deny => items.iter().map(without_counting).collect(),
        };
        results.iter_mut().for_each(|result| result.degraded = true);
        results
    }

    fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Local => "local",
            Self::Deny => "deny",
        }
    }
}

impl FromStr for FailurePolicy {
    type Err = Error;

    /// `local`, `allow` or `deny`, in any case.
    fn from_str(text: &str) -> Result<Self, Error> {
        let known = [Self::Allow, Self::Local, Self::Deny].into_iter().find(|it| it.name().eq_ignore_ascii_case(text));
        known.ok_or_else(|| Error::invalid(format!("policy {} is unknown; write local, allow or deny", quoted(text))))
    }
}

impl fmt::Display for FailurePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
