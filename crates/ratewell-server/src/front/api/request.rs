//! The bodies of the requests that only the server takes. The doc comments go into the OpenAPI
//! document.

use ratewell::MAX_ITEMS;
use ratewell::spec::{AnchorText, Length, LimitValue, Parsed, Units, ZoneText};
use ratewell_rules::json::Object;
use ratewell_rules::wire::KeyField;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// A key of a rule or of a limit, with what a check would add.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "UsageRequest")]
pub(super) struct UsageBody<'a> {
    pub(super) rule: Option<String>,
    /// As in a check, in place of rule.
    #[serde(rename = "limit")]
    #[schemars(with = "Option<LimitValue>")]
    _limit: Option<IgnoredAny>,
    /// As in a check, with limit.
    #[serde(rename = "secret")]
    _secret: Option<bool>,
    /// As in a check, or {"id": HANDLE}.
    #[serde(borrow)]
    pub(super) key: Option<KeyField<'a>>,
    pub(super) plan: Option<String>,
    /// For an operator. The answer then has `explanation`. Unless they are given here, the plan, the
    /// time zone and the anchor are those that the key was last denied under.
    pub(super) explain: Option<bool>,
    pub(super) timezone: Option<Parsed<ZoneText>>,
    pub(super) anchor: Option<Parsed<AnchorText>>,
}

/// One override, with one of limit, plan and blocked; or a list of them in `overrides`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "OverrideRequest")]
pub(super) struct OverrideBody<'a> {
    pub(super) rule: Option<String>,
    /// As in a check, or {"id": HANDLE}, or a network for a rule that is keyed by address.
    #[serde(borrow)]
    pub(super) key: Option<KeyField<'a>>,
    /// A limit or a list of them. Each replaces the key's limit with that period, and "unlimited"
    /// lifts them all.
    pub(super) limit: Option<serde_json::Value>,
    /// One of the rule's plans.
    pub(super) plan: Option<String>,
    pub(super) blocked: Option<bool>,
    /// For those of the limits that are calendar quotas.
    pub(super) timezone: Option<String>,
    /// For those of the limits that are calendar quotas.
    pub(super) anchor: Option<String>,
    /// How long it lasts; by default until it is removed.
    pub(super) ttl: Option<Parsed<Length>>,
    /// Up to 1,000 bytes, for whoever finds it later.
    pub(super) note: Option<String>,
    /// Set all or none.
    pub(super) overrides: Option<Vec<Object<OverrideBody<'a>>>>,
    /// Check it and give the answer, but set nothing.
    pub(super) dry_run: Option<bool>,
}

/// A reservation, and what its work really cost.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SettleRequest")]
pub(super) struct SettleBody {
    /// What reserve gave.
    pub(super) reservation: String,
    /// For a reservation of one check; by default as reserved.
    pub(super) cost: Option<Units>,
    /// One for each check, with null for as reserved.
    #[schemars(length(min = 1, max = MAX_ITEMS))]
    pub(super) costs: Option<Vec<Option<Units>>>,
}

/// A reservation, and how much longer it is needed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RenewRequest")]
pub(super) struct RenewBody {
    /// What reserve gave.
    pub(super) reservation: String,
    /// From now: 100ms to 24h; by default 60s.
    pub(super) ttl: Option<Parsed<Length>>,
}
