//! What a calendar quota tells about money: its windows, grants of credits, and lists of accounts.

use std::time::SystemTime;

use crate::clock::{DAY, system_time};
use crate::digest::digest;
use crate::error::Error;

/// The most closed windows that a quota can keep.
pub const MAX_KEEP: u64 = 400;
pub(crate) const DEFAULT_KEEP: u64 = 1;

/// The most credits that one grant adds or takes back.
const MAX_AMOUNT: u64 = 1_000_000_000_000;
const MAX_ID_BYTES: usize = 256;

/// For how long a grant's id is remembered.
pub(crate) const GRANT_MEMORY: u64 = 100 * DAY;

/// One window of a calendar quota, with what a key used in it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct QuotaWindow {
    pub(crate) from: u64,
    pub(crate) to: u64,
    pub(crate) used: u64,
    pub(crate) overage: u64,
    pub(crate) credits_used: u64,
}

impl QuotaWindow {
    /// When it starts.
    pub fn from(&self) -> SystemTime {
        system_time(self.from)
    }

    /// When it ends, which is when the next one starts.
    pub fn to(&self) -> SystemTime {
        system_time(self.to)
    }

    /// All of the units that were charged in it, with those of overage and credits.
    pub fn used(&self) -> u64 {
        self.used
    }

    /// The units that went beyond the quota and the credits.
    pub fn overage(&self) -> u64 {
        self.overage
    }

    /// The units that credits paid for.
    pub fn credits_used(&self) -> u64 {
        self.credits_used
    }
}

/// A change to a key's credits. It has one effect, however often it is sent.
#[derive(Debug, Clone, Copy)]
pub struct Grant {
    pub(crate) amount: i64,
    /// A digest of the caller's id.
    pub(crate) id: u128,
}

impl Grant {
    /// A negative amount takes credits back, down to zero. The id is yours, such as an order number.
    pub fn new(amount: i64, id: &str) -> Result<Self, Error> {
        if !(1..=MAX_AMOUNT).contains(&amount.unsigned_abs()) {
            return Err(Error::invalid(format_args!(
                "amount must be a whole number from -{MAX_AMOUNT} to {MAX_AMOUNT}, and not 0"
            )));
        }
        if id.trim().is_empty() || id.len() > MAX_ID_BYTES {
            return Err(Error::invalid(format_args!(
                "id must be 1 to {MAX_ID_BYTES} bytes and not blank, such as an order number"
            )));
        }
        Ok(Self {
            amount,
            id: digest(id.as_bytes()),
        })
    }
}

/// What came of a grant. `lua/credits.lua` has the same numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GrantOutcome {
    Granted = 1,
    Repeated = 0,
    OtherAmount = -1,
    TooMany = -2,
}

impl GrantOutcome {
    /// Whether this was the call that had the effect.
    pub(crate) fn into_result(self) -> Result<bool, Error> {
        match self {
            Self::Granted => Ok(true),
            Self::Repeated => Ok(false),
            Self::OtherAmount => Err(Error::invalid(
                "this id has been granted with another amount; give each grant an id of its own",
            )),
            Self::TooMany => Err(Error::invalid(
                "amount would take the balance above 1000000000000000 credits",
            )),
        }
    }
}

/// A key as a store knows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoredKey {
    /// The key itself.
    Plain(Vec<u8>),
    /// The handle that was given with its charges.
    Handle(String),
    /// Only its place in Redis.
    Hashed {
        /// Its key shard.
        shard: u16,
        /// The first half of its SHA-256.
        hash: u128,
    },
    /// The memory store knows only a hash of its own.
    Unknown,
}

/// What one key has under one calendar quota.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ListedAccount {
    /// Whose it is.
    pub key: StoredKey,
    /// The quota's period, such as `1month`.
    pub period: String,
    /// The open window, if the key has used anything in it.
    pub open: Option<QuotaWindow>,
    /// The balance of credits.
    pub credits: u64,
    /// The closed windows, newest first.
    pub history: Vec<QuotaWindow>,
}

pub(crate) fn bad_cursor() -> Error {
    Error::invalid("cursor is not from this list, or Redis's nodes have changed; start again")
}

/// A part of a list of accounts.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AccountPage {
    /// There may be none, though more follow.
    pub accounts: Vec<ListedAccount>,
    /// What to give for the next page, or `None` after the last.
    pub cursor: Option<String>,
}
