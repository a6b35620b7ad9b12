//! What the server has loaded, and how it is doing. Header values and override keys may be secrets,
//! and stay out.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use ratewell::shared::Freshness;
use ratewell::{Mode, Period};
use ratewell_rules::allowance::Allowance;
use ratewell_rules::keying::{KeyPart, OnMissing};
use ratewell_rules::matching::Conditions;
use ratewell_rules::rule::Rule;
use ratewell_rules::rule_limit::RuleLimit;

use super::access::Role;
use crate::fleet::{DeniedKey, Fleet, FleetStatus, own_most_denied};
use crate::state::ServerState;
use ratewell_rules::fleet::{Counts, Reload};

/// Overrides are read four times a second, so a copy this old has missed many reads.
const STALE_AFTER: Duration = Duration::from_secs(3);

/// Returns `loading` until the overrides are first read, `stale` while the server obeys an old copy
/// of them, and otherwise `ok`.
pub(super) fn overrides_state(state: &ServerState) -> &'static str {
    match state.engine.overrides().freshness() {
        Freshness::Unread => "loading",
        Freshness::Read(age) if age > STALE_AFTER => "stale",
        _ => "ok",
    }
}

/// Whether the store answers. The status is 200 either way, since a failure policy still decides.
#[derive(Serialize, JsonSchema)]
pub(super) struct Readiness {
    /// `ok` or `degraded`.
    status: &'static str,
    /// `up`, or `down` if Redis or a node of it is.
    store: &'static str,
    /// Only if something is amiss: `loading` until the server has read the run-time overrides from
    /// Redis, or `stale` while it obeys an old copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    overrides: Option<&'static str>,
}

impl Readiness {
    pub(super) fn of(state: &ServerState) -> Self {
        let is_up = state.engine.store().health().is_ok();
        let has_rules = !state.engine.rules().rules.is_empty();
        let overrides = Some(overrides_state(state)).filter(|state| has_rules && *state != "ok");
        let status = if is_up && overrides.is_none() {
            "ok"
        } else {
            "degraded"
        };
        Self {
            status,
            store: if is_up { "up" } else { "down" },
            overrides,
        }
    }
}

/// The loaded rules, with what this server has decided since it started.
#[derive(Serialize, JsonSchema)]
pub(super) struct Rules {
    rules: Vec<RuleStatus>,
    /// Checks that named a limit and no rule.
    inline: Counts,
    store: StoreStatus,
    envoy: Vec<EnvoyLimit>,
    /// The last reload, or null if there has been none.
    reload: Option<Reload>,
    overrides: OverridesStatus,
    fleet: FleetStatus,
    /// The role of the token that asked.
    role: Role,
}

