//! The config of envoyproxy/ratelimit: for each domain, a tree that descriptors are looked up in.

mod load;
mod rate_limit;

use foldhash::HashMap;
use memchr::memmem;

pub(crate) use self::rate_limit::{RateLimit, UNITS, own_limit};
use crate::engine::{Key, Origin};

/// Each value of these entries is shown as it is. Any other may be a credential.
const PUBLIC_KEYS: [&[u8]; 2] = [b"remote_address", b"masked_remote_address"];

#[derive(Default)]
pub(crate) struct Domains {
    domains: HashMap<Vec<u8>, Domain>,
    /// Every `rate_limit` of every tree.
    pub(crate) limits: Vec<RateLimit>,
}

pub(crate) struct Domain {
    root: Level,
    /// For the descriptors that carry their own limit.
    pub(crate) own_limits: Origin,
}

/// Sibling descriptors, by key.
type Level = HashMap<Vec<u8>, Values>;

#[derive(Default)]
struct Values {
    exact: HashMap<Vec<u8>, Descriptor>,
    /// In the file's order.
    wildcards: Vec<(String, Descriptor)>,
    any: Option<Descriptor>,
}

struct Descriptor {
    /// Its place in `Domains::limits`.
    limit: Option<usize>,
    /// Whether each value that matches has its own counter.
    counts_by_value: bool,
    children: Level,
}

impl Domains {
    pub(crate) fn get(&self, name: &[u8]) -> Option<&Domain> {
        self.domains.get(name)
    }

    pub(crate) fn len(&self) -> usize {
        self.domains.len()
    }

    pub(crate) fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.limits.iter().map(|limit| &limit.origin).chain(self.domains.values().map(|domain| &domain.own_limits))
    }

    pub(crate) fn origins_mut(&mut self) -> impl Iterator<Item = &mut Origin> {
        let own_limits = self.domains.values_mut().map(|domain| &mut domain.own_limits);
        self.limits.iter_mut().map(|limit| &mut limit.origin).chain(own_limits)
    }

    /// The limit at exactly the entries' depth, and the key that they count under. It never backtracks.
    pub(crate) fn find<'e>(
        &self,
        domain: &Domain,
        entries: impl Iterator<Item = (&'e [u8], &'e [u8])>,
    ) -> Option<(&RateLimit, Key)> {
        let (mut level, mut limit, mut key) = (&domain.root, None, Key::default());
        for (name, value) in entries {
            let values = level.get(name)?;
            let by_wildcard =
                || values.wildcards.iter().find(|(pattern, _)| matches(pattern, value)).map(|(_, found)| found);
            let descriptor = values.exact.get(value).or_else(by_wildcard).or(values.any.as_ref())?;
            if descriptor.counts_by_value {
                key.push_value(value, !PUBLIC_KEYS.contains(&name));
            }
            (level, limit) = (&descriptor.children, descriptor.limit);
        }
        Some((&self.limits[limit?], key))
    }
}

/// `*` stands for any bytes, none included.
fn matches(pattern: &str, value: &[u8]) -> bool {
    let mut pieces = pattern.split('*').map(str::as_bytes);
    let (start, end) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = value.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    middle
        .and_then(|middle| {
            pieces.try_fold(middle, |rest, piece| Some(&rest[memmem::find(rest, piece)? + piece.len()..]))
        })
        .is_some()
}
