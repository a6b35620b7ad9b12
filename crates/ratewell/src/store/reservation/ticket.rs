//! What a reservation consists of, and how that is settled or renewed. Dropping a ticket settles
//! nothing.

use std::time::Duration;

use crate::algorithm::MAX_REWRITES;
use crate::clock::DAY;
use crate::decision::{Decisions, Effect, Results};
use crate::digest::digest;
use crate::error::Error;
use crate::hold_op::{HoldId, HoldOp};
use crate::item::{Mode, validate_cost};
use crate::store::api::Store;
use crate::store::group;
use crate::store::owned_item::{ChargedIn, OwnedItem};

const SHORTEST_TTL: Duration = Duration::from_millis(100);
pub(super) const LONGEST_TTL: Duration = Duration::from_micros(DAY);

pub(super) fn micros_of(ttl: Duration) -> Result<u64, Error> {
    if !(SHORTEST_TTL..=LONGEST_TTL).contains(&ttl) {
        return Err(Error::invalid("ttl must be 100ms to 24h"));
    }
    Ok(ttl.as_micros() as u64)
}

/// What is needed to settle or renew a reservation.
pub(super) struct Ticket {
    /// The nonce is random, so that nobody can guess the names of the holds.
    pub(super) nonce: [u8; 16],
    first_hold: u128,
    pub(super) format: Format,
    /// It was read from text, whose word on where each part was charged cannot be trusted.
    pub(super) is_from_text: bool,
    /// There is at least one part.
    pub(super) parts: Vec<Part>,
}

/// Which stored format a reservation was made in. The first left the homes out of the holds' names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    First,
    Current,
}

/// One limit on one key.
pub(super) struct Part {
    pub(super) item: OwnedItem,
    /// Where a hold was asked for. The item says where it was in fact charged.
    pub(super) home: ChargedIn,
    /// Which of the caller's checks it is from. A rule's check has a part for each of its limits.
    pub(super) check: usize,
    pub(super) label: String,
}

impl Ticket {
    /// The names of the holds follow from all that the caller asked for. So a token that was
    /// altered names holds that do not exist.
    pub(super) fn new(store: &Store, nonce: [u8; 16], parts: Vec<Part>, format: Format) -> Self {
        let mut text = nonce.to_vec();
        for Part {
            item,
            home,
            check,
            label,
        } in &parts
        {
            let numbers = [
                *check as u64,
                item.params.mode as u64,
                item.params.cost,
                item.in_redis.shard.into(),
            ];
            text.extend(numbers.map(u64::to_le_bytes).as_flattened());
            for field in [
                label.as_bytes(),
                &item.in_redis.ending,
                item.limit.spelled_out().as_bytes(),
            ] {
                text.extend(field);
                text.push(b'\n');
            }
            if format == Format::Current {
                text.extend(home.letter().as_bytes());
            }
            if format == Format::Current && *home == ChargedIn::Memory {
                text.extend(
                    store
                        .memory
                        .0
                        .usage_id(&item.limit, item.in_memory)
                        .to_le_bytes(),
                );
            }
        }
        Self {
            nonce,
            format,
            is_from_text: false,
            first_hold: digest(&text),
            parts,
        }
    }

    pub(super) fn hold(&self, index: usize) -> HoldId {
        self.first_hold.wrapping_add(index as u128).to_be_bytes()
    }

    /// How many costs a settlement takes.
    pub(super) fn check_count(&self) -> usize {
        self.parts
            .iter()
            .map(|part| part.check + 1)
            .max()
            .unwrap_or(0)
    }

    fn with_hold_ops(&self, hold_op: impl Fn(&Part, HoldId) -> HoldOp) -> Vec<OwnedItem> {
        let with_hold_op = |(index, part): (usize, &Part)| {
            let mut item = part.item.clone();
            item.params.hold_op = hold_op(part, self.hold(index));
            // A later call may have given the customer another billing day.
            if item.limit.moves_window() {
                item.limit = item.limit.keeping_open_window();
            }
            item
        };
        self.parts.iter().enumerate().map(with_hold_op).collect()
    }

