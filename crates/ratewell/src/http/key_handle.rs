//! Handles: text that stands for a key in any process, and gives away no secret. Overrides in Redis
//! hold them, so this spelling must never change.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::key::{HASHED_BYTES, Key};
use crate::billing::StoredKey;
use crate::digest::{crc, digest};
use crate::item::{KeyForm, MAX_KEY_BYTES};

impl Key {
    /// The key's handle: a letter for its kind, and then the key in base64url. For a secret key,
    /// its CRC, hash and masked text are encoded instead.
    pub fn handle(&self) -> String {
        let (kind, bytes) = match self.form {
            KeyForm::Plain => ('p', self.bytes.to_vec()),
            KeyForm::Hashed => ('h', self.bytes.to_vec()),
            KeyForm::Secret => {
                let (crc, hash) = (crc(&self.bytes).to_be_bytes(), self.digest().to_be_bytes());
                ('h', [&crc[..], &hash, self.shown().as_bytes()].concat())
            }
        };
        format!(
            "{kind}{}",
            URL_SAFE_NO_PAD.encode(&bytes[..bytes.len().min(MAX_KEY_BYTES)])
        )
    }

    /// Reads a handle. That of a secret key gives a [hashed](Self::is_hashed) key.
    pub fn from_handle(handle: &str) -> Option<Self> {
        let (kind, encoded) = handle.split_at_checked(1)?;
        let bytes = URL_SAFE_NO_PAD
            .decode(encoded)
            .ok()
            .filter(|bytes| bytes.len() <= MAX_KEY_BYTES)?;
        let form = match kind {
            "p" if bytes.is_empty() || bytes.iter().take(3).any(|byte| *byte == b':') => {
                KeyForm::Plain
            }
            "h" if bytes.len() > HASHED_BYTES => KeyForm::Hashed,
            _ => return None,
        };
        Some(Self {
            bytes: bytes.into(),
            form,
        })
    }

    /// The key of a listed account. One that the store cannot name is shown as hidden.
    pub fn of_stored(key: &StoredKey) -> Self {
        let hidden = |shard: u16, hash: u128| Self {
            bytes: [&shard.to_be_bytes()[..], &hash.to_be_bytes(), b"(hidden)"]
                .concat()
                .into(),
            form: KeyForm::Hashed,
        };
        match key {
            StoredKey::Plain(bytes) if bytes == Self::default().as_bytes() => Self::default(),
            StoredKey::Plain(bytes) => Self::verbatim(bytes),
            StoredKey::Hashed { shard, hash } => hidden(*shard, *hash),
            StoredKey::Handle(handle) => Self::from_handle(handle).unwrap_or_else(|| hidden(0, 0)),
            StoredKey::Unknown => hidden(0, 0),
        }
    }

    /// Whether the key has a secret part, which its handle lacks.
    pub fn is_secret(&self) -> bool {
        self.form == KeyForm::Secret
    }

    /// Whether only the hash of a secret key is known. That finds its usage in Redis, but not in
    /// memory.
    pub fn is_hashed(&self) -> bool {
        self.form == KeyForm::Hashed
    }

    /// A hash that is equal for a key and for the key that is read from its handle.
    pub fn digest(&self) -> u128 {
        match self.form {
            KeyForm::Hashed => self.bytes[2..HASHED_BYTES]
                .iter()
                .fold(0, |all, byte| all << 8 | u128::from(*byte)),
            _ => digest(self.as_bytes()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_has_a_fixed_spelling_and_no_secret() {
        let [mut plain, mut secret] = [Key::default(), Key::default()];
        plain.push_value(b"acme", false);
        secret.push_value(b"hunter2", true);
        assert_eq!(
            [plain.handle(), secret.handle()],
            ["pdjphY21l", "hIVT6B4ZVIkReJF28_PW4FiFBKioqI2Y1MmZiZA"]
        );
        assert!(Key::from_handle(&plain.handle()) == Some(plain));

        let hashed = Key::from_handle(&secret.handle()).unwrap();
        assert_eq!(
            (hashed.digest(), hashed.shown()),
            (secret.digest(), secret.shown())
        );
        assert!(
            ["", "é", "h", "hAAAA", "xAAAA", "p!", "plain"]
                .iter()
                .all(|bad| Key::from_handle(bad).is_none())
        );
    }
}
