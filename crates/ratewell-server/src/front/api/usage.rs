//! `/v1/usage`: how a key stands under a rule, and why.

use std::collections::BTreeMap;

use http::StatusCode;
use ratewell::Action;
use ratewell_rules::check::{Check, Role};
use ratewell_rules::override_request::require_one_key;
use ratewell_rules::wire::{DecisionBody, KeyField, RequestBody};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::to_raw_value;

use super::explanation::{Circumstances, Explanation};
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

/// The body for a peek. It has the request's fields but for `explain`, and what is taken for granted.
fn peek_in(body: &str, taken: Option<&Circumstances>) -> String {
    let mut fields = BTreeMap::new();
    for (name, value) in ratewell_rules::json::entries(body).into_iter().flatten() {
        fields.insert(name, value.to_owned());
    }
    fields.remove("explain");
    if let Some(Circumstances { plan, calendar, .. }) = taken {
        let (timezone, anchor) = calendar.clone().unzip();
        for (name, text) in [("plan", plan), ("timezone", &timezone), ("anchor", &anchor)] {
            if let Some(Ok(value)) = text.as_ref().map(to_raw_value) {
                fields.insert(name.into(), value);
            }
        }
    }
    serde_json::to_string(&fields).unwrap_or_default()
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
        timezone,
        anchor,
        explain,
        ..
    } = ratewell_rules::json::object(body)?;
    let (engine, name) = (&state.engine, name.unwrap_or_default());
    let (rules, overrides) = (&engine.rules(), engine.overrides());
    let rule = rules.named(&name);
    if let Some(rule) = rule {
        require_one_key(rule, &KeyField::with_usage(key.as_ref(), engine)?)?;
    }
    let checks_with = |taken: Option<&Circumstances>| {
        let peek = peek_in(body, taken);
        let peek: RequestBody = ratewell_rules::json::object(&peek)?;
        let checks = peek.checks(Action::Peek, engine, rules, &|name| state.envoy_limit(name));
        checks.map_err(|error| Problem::under_rules(error, rules))
    };
    let mut checks = checks_with(None)?;
    let explanation = match (explain, rule) {
        (Some(true), Some(rule)) => {
            let mut taken = Circumstances::of(engine, fleet, (rule, &checks[0].key), plan).await?;
            if timezone.is_some() || anchor.is_some() {
                taken.calendar = None;
            }
            checks = checks_with(Some(&taken))?;
            Some(Explanation::of(engine, rule, &taken, &checks).await?)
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
