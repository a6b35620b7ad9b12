//! The routes that only Watch calls: finding a key from what an operator typed, searching the
//! overrides, and saying what a change would do.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::StatusCode;
use ratewell::http::Key;
use ratewell::spec::Whole;
use ratewell_rules::json;
use ratewell_rules::keying::{KeyPart, KeyValue, OnMissing};
use ratewell_rules::override_request::{is_masked, pasted_handle, target_of};
use ratewell_rules::overrides::{MAX_OVERRIDES, Outcome, Override, Overrides, Target};
use ratewell_rules::rule::Rule;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::override_view::OverrideView;
use super::overrides::{LARGEST_PAGE, draft, ensure_read};
use super::status::LimitStatus;
use crate::fleet::Fleet;
use crate::front::response::{Problem, Response, json};
use crate::state::ServerState;

/// A masked text fits several keys only if most of it was left out.
const MOST_FOUND: usize = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FindBody {
    rule: String,
    key: Vec<String>,
}

/// One thing that the typed text can mean.
struct Meaning {
    target: Target,
    /// The text is an address, which the rule counts in place of a missing key.
    is_for_missing_key: bool,
}

impl From<Target> for Meaning {
    fn from(target: Target) -> Self {
        Self {
            target,
            is_for_missing_key: false,
        }
    }
}

pub(super) async fn find(
    state: &'static ServerState,
    fleet: &Fleet,
    body: &str,
) -> Result<Response, Problem> {
    let FindBody { rule, key: typed } = json::object(body)?;
    let (rules, overrides) = (state.engine.rules(), state.engine.overrides());
    let rule = rules.require(&rule)?;
    let (name, text) = (&rule.source.name, typed.join(" | "));
    let meanings = match pasted_handle(text.trim()) {
        Some(key) => vec![Target::of(&key).into()],
        None if is_masked(&text) || is_end_of_masked(text.trim()) => {
            keys_shown_as(state, fleet, name, text.trim()).await?
        }
        None => meanings_of_values(state, rule, &typed)?,
    };
    let described = |meaning: Meaning| {
        let target = meaning.target;
        let key = match target.keys().next() {
            Some(key) => json!({"id": key.handle()}),
            None => json!([target.shown()]),
        };
        let reaching = overrides_reaching(rule, &target, overrides);
        let views = reaching
            .iter()
            .map(|it| OverrideView::of(it, &rules, overrides.now()));
        json!({
            "subject": {"rule": name, "key": key, "shown": target.shown()},
            "is_for_missing_key": meaning.is_for_missing_key,
            "overrides": views.collect::<Vec<_>>(),
        })
    };
    let found: Value = meanings.into_iter().map(described).collect();
    Ok(json(StatusCode::OK, &found))
}

/// The target's own overrides and, for a network, those of the networks that contain it.
fn overrides_reaching(rule: &Rule, target: &Target, overrides: &Overrides) -> Vec<Arc<Override>> {
    let Target::Network(network) = target else {
        return overrides.of_target(&rule.source.name, target);
    };
    let wider = std::iter::successors(Some(*network), |it| it.supernet());
    let of_network = |it| overrides.of_target(&rule.source.name, &Target::Network(it));
    wider.flat_map(of_network).collect()
}

/// The end of a masked key, such as `#822b33`, is often copied without its stars.
fn is_end_of_masked(text: &str) -> bool {
    let digits = text.strip_prefix('#').unwrap_or_default();
    digits.len() == 6 && digits.bytes().all(|it| it.is_ascii_hexdigit())
}

/// A masked key cannot be unmasked, so it is looked for among the keys that the page can show.
async fn keys_shown_as(
    state: &'static ServerState,
    fleet: &Fleet,
    rule: &str,
    text: &str,
) -> Result<Vec<Meaning>, Problem> {
    let denied = fleet.denied_keys(rule).await;
    let denied = denied.iter().filter_map(|it| Key::from_handle(&it.handle));
    let mut keys: BTreeSet<Key> = denied.filter(|key| key.shown().contains(text)).collect();
    let (rule, text) = (rule.to_owned(), text.to_owned());
    let overridden = overrides_where(state, move |entry| {
        entry.rule == rule && entry.target.shown().contains(&text)
    });
    keys.extend(overridden.await.iter().flat_map(|it| it.target.keys()));
    if keys.is_empty() {
        return Err(
            "No key that is shown like this has an override or is among the most denied \
                    under this rule. Type the key itself, or paste its handle."
                .into(),
        );
    }
    let found = keys.iter().take(MOST_FOUND);
    Ok(found.map(|key| Target::of(key).into()).collect())
}

