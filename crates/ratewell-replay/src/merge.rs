//! Merges the logs by time. Of equal times, the earlier log goes first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;

use crate::callers::Callers;
use crate::order::Request;
use crate::source::Source;

pub(super) struct Merge {
    /// The next request of each log that has one, ordered by time and then by the log's index.
    heads: BinaryHeap<Reverse<(u64, usize, Request)>>,
}

impl Merge {
    pub(super) fn new<'a>(sources: &mut [Source<'a>], callers: &mut Callers<'a>) -> Result<Self> {
        let mut heads = BinaryHeap::new();
        for (place, source) in sources.iter_mut().enumerate() {
            heads.extend(
                source
                    .next(callers)?
                    .map(|head| Reverse((head.time, place, head))),
            );
        }
        Ok(Self { heads })
    }

    /// Returns the index of the next request's log, and that request.
    pub(super) fn next<'a>(
        &mut self,
        sources: &mut [Source<'a>],
        callers: &mut Callers<'a>,
    ) -> Result<Option<(usize, Request)>> {
        let Some(place) = self.heads.peek().map(|Reverse((_, place, _))| *place) else {
            return Ok(None);
        };
        let oldest = match sources[place].next(callers)? {
            Some(next) => self
                .heads
                .peek_mut()
                .map(|mut head| std::mem::replace(&mut *head, Reverse((next.time, place, next)))),
            None => self.heads.pop(),
        };
        Ok(oldest.map(|Reverse((_, _, request))| (place, request)))
    }
}
