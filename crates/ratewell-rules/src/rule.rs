//! One rule: from a request that it matches to the checks that the request must pass.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use ratewell::Limit;
use ratewell::http::Key;
use ratewell::http::preflight_limit;
use ratewell::{MAX_COUNT, Mode};

use crate::check::{Block, Check, CheckSource, Checks, Role};
use crate::keying::{KeyPart, Keying, Refused};
use crate::limits::{Allowance, Limits};
use crate::matching::{Conditions, is_excepted};
use crate::overrides::{Found, Overrides, Terms};
use crate::readings::Readings;
use crate::rule_limit::OwnCalendar;

/// A limit of 0. A refusal is a check against it, and so is counted, reported and shadowed like any
/// denial.
static NOTHING: LazyLock<Limit> = LazyLock::new(|| "0/s".parse().expect("a valid rate"));

/// The limit that an unlimited key is shown. Nothing is ever charged to it.
pub(crate) static EVERYTHING: LazyLock<Limit> =
    LazyLock::new(|| format!("{MAX_COUNT}/s").parse().expect("a valid rate"));

/// What a caller that names a rule and a key may also say.
#[derive(Default)]
pub struct Call<'a> {
    /// The units to charge, in place of the rule's cost.
    pub cost: Option<u64>,
    /// For a refund: the time of the decision that charged.
    pub charged_at: Option<SystemTime>,
    /// One of the rule's plans, in place of its own limits.
    pub plan: Option<&'a str>,
    /// The customer's own time zone and anchor.
    pub calendar: OwnCalendar,
    /// Whether the call is for a CORS preflight.
    pub preflight: bool,
}

/// A request, as each rule is asked about it.
pub(crate) struct Asked<'a, 'r> {
    pub(crate) readings: &'a Readings<'r>,
    pub(crate) preflight: bool,
    pub(crate) overrides: &'a Overrides,
}

/// One rule of a file.
pub struct Rule {
    /// Its name, failure policy and counts.
    pub source: CheckSource,
    /// The requests that it matches.
    pub conditions: Conditions,
    /// The matching requests that it leaves out.
    pub exceptions: Vec<Conditions>,
    /// What it counts by.
    pub keying: Keying,
    /// What each key may do.
    pub limits: Limits,
    /// What one request costs.
    pub cost: u64,
    /// Whether it is enforced or a shadow.
    pub mode: Mode,
}