    /// `costs` has one for each check, or is empty to keep all the estimates.
    pub(super) fn to_settle(&self, costs: &[Option<u64>]) -> Vec<OwnedItem> {
        let mut items = self.with_hold_ops(|part, hold| {
            let actual = costs
                .get(part.check)
                .copied()
                .flatten()
                .unwrap_or(part.item.params.cost);
            HoldOp::Settle { hold, actual }
        });
        // Where a part has no hold, settling it only reads its figures. That is wanted for a shadow
        // or any-of part that was passed over. It also keeps an altered text from freeing a slot
        // and leaving the cost beside it unsettled.
        let is_held =
            |part: &Part| ![part.item.charged_in, part.home].contains(&ChargedIn::Nowhere);
        if self.parts.iter().any(is_held) {
            for (item, part) in items.iter_mut().zip(&self.parts) {
                let was_passed_over =
                    item.charged_in == ChargedIn::Nowhere && item.params.mode != Mode::Enforced;
                if was_passed_over || self.is_from_text && item.charged_in != ChargedIn::Policy {
                    item.charged_in = part.home;
                }
            }
        }
        let max_rewrites = MAX_REWRITES / group::count_log_rewrites(&items);
        items
            .iter_mut()
            .for_each(|item| item.params.max_rewrites = max_rewrites);
        items
    }

    pub(super) fn to_settle_at_no_cost(&self) -> Vec<OwnedItem> {
        self.to_settle(&vec![Some(0); self.check_count()])
    }

    pub(super) fn to_renew(&self, ttl: u64) -> Vec<OwnedItem> {
        self.with_hold_ops(|_, hold| HoldOp::Renew { hold, ttl })
    }

    pub(super) fn validate(&self, costs: &[Option<u64>]) -> Result<(), Error> {
        let (wanted, given) = (self.check_count(), costs.len());
        if given != wanted {
            return Err(Error::invalid(format_args!(
                "costs must have one entry for each check, which is {wanted}, not {given}"
            )));
        }
        costs
            .iter()
            .flatten()
            .try_for_each(|cost| validate_cost(*cost))
    }

    /// `costs` has one for each check, and `None` keeps the estimate. Settling twice is safe.
    pub(super) async fn settle(
        &self,
        store: &Store,
        costs: &[Option<u64>],
    ) -> Result<Settlement, Error> {
        self.validate(costs)?;
        let items = self.to_settle(costs);
        let results = store.follow_up(&items).await?;
        let has_changed = results
            .iter()
            .any(|result| result.effect == Effect::HoldFound);
        Ok(settlement(&items, results, has_changed))
    }

    /// Returns true if every hold and slot now lasts for `ttl` from now.
    pub(super) async fn renew(&self, store: &Store, ttl: Duration) -> Result<bool, Error> {
        let items = self.to_renew(micros_of(ttl)?);
        let results = store.follow_up(&items).await?;
        Ok(items.iter().zip(&results).all(|(item, it)| {
            item.charged_in == ChargedIn::Nowhere || it.effect == Effect::HoldFound
        }))
    }
}

fn settlement(items: &[OwnedItem], mut results: Results, has_changed: bool) -> Settlement {
    results
        .iter_mut()
        .for_each(|result| result.effect = Effect::None);
    Settlement {
        has_changed,
        decisions: group::summarise(items, results),
    }
}

/// What came of settling a [`Reservation`](crate::Reservation).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settlement {
    has_changed: bool,
    decisions: Decisions,
}

impl Settlement {
    /// Whether this call settled anything. False if all was settled before, or has long expired.
    pub fn has_changed(&self) -> bool {
        self.has_changed
    }

    /// The usage afterwards.
    pub fn decisions(&self) -> &Decisions {
        &self.decisions
    }
}
