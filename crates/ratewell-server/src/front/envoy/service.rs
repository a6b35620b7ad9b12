//! `ShouldRateLimit`: descriptors into checks, and the verdict into statuses.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ratewell::http::Key;
use ratewell::{Action, Decision, Decisions, Limit};
use ratewell::{MAX_COUNT, MAX_ITEMS, Mode};
use ratewell_rules::check::{Check, CheckSource, Checks};
use ratewell_rules::engine::{Engine, Request};
use smallvec::SmallVec;
use tonic::Status;

use super::messages::{
    Descriptor, DescriptorStatus, OK, OVER_LIMIT, Pair, PerUnit, RateLimitRequest,
    RateLimitResponse,
};
use super::{explicit_costs, metadata};
use crate::denial_log::Trace;
use crate::envoy::{Domain, Domains, RateLimit, UNITS, own_limit};
use crate::state::ServerState;

/// A descriptor that a limit applies to.
struct Matched<'a> {
    /// The descriptor's index in the request.
    place: usize,
    /// None for a descriptor that carries its own limit.
    config: Option<&'a RateLimit>,
    source: &'a CheckSource,
    /// `None` means unlimited.
    limit: Option<Cow<'a, Limit>>,
    key: Key,
}

impl<'a> Matched<'a> {
    fn find(
        domains: &'a Domains,
        domain: &'a Domain,
        request: &RateLimitRequest,
        place: usize,
    ) -> Result<Option<Self>, Status> {
        let Descriptor { entries, limit, .. } = &request.descriptors[place];
        let entries = entries
            .iter()
            .map(|entry| (&entry.key[..], &entry.value[..]));
        let Some(own) = limit else {
            return Ok(domains.find(domain, entries).map(|(config, key)| Self {
                place,
                config: Some(config),
                source: &config.source,
                limit: config.limit.as_ref().map(Cow::Borrowed),
                key,
            }));
        };
        let limit = own_limit(own.requests_per_unit, own.unit);
        let limit = limit.ok_or_else(|| {
            Status::invalid_argument(format!("descriptors[{place}].limit has no known unit"))
        })?;
        let mut key = Key::default();
        key.push_value(&request.domain, false);
        for (name, value) in entries {
            key.push_value(name, false);
            key.push_value(value, true);
        }
        Ok(Some(Self {
            place,
            config: None,
            source: &domain.own_limits,
            limit: Some(Cow::Owned(limit)),
            key,
        }))
    }

    fn name(&self) -> &'a str {
        self.config.map_or("", |config| &config.name)
    }

    fn check(&self, request: &RateLimitRequest) -> Option<Check<'_>> {
        let label = self.config.map_or("default", |config| &config.label);
        let cost = request.descriptors[self.place]
            .hits_addend
            .unwrap_or(request.hits_addend.max(1).into());
        let check = Check::new(
            self.source,
            Cow::Borrowed(self.limit.as_deref()?),
            label.into(),
            self.key.clone(),
            cost.min(MAX_COUNT),
        );
        Some(Check {
            mode: self.config.map_or(Mode::Enforced, |config| config.mode),
            ..check
        })
    }
}

fn matches<'a>(
    domains: &'a Domains,
    request: &RateLimitRequest,
) -> Result<Vec<Matched<'a>>, Status> {
    if request.domain.is_empty() {
        return Err(Status::invalid_argument("domain must not be empty"));
    }
    let count = request.descriptors.len();
    if !(1..=MAX_ITEMS).contains(&count) {
        return Err(Status::invalid_argument(format!(
            "descriptors must have 1 to {MAX_ITEMS} entries, not {count}"
        )));
    }
    let Some(domain) = domains.get(&request.domain) else {
        return Ok(Vec::new());
    };
    let found =
        (0..count).filter_map(|place| Matched::find(domains, domain, request, place).transpose());
    let mut found = found.collect::<Result<Vec<_>, _>>()?;
    let replaced: Vec<_> = found
        .iter()
        .filter_map(|it| it.config)
        .flat_map(|config| &config.replaces)
        .collect();
    found.retain(|it| !replaced.iter().any(|name| *name == it.name()));
    Ok(found)
}

