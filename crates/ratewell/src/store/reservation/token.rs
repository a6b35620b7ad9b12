//! A ticket as text. It carries all that a settlement needs, so any process on the same Redis can
//! make one, under any rules. Tokens pass between releases: docs/stored-format.md has their form,
//! which must stay readable.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::ticket::{Part, Ticket};
use crate::digest::hex_digest;
use crate::error::Error;
use crate::item::{MAX_ITEMS, Mode, Params};
use crate::limit::{Limit, MAX_COUNT};
use crate::store::api::Store;
use crate::store::owned_item::{ChargedIn, KeyPlace, OwnedItem};

const PREFIX: &str = "rw1_";
const CHECKSUM_BYTES: usize = 4;
const MAX_TOKEN_BYTES: usize = 64 << 10;

const PLACES: [(&str, ChargedIn); 3] = [
    ("r", ChargedIn::Redis),
    ("m", ChargedIn::Memory),
    ("n", ChargedIn::Nowhere),
];
const MODES: [(&str, Mode); 3] = [
    ("e", Mode::Enforced),
    ("a", Mode::AnyOf),
    ("s", Mode::Shadow),
];

fn letter_of<T: PartialEq>(table: &[(&'static str, T)], value: T) -> &'static str {
    table
        .iter()
        .find(|(_, known)| *known == value)
        .map_or("", |(letter, _)| letter)
}

fn value_of<T: Copy>(table: &[(&str, T)], letter: &str) -> Option<T> {
    table
        .iter()
        .find(|(known, _)| *known == letter)
        .map(|(_, value)| *value)
}

impl Ticket {
    /// `store` must be the store that made the ticket.
    pub(super) fn to_token(&self, store: &Store) -> String {
        let mut text = hex::encode(self.nonce);
        for (index, Part { item, check, label }) in self.parts.iter().enumerate() {
            let (charged_in, mode) = (
                letter_of(&PLACES, item.charged_in),
                letter_of(&MODES, item.params.mode),
            );
            let (cost, shard, ending) = (
                item.params.cost,
                item.in_redis.shard,
                String::from_utf8_lossy(&item.in_redis.ending),
            );
            let sealed = match item.charged_in {
                ChargedIn::Memory => store.memory.0.seal(item.in_memory, &self.hold(index)),
                ChargedIn::Redis => item.remembered_as.to_le_bytes().into(),
                ChargedIn::Nowhere => Vec::new(),
            };
            let (sealed, limit) = (URL_SAFE_NO_PAD.encode(sealed), item.limit.spelled_out());
            text += &format!(
                "\n{check}\t{label}\t{charged_in}\t{mode}\t{cost}\t{shard}\t{ending}\t{sealed}\
                 \t{limit}"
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
    let nonce = hex::decode(lines.next()?).ok()?.try_into().ok()?;
    let (parts, sealed): (_, Vec<_>) = lines
        .take(MAX_ITEMS)
        .map(|line| parse_part(store, line))
        .collect::<Option<_>>()?;
    let mut ticket = Ticket::new(nonce, parts);
    for (index, sealed) in sealed.into_iter().enumerate() {
        let hold = ticket.hold(index);
        let item = &mut ticket.parts[index].item;
        match item.charged_in {
            ChargedIn::Memory => item.in_memory = store.memory.0.unseal(&sealed, &hold)?,
            ChargedIn::Redis => {
                item.remembered_as = sealed.try_into().map_or(0, u128::from_le_bytes)
            }
            ChargedIn::Nowhere => {}
        }
    }
    (!ticket.parts.is_empty()).then_some(ticket)
}

/// The part, and its sealed key.
fn parse_part(store: &Store, line: &str) -> Option<(Part, Vec<u8>)> {
    let [
        check,
        label,
        charged_in,
        mode,
        cost,
        shard,
        ending,
        sealed,
        limit,
    ] = line.splitn(9, '\t').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let in_redis = KeyPlace {
        shard: shard.parse().ok()?,
        ending: ending.as_bytes().into(),
    };
    let charged_in = value_of(&PLACES, charged_in)
        .filter(|charged_in| *charged_in != ChargedIn::Redis || store.has_place(&in_redis))?;
    let cost = cost.parse().ok().filter(|cost| *cost <= MAX_COUNT)?;
    let params = Params {
        mode: value_of(&MODES, mode)?,
        ..Params::of_cost(cost)
    };
    let item = OwnedItem {
        limit: Limit::from_spelled_out(limit)?,
        params,
        charged_in,
        in_redis,
        in_memory: store.memory.0.pack(b""),
        remembered_as: 0,
    };
    let check = check.parse().ok().filter(|check| *check < MAX_ITEMS)?;
    Some((
        Part {
            item,
            check,
            label: label.into(),
        },
        URL_SAFE_NO_PAD.decode(sealed).ok()?,
    ))
}
