//! The values that a request has under one name.

use std::borrow::Cow;

use smallvec::SmallVec;

/// Backends differ on which of a repeated value they read, so each is charged. A request with more
/// is denied.
const MAX_VALUES: usize = 4;

/// What a request offers for one part of its key. Any of it may be what the backend reads, so all
/// of it is charged.
pub struct Offered<'a> {
    /// The distinct values, none of which is empty.
    pub values: SmallVec<[Cow<'a, [u8]>; 1]>,
    /// Whether no value was sent under the exact name, so a backend may find none.
    pub may_be_missing: bool,
}

impl<'a> Offered<'a> {
    /// Collects the values, each paired with whether it was sent under the exact name. Gives `None`
    /// if more than four differ.
    pub fn of(sent: impl IntoIterator<Item = (impl Into<Cow<'a, [u8]>>, bool)>) -> Option<Self> {
        let mut offered = Self {
            values: SmallVec::new(),
            may_be_missing: true,
        };
        for (value, is_as_named) in sent {
            let value = value.into();
            if value.is_empty() {
                continue;
            }
            offered.may_be_missing &= !is_as_named;
            if !offered.values.contains(&value) {
                offered.values.push(value);
            }
            if offered.values.len() > MAX_VALUES {
                return None;
            }
        }
        Some(offered)
    }
}
