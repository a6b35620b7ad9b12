//! A ticket as text. It carries all that a settlement needs, so any process on the same Redis can
//! make one, under any rules. Tokens pass between releases: docs/internals/stored-format.md has
//! their form, which must stay readable.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::ticket::{Format, Part, Ticket};
use crate::digest::hex_digest;
use crate::error::Error;
use crate::hold_op::HoldId;
use crate::item::{MAX_ITEMS, Mode, Params};
use crate::limit::{Limit, MAX_COUNT};
use crate::store::api::Store;
use crate::store::owned_item::{ChargedIn, KeyPlace, OwnedItem};

const PREFIX: &str = "rw1_";
const CHECKSUM_BYTES: usize = 4;
const MAX_TOKEN_BYTES: usize = 64 << 10;

const MODES: [(&str, Mode); 3] = [
    ("e", Mode::Enforced),
    ("a", Mode::AnyOf),
    ("s", Mode::Shadow),
];

/// What the key of the part with this index is sealed under.
fn seal_nonce(nonce: [u8; 16], index: usize) -> HoldId {
    u128::from_be_bytes(nonce)
        .wrapping_add(index as u128)
        .to_be_bytes()
}

impl Ticket {
    /// `store` must be the store that made the ticket.
    pub(super) fn to_token(&self, store: &Store) -> String {
        let mut text = hex::encode(self.nonce);
        if self.format == Format::Current {
            text.push('\t');
            text.extend(self.parts.iter().map(|part| part.item.charged_in.letter()));
        }
        for (
            index,
            Part {
                item,
                home,
                check,
                label,
            },
        ) in self.parts.iter().enumerate()
        {
            let mode = MODES
                .iter()
                .find(|(_, mode)| *mode == item.params.mode)
                .map_or("", |(letter, _)| letter);
            let (cost, shard, ending) = (
                item.params.cost,
                item.in_redis.shard,
                String::from_utf8_lossy(&item.in_redis.ending),
            );
            let sealed = if home.is_in_memory() || item.charged_in.is_in_memory() {
                store
                    .memory
                    .0
                    .seal(item.in_memory, &seal_nonce(self.nonce, index))
            } else if item.charged_in == ChargedIn::Redis {
                item.remembered_as.to_le_bytes().into()
            } else {
                Vec::new()
            };
            let (home, sealed, limit) = (
                home.letter(),
                URL_SAFE_NO_PAD.encode(sealed),
                item.limit.spelled_out(),
            );
            text += &format!(
                "\n{check}\t{label}\t{home}\t{mode}\t{cost}\t{shard}\t{ending}\t{sealed}\t{limit}"
            );
        }
        let checksum = hex_digest(text.as_bytes(), CHECKSUM_BYTES);
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(checksum + &text))
    }

    /// The error does not quote the token, since whoever has it can settle the reservation.
    pub(super) fn from_token(store: &Store, token: &str) -> Result<Self, Error> {
        let ticket = Some(token.trim())
            .filter(|token| token.len() <= MAX_TOKEN_BYTES)
            .and_then(|token| parse(store, token));
        ticket.ok_or_else(|| {
            Error::invalid("this is no reservation; pass the text that reserve gave, unchanged")
        })
    }
}

fn parse(store: &Store, token: &str) -> Option<Ticket> {
    let whole =
        String::from_utf8(URL_SAFE_NO_PAD.decode(token.strip_prefix(PREFIX)?).ok()?).ok()?;
    let (checksum, text) = whole.split_at_checked(2 * CHECKSUM_BYTES)?;
    if checksum != hex_digest(text.as_bytes(), CHECKSUM_BYTES) {
        return None;
    }
    let mut lines = text.split('\n');
    let first_line = lines.next()?;
    let (nonce, places, format) = match first_line.split_once('\t') {
        Some((nonce, places)) => (nonce, places, Format::Current),
        None => (first_line, "", Format::First),
    };
    let nonce = hex::decode(nonce).ok()?.try_into().ok()?;
    let mut parts = Vec::new();
    for (index, line) in lines.take(MAX_ITEMS).enumerate() {
        let (mut part, sealed) = parse_part(store, line)?;
        let item = &mut part.item;
        if format == Format::Current {
            item.charged_in = ChargedIn::from_letter(places.get(index..=index)?)?;
        }
        let places = [part.home, item.charged_in];
        let is_out_of_place =
            places.iter().any(|place| place.is_in_redis()) && !store.has_place(&item.in_redis);
        if is_out_of_place || part.home == ChargedIn::Policy {
            return None;
        }
        // PHP has no memory store, and so seals no key.
        if places.iter().any(|place| place.is_in_memory()) && !sealed.is_empty() {
            item.in_memory = store.memory.0.unseal(&sealed, &seal_nonce(nonce, index))?;
        } else {
            item.remembered_as = sealed.try_into().map_or(0, u128::from_le_bytes);
        }
        parts.push(part);
    }
    let mut ticket = Ticket::new(store, nonce, parts, format);
    ticket.is_from_text = true;
    (!ticket.parts.is_empty()).then_some(ticket)
}

/// The part, and its sealed key.
fn parse_part(store: &Store, line: &str) -> Option<(Part, Vec<u8>)> {
    let [check, label, home, mode, cost, shard, ending, sealed, limit] =
        line.splitn(9, '\t').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let in_redis = KeyPlace {
        shard: shard.parse().ok()?,
        ending: ending.as_bytes().into(),
    };
    let home = ChargedIn::from_letter(home)?;
    let cost = cost.parse().ok().filter(|cost| *cost <= MAX_COUNT)?;
    let params = Params {
        mode: MODES.iter().find(|(letter, _)| *letter == mode)?.1,
        ..Params::of_cost(cost)
    };
    let item = OwnedItem {
        limit: Limit::from_spelled_out(limit)?,
        params,
        charged_in: home,
        in_redis,
        in_memory: store.memory.0.pack(b""),
        remembered_as: 0,
    };
    let check = check.parse().ok().filter(|check| *check < MAX_ITEMS)?;
    Some((
        Part {
            item,
            home,
            check,
            label: label.into(),
        },
        URL_SAFE_NO_PAD.decode(sealed).ok()?,
    ))
}