fn meanings_of_values(
    state: &ServerState,
    rule: &Rule,
    typed: &[String],
) -> Result<Vec<Meaning>, Problem> {
    let keying = &rule.keying;
    let as_typed: Vec<_> = typed.iter().map(|it| KeyValue::Value(it.into())).collect();
    let mut as_addresses = as_typed.clone();
    let mut has_stand_in = false;
    for ((part, text), value) in keying.parts.iter().zip(typed).zip(&mut as_addresses) {
        let is_address = text
            .split('/')
            .next()
            .is_some_and(|it| it.trim().parse::<std::net::IpAddr>().is_ok());
        if is_address && *part != KeyPart::Ip && matches!(keying.on_missing, OnMissing::Ip) {
            (*value, has_stand_in) = (KeyValue::Address(text.trim().into()), true);
        }
    }

    let target_with = |values: &[KeyValue]| {
        let target = target_of(rule, values)?;
        // The page goes by the handle from here on, which in memory needs the key behind it.
        state.engine.handles.remember(&keying.key_of(values)?);
        Ok::<_, String>(target)
    };
    if !has_stand_in {
        return Ok(vec![target_with(&as_typed)?.into()]);
    }
    let stand_in = Meaning {
        target: target_with(&as_addresses)?,
        is_for_missing_key: true,
    };
    Ok(match stand_in.target {
        Target::Network(_) => vec![stand_in],
        Target::Keys(_) => vec![stand_in, target_with(&as_typed)?.into()],
    })
}

/// Newest first. There can be 100,000 to go through, so it keeps off the threads that check.
async fn overrides_where(
    state: &'static ServerState,
    is_wanted: impl Fn(&Override) -> bool + Send + 'static,
) -> Vec<Arc<Override>> {
    let search = tokio::task::spawn_blocking(move || {
        let mut all = state.engine.overrides().list(None, None, MAX_OVERRIDES);
        all.retain(|entry| is_wanted(entry));
        all
    });
    search.await.unwrap_or_default()
}

/// The text is in a body, since an operator may paste a secret, and proxies log addresses.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SearchBody {
    text: String,
    most: Whole<{ LARGEST_PAGE as u64 }>,
}

pub(super) async fn search(state: &'static ServerState, body: &str) -> Result<Response, Problem> {
    let SearchBody { text, most } = json::object(body)?;
    let (overrides, most, text) = (
        state.engine.overrides(),
        most.0 as usize,
        text.to_lowercase(),
    );
    ensure_read(overrides)?;
    let (found, total) = if text.is_empty() {
        (overrides.list(None, None, most), overrides.count())
    } else {
        let found = overrides_where(state, move |entry| {
            let plan = entry.terms.plan.as_deref().unwrap_or_default();
            [&entry.rule, &entry.target.shown(), plan, &entry.note]
                .iter()
                .any(|it| it.to_lowercase().contains(&text))
        });
        let found = found.await;
        let total = found.len();
        (found, total)
    };
    let rules = state.engine.rules();
    let views = found
        .iter()
        .take(most)
        .map(|it| OverrideView::of(it, &rules, overrides.now()));
    let views: Vec<_> = views.collect();
    Ok(json(
        StatusCode::OK,
        &json!({"overrides": views, "total": total}),
    ))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PreviewBody<'a> {
    #[serde(borrow)]
    change: &'a RawValue,
    /// The plan that the key's requests name.
    plan: Option<String>,
}

#[derive(Serialize)]
struct Preview {
    entry: OverrideView,
    /// The override of the same kind that the key has now.
    standing: Option<OverrideView>,
    /// Whether that is a longer block, which would stay.
    kept: bool,
    before: Vec<LimitStatus>,
    after: Vec<LimitStatus>,
    plan_after: Option<String>,
}

pub(super) async fn preview(state: &ServerState, body: &str) -> Result<Response, Problem> {
    let PreviewBody { change, plan } = json::object(body)?;
    let (rules, overrides) = (state.engine.rules(), state.engine.overrides());
    let drafts = [draft(state, &rules, json::object(change.get())?)?];
    let Outcome {
        entry,
        is_kept,
        replaced,
        mut others,
    } = overrides.set(&drafts, true).await?.remove(0);
    let (rule, entry) = (rules.require(&entry.rule)?, Arc::new(entry));
    let standing = if is_kept {
        Some(entry.clone())
    } else {
        replaced
    };

    let own = overrides.of_target(&entry.rule, &entry.target);
    let before = rule.allowance_with(&entry.target, own, plan.as_deref(), overrides)?;
    others.push(entry.clone());
    let after = rule.allowance_with(&entry.target, others, plan.as_deref(), overrides)?;
    let preview = Preview {
        entry: OverrideView::of(&entry, &rules, entry.written_at),
        standing: standing.map(|it| OverrideView::of(&it, &rules, overrides.now())),
        kept: is_kept,
        before: LimitStatus::each_of(&before),
        after: LimitStatus::each_of(&after),
        plan_after: after.plan.clone(),
    };
    Ok(json(StatusCode::OK, &preview))
}
