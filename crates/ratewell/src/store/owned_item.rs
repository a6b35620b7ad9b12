//! An item that outlasts the call that named it, as those of a reservation or of a booked turn do.
//! It knows where its key is kept, and not the key itself, which may be a secret.

use smallvec::SmallVec;

use super::memory::PackedKey;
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
    /// Either the store is memory, or the local policy counted it.
    Memory,
    /// It was not charged, or a policy allowed it without counting.
    Nowhere,
}

impl ChargedIn {
    /// What a reservation's text calls it.
    pub(crate) fn letter(self) -> &'static str {
        match self {
            Self::Redis => "r",
            Self::Memory => "m",
            Self::Nowhere => "n",
        }
    }

    pub(crate) fn from_letter(letter: &str) -> Option<Self> {
        [Self::Redis, Self::Memory, Self::Nowhere]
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
