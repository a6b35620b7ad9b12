//! Reading a whole file of bounded size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::Error;

/// The largest config file.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads a file, and fails once it passes `most_bytes`. The error names the file.
pub fn read_limited(path: &Path, most_bytes: u64) -> Result<Vec<u8>, Error> {
    let fault = |cause| Error::invalid(format_args!("cannot read {}: {cause}", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(most_bytes + 1).read_to_end(&mut bytes));
    if read.map_err(|error| fault(error.to_string()))? as u64 > most_bytes {
        let most = most_bytes >> 20;
        return Err(fault(format!(
            "the file is too large; the most is {most} MiB"
        )));
    }
    Ok(bytes)
}
