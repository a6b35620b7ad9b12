//! The routes that list, set and remove run-time overrides.

use std::sync::Arc;

use http::StatusCode;
use percent_encoding::percent_decode_str;
use ratewell::shared::Freshness;
use ratewell::spec::{Length, Parsed};
use ratewell::text::{printable, unknown};
use ratewell_rules::override_request::draft_override;
use ratewell_rules::overrides::{Draft, ListPosition, Outcome, Override, Overrides, Terms};
use ratewell_rules::rule_set::{NamedKey, RuleSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::access::Role;
use super::override_view::OverrideView;
use super::request::OverrideBody;
use super::status::overrides_state;
use crate::front::response::{Problem, Response, json};
use crate::state::ServerState;
use ratewell_rules::json::Object;
use ratewell_rules::wire::KeyField;

const USUAL_PAGE: usize = 100;
pub(super) const LARGEST_PAGE: usize = 1_000;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Overrides")]
pub(super) struct Page {
    overrides: Vec<OverrideView>,
    /// The `cursor` of the next page; null on the last.
    next: Option<String>,
    /// `ok`; or `stale` if Redis has not answered lately, and these are the last that were read.
    state: &'static str,
}

/// The override that was set or, for a list, all of them in `overrides`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "OverrideAnswer")]
pub(super) struct Set {
    #[serde(flatten)]
    one: Option<OverrideView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    overrides: Option<Vec<OverrideView>>,
    /// The key's earlier entry of the same kind, if it had one. Not for a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced: Option<OverrideView>,
    /// Only if the key has a longer block, which stays in place of this one and is shown here. Not
    /// for a list.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    kept: bool,
    /// The key's entries of other kinds, which stay. Not for a list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<OverrideView>,
    /// Only on the memory store.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

pub(super) fn list(state: &ServerState, query: &str) -> Result<Response, Problem> {
    let (mut rule, mut after, mut most) = (None, None, USUAL_PAGE);
    for (name, value) in query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
    {
        let value = percent_decode_str(value).decode_utf8_lossy();
        match name {
            "rule" => rule = Some(value),
            "cursor" => {
                after =
                    Some(position_in(&value).ok_or("cursor must be the next of an earlier page")?)
            }
            "limit" => {
                let size = value
                    .parse()
                    .ok()
                    .filter(|size| (1..=LARGEST_PAGE).contains(size));
                most = size.ok_or_else(|| format!("limit must be 1 to {LARGEST_PAGE}"))?;
            }
            _ => return Err(unknown("parameter", name, &["rule", "cursor", "limit"]).into()),
        }
    }
    let overrides = state.engine.overrides();
    ensure_read(overrides)?;
    let found = overrides.list(rule.as_deref(), after, most + 1);
    let next = found
        .get(most)
        .map(|_| format!("{}-{:x}", found[most - 1].written_at, found[most - 1].id));
    let rules = state.engine.rules();
    let views = found
        .iter()
        .take(most)
        .map(|entry| OverrideView::of(entry, &rules, overrides.now()));
    Ok(json(
        StatusCode::OK,
        &Page {
            overrides: views.collect(),
            next,
            state: overrides_state(state),
        },
    ))
}

/// An empty list would be taken to mean that there are none.
pub(super) fn ensure_read(overrides: &Overrides) -> Result<(), Problem> {
    if overrides.freshness() == Freshness::Unread {
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "this server has not been able to read the overrides from Redis",
        ));
    }
    Ok(())
}

fn position_in(cursor: &str) -> Option<ListPosition> {
    let (time, id) = cursor.split_once('-')?;
    Some((time.parse().ok()?, u128::from_str_radix(id, 16).ok()?))
}

