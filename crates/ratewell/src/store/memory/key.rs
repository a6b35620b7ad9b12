//! Keys as a few machine words, which compare and hash with no loop and no call.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use siphasher::sip128::{Hasher128, SipHasher13};

/// Packed keys are equal only if the keys are. One of them and a fixed-size state fill a cache
/// line.
#[derive(Clone, Copy)]
pub(crate) struct PackedKey {
    pub(super) words: [u64; 3],
    pub(super) middle: u32,
    /// The key's length, or `HASHED`.
    pub(super) length: u8,
}

impl PackedKey {
    /// Compares word by word: the derived comparison uses wide loads, which stall on words that
    /// were only just stored.
    #[inline(always)]
    pub(super) fn is(&self, other: &Self) -> bool {
        let ([a, b, c], [x, y, z]) = (self.words, other.words);
        (a ^ x)
            | (b ^ y)
            | (c ^ z)
            | u64::from(self.middle ^ other.middle)
            | u64::from(self.length ^ other.length)
            == 0
    }
}

const KEY_BYTES: usize = 29;

impl PackedKey {
    fn to_bytes(self) -> [u8; KEY_BYTES] {
        let mut bytes = [self.length; KEY_BYTES];
        bytes[..24].copy_from_slice(self.words.map(u64::to_le_bytes).as_flattened());
        bytes[24..28].copy_from_slice(&self.middle.to_le_bytes());
        bytes
    }

    fn from_bytes(bytes: [u8; KEY_BYTES]) -> Self {
        let words = [0, 8, 16].map(|at| read::<8>(&bytes, at));
        Self {
            words,
            middle: read::<4>(&bytes, 24) as u32,
            length: bytes[28],
        }
    }
}

const HASHED: u8 = u8::MAX;

/// Seeds that callers cannot know.
pub(super) struct Hashing {
    quick: RandomState,
    long_keys: SipHasher13,
    ids: SipHasher13,
}

/// The `N` bytes from `at` on, as a number.
#[inline(always)]
fn read<const N: usize>(bytes: &[u8], at: usize) -> u64 {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[at..at + N]);
    u64::from_le_bytes(word)
}

impl Hashing {
    pub(super) fn new() -> Self {
        let secret = std::hash::RandomState::new();
        Self {
            quick: RandomState::default(),
            long_keys: SipHasher13::new_with_keys(secret.hash_one(0), secret.hash_one(1)),
            ids: SipHasher13::new_with_keys(secret.hash_one(2), secret.hash_one(3)),
        }
    }

    /// Up to 28 bytes are kept whole, in reads that may overlap. A longer key is replaced by a
    /// keyed 128-bit hash, which no caller can make another key collide with.
    #[inline(always)]
    pub(super) fn pack(&self, bytes: &[u8]) -> PackedKey {
        let length = bytes.len();
        let (words, middle) = match length {
            8..=16 => ([read::<8>(bytes, 0), read::<8>(bytes, length - 8), 0], 0),
            4..=7 => ([read::<4>(bytes, 0), read::<4>(bytes, length - 4), 0], 0),
            17..=28 => (
                [
                    read::<8>(bytes, 0),
                    read::<8>(bytes, 8),
                    read::<8>(bytes, length - 8),
                ],
                read::<4>(bytes, 16.min(length - 4)),
            ),
            1..=3 => (
                [
                    read::<1>(bytes, 0),
                    read::<1>(bytes, length / 2),
                    read::<1>(bytes, length - 1),
                ],
                0,
            ),
            _ => {
                let (low, high) = self.digest(bytes);
                return PackedKey {
                    words: [low, high, 0],
                    middle: 0,
                    length: HASHED,
                };
            }
        };
        PackedKey {
            words,
            middle: middle as u32,
            length: length as u8,
        }
    }

    #[inline(never)]
    fn digest(&self, bytes: &[u8]) -> (u64, u64) {
        self.long_keys.hash(bytes).as_u64()
    }

    /// A keyed hash of a key within a scope, such as a limit or a hold.
    pub(super) fn id(&self, scope: u128, key: PackedKey) -> u128 {
        let mut hasher = self.ids;
        hasher.write_u128(scope);
        hasher.write(&key.to_bytes());
        hasher.finish128().as_u128()
    }

    /// Encrypts a key for this process alone. Each `nonce` is used for one key.
    pub(super) fn seal(&self, key: PackedKey, nonce: &[u8; 16]) -> Vec<u8> {
        self.mask(key.to_bytes(), nonce).into()
    }

    /// Decrypts a key. One that another process sealed comes out as an arbitrary, unused key.
    pub(super) fn open(&self, sealed: &[u8], nonce: &[u8; 16]) -> Option<PackedKey> {
        Some(PackedKey::from_bytes(
            self.mask(sealed.try_into().ok()?, nonce),
        ))
    }

    fn mask(&self, bytes: [u8; KEY_BYTES], nonce: &[u8; 16]) -> [u8; KEY_BYTES] {
        let pad = [0, 1].map(|half| self.ids.hash(&[&nonce[..], &[half]].concat()).as_bytes());
        std::array::from_fn(|at| bytes[at] ^ pad.as_flattened()[at])
    }

    #[inline(always)]
    pub(super) fn of_key(&self, key: &PackedKey) -> u64 {
        self.quick.hash_one((
            key.words[0],
            key.words[1],
            key.words[2],
            key.middle,
            key.length,
        ))
    }

    #[inline(always)]
    pub(super) fn of_limit(&self, id: u128) -> u64 {
        self.quick.hash_one(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_and_the_length_tell_keys_apart() {
        let (hashing, mut seen) = (Hashing::new(), std::collections::HashSet::new());
        for length in 0..40 {
            for changed in 0..=length {
                let key = hashing.pack(
                    &(0..length)
                        .map(|at| u8::from(at == changed))
                        .collect::<Vec<_>>(),
                );
                assert!(
                    seen.insert((key.words, key.middle, key.length)),
                    "byte {changed} of {length}"
                );
            }
        }
    }
}
