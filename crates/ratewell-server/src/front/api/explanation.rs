//! What an operator needs beside a key's usage: where its plan comes from, and what else it has used.

use std::sync::Arc;

use ratewell::Reason;
use ratewell::http::Key;
use ratewell_rules::allowance::Allowance;
use ratewell_rules::check::Check;
use ratewell_rules::engine::Engine;
use ratewell_rules::rule::Rule;
use schemars::JsonSchema;
use serde::Serialize;

use super::status::LimitStatus;
use crate::fleet::Fleet;
use crate::front::response::Problem;

/// What `explain` adds.
#[derive(Serialize, JsonSchema, Default)]
pub(super) struct Explanation {
    /// Null if the rule has no plans.
    plan_source: Option<PlanSource>,
    /// The time zone and the anchor that the key's last denied call gave, if they are used here.
    calendar_of_denial: Option<(String, String)>,
    /// The key's limits. Each has the name of its result.
    limits: Vec<LimitStatus>,
    /// Its usage under other plans or overrides, which a reset clears too.
    other_usage: Vec<OtherUsage>,
}

/// Why the figures are those of this plan, or of the rule's own limits.
#[derive(Serialize, JsonSchema, Clone, Copy)]
#[serde(rename_all = "snake_case")]
pub(super) enum PlanSource {
    /// An override puts the key on it.
    Override,
    /// This request named it.
    Request,
    /// The key was last denied under it.
    Denial,
    /// Nothing tells, so the key's requests are taken to name no plan.
    Assumed,
}

#[derive(Serialize, JsonSchema)]
struct OtherUsage {
    limit: String,
    used: u64,
    locked_out: bool,
}

/// What a key's requests are taken to give. An application gives these with each call, and the
/// store does not keep them.
pub(super) struct Circumstances {
    pub(super) plan: Option<String>,
    plan_source: PlanSource,
    /// A time zone and an anchor.
    pub(super) calendar: Option<(String, String)>,
    /// The key's limits under that plan.
    allowance: Arc<Allowance>,
}

impl Circumstances {
    /// `named` is the plan in the request for usage.
    pub(super) async fn of(
        engine: &Engine,
        fleet: &Fleet,
        (rule, key): (&Rule, &Key),
        named: Option<String>,
    ) -> Result<Self, Problem> {
        let (handle, plans) = (key.handle(), &rule.limits.plans);
        let denials = fleet.denied_keys(&rule.source.name).await.into_iter();
        let denial = denials
            .filter(|it| it.handle == handle && it.plan.iter().all(|plan| plans.contains_key(plan)))
            .max_by_key(|it| it.last_denied_ms);

        let is_moved = rule
            .allowance_of(key, None, engine.overrides())?
            .plan
            .is_some();
        let (plan, plan_source) = match &denial {
            _ if is_moved => (named, PlanSource::Override),
            _ if named.is_some() => (named, PlanSource::Request),
            Some(denial) => (denial.plan.clone(), PlanSource::Denial),
            None => (None, PlanSource::Assumed),
        };
        // A calendar that the key has anyway did not come from its calls.
        let allowance = rule.allowance_of(key, plan.as_deref(), engine.overrides())?;
        let own = allowance
            .limits
            .iter()
            .find_map(|it| it.limit.timezone_and_anchor());
        let calendar = denial.and_then(|it| it.calendar);
        Ok(Self {
            plan,
            plan_source,
            calendar: calendar.filter(|it| own.is_some_and(|own| own != *it)),
            allowance,
        })
    }
}

impl Explanation {
    /// `checks` are those of one key under the rule.
    pub(super) async fn of(
        engine: &Engine,
        rule: &Rule,
        taken: &Circumstances,
        checks: &[Check<'_>],
    ) -> Result<Self, Problem> {
        let others = engine.usage_under_other_limits(checks).await?.into_iter();
        let others = others.map(|(limit, usage)| OtherUsage {
            limit: limit
                .rate()
                .map_or_else(|| limit.to_string(), |rate| rate.to_string()),
            used: usage.used(),
            locked_out: usage.reason() == Some(Reason::Lockout),
        });
        Ok(Self {
            plan_source: (!rule.limits.plans.is_empty()).then_some(taken.plan_source),
            calendar_of_denial: taken.calendar.clone(),
            limits: LimitStatus::each_of(&taken.allowance),
            other_usage: others.filter(|it| it.used > 0 || it.locked_out).collect(),
        })
    }
}
