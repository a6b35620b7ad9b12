//! An override as JSON.

use ratewell_rules::override_request::why_ignored;
use ratewell_rules::overrides::Override;
use ratewell_rules::rule_set::RuleSet;
use schemars::JsonSchema;
use serde::Serialize;

/// A run-time override or a block.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Override")]
pub(super) struct OverrideView {
    /// What DELETE takes. An entry that replaces another has its id.
    pub(super) id: String,
    pub(super) rule: String,
    /// The key with its secrets masked, or a network.
    pub(super) key: String,
    /// The key's handle; null for a network.
    key_id: Option<String>,
    pub(super) blocked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) limit: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) plan: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anchor: Option<String>,
    pub(super) note: String,
    created_at: String,
    /// Null if it lasts until it is removed.
    pub(super) expires_at: Option<String>,
    expires_in_ms: Option<u64>,
    /// Only if it has no effect under this server's rules: why not.
    #[serde(skip_serializing_if = "Option::is_none")]
    ignored: Option<String>,
}

fn time(micros: u64) -> String {
    format!(
        "{:.3}",
        jiff::Timestamp::from_microsecond(micros as i64).unwrap_or(jiff::Timestamp::MAX)
    )
}

impl OverrideView {
    /// `now` is the store's time.
    pub(super) fn of(entry: &Override, rules: &RuleSet, now: u64) -> Self {
        let terms = entry.terms.clone();
        Self {
            id: format!("{:032x}", entry.id),
            rule: entry.rule.clone(),
            key: entry.target.shown(),
            key_id: entry.target.keys().next().map(|key| key.handle()),
            blocked: terms.blocked,
            limit: terms.limit,
            plan: terms.plan,
            timezone: terms.timezone,
            anchor: terms.anchor,
            note: entry.note.clone(),
            created_at: time(entry.written_at),
            expires_at: entry.expires_at.map(time),
            expires_in_ms: entry
                .expires_at
                .map(|at| at.saturating_sub(now).div_ceil(1_000)),
            ignored: why_ignored(rules, entry),
        }
    }
}
