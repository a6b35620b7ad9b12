//! Reading a whole file of bounded size.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The largest config file.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads a file, and fails once it passes `most_bytes`.
pub fn read_limited(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(most_bytes + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > most_bytes {
        return Err(io::Error::other(format!(
            "the file is too large; the most is {} MiB",
            most_bytes >> 20
        )));
    }
    Ok(bytes)
}
