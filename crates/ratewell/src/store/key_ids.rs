//! The id by which a layer looks up a (limit, key) pair.

use std::hash::{BuildHasher, Hasher, RandomState};

use siphasher::sip128::{Hasher128, SipHasher13};

use crate::item::Item;

pub(super) type KeyId = u128;

/// The hash is keyed, so that no caller can make its key collide with another's.
pub(super) struct KeyIds(SipHasher13);

impl KeyIds {
    pub(super) fn new() -> Self {
        let secret = RandomState::new();
        Self(SipHasher13::new_with_keys(
            secret.hash_one(0),
            secret.hash_one(1),
        ))
    }

    pub(super) fn of(&self, item: &Item) -> KeyId {
        let mut hasher = self.0;
        hasher.write_u128(item.limit.0.id);
        hasher.write_u8(item.form as u8);
        hasher.write(item.key);
        hasher.finish128().as_u128()
    }
}
