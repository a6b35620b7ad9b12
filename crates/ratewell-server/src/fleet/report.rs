//! What one server tells the others. Other releases read it, so a field may be added and none may
//! change.

use std::collections::BTreeMap;

use ratewell::digest::hex_digest;
use ratewell::text::printable;
use ratewell_rules::tally::Outcome;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::{Histories, Point};
use crate::state::ServerState;
use ratewell_rules::tally::Tally;

/// A report lists up to this many denied keys for each rule, and fewer if the total would pass
/// `KEYS_A_REPORT`.
const KEYS_A_RULE: usize = 100;
const KEYS_A_REPORT: usize = 2_000;
const MAX_ERROR_CHARS: usize = 2_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) server: Server,
    /// The rules that have had a check, by name.
    pub(super) rules: BTreeMap<String, RuleReport>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Server {
    /// Its host's name, and its API's port.
    pub(super) name: String,
    version: String,
    /// The same on servers that have the same rules file and Envoy config in force.
    rules_digest: String,
    started_at: String,
    reload: Option<Reload>,
}

/// The last reload. A config that has failed to reload outranks one that has not.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Reload {
    /// `ok`, or `failed` if the old rules stay.
    outcome: String,
    at: String,
    error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RuleReport {
    pub(super) counts: Counts,
    pub(super) history: Vec<Point>,
    pub(super) most_denied: Vec<ReportedKey>,
    /// Whether keys that are not in `most_denied` were denied too.
    pub(super) has_more_keys: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ReportedKey {
    pub(super) handle: String,
    pub(super) denials: u64,
    pub(super) is_exact: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Counts {
    pub(super) allowed: u64,
    pub(super) denied: u64,
    pub(super) shadow_denied: u64,
}

impl Counts {
    pub(crate) fn of(tally: &Tally) -> Self {
        let count = |outcome| tally.outcomes.get(outcome);
        Self {
            allowed: count(Outcome::Allowed),
            denied: count(Outcome::Denied),
            shadow_denied: count(Outcome::ShadowDenied),
        }
    }

    fn denials(self) -> u64 {
        self.denied + self.shadow_denied
    }
}

impl Reload {
    pub(crate) fn of(state: &ServerState) -> Option<Self> {
        let reloads = state
            .files
            .lock()
            .clone()
            .into_iter()
            .filter_map(|file| file.last_reload);
        let (at, error) = reloads.max_by_key(|(at, error)| (error.is_some(), *at))?;
        let error = error.map(|error| printable(error.as_bytes(), MAX_ERROR_CHARS));
        Some(Self {
            outcome: if error.is_some() { "failed" } else { "ok" }.into(),
            at: format!("{at:.3}"),
            error,
        })
    }
}

impl Report {
    pub(super) fn of(
        state: &ServerState,
        name: &str,
        started_at: jiff::Timestamp,
        histories: &Histories,
    ) -> Self {
        let digests = state.files.lock().each_ref().map(|file| file.digest);
        let server = Server {
            name: name.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            rules_digest: hex_digest(digests.as_flattened(), 6),
            started_at: format!("{started_at:.3}"),
            reload: Reload::of(state),
        };
        let mut tallies = state.tallies();
        tallies.retain(|tally| Counts::of(tally).allowed + Counts::of(tally).denials() > 0);
        let denying = tallies
            .iter()
            .filter(|tally| Counts::of(tally).denials() > 0)
            .count();
        let keys_each = (KEYS_A_REPORT / denying.max(1)).clamp(1, KEYS_A_RULE);
        let report =
            |tally: &Tally| RuleReport::of(state, tally, histories.of(&tally.name), keys_each);
        Self {
            server,
            rules: tallies
                .iter()
                .map(|tally| (tally.name.clone(), report(tally)))
                .collect(),
        }
    }
}

impl RuleReport {
    pub(super) fn of(
        state: &ServerState,
        tally: &Tally,
        history: Vec<Point>,
        most_keys: usize,
    ) -> Self {
        let (keys, has_more_keys) = tally.most_denied(most_keys);
        let most_denied = keys.iter().map(|(key, count)| ReportedKey {
            handle: state.engine.handles.of(key),
            denials: count.seen,
            is_exact: count.maybe_before == 0,
        });
        Self {
            counts: Counts::of(tally),
            history,
            most_denied: most_denied.collect(),
            has_more_keys,
        }
    }
}
