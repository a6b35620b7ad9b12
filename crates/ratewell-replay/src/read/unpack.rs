//! Takes the compression off a log, or names what it cannot open.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;

/// Enough bytes to reach a tar archive's magic number.
const HEAD_BYTES: u64 = 263;

/// A gzipped file is sometimes compressed again on its way to an archive.
const MAX_LAYERS: usize = 3;

/// The formats that cannot be read: the magic number's offset, its bytes, a name, and advice.
const REFUSED: [(usize, &[u8], &str, &str); 9] = [
    (
        257,
        b"ustar\0",
        "a tar archive",
        "unpack it with `tar -xf FILE`",
    ),
    (
        257,
        b"ustar ",
        "a tar archive",
        "unpack it with `tar -xf FILE`",
    ),
    (
        0,
        b"PK\x03\x04",
        "a zip archive",
        "unpack it with `unzip FILE`, or save it as CSV if it is a spreadsheet",
    ),
    (
        0,
        b"7z\xbc\xaf",
        "a 7z archive",
        "unpack it with `7z x FILE`",
    ),
    (
        4,
        b"1AY&SY",
        "compressed with bzip2",
        "use `bzip2 -dc FILE | ratewell replay - ...`",
    ),
    (
        0,
        b"\xfd7zXZ",
        "compressed with xz",
        "use `xz -dc FILE | ratewell replay - ...`",
    ),
    (
        0,
        b"\x04\x22\x4d\x18",
        "compressed with lz4",
        "use `lz4 -dc FILE | ratewell replay - ...`",
    ),
    (
        0,
        b"LPKSHHRH",
        "a systemd journal",
        "use `journalctl --file FILE | ratewell replay - ...`",
    ),
    (
        0,
        b"PAR1\x15",
        "a Parquet file",
        "export it as CSV or JSON Lines",
    ),
];

pub(super) fn unpack(mut source: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    for _ in 0..=MAX_LAYERS {
        let mut head = Vec::new();
        source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let is_marked =
            |at: usize, mark: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(mark));
        if let Some((_, _, kind, advice)) =
            REFUSED.iter().find(|(at, mark, ..)| is_marked(*at, mark))
        {
            return Err(io::Error::other(format!("it is {kind}; {advice}")));
        }
        let is_gzip = is_marked(0, b"\x1f\x8b");
        // The second magic number is that of a skippable frame, which pzstd writes first.
        let is_zstd = is_marked(0, b"\x28\xb5\x2f\xfd") || is_marked(0, b"\x50\x2a\x4d\x18");
        let whole = Cursor::new(head).chain(source);
        source = match (is_gzip, is_zstd) {
            (true, _) => Box::new(MultiGzDecoder::new(whole)),
            (_, true) => Box::new(zstd::Decoder::new(whole)?),
            _ => return Ok(Box::new(whole)),
        };
    }
    Err(io::Error::other(format!(
        "it is compressed more than {MAX_LAYERS} times over"
    )))
}
