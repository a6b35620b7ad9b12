//! The choice of what to answer when the store cannot.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::text::quoted;

/// What a [`Store`](crate::Store) answers when Redis cannot. Such answers are
/// [degraded](crate::Decision::is_degraded). What they grant is charged in Redis
/// when that is back. Policies are ordered from the most lenient to the
/// strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FailurePolicy {
    /// Allow every request, unless its cost is above the whole limit.
    Allow,
    /// Apply the same limits in this process alone. A key that Redis last showed as denied, or as
    /// over half used, starts from that usage, and any other from none. Each of M processes then
    /// admits up to what is left.
    Local,
    /// Deny every request that has a cost, with a wait of one second.
    Deny,
}

impl FailurePolicy {
    pub(crate) const NAMES: [(&str, Self); 3] = [
        ("local", Self::Local),
        ("allow", Self::Allow),
        ("deny", Self::Deny),
    ];
}

impl FromStr for FailurePolicy {
    type Err = Error;

    /// `local`, `allow` or `deny`, in any case.
    fn from_str(text: &str) -> Result<Self, Error> {
        let known = Self::NAMES
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text))
            .map(|(_, policy)| policy);
        known.ok_or_else(|| {
            Error::invalid(format!(
                "policy {} is unknown; write local, allow or deny",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for FailurePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            Self::NAMES
                .into_iter()
                .find(|(_, policy)| policy == self)
                .map_or("", |(name, _)| name),
        )
    }
}
