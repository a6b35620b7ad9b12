//! Says in the log when a node goes down and comes back, and only now and then if it keeps doing
//! so.

use std::time::{Duration, Instant};

use crate::error::Error;
use crate::store::redis::url::Address;

const WINDOW: Duration = Duration::from_secs(30);
const LINES_PER_WINDOW: u32 = 3;

#[derive(Default)]
pub(super) struct OutageLog {
    /// The error in the last log line, if that line said that the node is down.
    logged: Option<Error>,
    is_down: bool,
    /// The outages since the last line about one.
    outages: u32,
    window_start: Option<Instant>,
    lines_in_window: u32,
}

impl OutageLog {
    /// Called for each failed probe too, so an outage that was passed over is logged if it lasts.
    pub(super) fn down(&mut self, node: &Address, error: &Error) {
        self.outages += u32::from(!self.is_down);
        self.is_down = true;
        if self
            .logged
            .as_ref()
            .is_some_and(|logged| logged.is_wrong_setup() == error.is_wrong_setup())
        {
            return;
        }
        if self
            .window_start
            .is_none_or(|start| start.elapsed() >= WINDOW)
        {
            self.window_start = Some(Instant::now());
            self.lines_in_window = 0;
        }
        if self.lines_in_window == LINES_PER_WINDOW {
            return;
        }
        self.lines_in_window += 1;
        self.logged = Some(error.clone());
        match std::mem::take(&mut self.outages) {
            _ if error.is_wrong_setup() => tracing::error!(%node, %error, "store cannot be used"),
            0 | 1 => tracing::warn!(%node, %error, "store is down"),
            outages => tracing::warn!(%node, %error, outages, "store is down, and keeps failing"),
        }
    }

    pub(super) fn up(&mut self, node: &Address) {
        self.is_down = false;
        if self.logged.take().is_none() {
            return;
        }
        if self.lines_in_window == LINES_PER_WINDOW {
            tracing::warn!(%node, "store is back, but keeps failing; outages in the next 30 s may not be logged");
        } else {
            tracing::info!(%node, "store is back");
        }
    }
}
