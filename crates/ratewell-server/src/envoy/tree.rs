//! For each domain, a tree that descriptors are looked up in.

use foldhash::HashMap;
use memchr::memmem;
use ratewell::http::Key;
use ratewell_rules::check::CheckSource;

use super::rate_limit::RateLimit;

/// The values of these descriptor keys are shown unmasked. Any other value may be a credential.
const PUBLIC_KEYS: [&[u8]; 2] = [b"remote_address", b"masked_remote_address"];

#[derive(Default)]
pub(crate) struct Domains {
    pub(super) domains: HashMap<Vec<u8>, Domain>,
    /// Every `rate_limit` of every tree.
    pub(crate) limits: Vec<RateLimit>,
    /// Warnings about the files, each with its location.
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Domain {
    pub(super) root: Level,
    /// The source of the checks for descriptors that carry their own limit.
    pub(crate) own_limits: CheckSource,
}

/// Sibling descriptors, by key.
pub(super) type Level = HashMap<Vec<u8>, Values>;

#[derive(Default)]
pub(super) struct Values {
    pub(super) exact: HashMap<Vec<u8>, Descriptor>,
    /// The values that contain `*`, in the file's order.
    pub(super) wildcards: Vec<(String, Descriptor)>,
    pub(super) any: Option<Descriptor>,
}

pub(super) struct Descriptor {
    /// The index of the descriptor's limit in `Domains::limits`.
    pub(super) limit: Option<usize>,
    /// Whether each value that matches has its own counter.
    pub(super) counts_by_value: bool,
    pub(super) children: Level,
}

impl Domains {
    pub(crate) fn get(&self, name: &[u8]) -> Option<&Domain> {
        self.domains.get(name)
    }

    pub(crate) fn len(&self) -> usize {
        self.domains.len()
    }

    /// Every check source, sorted by position.
    pub(crate) fn sources(&self) -> Vec<&CheckSource> {
        let configured = self.limits.iter().map(|limit| &limit.source);
        let mut all: Vec<_> = configured
            .chain(self.domains.values().map(|domain| &domain.own_limits))
            .collect();
        all.sort_by_key(|source| source.position);
        all
    }

    pub(crate) fn sources_mut(&mut self) -> impl Iterator<Item = &mut CheckSource> {
        let configured = self.limits.iter_mut().map(|limit| &mut limit.source);
        configured.chain(
            self.domains
                .values_mut()
                .map(|domain| &mut domain.own_limits),
        )
    }

    /// Follows the entries down the tree without backtracking. Returns the limit of the last
    /// entry's descriptor, and the key to count under.
    pub(crate) fn find<'e>(
        &self,
        domain: &Domain,
        entries: impl Iterator<Item = (&'e [u8], &'e [u8])>,
    ) -> Option<(&RateLimit, Key)> {
        let mut level = &domain.root;
        let mut limit = None;
        let mut key = Key::default();
        for (name, value) in entries {
            let values = level.get(name)?;
            let by_wildcard = || {
                values
                    .wildcards
                    .iter()
                    .find(|(pattern, _)| matches(pattern, value))
                    .map(|(_, found)| found)
            };
            let descriptor = values
                .exact
                .get(value)
                .or_else(by_wildcard)
                .or(values.any.as_ref())?;
            if descriptor.counts_by_value {
                key.push_value(value, !PUBLIC_KEYS.contains(&name));
            }
            level = &descriptor.children;
            limit = descriptor.limit;
        }
        Some((&self.limits[limit?], key))
    }
}

/// In `pattern`, `*` matches zero or more bytes.
fn matches(pattern: &str, value: &[u8]) -> bool {
    let mut pieces = pattern.split('*').map(str::as_bytes);
    let start = pieces.next().unwrap_or_default();
    let end = pieces.next_back().unwrap_or_default();
    let Some(mut rest) = value
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end))
    else {
        return false;
    };
    for piece in pieces {
        let Some(at) = memmem::find(rest, piece) else {
            return false;
        };
        rest = &rest[at + piece.len()..];
    }
    true
}
