//! What one process tells the others. Other releases read it, so a field may be added and none may
//! change.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use ratewell::Limit;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::{Histories, Point};
use super::member::{Member, Reload};
use crate::engine::Engine;
use crate::tally::{Outcome, Tally};

/// A report lists up to this many denied keys for each rule, and fewer if the total would pass
/// `KEYS_A_REPORT`.
const KEYS_A_RULE: usize = 100;
const KEYS_A_REPORT: usize = 2_000;

/// One member's report.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// Who it is from.
    pub server: Server,
    /// The rules that have had a check, by name.
    pub rules: BTreeMap<String, RuleReport>,
}

/// A server, or a program that embeds the rules.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Server {
    /// Its host's name, and then a server's port or a program's name and process id.
    pub name: String,
    /// Whether it is a program that embeds the rules, and not a server.
    #[serde(default)]
    is_program: bool,
    version: String,
    /// The same wherever the same rules file is in force. A dash and the digest of an Envoy config
    /// follow, if there is one.
    rules_digest: String,
    started_at: String,
    reload: Option<Reload>,
    /// How many entries of usage it has yet to write to Redis after an outage.
    #[serde(default)]
    pub backlog: usize,
}

/// What one member has decided under one rule.
#[derive(Serialize, Deserialize)]
pub struct RuleReport {
    /// Its counts since it started.
    pub counts: Counts,
    /// Its counts in the last five minutes.
    pub history: Vec<Point>,
    /// The keys that it has denied most.
    pub most_denied: Vec<ReportedKey>,
    /// Whether keys that are not in `most_denied` were denied too.
    pub has_more_keys: bool,
}

/// A key that has been denied.
#[derive(Serialize, Deserialize)]
pub struct ReportedKey {
    /// The key's handle.
    pub handle: String,
    /// It was denied at least this many times.
    pub denials: u64,
    /// Whether those are all of its denials.
    pub is_exact: bool,
    /// The plan that it was last denied under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The time zone and the anchor of its calendar quota then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calendar: Option<(String, String)>,
    /// When that was, in Unix milliseconds.
    #[serde(default)]
    pub last_denied_ms: u64,
}

/// How a rule's checks came out.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// The checks that it had room for.
    pub allowed: u64,
    /// The checks that it denied.
    pub denied: u64,
    /// The checks that it would have denied, if it were no shadow.
    pub shadow_denied: u64,
    /// Of all those, the checks that a failure policy answered.
    #[serde(default)]
    pub degraded: u64,
}

impl Counts {
    /// The tally's counts as of now.
    pub fn of(tally: &Tally) -> Self {
        let count = |outcome| tally.outcomes.get(outcome);
        Self {
            allowed: count(Outcome::Allowed),
            denied: count(Outcome::Denied),
            shadow_denied: count(Outcome::ShadowDenied),
            degraded: tally.degraded(),
        }
    }

    /// The sum of two counts.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            allowed: self.allowed + other.allowed,
            denied: self.denied + other.denied,
            shadow_denied: self.shadow_denied + other.shadow_denied,
            degraded: self.degraded + other.degraded,
        }
    }

    fn denials(self) -> u64 {
        self.denied + self.shadow_denied
    }
}

impl Report {
    pub(super) fn of(
        member: &dyn Member,
        name: &str,
        started_at: jiff::Timestamp,
        histories: &Histories,
    ) -> Self {
        let server = Server {
            name: name.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            rules_digest: member.rules_digest(),
            started_at: format!("{started_at:.3}"),
            reload: member.reload(),
            is_program: member.is_program(),
            backlog: member.engine().store().stats().backlog(),
        };
        let mut tallies = member.tallies();
        tallies.retain(|tally| Counts::of(tally).allowed + Counts::of(tally).denials() > 0);
        let denying = tallies
            .iter()
            .filter(|tally| Counts::of(tally).denials() > 0)
            .count();
        let keys_each = (KEYS_A_REPORT / denying.max(1)).clamp(1, KEYS_A_RULE);
        let report = |tally: &Tally| {
            RuleReport::of(member.engine(), tally, histories.of(&tally.name), keys_each)
        };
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
    /// Reports a tally with up to `most_keys` of its denied keys.
    pub fn of(engine: &Engine, tally: &Tally, history: Vec<Point>, most_keys: usize) -> Self {
        let (keys, has_more_keys) = tally.most_denied(most_keys);
        let most_denied = keys.iter().map(|(key, count)| ReportedKey {
            handle: engine.handles.of(key),
            denials: count.seen,
            is_exact: count.maybe_before == 0,
            plan: count.plan.clone(),
            calendar: count.quota.as_ref().and_then(Limit::timezone_and_anchor),
            last_denied_ms: count
                .last_at
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_millis() as u64,
        });
        Self {
            counts: Counts::of(tally),
            history,
            most_denied: most_denied.collect(),
            has_more_keys,
        }
    }
}
