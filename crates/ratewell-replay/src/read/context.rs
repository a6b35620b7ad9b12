//! What the readers of one log's lines share.

use std::borrow::Cow;
use std::rc::Rc;

use http::{HeaderMap, HeaderName, HeaderValue};
use ratewell::http::is_same_header;

use super::client::Client;
use super::names::{Field, FieldChoice, FieldNames};
use super::parts::Parts;
use super::time::{DateOrder, Times};

pub(super) const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The most values of one header that are kept.
const MAX_HEADER_VALUES: usize = 64;

/// The most unreadable lines that are searched for field names to suggest.
const MAX_SEARCHES: usize = 20;

/// How to read every log of a run.
#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    /// The headers that the rules need.
    pub(crate) headers: &'a [HeaderName],
    pub(crate) choices: &'a [FieldChoice],
    pub(crate) date_order: Option<DateOrder>,
}

pub(super) struct Context {
    pub(super) times: Times,
    pub(super) names: FieldNames,
    pub(super) parts: Parts,
    /// The headers that the rules need, each with whether any line has had it.
    pub(super) wanted: Vec<(HeaderName, bool)>,
    /// The current line's headers.
    pub(super) headers: HeaderMap,
    /// The fields that the current line was read from.
    pub(super) used: Vec<Rc<Field>>,
    /// The names of the fields in a line that could not be read.
    pub(super) found: Vec<String>,
    /// How many equal requests the current line stands for.
    pub(super) repeats: u32,
    searches: usize,
    /// Whether the lines have been seen to start with the numbers of `grep -n`.
    pub(super) has_line_numbers: bool,
}

impl Context {
    pub(super) fn new(options: Options) -> Self {
        Self {
            times: Times::new(options.date_order),
            names: FieldNames::new(options.choices, options.headers),
            parts: Parts::default(),
            wanted: options
                .headers
                .iter()
                .map(|name| (name.clone(), false))
                .collect(),
            headers: HeaderMap::new(),
            used: Vec::new(),
            found: Vec::new(),
            repeats: 1,
            searches: 0,
            has_line_numbers: false,
        }
    }

    #[inline]
    pub(super) fn start_line(&mut self) {
        self.used.clear();
        self.repeats = 1;
        if !self.headers.is_empty() {
            self.headers.clear();
        }
    }

    #[inline]
    pub(super) fn wants(&self, header: &HeaderName) -> bool {
        self.wanted.iter().any(|(wanted, _)| wanted == header)
    }

    /// A dash is how logs write that the request did not have the header.
    pub(super) fn add_header(&mut self, name: &HeaderName, value: &[u8]) {
        let Some(at) = self
            .wanted
            .iter()
            .position(|(wanted, _)| is_same_header(wanted.as_str(), name.as_str()))
        else {
            return;
        };
        if value == b"REDACTED" {
            return;
        }
        self.wanted[at].1 |= self.wanted[at].0 == name;
        if !matches!(value, b"" | b"-")
            && self.headers.len() < MAX_HEADER_VALUES * self.wanted.len()
            && let Ok(value) = HeaderValue::from_bytes(value)
        {
            let _only_so_many_fit = self.headers.try_append(name, value);
        }
    }

    /// Reads a client field that may be a forwarded list. Only its last entry cannot be forged, so
    /// that is the client. The rest becomes `X-Forwarded-For`, for the trusted proxies to resolve.
    pub(super) fn client<'a>(&mut self, text: Cow<'a, [u8]>) -> Client<'a> {
        let Some(comma) = memchr::memrchr(b',', &text) else {
            return Client::new(text);
        };
        self.headers.remove(FORWARDED_FOR);
        self.add_header(&FORWARDED_FOR, &text[..comma]);
        Client {
            ends_a_list: true,
            ..Client::new(text[comma + 1..].trim_ascii().to_vec().into())
        }
    }

    /// Keeps the longest list, since a title or a start-up message has fewer names than a request.
    pub(super) fn note_found(&mut self, names: impl FnOnce() -> Vec<String>) {
        if self.searches < MAX_SEARCHES {
            self.searches += 1;
            let names = names();
            if names.len() > self.found.len() {
                self.found = names;
            }
        }
    }
}
