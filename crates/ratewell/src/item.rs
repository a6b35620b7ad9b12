//! What a caller asks for: a limit, a key and a cost.

use std::fmt;
use std::time::SystemTime;

use crate::algorithm::{AnyMeter, MAX_REWRITES, Step};
use crate::clock::{DAY, unix_micros};
use crate::error::Error;
use crate::hold_op::HoldOp;
use crate::limit::{Limit, MAX_COUNT};
use crate::operation::Operation;

/// The longest key that a store takes.
pub const MAX_KEY_BYTES: usize = 4_096;

/// The most items that a store takes in one request.
pub const MAX_ITEMS: usize = 64;

/// How an item bears on the request's verdict. When items share a key, the earlier mode has the
/// first claim on its room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "redis", derive(serde::Serialize, serde::Deserialize))]
pub enum Mode {
    /// Denies the request if it does not fit.
    Enforced,
    /// Denies the request only if no item of this mode fits. The first that fits is charged.
    AnyOf,
    /// Never denies the request.
    Shadow,
}

/// How much of a key Redis sees.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum KeyForm {
    #[default]
    Plain,
    /// Redis sees only the key's hash.
    Secret,
    /// A secret key whose text this process does not have. The bytes start with its CRC and its
    /// hash, which are enough to find it in Redis.
    #[cfg(any(feature = "redis", feature = "tower"))]
    #[cfg_attr(not(feature = "tower"), allow(dead_code))]
    Hashed,
}

/// What an item asks of its key.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "redis", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Params {
    pub(crate) cost: u64,
    /// The room that the item needs: its cost, and that of the items with an equal or prior claim
    /// on the same usage.
    pub(crate) need: u64,
    pub(crate) mode: Mode,
    pub(crate) charged_at: Option<u64>,
    /// The item's share of the request's [`MAX_REWRITES`].
    pub(crate) max_rewrites: u32,
    /// Whether a denied check starts a lock-out, if the limit has any.
    pub(crate) offends: bool,
    pub(crate) hold_op: HoldOp,
    /// For a waiter: the longest wait, in microseconds, for which it books a turn.
    pub(crate) books_within: u32,
    /// For a lease on sliding slices: how many microseconds from now the charge is stamped.
    pub(crate) delay: u32,
    /// An any-of item that is charged if it fits, even when an earlier one fits too.
    pub(crate) is_always_charged: bool,
    /// A peek at this item is the first stage of a charge.
    pub(crate) is_trial: bool,
}

impl Params {
    pub(crate) fn of_cost(cost: u64) -> Self {
        Self {
            cost,
            need: cost,
            mode: Mode::Enforced,
            charged_at: None,
            max_rewrites: MAX_REWRITES,
            offends: true,
            hold_op: HoldOp::None,
            books_within: 0,
            delay: 0,
            is_always_charged: false,
            is_trial: false,
        }
    }

    /// Whether it is one of the any-of items of which only one is charged.
    pub(crate) fn is_alternative(&self) -> bool {
        self.mode == Mode::AnyOf && !self.is_always_charged
    }

    /// Whether the item refunds a particular entry of a charge log, which is far more work than any
    /// other step.
    pub(crate) fn rewrites_log(&self, limit: &Limit) -> bool {
        let is_settled_lower =
            matches!(self.hold_op, HoldOp::Settle { actual, .. } if actual < self.cost);
        (self.charged_at.is_some() || is_settled_lower)
            && matches!(limit.0.meter, AnyMeter::ChargeLog(_))
    }

    /// The step that applies `operation` to the item's key.
    pub(crate) fn step(&self, operation: Operation) -> Step {
        let cost = if operation == Operation::Peek {
            self.need
        } else {
            self.cost
        };
        let is_read_only = operation == Operation::Peek && !self.is_trial;
        Step {
            operation,
            cost,
            charged_at: self.charged_at,
            max_rewrites: self.max_rewrites,
            offends: self.offends && operation.can_be_denied() && !is_read_only,
            delay: self.delay,
            is_read_only,
            is_correction: false,
        }
    }

    /// The step that sees whether the item fits, in a check of several.
    pub(crate) fn trial(&self) -> Step {
        Self {
            is_trial: true,
            ..*self
        }
        .step(Operation::Peek)
    }
}

/// An item, as the caller gave it or as a store keeps it.
pub(crate) trait AnyItem {
    fn limit(&self) -> &Limit;

    fn params(&self) -> &Params;

