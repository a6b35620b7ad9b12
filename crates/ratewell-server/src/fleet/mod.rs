//! The servers on one Redis. Each leaves a report there every two seconds, and any of them can add
//! the reports up.

mod history;
mod report;
mod total;

use std::time::Duration;

use parking_lot::Mutex;
use ratewell::digest::hex_digest;
use ratewell::shared::ReportBoard;
use tokio::time::{MissedTickBehavior, interval};

use self::history::Histories;
use self::report::Report;
pub(crate) use self::report::{Counts, Reload};
pub(crate) use self::total::{DeniedKey, FleetStatus, own_most_denied};
use crate::state::ServerState;

const POST_EVERY: Duration = Duration::from_secs(2);
const REPORT_LIFETIME: Duration = Duration::from_secs(5);
const SAMPLE_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Fleet {
    state: &'static ServerState,
    /// This server's name, as `HOST:PORT`.
    name: String,
    started_at: jiff::Timestamp,
    board: Option<ReportBoard>,
    histories: Mutex<Histories>,
}

impl Fleet {
    pub(crate) fn new(state: &'static ServerState, port: u16) -> Self {
        let name = format!(
            "{}:{port}",
            rustix::system::uname().nodename().to_string_lossy()
        );
        let started_at = jiff::Timestamp::now();
        let id = hex_digest(
            format!("{name} {} {started_at}", std::process::id()).as_bytes(),
            8,
        );
        Self {
            state,
            name,
            started_at,
            board: ReportBoard::new(state.engine.store(), id),
            histories: Mutex::default(),
        }
    }

    /// Samples the counts and posts this server's report, for the life of the server.
    pub(crate) async fn take_part(&self) {
        let sample = async {
            let mut ticks = interval(SAMPLE_EVERY);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                self.histories.lock().sample(self.state);
            }
        };
        let post = async {
            let Some(board) = &self.board else { return };
            loop {
                let report = serde_json::json!(self.own_report()).to_string();
                let _readers_will_miss_this_server = board.post(&report, REPORT_LIFETIME).await;
                tokio::time::sleep(POST_EVERY).await;
            }
        };
        tokio::join!(sample, post);
    }

    pub(crate) async fn leave(&self) {
        if let Some(board) = &self.board {
            let _it_expires_anyway = board.withdraw().await;
        }
    }

    /// Adds up all servers' reports. If Redis fails, returns this server's figures and the error.
    pub(crate) async fn status(&self) -> (FleetStatus, Option<ratewell::Error>) {
        let read = match &self.board {
            Some(board) => board.read().await,
            None => Ok(Vec::new()),
        };
        let others = read
            .iter()
            .flatten()
            .filter_map(|text| serde_json::from_str(text).ok());
        let reports = [self.own_report()].into_iter().chain(others).collect();
        let error = read.err();
        (
            FleetStatus::of(
                reports,
                self.state.engine.overrides().now(),
                error.as_ref().map(ToString::to_string),
            ),
            error,
        )
    }

    fn own_report(&self) -> Report {
        let mut histories = self.histories.lock();
        histories.sample(self.state);
        Report::of(self.state, &self.name, self.started_at, &histories)
    }
}
