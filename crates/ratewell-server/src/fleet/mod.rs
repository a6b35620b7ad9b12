//! The servers and programs on one Redis. Each leaves a report there every two seconds, and this
//! adds the reports up.

mod total;

use std::sync::Arc;
use std::time::Duration;

use ratewell::shared::ReportBoard;
use ratewell_rules::fleet::{Report, ReportedKey, Reporter};
use tokio::time::{MissedTickBehavior, interval};

pub(crate) use self::total::{DeniedKey, FleetStatus, own_most_denied};
use crate::state::ServerState;

const SAMPLE_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Fleet {
    state: &'static ServerState,
    /// A command that only looks at the fleet has no report of its own.
    reporter: Option<Arc<Reporter>>,
    board: Option<ReportBoard>,
}

impl Fleet {
    /// The fleet as the server on this port takes part in it.
    pub(crate) fn joined(state: &'static ServerState, port: u16) -> Self {
        let reporter = Reporter::new(Arc::new(state), &format!(":{port}"));
        Self {
            state,
            board: ReportBoard::new(state.engine.store(), reporter.id()),
            reporter: Some(reporter),
        }
    }

    pub(crate) fn watched(state: &'static ServerState) -> Self {
        Self {
            state,
            reporter: None,
            board: ReportBoard::new(state.engine.store(), String::new()),
        }
    }

    /// Samples the counts and posts this server's report, for the life of the server.
    pub(crate) async fn take_part(&self) {
        let Some(reporter) = &self.reporter else {
            return;
        };
        let _poster = reporter.keep_posting();
        let mut ticks = interval(SAMPLE_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            reporter.sample();
        }
    }

    pub(crate) async fn leave(&self) {
        if let Some(board) = &self.board {
            let _it_expires_anyway = board.withdraw().await;
        }
    }

    /// Every member's report. If Redis fails, returns this server's own and the error.
    async fn reports(&self) -> (Vec<Report>, Option<ratewell::Error>) {
        let read = match &self.board {
            Some(board) => board.read().await,
            None => Ok(Vec::new()),
        };
        let others = read
            .iter()
            .flatten()
            .filter_map(|text| serde_json::from_str(text).ok());
        let own = self.reporter.iter().map(|reporter| reporter.report());
        let reports = own.chain(others).collect();
        (reports, read.err())
    }

    /// The keys that each member has denied most under a rule. A key can come several times.
    pub(crate) async fn denied_keys(&self, rule: &str) -> Vec<ReportedKey> {
        let reports = self.reports().await.0.into_iter();
        let of_rule = reports.filter_map(|mut report| report.rules.remove(rule));
        of_rule.flat_map(|it| it.most_denied).collect()
    }

    /// Adds up all reports. If Redis fails, returns this server's figures and the error.
    pub(crate) async fn status(&self) -> (FleetStatus, Option<ratewell::Error>) {
        let (reports, error) = self.reports().await;
        let now = self.state.engine.overrides().now();
        let why = error.as_ref().map(ToString::to_string);
        (FleetStatus::of(reports, now, why), error)
    }
}
