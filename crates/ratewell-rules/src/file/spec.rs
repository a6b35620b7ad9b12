//! A rules file as it is written. The loader and the JSON Schema both come from these types, and
//! their doc comments are what editors show.

use ratewell::FailurePolicy;
use ratewell::spec::{Parsed, Units, Whole};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::values::{
    HeaderFamily, HeaderNameText, HeaderValueText, Host, Method, Network, NoRequest, PlanHeader,
    PlanName, RuleMode, RuleName, Unlimited,
};
use crate::keying::{KeyEntry, OnMissing};
use crate::limit_change::LimitChanges;
use crate::matching::Pattern;
use crate::rule_limit::LimitList;
use crate::yaml::{AnyNumber, Entries, Flag, OneOrMore};

pub(super) const MAX_RULES: usize = 10_000;
pub(super) const MAX_PLANS: usize = 1_000;

pub(super) type Values<T> = OneOrMore<Parsed<T>, 1_000>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Ratewell rules")]
pub(super) struct FileSpec {
    /// Every matching rule applies, all or none.
    // Each is read apart, so that one run reports the faults of all.
    #[serde(rename = "rules")]
    #[schemars(schema_with = "list_of_rules")]
    _rules: IgnoredAny,
    /// Proxies whose entries in X-Forwarded-For are skipped.
    pub(super) trusted_proxies: Option<AnyNumber<Parsed<Network>>>,
    /// A header in which your CDN gives the client's address. It needs trusted_proxies.
    pub(super) client_ip_header: Option<Parsed<HeaderNameText>>,
    /// Clients that are never limited.
    pub(super) exempt: Option<AnyNumber<Parsed<Network>>>,
    /// The size of the IPv6 network that counts as one client; by default 64.
    #[schemars(range(min = 1))]
    pub(super) ipv6_prefix: Option<Whole<128>>,
    /// The families of response headers; by default both.
    pub(super) headers: Option<AnyNumber<Parsed<HeaderFamily>>>,
    /// Whether case matters in paths; by default it does not.
    pub(super) case_sensitive: Option<Flag>,
    /// For editors.
    #[serde(rename = "$schema")]
    #[schemars(with = "Option<String>")]
    _schema: Option<IgnoredAny>,
}

fn list_of_rules(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let rule = generator.subschema_for::<RuleSpec>();
    schemars::json_schema!({"anyOf": [{"type": "array", "maxItems": MAX_RULES, "items": rule}, {"const": null}]})
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rule", extend("dependentRequired" = {"plan": ["plans"]}))]
pub(super) struct RuleSpec {
    /// Unique. Usage and metrics go by it.
    pub(super) name: Parsed<RuleName>,
    /// Which requests the rule applies to; by default all. With `none`, it applies only to calls
    /// that name it.
    #[serde(rename = "match")]
    #[schemars(with = "Option<MatchSchema>")]
    _match: Option<IgnoredAny>,
    /// Requests that the rule leaves out. Case matters in these paths, unless they say otherwise.
    pub(super) except: Option<OneOrMore<MatchSpec, 64>>,
    /// Whose usage a request counts as; by default its address's.
    pub(super) key: Option<OneOrMore<Parsed<KeyEntry>, 8>>,
    /// What happens when a part of the key is absent or empty; by default the address stands in.
    pub(super) on_missing_key: Option<Parsed<OnMissing>>,
    /// One limit, or several that differ in algorithm or period.
    pub(super) limit: LimitList,
    /// Other limits by the name of a plan, or `unlimited`. A bare rate takes its options from the
    /// rule's limit with the same period, so usage carries over when a customer changes plan.
    #[serde(rename = "plans")]
    #[schemars(with = "Option<Entries<Parsed<PlanName>, PlanSchema>>")]
    _plans: Option<IgnoredAny>,
    /// The header that names a request's plan. Your gateway must overwrite what a client sends in
    /// it.
    pub(super) plan: Option<Parsed<PlanHeader>>,
    /// By key value: a plan, or limits that each replace the one with their period.
    /// `unlimited/month` lifts one limit, and `unlimited` all. Join the values of several parts
    /// with |.
    // Read apart, because their names are secrets, which no message may repeat.
    #[serde(rename = "overrides")]
    #[schemars(with = "Option<Entries<String, OverrideSchema>>")]
    _overrides: Option<IgnoredAny>,
    /// The units that a request spends; by default 1.
    pub(super) cost: Option<Units>,
    /// A shadow rule counts and reports, and never denies.
    pub(super) mode: Option<Parsed<RuleMode>>,
    /// The answer when Redis gives none; by default the server's.
    pub(super) on_store_failure: Option<Parsed<FailurePolicy>>,
    /// Whether case matters in this rule's paths.
    pub(super) case_sensitive: Option<Flag>,
}

/// An override that puts a key on one of the rule's plans.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct OnPlan {
    pub(super) plan: Parsed<PlanName>,
}

// The loader tells these shapes apart itself, so that a fault's message is about the shape that was
// meant.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it is only for the schema")]
enum PlanSchema {
    Limits(LimitList),
    Unlimited(Parsed<Unlimited>),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it is only for the schema")]
enum OverrideSchema {
    Own(LimitChanges),
    OnPlan(OnPlan),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it is only for the schema")]
enum MatchSchema {
    Some(Box<MatchSpec>),
    None(Parsed<NoRequest>),
}

/// Every field must hold, each by any of its values.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Match")]
pub(super) struct MatchSpec {
    /// GET also matches HEAD.
    pub(super) method: Option<Values<Method>>,
    /// A name, or *.example.com.
    pub(super) host: Option<Values<Host>>,
    /// `*` and `{name}` stay within one segment, and `**` is any number of segments.
    pub(super) path: Option<Values<Pattern>>,
    /// Exact values, by header name.
    pub(super) header: Option<Entries<Parsed<HeaderNameText>, Values<HeaderValueText>>>,
    /// Whether case matters in these paths.
    pub(super) case_sensitive: Option<Flag>,
}
