//! Limits that a request spells out.

use std::cell::RefCell;

use foldhash::HashMap;
use ratewell::Limit;

use crate::error::Error;
use crate::json;

/// Callers send the same few limits over and over, so each thread remembers this many. Then it
/// forgets them all.
const MAX_REMEMBERED: usize = 4_096;
const MAX_REMEMBERED_BYTES: usize = 512;

thread_local! {
    static REMEMBERED: RefCell<HashMap<Box<str>, Limit>> = RefCell::default();
}

/// Reads a limit from its JSON, or from a rate with no quotes round it.
#[inline]
pub fn inline_limit(text: &str) -> Result<Limit, Error> {
    REMEMBERED.with_borrow_mut(|remembered| {
        if let Some(limit) = remembered.get(text) {
            return Ok(limit.clone());
        }
        let limit = if text.starts_with(['{', '"']) {
            json::limit(text)?.builder().build()?
        } else {
            text.parse()?
        };
        if remembered.len() == MAX_REMEMBERED {
            remembered.clear();
        }
        if text.len() <= MAX_REMEMBERED_BYTES {
            remembered.insert(text.into(), limit.clone());
        }
        Ok(limit)
    })
}
