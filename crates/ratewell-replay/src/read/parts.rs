//! Container runtimes split a line of over 16 KiB. This joins the parts.

use std::borrow::Cow;

use super::lines::MAX_LINE_BYTES;

/// Docker marks a part only by the lack of a line ending.
const DOCKER_PART_BYTES: usize = 16 << 10;

/// The start of an unfinished line, for standard output and for standard error.
#[derive(Default)]
pub(super) struct Parts([Vec<u8>; 2]);

impl Parts {
    pub(super) fn has_unfinished(&self) -> bool {
        self.0.iter().any(|held| !held.is_empty())
    }

    /// Strips CRI's `TIME STREAM TAG ` prefix, if there is one, and joins the parts. Returns `None`
    /// until the line's last part has come.
    #[inline]
    pub(super) fn join_cri<'a>(&mut self, line: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if line.get(10) != Some(&b'T') {
            return Some(line.into());
        }
        let mut words = line.splitn(4, |byte| *byte == b' ').skip(1);
        match (words.next(), words.next(), words.next().unwrap_or_default()) {
            (Some(stream @ (b"stdout" | b"stderr")), Some(tag @ (b"P" | b"F")), part) => {
                self.join(usize::from(stream == b"stderr"), part, tag == b"F")
            }
            _ => Some(line.into()),
        }
    }

    /// Joins the parts of a line in Docker's JSON. Returns `None` until the last part has come.
    pub(super) fn join_docker<'a>(&mut self, part: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        self.join(
            0,
            part,
            part.len() != DOCKER_PART_BYTES || part.ends_with(b"\n"),
        )
    }

    fn join<'a>(&mut self, stream: usize, part: &'a [u8], is_last: bool) -> Option<Cow<'a, [u8]>> {
        let held = &mut self.0[stream];
        if is_last && held.is_empty() {
            return Some(part.into());
        }
        held.extend_from_slice(part);
        held.truncate(MAX_LINE_BYTES);
        is_last.then(|| std::mem::take(held).into())
    }
}
