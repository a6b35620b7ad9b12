//! Tracks each connection's activity and memory, so that the roster can choose which to close.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

/// The most that a listener's connections together may hold in unfinished requests and unsent
/// responses.
const MAX_HELD_BYTES: usize = 64 << 20;

/// Every connection has buffers of this size anyway, so only what is beyond it counts.
const FREE_BYTES: usize = 16 << 10;

/// The memory that a request needs besides its own bytes: a task, a stream and a header map.
const EXCHANGE_BYTES: usize = 4 << 10;

/// The memory of one entry in the header map. HTTP/2 can send a header in a single byte.
const HEADER_BYTES: usize = 128;

/// The seconds that a client has to send its first request, to finish the head of a later one, and
/// to resume reading a response.
const SPEAK_WITHIN: u32 = 5;
const FINISH_HEAD_WITHIN: u32 = 10;
const READ_WITHIN: u32 = 10;

/// What the connections of one listener share.
#[derive(Default)]
pub(super) struct Totals {
    /// Seconds since the listener started. Reading it costs a request less than a timer would.
    pub(super) clock: AtomicU32,
    held_bytes: AtomicUsize,
    pub(super) went_over_budget: Notify,
}

impl Totals {
    pub(super) fn is_over_budget(&self) -> bool {
        self.held_bytes.load(Relaxed) > MAX_HELD_BYTES
    }
}

#[derive(Default)]
struct State {
    is_http2: bool,
    is_closed: bool,
    has_spoken: bool,
    /// When the connection was accepted, or last began a request.
    last_active: u32,
    /// Bytes that were read, but are not yet known to be part of a request.
    unparsed_bytes: usize,
    unparsed_since: Option<u32>,
    /// HTTP/1 keeps a buffer as large as the largest head, for as long as the connection lasts.
    buffer_bytes: usize,
    exchange_bytes: usize,
    /// This connection's share of `Totals::held_bytes`.
    counted_bytes: usize,
    /// Requests that have arrived whole, and have no response yet.
    being_answered: usize,
    unread_since: Option<u32>,
}

pub(super) struct Activity {
    state: Mutex<State>,
    totals: Arc<Totals>,
    task: OnceLock<AbortHandle>,
}

impl Activity {
    pub(super) fn new(totals: Arc<Totals>) -> Self {
        let state = State {
            last_active: totals.clock.load(Relaxed),
            ..State::default()
        };
        Self {
            state: Mutex::new(state),
            totals,
            task: OnceLock::new(),
        }
    }

    pub(super) fn is_served_by(&self, task: AbortHandle) {
        self.task.get_or_init(|| task);
    }

    fn now(&self) -> u32 {
        self.totals.clock.load(Relaxed)
    }

