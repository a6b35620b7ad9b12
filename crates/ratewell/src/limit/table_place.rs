//! Where a memory store keeps a limit's keys.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use super::identity::Identity;
use crate::digest::digest;

/// Each limit has a table of its own, with one exception. Unnamed quotas that differ only in zone
/// and anchor share one, since each may have a single customer, and a table takes several times the
/// memory of a key.
#[derive(Clone, Copy)]
pub(crate) struct TablePlace {
    pub(crate) id: u128,
    /// Mixed into each key, to keep apart the limits of a shared table. No caller can know it.
    pub(crate) salt: [u64; 2],
}

impl TablePlace {
    /// `id` is the digest of `identity`.
    pub(super) fn of(identity: Identity, id: u128) -> Self {
        static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        if identity.calendar.is_none() || identity.name.is_some() {
            return Self { id, salt: [0, 0] };
        }
        let shared = Identity {
            calendar: None,
            ..identity
        };
        Self {
            id: digest(format!("calendars~{shared}").as_bytes()),
            salt: [SECRET.hash_one((id, 0)), SECRET.hash_one((id, 1))],
        }
    }
}