    /// The key's handle, if it has one and the limit's accounts can be listed.
    fn handle(&self) -> Option<String> {
        None
    }
}

impl AnyItem for Item<'_> {
    fn limit(&self) -> &Limit {
        self.limit
    }

    fn params(&self) -> &Params {
        &self.params
    }

    fn handle(&self) -> Option<String> {
        let make = self.make_handle.filter(|_| self.limit.is_listed())?;
        Some(make(self.key, self.form))
    }
}

/// One limit, key and cost in a request that has several. Made by [`Limit::on`].
///
/// ```
/// use ratewell::{Limit, MemoryStore};
///
/// let (per_user, per_org, trial): (Limit, Limit, Limit) =
///     ("10/s".parse()?, "1000/h".parse()?, "1/s".parse()?);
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
    pub(crate) form: KeyForm,
    pub(crate) params: Params,
    /// The item's name in results and headers. If it is empty, they use the limit's name.
    pub(crate) label: &'a str,
    /// Which of a settlement's costs is this item's. By default each item has its own.
    pub(crate) cost_number: Option<u8>,
    /// Whether a reservation holds the item. Otherwise no settlement touches it.
    pub(crate) is_held: bool,
    /// Makes the text by which a list of accounts shows a key that the store has only a hash of.
    pub(crate) make_handle: Option<MakeHandle>,
}

pub(crate) type MakeHandle = fn(&[u8], KeyForm) -> String;

/// An item with a limit and a key of its own, for a call that outlasts the request that named them.
#[cfg(feature = "redis")]
pub(crate) struct ItemCopy {
    pub(crate) limit: Limit,
    key: Box<[u8]>,
    form: KeyForm,
    params: Params,
    make_handle: Option<MakeHandle>,
}

#[cfg(feature = "redis")]
impl ItemCopy {
    pub(crate) fn of(item: &Item) -> Self {
        Self {
            limit: item.limit.clone(),
            key: item.key.into(),
            form: item.form,
            params: item.params,
            make_handle: item.make_handle,
        }
    }

    pub(crate) fn item(&self) -> Item<'_> {
        Item {
            form: self.form,
            params: self.params,
            make_handle: self.make_handle,
            ..self.limit.on(&self.key)
        }
    }
}

impl Limit {
    /// This limit on one key at a cost of 1, for [`Store::check_all`](crate::Store::check_all).
    pub fn on<'a>(&'a self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Item<'a> {
        Item {
            limit: self,
            key: key.as_ref(),
            form: KeyForm::Plain,
            params: Params::of_cost(1),
            label: "",
            cost_number: None,
            is_held: true,
            make_handle: None,
        }
    }
}

impl<'a> Item<'a> {
    /// The units to charge, 0 to 10^12. A cost of 0 changes nothing, and only a lock-out denies it.
    /// A concurrent limit gives one slot, whatever the cost.
    pub fn cost(self, cost: u64) -> Self {
        self.exact_cost(if self.limit.is_concurrent() && cost <= MAX_COUNT {
            1
        } else {
            cost
        })
    }

    /// Sets the cost as given, even for a concurrent limit, so that a cost of 0 takes no slot.
    pub(crate) fn exact_cost(self, cost: u64) -> Self {
        Self {
            params: Params {
                cost,
                need: cost,
                ..self.params
            },
            ..self
        }
    }

    /// Never denies the request, and stays out of the summary. Charged if it fits and the request
    /// is allowed.
    pub fn shadow(self) -> Self {
        self.mode(Mode::Shadow)
    }

    /// The request's any-of items deny it only when none of them fits. They are tried in order, and
    /// only the first that fits is charged. A `record` that fits none is charged to the first.
    pub fn any_of(self) -> Self {
        self.mode(Mode::AnyOf)
    }

    /// Charges this any-of item whenever it fits, even if an earlier one fits too. Envoy's quotas
    /// count in this way.
    pub fn always_charged(self) -> Self {
        Self {
            params: Params {
                is_always_charged: true,
                ..self.params
            },
            ..self
        }
    }

    /// Says how the item bears on the request's verdict.
    pub fn mode(self, mode: Mode) -> Self {
        Self {
            params: Params {
                mode,
                ..self.params
            },
            ..self
        }
    }

    /// Only reads the key's figures. It charges nothing and takes no slot, whatever the action.
    pub fn look_only(self) -> Self {
        self.exact_cost(0).unheld()
    }

