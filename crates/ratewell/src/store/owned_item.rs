//! An item that outlasts the call that named it, as those of a reservation or of a booked turn do.
//! It knows where its key is kept, and not the key itself, which may be a secret.

use smallvec::SmallVec;

use super::memory::PackedKey;
use crate::decision::Decision;
use crate::item::{AnyItem, Params};
use crate::limit::Limit;

/// A key's part in its Redis name. A secret key is there only as its hash.
#[derive(Clone, Default)]
pub(crate) struct KeyPlace {
    pub(crate) shard: u16,
    pub(crate) ending: SmallVec<[u8; 36]>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ChargedIn {
    Redis,
    /// The store is memory.
    Memory,
    /// A failure policy granted it. It is in the backlog or in Redis, and the local policy has
    /// counted it in memory too.
    Policy,
    Nowhere,
}

impl ChargedIn {
    /// Where an item that was sent here was charged, given its result in an allowed request.
    pub(crate) fn after(self, result: &Decision) -> Self {
        match (result.allowed, result.degraded) {
            (true, false) => self,
            (true, true) => Self::Policy,
            (false, _) => Self::Nowhere,
        }
    }

    pub(crate) fn is_in_memory(self) -> bool {
        matches!(self, Self::Memory | Self::Policy)
    }

    pub(crate) fn is_in_redis(self) -> bool {
        matches!(self, Self::Redis | Self::Policy)
    }

    /// What a reservation's text calls it.
    pub(crate) fn letter(self) -> &'static str {
        match self {
            Self::Redis => "r",
            Self::Memory => "m",
            Self::Policy => "p",
            Self::Nowhere => "n",
        }
    }

    pub(crate) fn from_letter(letter: &str) -> Option<Self> {
        [Self::Redis, Self::Memory, Self::Policy, Self::Nowhere]
            .into_iter()
            .find(|place| place.letter() == letter)
    }
}

#[derive(Clone)]
pub(crate) struct OwnedItem {
    pub(crate) limit: Limit,
    pub(crate) params: Params,
    pub(crate) charged_in: ChargedIn,
    /// The key's place in Redis, which is empty in a memory store.
    pub(crate) in_redis: KeyPlace,
    pub(crate) in_memory: PackedKey,
    /// The id under which this process remembers Redis's answers. Other processes cannot use it.
    pub(crate) remembered_as: u128,
}

impl AnyItem for OwnedItem {
    fn limit(&self) -> &Limit {
        &self.limit
    }

    fn params(&self) -> &Params {
        &self.params
    }
}