pub(super) async fn set(state: &ServerState, role: Role, body: &str) -> Result<Response, Problem> {
    let rules = state.engine.rules();
    let mut fields: OverrideBody = ratewell_rules::json::object(body)?;
    let (list, is_dry_run) = (fields.overrides.take(), fields.dry_run.take() == Some(true));
    let is_list = list.is_some();
    let drafts = match list {
        None => vec![draft(state, &rules, fields)?],
        Some(_)
            if ratewell_rules::json::entries(body)
                .into_iter()
                .flatten()
                .any(|(name, _)| name != "overrides" && name != "dry_run") =>
        {
            return Err("with overrides, put every field but dry_run inside each of them".into());
        }
        Some(list) => {
            let each = list.into_iter().enumerate().map(|(index, Object(one))| {
                draft(state, &rules, one)
                    .map_err(|problem| problem.within(format_args!("overrides[{index}]")))
            });
            each.collect::<Result<_, _>>()?
        }
    };
    let overrides = state.engine.overrides();
    let mut outcomes = overrides
        .set(&drafts, is_dry_run)
        .await
        .map_err(|error| in_doubt(error, role))?;
    let mut views = Vec::new();
    for Outcome { entry, is_kept, .. } in &outcomes {
        let now = if *is_kept {
            overrides.now()
        } else {
            entry.written_at
        };
        let view = OverrideView::of(entry, &rules, now);
        if !is_dry_run && !is_kept {
            log("override set", &view, role);
        }
        views.push(view);
    }
    let only = outcomes.pop().filter(|_| !is_list);
    let view_of = |entry: &Arc<Override>| OverrideView::of(entry, &rules, overrides.now());
    let replaced = only
        .as_ref()
        .and_then(|it| it.replaced.as_ref())
        .map(view_of);
    let others = only.iter().flat_map(|it| &it.others).map(view_of).collect();
    let kept = only.is_some_and(|it| it.is_kept);
    let is_local = state.engine.overrides().freshness() == Freshness::Local;
    let warning =
        is_local.then_some("the store is memory, so this lasts only until the process ends");
    let (one, overrides) = if is_list {
        (None, Some(views))
    } else {
        (views.pop(), None)
    };
    Ok(json(
        StatusCode::OK,
        &Set {
            one,
            overrides,
            replaced,
            kept,
            others,
            warning,
        },
    ))
}

pub(super) fn draft(
    state: &ServerState,
    rules: &RuleSet,
    body: OverrideBody,
) -> Result<Draft, Problem> {
    let OverrideBody {
        rule,
        key,
        limit,
        plan,
        blocked,
        timezone,
        anchor,
        ttl,
        note,
        overrides: None,
        dry_run: None,
    } = body
    else {
        return Err("overrides and dry_run cannot be nested".into());
    };
    let name = rule.ok_or("rule is missing")?;
    let rule = rules
        .require(&name)
        .map_err(|error| Problem::under_rules(error, rules))?;
    let key = KeyField::named(key.as_ref(), &state.engine)?;
    // The memory store can find a key's usage from its handle only if the key is remembered.
    if let (NamedKey::Values(values), Freshness::Local) =
        (&key, state.engine.overrides().freshness())
    {
        rule.keying
            .key_of(values)
            .iter()
            .for_each(|key| state.engine.handles.remember(key));
    }
    let terms = Terms {
        blocked: blocked == Some(true),
        limit,
        plan,
        timezone,
        anchor,
    };
    Ok(draft_override(
        rule,
        &key,
        terms,
        ttl.map(|Parsed(Length(ttl))| ttl),
        note.unwrap_or_default(),
    )?)
}

pub(super) async fn remove(state: &ServerState, role: Role, id: &str) -> Result<Response, Problem> {
    let missing = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            "no override has this id; it may have expired",
        )
    };
    let id = u128::from_str_radix(id, 16).map_err(|_| missing())?;
    let entry = state
        .engine
        .overrides()
        .remove(id)
        .await
        .map_err(|error| in_doubt(error, role))?
        .ok_or_else(missing)?;
    let view = OverrideView::of(
        &entry,
        &state.engine.rules(),
        state.engine.overrides().now(),
    );
    log("override removed", &view, role);
    Ok(json(StatusCode::OK, &view))
}

/// Warns that an unconfirmed change may still happen: Redis can run a command after a timeout.
fn in_doubt(error: ratewell_rules::Error, role: Role) -> Problem {
    if !error.is_unavailable() {
        return error.into();
    }
    tracing::warn!(
        role = role.name(),
        "Redis did not confirm a change to the overrides, which may yet be made"
    );
    Problem::new(
        StatusCode::SERVICE_UNAVAILABLE,
        format!(
            "{error}; if Redis got the change it may yet be made, and it is safe to send again"
        ),
    )
}

fn log(what: &str, entry: &OverrideView, role: Role) {
    tracing::info!(
        id = entry.id,
        rule = entry.rule,
        key = entry.key,
        blocked = entry.blocked.then_some(true),
        limit = entry
            .limit
            .as_ref()
            .map(|limit| limit.as_str().map_or_else(|| limit.to_string(), Into::into)),
        plan = entry.plan,
        expires_at = entry.expires_at,
        note = printable(entry.note.as_bytes(), usize::MAX),
        role = role.name(),
        "{what}"
    );
}
