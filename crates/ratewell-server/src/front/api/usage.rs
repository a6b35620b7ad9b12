//! `/v1/usage`: how a key stands under a rule, and why.

use http::StatusCode;
use ratewell::Action;
use ratewell_rules::OwnCalendar;
use ratewell_rules::check::{Check, Role};
use ratewell_rules::engine::Request;
use ratewell_rules::override_request::require_one_key;
use ratewell_rules::rule::Call;
use ratewell_rules::rule_set::NamedKey;
use ratewell_rules::wire::{DecisionBody, KeyField};
use schemars::JsonSchema;
use serde::Serialize;
use smallvec::smallvec;

use super::override_view::OverrideView;
use super::request::UsageBody;
use crate::denial_log::Trace;
use crate::front::response::{Problem, Response, json};
use crate::state::ServerState;

/// A peek at the rule's cost, with where the limits come from.
#[derive(Serialize, JsonSchema)]
pub(super) struct Usage<'a> {
    #[serde(flatten)]
    decision: DecisionBody<'a>,
    /// `rule`, `plan`, `override` or `block`.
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
}

pub(super) async fn answer(state: &ServerState, body: &str) -> Result<Response, Problem> {
    let UsageBody {
        rule: name,
        key,
        plan,
        timezone,
        anchor,
    } = ratewell_rules::json::object(body)?;
    let (rules, overrides) = (&state.engine.rules(), state.engine.overrides());
    let (rule, key) = (
        rules.named(&name),
        KeyField::with_usage(key.as_ref(), &state.engine)?,
    );
    let checks = match (rule, &key, state.envoy_limit(&name)) {
        (None, NamedKey::Whole(key), Some(limit)) => {
            smallvec![Check {
                label: name.as_str().into(),
                ..state.engine.inline_check(limit, key.clone(), 1)
            }]
        }
        _ => {
            let rule = rules
                .require(&name)
                .map_err(|error| Problem::under_rules(error, rules))?;
            require_one_key(rule, &key)?;
            let call = Call {
                plan: plan.as_deref(),
                calendar: OwnCalendar { timezone, anchor },
                ..Call::default()
            };
            rules.checks_for_key(Action::Peek, rule, &key, &call, overrides)?
        }
    };
    let verdict = state
        .run(
            Request {
                action: Action::Peek,
                checks: &checks,
            },
            &Trace::default(),
        )
        .await?
        .verdict;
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
    };
    Ok(json(StatusCode::OK, &usage))
}