impl Rule {
    fn check<'a>(&'a self, limit: &'a Limit, label: &'a str, key: Key) -> Check<'a> {
        Check {
            mode: self.mode,
            ..Check::new(
                &self.source,
                Cow::Borrowed(limit),
                label.into(),
                key,
                self.cost,
            )
        }
    }

    pub(crate) fn refusal(&self, key: Key) -> Check<'_> {
        Check {
            cost: 1,
            ..self.check(&NOTHING, &self.source.name, key)
        }
    }

    fn unlimited<'a>(&'a self, allowance: &'a Allowance, key: Key) -> Check<'a> {
        let check = Check {
            cost: 0,
            ..self.check(&EVERYTHING, &self.source.name, key)
        };
        Check {
            mode: Mode::Shadow,
            role: Role::Unlimited,
            plan: allowance.plan.as_deref(),
            ..check
        }
    }

    /// What a request that this rule does not limit is told.
    pub(crate) fn free_pass(&self, key: Key) -> Check<'_> {
        self.unlimited(&self.limits.usual, key)
    }

    /// The backend may read the path in any of the ways that match, so the key of each is charged.
    pub(crate) fn add_checks<'a>(&'a self, asked: &Asked, checks: &mut Checks<'a>) {
        let Asked {
            readings,
            preflight,
            ..
        } = *asked;
        if !self.conditions.admit(readings) || is_excepted(&self.exceptions, readings) {
            return;
        }
        let refusal = || self.refusal(self.keying.key_of_client(readings.request.client));
        if readings.paths.is_empty() {
            return checks.push(refusal());
        }
        // A short cut for the commonest rule, which is keyed by address alone.
        if matches!(self.keying.parts[..], [KeyPart::Ip]) {
            if readings
                .paths
                .iter()
                .any(|path| self.conditions.params(path).is_some())
            {
                self.add_checks_on(
                    &self.keying.key_of_client(readings.request.client),
                    None,
                    asked,
                    checks,
                );
            }
            return;
        }
        let start = checks.len();
        let mut sent = None;
        for path in &readings.paths {
            let Some(params) = self.conditions.params(path) else {
                continue;
            };
            let sent = sent.get_or_insert_with(|| self.keying.sent(readings));
            let keys =
                match self
                    .keying
                    .keys(readings.request.client, sent, path, &params, preflight)
                {
                    Ok(keys) => keys,
                    Err(Refused) => {
                        checks.truncate(start);
                        return checks.push(refusal());
                    }
                };
            let keys_as_sent = self.keying_as_sent(asked.overrides).and_then(|keying| {
                keying
                    .keys(readings.request.client, sent, path, &params, preflight)
                    .ok()
            });
            for (index, key) in keys.iter().enumerate() {
                if !checks[start..].iter().any(|earlier| earlier.key == *key) {
                    self.add_checks_on(
                        key,
                        keys_as_sent.as_ref().map(|keys| &keys[index]),
                        asked,
                        checks,
                    );
                }
            }
            if !self.keying.depends_on_path() {
                return;
            }
        }
    }

    /// See [`Keying::as_sent`]. Without overrides, nobody needs it.
    pub(crate) fn keying_as_sent(&self, overrides: &Overrides) -> Option<Keying> {
        if overrides.is_empty() {
            None
        } else {
            self.keying.as_sent()
        }
    }

    fn overrides_of(&self, key: &Key, as_sent: Option<&Key>, overrides: &Overrides) -> Found {
        let mut found = overrides.of(&self.source.name, key);
        if let Some(as_sent) = as_sent.filter(|as_sent| *as_sent != key) {
            found.extend(overrides.of(&self.source.name, as_sent));
        }
        found
    }

    /// Adds one check for each of the limits that hold for a request's key.
    fn add_checks_on<'a>(
        &'a self,
        key: &Key,
        as_sent: Option<&Key>,
        asked: &Asked,
        checks: &mut Checks<'a>,
    ) {
        let Asked {
            readings,
            preflight,
            overrides,
        } = *asked;
        let allowance = self.limits.of(key, self.limits.plan_of(readings.request));
        let found = self.overrides_of(key, as_sent, overrides);
        if !found.is_empty() {
            let call = Call {
                preflight,
                ..Call::default()
            };
            let _only_a_calendar_can_be_wrong =
                self.add_overridden(allowance, key, &call, (&found, overrides), checks);
            return;
        }
        if allowance.limits.is_empty() {
            checks.push(self.unlimited(allowance, key.clone()));
        }
        for limit in &allowance.limits {
            let check = self.check(limit.for_request(preflight), &limit.label, key.clone());
            checks.push(Check {
                plan: allowance.plan.as_deref(),
                ..check
            });
        }
    }

    /// Adds one check for each of the limits that hold for a key that a caller names.
    pub(crate) fn add_named_checks<'a>(
        &'a self,
        key: &Key,
        as_sent: Option<&Key>,
        call: &Call,
        is_exempt: bool,
        overrides: &Overrides,
        checks: &mut Checks<'a>,
    ) -> Result<(), String> {
        let plan = call
            .plan
            .map(|name| self.limits.plan_named(name))
            .transpose()?;
        let allowance = self.limits.of(key, plan.map(Arc::as_ref));
        let found = self.overrides_of(key, as_sent, overrides);
        if is_exempt || found.is_empty() {
            return self.add_allowance(allowance, key, call, is_exempt, checks);
        }
        self.add_overridden(allowance, key, call, (&found, overrides), checks)
    }

    fn add_allowance<'a>(
        &'a self,
        allowance: &'a Allowance,
        key: &Key,
        call: &Call,
        is_exempt: bool,
        checks: &mut Checks<'a>,
    ) -> Result<(), String> {
        if allowance.limits.is_empty() {
            checks.push(self.unlimited(allowance, key.clone()));
        }
        for limit in &allowance.limits {
            let own = limit
                .for_call(&self.source.name, &call.calendar, is_exempt)
                .map_err(|error| error.to_string())?;
            checks.push(Check {
                limit: if call.preflight {
                    Cow::Owned(preflight_limit(&own))
                } else {
                    own
                },
                cost: if is_exempt {
                    0
                } else {
                    call.cost.unwrap_or(self.cost)
                },
                charged_at: call.charged_at,
                role: if is_exempt { Role::Exempt } else { Role::Limit },
                plan: allowance.plan.as_deref(),
                ..self.check(&limit.limit, &limit.label, key.clone())
            });
        }
        Ok(())
    }

    /// Adds the checks of a key that has run-time overrides. `otherwise` is what the file gives it.
    fn add_overridden<'a>(
        &'a self,
        otherwise: &Allowance,
        key: &Key,
        call: &Call,
        (found, overrides): (&Found, &Overrides),
        checks: &mut Checks<'a>,
    ) -> Result<(), String> {
        let chosen = self.allowances_in(found).next();
        let mut calendar = call.calendar.clone();
        if let Some((terms, _)) = &chosen {
            calendar.timezone.take_if(|_| terms.timezone.is_some());
            calendar.anchor.take_if(|_| terms.anchor.is_some());
        }
        let allowance = chosen
            .as_ref()
            .map_or(otherwise, |(_, allowance)| allowance);
        let mut own = Checks::new();
        self.add_allowance(allowance, key, &Call { calendar, ..*call }, false, &mut own)?;

        let ends = found
            .iter()
            .filter(|entry| entry.terms.blocked)
            .map(|entry| entry.expires_at);
        let last_end = ends
            .max_by_key(|end| end.unwrap_or(u64::MAX))
            .filter(|_| self.mode != Mode::Shadow);
        let time_until =
            |end: u64| Duration::from_micros(end.saturating_sub(overrides.now()).max(1));
        let block = last_end.map(|end| Block {
            lasts: end.map(time_until),
        });
        // The allowance may be forgotten while the checks are in use, so they borrow nothing from
        // it.
        checks.extend(own.into_iter().map(|check| {
            Check {
                source: &self.source,
                limit: Cow::Owned(check.limit.into_owned()),
                label: Cow::Owned(check.label.into_owned()),
                plan: check
                    .plan
                    .and_then(|name| self.limits.plans.get(name)?.plan.as_deref()),
                key: check.key,
                cost: check.cost,
                mode: if block.is_some() {
                    self.mode
                } else {
                    check.mode
                },
                charged_at: check.charged_at,
                role: check.role,
                block,
                number: None,
            }
        }));
        Ok(())
    }

    /// The limits of each override that this rule can use. The first of them is in force.
    fn allowances_in<'f>(
        &self,
        found: &'f Found,
    ) -> impl Iterator<Item = (&'f Terms, Arc<Allowance>)> {
        let terms = found
            .iter()
            .map(|entry| &entry.terms)
            .filter(|terms| !terms.blocked);
        terms.filter_map(|terms| Some((terms, self.limits.under(&self.source.name, terms).ok()?)))
    }

    /// Whether an override, in the file or from run time, sets the key's limits.
    pub fn is_overridden(&self, key: &Key, overrides: &Overrides) -> bool {
        self.limits_of_overrides(key, overrides).is_some()
    }

    /// The limits of all of the key's overrides, including those that another hides. None if it has
    /// no override.
    pub(crate) fn limits_of_overrides(
        &self,
        key: &Key,
        overrides: &Overrides,
    ) -> Option<Vec<Limit>> {
        let found = overrides.of(&self.source.name, key);
        let at_run_time: Vec<_> = self
            .allowances_in(&found)
            .map(|(_, allowance)| allowance)
            .collect();
        let all: Vec<_> = at_run_time
            .iter()
            .map(Arc::as_ref)
            .chain(self.limits.override_in_file(key))
            .collect();
        (!all.is_empty()).then(|| {
            all.iter()
                .flat_map(|it| &it.limits)
                .map(|it| it.limit.clone())
                .collect()
        })
    }
}
