//! The lines of a file or a pipe, with any line ending and in bounded memory.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::unpack::unpack;

pub(super) const MAX_LINE_BYTES: usize = 1 << 20;

/// A line over `MAX_LINE_BYTES` is skipped, but one over this size is an error.
const MAX_SKIPPED_BYTES: usize = 256 << 20;

/// How much of an overlong line is kept, for error messages.
const START_BYTES: usize = 40;

/// Larger reads would push the callers out of the processor's cache.
const READ_BYTES: usize = 32 << 10;

pub(super) enum Line<'a> {
    Text(&'a [u8]),
    TooLong { start: &'a [u8] },
}

pub(super) struct Lines {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
    after_return: bool,
    /// The first bytes of a line that is too long.
    start: Vec<u8>,
}

impl Lines {
    pub(super) fn new(source: Box<dyn Read>) -> io::Result<Self> {
        let source = unpack(source)?;
        let source = Box::new(
            DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .strip_bom(true)
                .build(source),
        );
        Ok(Self {
            source,
            buffer: vec![0; READ_BYTES],
            unread: 0..0,
            after_return: false,
            start: Vec::new(),
        })
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        let (mut searched, mut dropped) = (0, 0);
        let length = loop {
            let unread = &self.buffer[self.unread.clone()];
            if !unread.is_empty() && std::mem::take(&mut self.after_return) && unread[0] == b'\n' {
                self.unread.start += 1;
                continue;
            }
            if let Some(end) = memchr::memchr2(b'\n', b'\r', &unread[searched..]) {
                self.after_return = unread[searched + end] == b'\r';
                break searched + end;
            }
            if unread.len() > MAX_LINE_BYTES {
                if dropped == 0 {
                    self.start = unread[..START_BYTES].into();
                }
                dropped += std::mem::take(&mut self.unread).len();
            }
            if dropped > MAX_SKIPPED_BYTES {
                return Err(io::Error::other(
                    "a line is too long: it has no end after 256 MiB",
                ));
            }
            searched = self.unread.len();
            match self.fill()? {
                0 if searched + dropped == 0 => return Ok(None),
                0 => break searched,
                _ => {}
            }
        };
        let start = self.unread.start;
        self.unread.start = self.unread.end.min(start + length + 1);
        let text = &self.buffer[start..][..length];
        Ok(Some(match (dropped, length) {
            (0, ..=MAX_LINE_BYTES) => Line::Text(text),
            (0, _) => Line::TooLong {
                start: &text[..START_BYTES],
            },
            _ => Line::TooLong { start: &self.start },
        }))
    }

    fn fill(&mut self) -> io::Result<usize> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.end == self.buffer.len() {
            self.buffer.resize(self.unread.end + READ_BYTES, 0);
        }
        let count = self.source.read(&mut self.buffer[self.unread.end..])?;
        self.unread.end += count;
        Ok(count)
    }
}
