//! `/v1/usage`: how a key stands under a rule, and why.

use std::collections::BTreeMap;

use http::StatusCode;
use ratewell::Action;
use ratewell_rules::check::{Check, Role};
use ratewell_rules::override_request::require_one_key;
use ratewell_rules::wire::{DecisionBody, KeyField, RequestBody};
use schemars::JsonSchema;
use serde::Serialize;

use super::explanation::{Explanation, PlanChoice};
use super::override_view::OverrideView;
use super::request::UsageBody;
use crate::fleet::Fleet;
use crate::front::response::{Problem, Response, json};
use crate::state::ServerState;

/// A peek at the rule's cost, with where the limits come from.
#[derive(Serialize, JsonSchema)]
pub(super) struct Usage<'a> {
    #[serde(flatten)]
    decision: DecisionBody<'a>,
    /// `rule`, `plan`, `override` or `block`; or `limit`, if the request gave one.
    source: &'static str,
    /// The plan whose limits these are.
    plan: Option<&'a str>,
    /// The key is unlimited or its address is exempt, so the figures do not bind it.
    unlimited: bool,
    /// The key as it was understood, with its secrets masked.
    key: String,
    /// The key's handle.
    key_id: String,
    /// The run-time overrides and blocks that reach the key, those that another hides too.
    overrides: Vec<OverrideView>,
    /// Only if the request has `explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<Explanation>,
}

/// The body for a peek, which has the same fields but for `explain`.
fn peek_in(body: &str) -> String {
    let fields = ratewell_rules::json::entries(body).into_iter().flatten();
    let kept: BTreeMap<_, _> = fields.filter(|(name, _)| name != "explain").collect();
    serde_json::to_string(&kept).unwrap_or_default()
}

pub(super) async fn answer(
    state: &ServerState,
    fleet: &Fleet,
    body: &str,
) -> Result<Response, Problem> {
    let UsageBody {
        rule: name,
        key,
        plan,
        explain,
        ..
    } = ratewell_rules::json::object(body)?;
    let (engine, name) = (&state.engine, name.unwrap_or_default());
    let (rules, overrides) = (&engine.rules(), engine.overrides());
    let rule = rules.named(&name);
    if let Some(rule) = rule {
        require_one_key(rule, &KeyField::with_usage(key.as_ref(), engine)?)?;
    }
    let peek = peek_in(body);
    let mut peek: RequestBody = ratewell_rules::json::object(&peek)?;
    let checks_for = |peek: &RequestBody| {
        let checks = peek.checks(Action::Peek, engine, rules, &|name| state.envoy_limit(name));
        checks.map_err(|error| Problem::under_rules(error, rules))
    };
    let mut checks = checks_for(&peek)?;
    let explanation = match (explain, rule) {
        (Some(true), Some(rule)) => {
            let choice = PlanChoice::of(engine, fleet, (rule, &checks[0].key), plan).await?;
            peek.plan.clone_from(&choice.plan);
            checks = checks_for(&peek)?;
            Some(Explanation::of(engine, rule, &choice, &checks).await?)
        }
        (Some(true), None) => Some(Explanation::default()),
        _ => None,
    };
    let verdict = engine.usage(&checks).await?;
    let Check {
        key,
        plan,
        role,
        block,
        ..
    } = &checks[0];
    let is_blocked = block.is_some();
    let source = match plan {
        _ if is_blocked => "block",
        _ if *role != Role::Exempt
            && rule.is_some_and(|rule| rule.is_overridden(key, overrides)) =>
        {
            "override"
        }
        Some(_) => "plan",
        None if name.is_empty() => "limit",
        None => "rule",
    };
    let usage = Usage {
        decision: DecisionBody::new(&verdict, true),
        source,
        plan: *plan,
        unlimited: checks.iter().all(|it| it.role != Role::Limit) && !is_blocked,
        key: key.shown(),
        key_id: state.engine.handles.of(key),
        overrides: overrides
            .of(&name, key)
            .iter()
            .map(|it| OverrideView::of(it, rules, overrides.now()))
            .collect(),
        explanation,
    };
    Ok(json(StatusCode::OK, &usage))
}
