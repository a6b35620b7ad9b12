//! What an operator needs beside a key's usage: where its plan comes from, and what else it has used.

use ratewell::Reason;
use ratewell::http::Key;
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

/// The plan that a key's requests are taken to name.
pub(super) struct PlanChoice {
    pub(super) plan: Option<String>,
    source: Option<PlanSource>,
}

impl PlanChoice {
    /// `named` is the plan in the request for usage.
    pub(super) async fn of(
        engine: &Engine,
        fleet: &Fleet,
        (rule, key): (&Rule, &Key),
        named: Option<String>,
    ) -> Result<Self, Problem> {
        let choice = |plan, source| Ok(Self { plan, source });
        if rule.limits.plans.is_empty() {
            return choice(named, None);
        }
        if rule
            .allowance_of(key, None, engine.overrides())?
            .plan
            .is_some()
        {
            return choice(named, Some(PlanSource::Override));
        }
        if named.is_some() {
            return choice(named, Some(PlanSource::Request));
        }
        let handle = key.handle();
        let denials = fleet.denied_keys(&rule.source.name).await.into_iter();
        let last = denials
            .filter(|it| it.handle == handle)
            .filter(|it| {
                it.plan
                    .iter()
                    .all(|plan| rule.limits.plans.contains_key(plan))
            })
            .max_by_key(|it| it.last_denied_ms);
        match last {
            Some(denial) => choice(denial.plan, Some(PlanSource::Denial)),
            None => choice(None, Some(PlanSource::Assumed)),
        }
    }
}

impl Explanation {
    /// `checks` are those of one key under the rule.
    pub(super) async fn of(
        engine: &Engine,
        rule: &Rule,
        choice: &PlanChoice,
        checks: &[Check<'_>],
    ) -> Result<Self, Problem> {
        let plan = choice.plan.as_deref();
        let allowance = rule.allowance_of(&checks[0].key, plan, engine.overrides())?;
        let others = engine.usage_under_other_limits(checks).await?.into_iter();
        let others = others.map(|(limit, usage)| OtherUsage {
            limit: limit
                .rate()
                .map_or_else(|| limit.to_string(), |rate| rate.to_string()),
            used: usage.used(),
            locked_out: usage.reason() == Some(Reason::Lockout),
        });
        Ok(Self {
            plan_source: choice.source,
            limits: LimitStatus::each_of(&allowance),
            other_usage: others.filter(|it| it.used > 0 || it.locked_out).collect(),
        })
    }
}
