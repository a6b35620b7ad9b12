//! The routes that act on usage.

use std::time::{Duration, Instant};

use http::StatusCode;
use ratewell::http::{Answer, Verdict};
use ratewell::spec::{Length, Parsed};
use ratewell::{Reason, Reservation};
use ratewell_rules::engine::Request;
use ratewell_rules::wire::{DEFAULT_TTL, DecisionBody, RequestBody, Verb};
use schemars::JsonSchema;
use serde::Serialize;

use super::request::{RenewBody, SettleBody};
use crate::denial_log::Trace;
use crate::front::response::{Problem, Response, json};
use crate::state::ServerState;

/// Proxies and clients give up on a longer request.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The usage after a settlement.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Settlement")]
pub(super) struct Settled<'a> {
    /// Whether this call settled anything. It is false if all was settled before, or expired over
    /// an hour ago.
    settled: bool,
    #[serde(flatten)]
    usage: DecisionBody<'a>,
}

/// What came of a renewal.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Renewal")]
pub(super) struct Renewed {
    /// It is false if the reservation has expired or is settled, which nothing undoes.
    renewed: bool,
}

pub(super) async fn act(
    state: &ServerState,
    verb: Verb,
    body: &str,
    trace: &Trace,
) -> Result<Response, Problem> {
    let body: RequestBody = ratewell_rules::json::object(body)?;
    let (action, rules) = (body.action(verb)?, state.engine.rules());
    if action.wait() > Some(LONGEST_WAIT) {
        return Err("wait must be at most 60s".into());
    }
    let checks = body.checks(action, &state.engine, &rules, &|name| {
        state.envoy_limit(name)
    });
    let checks = checks.map_err(|error| Problem::under_rules(error, &rules))?;
    let Answer {
        verdict,
        reservation,
    } = state
        .run(
            Request {
                action,
                checks: &checks,
            },
            trace,
        )
        .await?;
    let mut answer = DecisionBody::new(&verdict, body.is_list());
    answer.reservation = reservation.map(Reservation::into_token);
    if !action.admits() {
        return Ok(json(StatusCode::OK, &answer));
    }
    let status = match verdict.summary().reason() {
        None => StatusCode::OK,
        Some(Reason::Store) => StatusCode::SERVICE_UNAVAILABLE,
        Some(_) => StatusCode::TOO_MANY_REQUESTS,
    };
    let mut response = json(status, &answer);
    verdict.write_headers(response.headers_mut());
    Ok(response)
}

pub(super) async fn grant(state: &ServerState, body: &str) -> Result<Response, Problem> {
    let body: RequestBody = ratewell_rules::json::object(body)?;
    let (engine, grant) = (&state.engine, body.grant()?);
    let (action, rules) = (body.action(Verb::Grant)?, engine.rules());
    let checks = body.checks(action, engine, &rules, &|_| None);
    let checks = checks.map_err(|error| Problem::under_rules(error, &rules))?;
    let (is_first, verdict) = engine.grant(&checks, body.name.as_deref(), grant).await?;
    let mut answer = DecisionBody::new(&verdict, false);
    answer.granted = Some(is_first);
    Ok(json(StatusCode::OK, &answer))
}

pub(super) async fn settle(state: &ServerState, body: &str) -> Result<Response, Problem> {
    let SettleBody {
        reservation,
        cost,
        costs,
    } = ratewell_rules::json::object(body)?;
    let reservation = state.engine.store().reservation(&reservation)?;
    let costs = match (cost, costs, reservation.check_count()) {
        (None, None, count) => vec![None; count],
        (None, Some(costs), _) => costs.iter().map(|cost| cost.map(|cost| cost.0)).collect(),
        (Some(cost), None, 1) => vec![Some(cost.0)],
        (Some(_), None, count) => {
            return Err(format!(
                "this reservation has {count} checks; give costs, with one for each or null"
            )
            .into());
        }
        (Some(_), Some(_), _) => return Err("give cost or costs, not both".into()),
    };
    let started = Instant::now();
    let settlement = reservation.settle_each(&costs).await?;
    state
        .engine
        .metrics
        .observe_settlement(started, &settlement);
    let verdict = Verdict::of_settlement(&reservation, &settlement);
    Ok(json(
        StatusCode::OK,
        &Settled {
            settled: settlement.has_changed(),
            usage: DecisionBody::new(&verdict, false),
        },
    ))
}

pub(super) async fn renew(state: &ServerState, body: &str) -> Result<Response, Problem> {
    let RenewBody { reservation, ttl } = ratewell_rules::json::object(body)?;
    let ttl = ttl.map_or(DEFAULT_TTL, |Parsed(Length(ttl))| ttl);
    let renewed = state
        .engine
        .store()
        .reservation(&reservation)?
        .renew(ttl)
        .await?;
    Ok(json(StatusCode::OK, &Renewed { renewed }))
}
