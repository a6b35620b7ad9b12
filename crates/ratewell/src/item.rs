//! What a caller asks for: an operation on one or more (limit, key, cost).

use std::fmt;
use std::time::SystemTime;

use crate::clock::unix_micros;
use crate::error::Error;
use crate::limit::Limit;
use crate::rate::MAX_COUNT;

pub(crate) const MAX_KEY_BYTES: usize = 4_096;
pub(crate) const MAX_ITEMS: usize = 64;

/// What to do with the items given to [`Store::apply`](crate::Store::apply).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Charge if allowed. A denial changes nothing.
    Check,
    /// Say whether a check would be allowed, and change nothing.
    Peek,
    /// Charge even past the limit, for a cost known only afterwards. The debt delays later requests.
    Record,
    /// Give usage back, never below zero.
    Refund,
    /// Forget the key.
    Reset,
}

/// How an item bears on the request's verdict. The order is the order of claim on a shared key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Enforced,
    AnyOf,
    Shadow,
}

/// One limit, key and cost in a request that has several. Made by [`Limit::on`].
///
/// ```
/// use ratewell::{Limit, MemoryStore};
///
/// let (per_user, per_org, trial): (Limit, Limit, Limit) = ("10/s".parse()?, "1000/h".parse()?, "1/s".parse()?);
/// let decisions = MemoryStore::new().check_all([
///     per_user.on("alice").cost(5),
///     per_org.on("acme").cost(5),
///     trial.on("alice").cost(5).shadow(),
/// ])?;
/// assert!(decisions.is_allowed());
/// assert!(!decisions.results()[2].is_allowed());
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Item<'a> {
    pub(crate) limit: &'a Limit,
    pub(crate) key: &'a [u8],
    pub(crate) cost: u64,
    pub(crate) mode: Mode,
    pub(crate) secret: bool,
    pub(crate) charged_at: Option<u64>,
}

impl<'a> Item<'a> {
    pub(crate) fn new(limit: &'a Limit, key: &'a [u8]) -> Self {
        Self { limit, key, cost: 1, mode: Mode::Enforced, secret: false, charged_at: None }
    }

    /// The units to charge, 0 to 10^12. A cost of 0 is always allowed and changes nothing.
    pub fn cost(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    /// Never denies the request, and stays out of the summary. Charged if it fits and the request is allowed.
    pub fn shadow(self) -> Self {
        Self { mode: Mode::Shadow, ..self }
    }

    /// The request's any-of items deny it only when none of them fits. Each is charged if it fits and the request
    /// is allowed.
    pub fn any_of(self) -> Self {
        Self { mode: Mode::AnyOf, ..self }
    }

    /// The key is a credential: only its hash goes to Redis. Mark every use of the key alike, since the hashed key
    /// and the plain one are two keys there.
    pub fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    /// For a refund: the [time](crate::Decision::at) of the decision that charged. A window algorithm then takes the
    /// refund only from that charge's window, so that a late refund cannot credit a newer one.
    pub fn charged_at(self, at: SystemTime) -> Self {
        Self { charged_at: Some(unix_micros(at)), ..self }
    }

    pub(crate) fn refund_of(self, cost: u64, charged_at: Option<SystemTime>) -> Self {
        Self { cost, charged_at: charged_at.map(unix_micros), ..self }
    }

    #[inline]
    pub(crate) fn validate(&self) -> Result<(), Error> {
        if !(1..=MAX_KEY_BYTES).contains(&self.key.len()) {
            return Err(Error::invalid(format_args!("key must be 1 to {MAX_KEY_BYTES} bytes, not {}", self.key.len())));
        }
        if self.cost > MAX_COUNT {
            return Err(Error::invalid(format_args!("cost must be 0 to {MAX_COUNT}")));
        }
        Ok(())
    }
}

impl fmt::Debug for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.secret { "<secret>".into() } else { String::from_utf8_lossy(self.key) };
        let mut item = f.debug_struct("Item");
        item.field("limit", self.limit).field("key", &key).field("cost", &self.cost).field("mode", &self.mode).finish()
    }
}