pub(super) async fn should_rate_limit(
    state: &ServerState,
    request: &RateLimitRequest,
    trace: &Trace,
) -> Result<RateLimitResponse, Status> {
    let domains = state.envoy.load();
    let matched = matches(&domains, request)?;
    let statuses = request.descriptors.iter().map(|_| DescriptorStatus {
        code: OK,
        ..DescriptorStatus::default()
    });
    let mut response = RateLimitResponse {
        overall_code: OK,
        statuses: statuses.collect(),
        ..RateLimitResponse::default()
    };
    for unlimited in matched.iter().filter(|it| it.limit.is_none()) {
        response.statuses[unlimited.place].limit_remaining = u32::MAX;
    }
    let limited = || matched.iter().filter(|it| it.limit.is_some());
    let (refunded, charged): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) =
        limited().partition(|it| request.descriptors[it.place].is_negative_hits);
    let refused = |error: ratewell::Error| Status::invalid_argument(error.to_string());

    if !refunded.is_empty() {
        let checks: Vec<_> = refunded.iter().filter_map(|it| it.check(request)).collect();
        // The protocol cannot say that a refund failed, so the store's answer stands even if it is
        // degraded.
        let store = state.engine.store_for(Request {
            action: Action::Refund,
            checks: &checks,
        });
        let (decisions, _) = Box::pin(store.run(Action::Refund, checks.iter().map(Check::item)))
            .await
            .map_err(refused)?;
        set_statuses(&mut response, &refunded, &checks, &decisions);
    }
    if !charged.is_empty() {
        let started = Instant::now();
        let checks: Checks = charged.iter().filter_map(|it| it.check(request)).collect();
        let decisions = decide(&state.engine, request, &charged, &checks)
            .await
            .map_err(refused)?;
        let as_check = Request {
            action: Action::CHECK,
            checks: &checks,
        };
        let verdict = state.engine.conclude(as_check, &decisions);
        let is_degraded = decisions.results().iter().any(|it| it.is_degraded());
        state
            .engine
            .metrics
            .observe(Action::CHECK, started, is_degraded);
        state.log_denial(as_check, &verdict, trace);
        set_statuses(&mut response, &charged, &checks, &decisions);
        response.overall_code = if verdict.is_allowed() { OK } else { OVER_LIMIT };
        response.response_headers_to_add = verdict
            .header_lines()
            .map(|(name, value)| Pair {
                key: Bytes::from_owner(name),
                value,
            })
            .collect();
    }
    let passed = limited().filter(|it| response.statuses[it.place].code == OK);
    response.dynamic_metadata =
        metadata::merged(passed.filter_map(|it| Some(&it.config?.metadata)));
    Ok(response)
}

/// `checks` has one entry for each of `matched`.
async fn decide(
    engine: &Engine,
    request: &RateLimitRequest,
    matched: &[&Matched<'_>],
    checks: &[Check<'_>],
) -> Result<Decisions, ratewell::Error> {
    let mut checks = Cow::Borrowed(checks);
    // A quota in shadow mode is never over, and so always has room.
    if matched
        .iter()
        .filter_map(|it| it.config)
        .any(|config| config.is_quota && config.mode == Mode::Shadow)
    {
        explicit_costs::waive_quotas(checks.to_mut());
    }
    let is_explicit = matched
        .iter()
        .map(|it| request.descriptors[it.place].hits_addend.is_some());
    let store = engine.store_for(Request {
        action: Action::CHECK,
        checks: &checks,
    });
    if !is_explicit.clone().any(|is_explicit| is_explicit) {
        return store
            .check_all(checks.iter().map(explicit_costs::item))
            .await;
    }
    Box::pin(explicit_costs::decide(
        store,
        &checks,
        &is_explicit.collect::<Vec<_>>(),
    ))
    .await
}

fn set_statuses(
    response: &mut RateLimitResponse,
    matched: &[&Matched],
    checks: &[Check],
    decisions: &Decisions,
) {
    for ((it, check), result) in matched.iter().zip(checks).zip(decisions.results()) {
        response.statuses[it.place] = status(it.name(), check, result);
    }
}

fn status(name: &str, check: &Check, result: &Decision) -> DescriptorStatus {
    let rate = check.limit.rate();
    let period = rate.map(|rate| rate.period().typical_length());
    let unit = UNITS
        .iter()
        .position(|(_, unit)| period == Some(Duration::from_secs(unit.0)));
    let wait = result
        .retry_after()
        .filter(|_| !result.is_allowed())
        .unwrap_or(result.reset_after());
    DescriptorStatus {
        code: if result.is_allowed() || check.mode == Mode::Shadow {
            OK
        } else {
            OVER_LIMIT
        },
        current_limit: Some(PerUnit {
            requests_per_unit: rate.map_or(0, |rate| rate.count() as u32),
            unit: unit.map_or(0, |it| it as i32 + 1),
            name: name.into(),
        }),
        limit_remaining: result.remaining().try_into().unwrap_or(u32::MAX),
        // The wait is rounded up to whole seconds, since Envoy drops the fraction.
        duration_until_reset: Some(prost_types::Duration {
            seconds: wait.as_micros().div_ceil(1_000_000) as i64,
            nanos: 0,
        }),
    }
}
