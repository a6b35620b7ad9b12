//! The names of keys in Redis. They are the stored format (docs/internals/stored-format.md), so
//! nothing here may change.

use smallvec::SmallVec;

use crate::digest::{self, hex_digest};
use crate::error::Error;
use crate::hold_op::HoldId;
use crate::item::{Item, KeyForm};
use crate::limit::Limit;
use crate::store::owned_item::KeyPlace;
use crate::text::quoted;

pub(crate) const SLOTS: usize = 16_384;
pub(crate) const DEFAULT_SHARDS: usize = 64;
const FORMAT_VERSION: u32 = 1;
const MAX_PREFIX_BYTES: usize = 64;
const MAX_PLAIN_KEY_BYTES: usize = 64;

pub(crate) type KeyName = SmallVec<[u8; 64]>;

/// Which of the fixed hash tags a caller's key goes under. Each has a Cluster slot of its own.
pub(crate) type KeyShard = u16;

pub(crate) struct KeyNames {
    /// `PREFIX:VERSION:{TAG}:` for each shard.
    heads: Vec<String>,
    /// The head of the keys that hold no usage. Its tag is the same for any number of shards.
    common_head: String,
}

fn crc(bytes: &[u8]) -> usize {
    digest::crc(bytes).into()
}

impl KeyNames {
    pub(crate) fn new(prefix: &str, shards: usize) -> Result<Self, Error> {
        let printable = prefix
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'{' && byte != b'}');
        if !printable || !(1..=MAX_PREFIX_BYTES).contains(&prefix.len()) {
            return Err(Error::invalid(format!(
                "key prefix {} must be 1 to {MAX_PREFIX_BYTES} printable ASCII characters, with \
                 no space or brace",
                quoted(prefix)
            )));
        }
        if !(1..=SLOTS).contains(&shards) {
            return Err(Error::invalid(format!("key shards must be 1 to {SLOTS}")));
        }
        let mut names = Self {
            heads: vec![String::new(); shards],
            common_head: format!("{prefix}:{FORMAT_VERSION}:{{0}}:"),
        };
        // A shard's tag is the least decimal number that Redis hashes to the shard's slot.
        let mut unnamed: Vec<Option<usize>> = vec![None; SLOTS];
        for shard in 0..shards {
            unnamed[names.slot(shard as KeyShard)] = Some(shard);
        }
        let tags = (0u32..).map(|number| number.to_string());
        let found =
            tags.filter_map(|tag| Some((unnamed[crc(tag.as_bytes()) % SLOTS].take()?, tag)));
        for (shard, tag) in found.take(shards) {
            names.heads[shard] = format!("{prefix}:{FORMAT_VERSION}:{{{tag}}}:");
        }
        Ok(names)
    }

    pub(crate) fn shards(&self) -> usize {
        self.heads.len()
    }

    /// The middle slot of the shard's equal share of all slots.
    pub(crate) fn slot(&self, shard: KeyShard) -> usize {
        (2 * usize::from(shard) + 1) * SLOTS / (2 * self.shards())
    }

    pub(crate) fn shard(&self, key: &[u8]) -> KeyShard {
        (crc(key) % self.shards()) as KeyShard
    }

    /// A key that no limit has, since every identity has a `/`. It is in the shard, or else under
    /// the common tag.
    pub(crate) fn other_key(&self, shard: Option<KeyShard>, name: &str) -> String {
        format!(
            "{}{name}",
            shard.map_or(&self.common_head, |shard| &self.heads[usize::from(shard)])
        )
    }

    /// `limit` is the item's own, or the one that keeps its offences.
    pub(crate) fn name(&self, limit: &Limit, place: &KeyPlace) -> KeyName {
        let mut name = KeyName::new();
        name.extend_from_slice(self.heads[usize::from(place.shard)].as_bytes());
        name.extend_from_slice(limit.0.identity.as_bytes());
        name.extend_from_slice(&place.ending);
        name
    }

    /// The reverse of `name`.
    pub(crate) fn place_in(&self, name: &[u8], limit: &Limit, shard: KeyShard) -> KeyPlace {
        let start = self.heads[usize::from(shard)].len() + limit.0.identity.len();
        KeyPlace {
            shard,
            ending: name[start..].into(),
        }
    }

    pub(crate) fn place(&self, item: &Item) -> KeyPlace {
        let key = item.key;
        let mut ending = SmallVec::new();
        if let (KeyForm::Hashed, [high, low, hash @ ..]) = (item.form, key) {
            ending.push(b'#');
            ending.extend_from_slice(hex::encode(&hash[..16]).as_bytes());
            let shard = usize::from(u16::from_be_bytes([*high, *low])) % self.shards();
            return KeyPlace {
                shard: shard as KeyShard,
                ending,
            };
        }
        // An identity holds neither `:` nor `#`, so the parts cannot run together.
        if item.form == KeyForm::Plain
            && key.len() <= MAX_PLAIN_KEY_BYTES
            && key.iter().all(u8::is_ascii_graphic)
        {
            ending.push(b':');
            ending.extend_from_slice(key);
        } else {
            ending.push(b'#');
            ending.extend_from_slice(hex_digest(key, 16).as_bytes());
        }
        KeyPlace {
            shard: self.shard(key),
            ending,
        }
    }

    /// Whether `place` could have returned this value.
    pub(crate) fn has(&self, KeyPlace { shard, ending }: &KeyPlace) -> bool {
        let is_an_ending =
            matches!(ending.first(), Some(b':' | b'#')) && ending.len() <= 1 + MAX_PLAIN_KEY_BYTES;
        is_an_ending && usize::from(*shard) < self.shards()
    }

    /// The record of a grant, which is beside its account.
    pub(crate) fn grant_name(&self, shard: KeyShard, account: &[u8], id: u128) -> String {
        let member = &account[self.heads[usize::from(shard)].len()..];
        let hash = hex_digest(&[member, &id.to_be_bytes()].concat(), 16);
        self.other_key(Some(shard), &format!("grant:{hash}"))
    }

    /// A pattern for `SCAN`, of the names that go on with this text after the tag of one shard, or any.
    pub(crate) fn pattern(&self, shard: Option<KeyShard>, start: &str) -> String {
        let literal = |text: &str| {
            let escape = |it: char| {
                if "*?[]\\".contains(it) {
                    format!("\\{it}")
                } else {
                    it.into()
                }
            };
            text.chars().map(escape).collect::<String>()
        };
        let head = literal(&self.other_key(shard, start));
        match shard {
            Some(_) => format!("{head}*"),
            None => format!("{}*", head.replacen("{0}", "{*}", 1)),
        }
    }

    /// Splits a name into its shard, and what follows its tag.
    pub(crate) fn split<'n>(&self, name: &'n [u8]) -> Option<(KeyShard, &'n [u8])> {
        let open = name.iter().position(|byte| *byte == b'{')?;
        let close = open + name[open..].iter().position(|byte| *byte == b'}')?;
        let shard = crc(&name[open + 1..close]) % SLOTS * self.shards() / SLOTS;
        Some((
            shard as KeyShard,
            name.strip_prefix(self.heads[shard].as_bytes())?,
        ))
    }

    pub(crate) fn hold_name(&self, shard: KeyShard, hold: &HoldId) -> KeyName {
        self.other_key(Some(shard), &format!("held:{}", hex::encode(hold)))
            .into_bytes()
            .into()
    }
}