    /// Makes a change, and brings the listener's total up to date.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let outcome = change(state);
        let held = state.unparsed_bytes.max(state.buffer_bytes) + state.exchange_bytes;
        let counted = if state.is_closed {
            0
        } else {
            held.saturating_sub(FREE_BYTES)
        };
        if counted != state.counted_bytes {
            self.totals
                .held_bytes
                .fetch_add(counted.wrapping_sub(state.counted_bytes), Relaxed);
            state.counted_bytes = counted;
            if self.totals.is_over_budget() {
                self.totals.went_over_budget.notify_one();
            }
        }
        outcome
    }

    pub(super) fn has_read(&self, bytes: &[u8]) {
        self.update(|state| {
            if !state.has_spoken && state.unparsed_bytes == 0 && bytes.starts_with(b"PRI * HTTP/2")
            {
                // A gRPC client may connect long before its first call.
                state.is_http2 = true;
                state.has_spoken = true;
            }
            state.unparsed_bytes += bytes.len();
            // An idle HTTP/2 connection has its pings and settings, which never become a request.
            if !state.is_http2 || state.unparsed_bytes > FREE_BYTES {
                state.unparsed_since.get_or_insert(self.now());
            }
        });
    }

    /// Whether the listener is over its budget and this connection holds more than `FREE_BYTES`.
    pub(super) fn is_over_budget(&self) -> bool {
        self.totals.is_over_budget() && self.state.lock().counted_bytes > 0
    }

    pub(super) fn set_unread(&self, is_unread: bool) {
        self.state.lock().unread_since = is_unread.then(|| self.now());
    }

    pub(super) fn start_exchange(self: Arc<Self>, headers: usize) -> Exchange {
        let bytes = self.update(|state| {
            let head = state.take_unparsed() + headers * HEADER_BYTES;
            state.has_spoken = true;
            state.last_active = self.now();
            state.exchange_bytes += EXCHANGE_BYTES + head;
            EXCHANGE_BYTES + head
        });
        Exchange {
            activity: self,
            bytes: AtomicUsize::new(bytes),
            is_being_answered: AtomicBool::new(false),
        }
    }

    /// The reason to close the connection, if it has missed a deadline.
    pub(super) fn overdue(&self) -> Option<&'static str> {
        let state = self.state.lock();
        let has_lasted = |since: Option<u32>, seconds: u32| {
            since.is_some_and(|since| self.now() - since > seconds)
        };
        if !state.has_spoken && has_lasted(Some(state.last_active), SPEAK_WITHIN) {
            return Some("it sent no request");
        }
        if state.being_answered == 0 && has_lasted(state.unparsed_since, FINISH_HEAD_WITHIN) {
            return Some("it left a request unfinished");
        }
        has_lasted(state.unread_since, READ_WITHIN).then_some("it does not read its responses")
    }

    /// When the listener holds too much memory, the highest rank closes first. Idle connections
    /// rank highest, since closing one loses no request.
    pub(super) fn rank_by_memory(&self) -> Option<impl Ord + use<>> {
        let state = self.state.lock();
        let is_idle = state.exchange_bytes == 0 && state.unparsed_bytes == 0;
        (state.counted_bytes > 0).then_some((is_idle, state.counted_bytes))
    }

    /// When the listener is full, the lowest rank closes first. A connection whose request is being
    /// answered has no rank, and stays open.
    pub(super) fn rank_by_use(&self) -> Option<impl Ord + use<>> {
        let state = self.state.lock();
        let may_be_wanted = state.has_spoken || self.now() - state.last_active <= 1;
        (state.being_answered == 0 && !state.is_closed)
            .then_some((may_be_wanted, state.last_active))
    }

    pub(super) fn close(&self) {
        self.update(|state| state.is_closed = true);
        if let Some(task) = self.task.get() {
            task.abort();
        }
    }
}

impl State {
    /// Takes the count of unparsed bytes, once they have turned out to be part of a request.
    fn take_unparsed(&mut self) -> usize {
        if !self.is_http2 {
            self.buffer_bytes = self.buffer_bytes.max(self.unparsed_bytes);
        }
        self.unparsed_since = None;
        std::mem::take(&mut self.unparsed_bytes)
    }
}

/// One request and its response. It counts against the listener's total until it is dropped.
pub(super) struct Exchange {
    activity: Arc<Activity>,
    bytes: AtomicUsize,
    is_being_answered: AtomicBool,
}

impl Exchange {
    pub(super) fn is_http2(&self) -> bool {
        self.activity.state.lock().is_http2
    }

    /// Counts a piece of the request's body.
    pub(super) fn received(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.activity.update(|state| {
            state.take_unparsed();
            state.exchange_bytes += bytes;
        });
    }

    pub(super) fn has_arrived(&self) {
        if !self.is_being_answered.swap(true, Relaxed) {
            self.activity.state.lock().being_answered += 1;
        }
    }

    /// Counts the response's bytes in place of the request's.
    pub(super) fn answered(&self, response_bytes: usize) {
        self.replace_bytes(EXCHANGE_BYTES + response_bytes);
    }

    fn replace_bytes(&self, bytes: usize) {
        let before = self.bytes.swap(bytes, Relaxed);
        let was_being_answered = self.is_being_answered.swap(false, Relaxed);
        self.activity.update(|state| {
            state.exchange_bytes = state.exchange_bytes + bytes - before;
            state.being_answered -= usize::from(was_being_answered);
        });
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.replace_bytes(0);
    }
}
