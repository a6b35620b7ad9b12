//! The hash that stands in for a long or secret text. It is part of stored key names, so it must
//! never change.

use sha2::{Digest, Sha256};

/// SHA-256, cut to its first 128 bits.
pub fn digest(bytes: &[u8]) -> u128 {
    let mut half = [0; 16];
    half.copy_from_slice(&Sha256::digest(bytes)[..16]);
    u128::from_be_bytes(half)
}

/// The first `length` bytes of the SHA-256, at most 32, in lower-case hex.
pub fn hex_digest(bytes: &[u8], length: usize) -> String {
    hex::encode(&Sha256::digest(bytes)[..length.min(32)])
}

/// Redis Cluster's checksum, which also picks a key's shard.
#[cfg(any(feature = "redis", feature = "tower"))]
pub(crate) fn crc(bytes: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(bytes)
}