    /// In a reservation the item is only checked: its cost is final, and no settlement touches it.
    /// That spares the store a hold. A concurrent limit needs one, and so stays held.
    pub fn unheld(self) -> Self {
        Self {
            is_held: self.limit.is_concurrent() && self.params.cost > 0,
            ..self
        }
    }

    /// What results and headers call the item, in printable ASCII. By default they use the limit's
    /// name.
    pub fn label(self, label: &'a str) -> Self {
        Self { label, ..self }
    }

    /// Says which of a settlement's costs is this item's, counting from 0. So the limits of one
    /// rule can share a cost. By default each item has its own.
    pub fn settled_by_cost(self, number: u8) -> Self {
        Self {
            cost_number: Some(number),
            ..self
        }
    }

    /// The key is a credential: only its hash goes to Redis. Mark every use of the key alike, since
    /// the hashed key and the plain one are two keys there.
    pub fn secret(self) -> Self {
        Self {
            form: KeyForm::Secret,
            ..self
        }
    }

    /// For a refund: the [time](crate::Decision::at) of the decision that charged. A window
    /// algorithm then takes the refund only from that charge's window, so that a late refund cannot
    /// credit a newer one.
    pub fn charged_at(self, at: SystemTime) -> Self {
        Self {
            params: Params {
                charged_at: Some(unix_micros(at)),
                ..self.params
            },
            ..self
        }
    }

    /// For a caller that will wait its turn, and so commits no offence.
    pub(crate) fn waiting(self) -> Self {
        Self {
            params: Params {
                offends: false,
                ..self.params
            },
            ..self
        }
    }

    /// The item on this key's pause state, which has room unless the key's waiters are paused.
    pub(crate) fn pause(self) -> Self {
        Self {
            limit: self.limit.pauses(),
            params: Params::of_cost(1),
            ..self
        }
    }

    /// A limit of 0 neither reads nor writes usage, though it can forget some.
    pub(crate) fn needs_store(&self, operation: Operation) -> bool {
        !self.limit.is_closed() || self.limit.is_concurrent() || operation == Operation::Reset
    }

    /// Whether the item is denied whatever a store holds.
    #[cfg(feature = "redis")]
    pub(crate) fn can_never_fit(&self) -> bool {
        self.params.need > self.limit.most_at_once() && !self.limit.takes_credits()
    }

    #[inline]
    pub(crate) fn validate(&self) -> Result<(), Error> {
        validate_key(self.key)?;
        validate_cost(self.params.cost)
    }

    /// Only a reservation can take a slot, since nothing else would ever free it.
    #[inline]
    pub(crate) fn validate_for(&self, operation: Operation) -> Result<(), Error> {
        if self.limit.is_concurrent() && !matches!(operation, Operation::Peek | Operation::Reset) {
            return Err(Error::invalid(
                "a concurrent limit counts work in flight; use reserve, and then settle",
            ));
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn validate_cost(cost: u64) -> Result<(), Error> {
    if cost > MAX_COUNT {
        return Err(Error::invalid(format_args!(
            "cost must be 0 to {MAX_COUNT}"
        )));
    }
    Ok(())
}

/// Refuses a recent time that was given in too coarse a unit. It would be read as a time in 1970,
/// and the refund would then give nothing back.
pub(crate) fn validate_charged_at(at: u64, now: u64) -> Result<(), Error> {
    const YEAR: u64 = 366 * DAY;
    let is_decades_ago = now.saturating_sub(at) > 40 * YEAR;
    let is_recent_when_scaled = |factor: u64| at.saturating_mul(factor).abs_diff(now) < YEAR;
    if is_decades_ago && [1_000, 1_000_000].into_iter().any(is_recent_when_scaled) {
        return Err(Error::invalid(
            "at is in the wrong unit; pass the `at` of the decision that charged, unchanged",
        ));
    }
    Ok(())
}

/// Refuses a key that no store would take. The message does not repeat the key, which may be a
/// secret.
#[inline]
pub fn validate_key(key: &[u8]) -> Result<(), Error> {
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(Error::invalid(format_args!(
            "key must be 1 to {MAX_KEY_BYTES} bytes, not {}",
            key.len()
        )));
    }
    Ok(())
}

impl fmt::Debug for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.form != KeyForm::Plain {
            "<secret>".into()
        } else {
            String::from_utf8_lossy(self.key)
        };
        let mut item = f.debug_struct("Item");
        item.field("limit", self.limit)
            .field("key", &key)
            .field("cost", &self.params.cost)
            .field("mode", &self.params.mode)
            .finish()
    }
}
