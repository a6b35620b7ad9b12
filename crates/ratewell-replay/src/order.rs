//! Puts one log's requests in time order, holding as few as it can.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use anyhow::{Result, bail};

use crate::callers::CallerIds;
use ratewell::text::grouped;

/// The most requests that wait in the reorder window. Past it, the oldest is decided early.
const MAX_WAITING: usize = 1_000_000;

/// The most requests of a log that runs newest first, which must be held whole.
const MAX_NEWEST_FIRST: usize = 5_000_000;

/// A time this far ahead moves the window only once the next line agrees, so that one bad stamp
/// spoils no other.
const LEAP: u64 = 86_400_000_000;

/// A matched request. Requests sort by time, and then by line number.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Request {
    pub(crate) time: u64,
    pub(crate) line: u64,
    pub(crate) cost: Option<u64>,
    pub(crate) callers: CallerIds,
}

#[derive(Default)]
pub(super) struct Order {
    /// Lines that came after the reorder window.
    pub(super) late: u64,
    /// The furthest that any line was behind the newest time before it, in microseconds.
    pub(super) furthest_behind: u64,
    pub(super) is_newest_first: bool,
    window: u64,
    newest: u64,
    previous: u64,
    released: u64,
    has_started: bool,
    has_ended: bool,
    /// Most lines come in order, and these need no heap.
    in_order: VecDeque<Request>,
    stragglers: BinaryHeap<Reverse<Request>>,
}

impl Order {
    pub(super) fn new(window: u64) -> Self {
        Self {
            window,
            previous: u64::MAX,
            ..Self::default()
        }
    }

    /// Returns the next request in time order. `read` gives the requests in file order, and `name`
    /// names the log in errors.
    pub(super) fn next(
        &mut self,
        name: &str,
        mut read: impl FnMut() -> Result<Option<Request>>,
    ) -> Result<Option<Request>> {
        if !std::mem::replace(&mut self.has_started, true) {
            self.start(name, &mut read)?;
        }
        loop {
            let queued = self.in_order.front();
            let straggler = self.stragglers.peek().map(|Reverse(request)| request);
            let straggler_first =
                straggler.is_some_and(|straggler| queued.is_none_or(|queued| straggler < queued));
            let is_due = if straggler_first { straggler } else { queued }
                .is_some_and(|oldest| oldest.time + self.window <= self.newest);
            if is_due
                || self.has_ended
                || self.in_order.len() + self.stragglers.len() >= MAX_WAITING
            {
                let oldest = if straggler_first {
                    self.stragglers.pop().map(|Reverse(it)| it)
                } else {
                    self.in_order.pop_front()
                };
                self.released = self
                    .released
                    .max(oldest.as_ref().map_or(0, |oldest| oldest.time));
                return Ok(oldest);
            }
            match read()? {
                Some(request) => self.enqueue(request),
                None => self.has_ended = true,
            }
        }
    }

    /// Finds the log's direction, by reading until a time is more than one window from the first
    /// line's. If that time is earlier, the log is read whole and sorted.
    #[cold]
    fn start(
        &mut self,
        name: &str,
        read: &mut dyn FnMut() -> Result<Option<Request>>,
    ) -> Result<()> {
        let mut held = Vec::<Request>::new();
        let mut has_gone_back = false;
        while let Some(request) = read()? {
            let (first, time) = (held.first().unwrap_or(&request).time, request.time);
            held.push(request);
            has_gone_back |= time + self.window < first;
            let is_forward = !has_gone_back
                && (time > first + self.window || time >= first && held.len() >= MAX_WAITING);
            if is_forward || held.len() > MAX_NEWEST_FIRST {
                if !is_forward && runs_backwards(&held) {
                    let most = grouped(MAX_NEWEST_FIRST as u64);
                    bail!(
                        "{name} runs newest first, and has over {most} requests; turn it round \
                         with `tac`, keeping any header on top"
                    );
                }
                held.into_iter().for_each(|request| self.enqueue(request));
                return Ok(());
            }
        }
        self.has_ended = true;
        self.is_newest_first = runs_backwards(&held);
        if self.is_newest_first {
            held.sort_unstable_by_key(|request| (request.time, Reverse(request.line)));
        } else {
            held.sort_unstable();
        }
        self.in_order = held.into();
        Ok(())
    }

    fn enqueue(&mut self, request: Request) {
        self.late +=
            u64::from(request.time + self.window < self.newest || request.time < self.released);
        self.furthest_behind = self
            .furthest_behind
            .max(self.newest.saturating_sub(request.time));
        let previous = std::mem::replace(&mut self.previous, request.time);
        let is_leap = request.time > self.newest + self.window + LEAP;
        self.newest = self.newest.max(if is_leap {
            request.time.min(previous)
        } else {
            request.time
        });
        if self
            .in_order
            .back()
            .is_none_or(|last| last.time <= request.time)
        {
            self.in_order.push_back(request);
        } else {
            self.stragglers.push(Reverse(request));
        }
    }
}

/// Whether the last request is older than the first, and the time falls more often than it rises.
fn runs_backwards(requests: &[Request]) -> bool {
    let trend: i64 = requests
        .windows(2)
        .map(|pair| pair[1].time.cmp(&pair[0].time) as i64)
        .sum();
    trend < 0 && requests.first().map(|it| it.time) > requests.last().map(|it| it.time)
}