/// The run-time overrides and blocks.
#[derive(Serialize, JsonSchema)]
struct OverridesStatus {
    count: usize,
    /// `ok`, `loading` or `stale`, as in /readyz.
    state: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct StoreStatus {
    /// `memory`, or the URL without its users and passwords.
    name: String,
    /// Why the store is down; null while it is up.
    error: Option<String>,
    /// Keys held in this process.
    keys: usize,
}

#[derive(Serialize, JsonSchema)]
struct RuleStatus {
    name: String,
    /// Null for `match: none`.
    r#match: Option<Match>,
    /// The requests that the rule leaves out.
    except: Vec<Match>,
    /// The key's parts; none for a global rule.
    key: Vec<String>,
    on_missing_key: OnMissing,
    limits: Vec<LimitStatus>,
    /// Each plan's limits. An unlimited plan has none.
    plans: BTreeMap<String, Vec<LimitStatus>>,
    /// The header that names a request's plan, if the rule has one.
    plan_header: Option<String>,
    /// How many keys have other limits in the file.
    overrides: usize,
    cost: u64,
    /// `enforce` or `shadow`.
    mode: &'static str,
    on_store_failure: String,
    #[serde(flatten)]
    counts: Counts,
    most_denied: Vec<DeniedKey>,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    method: Vec<String>,
    host: Vec<String>,
    path: Vec<String>,
    /// Names only.
    header: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct LimitStatus {
    name: String,
    /// Such as `100/min`, or `3 concurrent`.
    rate: String,
    algorithm: &'static str,
    /// A bucket's burst, or a window's count.
    limit: u64,
    /// Only for a calendar quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    /// Only for a calendar quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    anchor: Option<String>,
    /// The length of each lock-out in turn, if it has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lockout: Vec<String>,
    /// How long a lease lasts, if it is prefetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    prefetch: Option<String>,
}

/// A `rate_limit` of the config for Envoy.
#[derive(Serialize, JsonSchema)]
struct EnvoyLimit {
    name: String,
    /// Null if it is unlimited, or if each descriptor brings its own.
    limit: Option<String>,
    /// `enforce` or `shadow`.
    mode: &'static str,
    #[serde(flatten)]
    counts: Counts,
    most_denied: Vec<DeniedKey>,
}

impl Rules {
    pub(super) async fn of(state: &ServerState, fleet: &Fleet, role: Role) -> Self {
        let (fleet, fleet_error) = fleet.status().await;
        // On an idle server no check times out, so only the fleet's read shows that Redis hangs.
        let error = state
            .engine
            .store()
            .health()
            .err()
            .or(fleet_error.filter(|error| error.is_timeout()));
        let loaded = state.engine.rules();
        Self {
            rules: loaded
                .rules
                .iter()
                .map(|rule| RuleStatus::of(rule, state))
                .collect(),
            envoy: EnvoyLimit::each_of(state),
            inline: Counts::of(&state.engine.inline_source(None).tally),
            store: StoreStatus {
                name: state.engine.store().to_string(),
                error: error.map(|error| error.to_string()),
                keys: state.memory.key_count(),
            },
            reload: state.last_reload(),
            overrides: OverridesStatus {
                count: state.engine.overrides().count(),
                state: overrides_state(state),
            },
            fleet,
            role,
        }
    }
}

impl EnvoyLimit {
    fn each_of(state: &ServerState) -> Vec<Self> {
        let loaded = state.envoy.load();
        let by_position: BTreeMap<_, _> = loaded
            .limits
            .iter()
            .map(|it| (it.source.position, it))
            .collect();
        let statuses = loaded.sources().into_iter().map(|source| {
            let (config, tally) = (by_position.get(&source.position), &source.tally);
            Self {
                name: tally.name.clone(),
                limit: config
                    .and_then(|it| it.limit.as_ref())
                    .and_then(|it| Some(format!("{} {}", it.rate()?, it.algorithm()))),
                mode: mode_name(config.map_or(Mode::Enforced, |it| it.mode)),
                counts: Counts::of(tally),
                most_denied: own_most_denied(state, tally),
            }
        });
        statuses.collect()
    }
}

fn mode_name(mode: Mode) -> &'static str {
    if mode == Mode::Shadow {
        "shadow"
    } else {
        "enforce"
    }
}

impl RuleStatus {
    fn of(rule: &Rule, state: &ServerState) -> Self {
        let tally = &rule.source.tally;
        let Rule {
            source,
            conditions,
            exceptions,
            keying,
            limits,
            ..
        } = rule;
        Self {
            name: source.name.clone(),
            r#match: (!rule.matches_none).then(|| Match::of(conditions)),
            except: exceptions.iter().map(Match::of).collect(),
            key: keying.parts.iter().map(KeyPart::to_string).collect(),
            on_missing_key: keying.on_missing,
            limits: LimitStatus::each_of(&limits.usual),
            plans: limits
                .plans
                .iter()
                .map(|(name, plan)| (name.clone(), LimitStatus::each_of(plan)))
                .collect(),
            plan_header: limits.plan_header.as_ref().map(ToString::to_string),
            overrides: limits.overrides_in_file(),
            cost: rule.cost,
            mode: mode_name(rule.mode),
            on_store_failure: source
                .policy
                .unwrap_or(state.engine.default_policy())
                .to_string(),
            counts: Counts::of(tally),
            most_denied: own_most_denied(state, tally),
        }
    }
}

/// The limit's rate as a rules file or an override would write it.
fn rate_of(limit: &RuleLimit) -> String {
    match (limit.spec.rate, limit.is_lifted()) {
        (Some(rate), false) => rate.0.to_string(),
        (None, false) => limit.limit.to_string(),
        (Some(rate), true) => {
            let rate = rate.0.to_string();
            format!("unlimited/{}", rate.split_once('/').unwrap_or_default().1)
        }
        (None, true) => "unlimited concurrent".into(),
    }
}

impl LimitStatus {
    pub(super) fn each_of(allowance: &Allowance) -> Vec<Self> {
        let text_of = |length| Period::Fixed(length).to_string();
        let statuses = allowance.limits.iter().map(|it| {
            let (timezone, anchor) = it.limit.timezone_and_anchor().unzip();
            Self {
                name: it.label.clone(),
                rate: rate_of(it),
                algorithm: it.limit.algorithm().name(),
                limit: it.limit.capacity(),
                timezone,
                anchor,
                lockout: it.limit.lockouts().map(text_of).collect(),
                prefetch: it.limit.prefetch().map(text_of),
            }
        });
        statuses.collect()
    }
}

impl Match {
    fn of(conditions: &Conditions) -> Self {
        Self {
            method: conditions.methods.clone(),
            host: conditions.hosts.clone(),
            path: conditions
                .paths
                .iter()
                .map(|pattern| pattern.text.clone())
                .collect(),
            header: conditions
                .headers
                .iter()
                .map(|(name, _)| name.to_string())
                .collect(),
        }
    }
}
