//! One rule: from a request that it matches to the checks that the request must pass.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use ratewell::http::Key;
use ratewell::{Limit, MAX_COUNT, Mode};

use crate::allowance::Allowance;
use crate::calendar::OwnCalendar;
use crate::check::{Block, Check, CheckSource, Checks, Later, Role};
use crate::error::Error;
use crate::keying::{KeyPart, Keying, Refused};
use crate::limits::Limits;
use crate::matching::{Conditions, is_excepted};
use crate::overrides::{Found, Overrides};
use crate::readings::Readings;

/// A limit of 0. A refusal is a check against it, and so is counted, reported and shadowed like any
/// denial.
static NOTHING: LazyLock<Limit> = LazyLock::new(|| "0/s".parse().expect("a valid rate"));

/// The limit that an unlimited key is shown. Nothing is ever charged to it.
static EVERYTHING: LazyLock<Limit> =
    LazyLock::new(|| format!("{MAX_COUNT}/s").parse().expect("a valid rate"));

/// What a caller may say beside its key or its request.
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
    pub(crate) call: &'a Call<'a>,
    pub(crate) overrides: &'a Overrides,
}

/// A key, with the plan that its caller or its request names.
#[derive(Clone, Copy)]
struct Whom<'a, 'k> {
    key: &'k Key,
    /// See [`Keying::as_sent`].
    as_sent: Option<&'k Key>,
    plan: &'a Arc<Allowance>,
    is_exempt: bool,
}

/// One rule of a file.
pub struct Rule {
    /// Its name, failure policy and counts.
    pub source: CheckSource,
    /// Whether it has `match: none`, and so applies only to calls that name it.
    pub matches_none: bool,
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
        let (readings, preflight) = (asked.readings, asked.call.preflight);
        if self.matches_none
            || !self.conditions.admit(readings)
            || is_excepted(&self.exceptions, readings)
        {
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
            call,
            overrides,
        } = *asked;
        let plan = self.limits.plan_of(readings.request);
        let whom = Whom {
            key,
            as_sent,
            plan: plan.unwrap_or(&self.limits.usual),
            is_exempt: false,
        };
        // A calendar that does not suit a quota must not be a way round it.
        let start = checks.len();
        if self.add_checks_for(whom, call, overrides, checks).is_err() {
            checks.truncate(start);
            checks.push(self.refusal(key.clone()));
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
    ) -> Result<(), Error> {
        let plan = self.limits.of_plan(call.plan).map_err(Error::invalid)?;
        let whom = Whom {
            key,
            as_sent,
            plan,
            is_exempt,
        };
        self.add_checks_for(whom, call, overrides, checks)
    }

    #[inline]
    fn add_checks_for<'a>(
        &'a self,
        whom: Whom<'a, '_>,
        call: &Call,
        overrides: &Overrides,
        checks: &mut Checks<'a>,
    ) -> Result<(), Error> {
        let Whom {
            key,
            as_sent,
            plan,
            is_exempt,
        } = whom;
        let found = if is_exempt {
            Found::new()
        } else {
            self.overrides_of(key, as_sent, overrides)
        };
        if found.is_empty() && self.limits.override_in_file(key).is_none() {
            return self.add_allowance(plan, key, call, is_exempt, checks);
        }

        checks.extend(self.overridden_checks(&whom, call, &found, overrides)?);
        Ok(())
    }

    /// The key's checks under its override in the file and these from run time.
    fn overridden_checks<'a>(
        &'a self,
        whom: &Whom<'a, '_>,
        call: &Call,
        found: &Found,
        overrides: &Overrides,
    ) -> Result<Checks<'a>, Error> {
        let in_file = self.limits.override_in_file(whom.key);
        let allowance = self
            .limits
            .overridden(&self.source.name, whom.plan, in_file, found);
        let calendar = if call.calendar.is_empty() {
            OwnCalendar::default()
        } else {
            allowance.calendar.or(&call.calendar)
        };
        let mut own = Checks::new();
        self.add_allowance(
            &allowance,
            whom.key,
            &Call { calendar, ..*call },
            whom.is_exempt,
            &mut own,
        )?;
        let block = self.block_among(found, overrides);
        // Some check must deny for the block, even if the key has no limit that could.
        if block.is_some() && own.iter().all(|check| check.role != Role::Limit) {
            own.iter_mut().for_each(|check| check.mode = self.mode);
        }
        let later = self.later(whom, call, found, overrides);
        let detached = |check| Check {
            later: later.clone(),
            ..self.detached(check, block)
        };
        Ok(own.into_iter().map(detached).collect())
    }

    /// The key's checks once the next of its temporary overrides has ended. A block has its own
    /// wait, so it stays among them.
    fn later<'a>(
        &'a self,
        whom: &Whom<'a, '_>,
        call: &Call,
        found: &Found,
        overrides: &Overrides,
    ) -> Option<Arc<Later<'a>>> {
        let of_limits = found.iter().filter(|entry| !entry.terms.blocked);
        let end = of_limits.filter_map(|entry| entry.expires_at).min()?;
        let mut left = found.clone();
        left.retain(|entry| entry.terms.blocked || entry.expires_at != Some(end));
        let checks = self.overridden_checks(whom, call, &left, overrides).ok()?;
        Some(Arc::new(Later {
            starts_in: time_until(end, overrides),
            checks: checks.into_vec(),
        }))
    }

    #[inline]
    fn add_allowance<'a>(
        &'a self,
        allowance: &'a Allowance,
        key: &Key,
        call: &Call,
        is_exempt: bool,
        checks: &mut Checks<'a>,
    ) -> Result<(), Error> {
        let start = checks.len();
        for limit in allowance.counted() {
            let (role, mode, cost) = match call.cost.unwrap_or(self.cost) {
                _ if is_exempt => (Role::Exempt, self.mode, 0),
                cost if limit.is_lifted() => (Role::Lifted, Mode::Shadow, cost),
                cost => (Role::Limit, self.mode, cost),
            };
            checks.push(Check {
                limit: limit.for_call(
                    &self.source.name,
                    &call.calendar,
                    is_exempt,
                    call.preflight,
                )?,
                cost,
                mode,
                role,
                charged_at: call.charged_at,
                plan: allowance.plan.as_deref(),
                ..self.check(&limit.limit, &limit.label, key.clone())
            });
        }
        if checks.len() == start {
            checks.push(self.unlimited(allowance, key.clone()));
        }
        Ok(())
    }

    /// The block that ends last. A shadow rule blocks nobody.
    fn block_among(&self, found: &Found, overrides: &Overrides) -> Option<Block> {
        let blocks = found
            .iter()
            .filter(|entry| entry.terms.blocked && self.mode != Mode::Shadow);
        let last = blocks.max_by_key(|entry| entry.expires_at.unwrap_or(u64::MAX))?;
        Some(Block {
            lasts: last.expires_at.map(|end| time_until(end, overrides)),
        })
    }

    /// A copy of the check that borrows nothing from its allowance, which the cache may forget.
    fn detached(&self, check: Check, block: Option<Block>) -> Check<'_> {
        Check {
            source: &self.source,
            limit: Cow::Owned(check.limit.into_owned()),
            label: Cow::Owned(check.label.into_owned()),
            plan: check
                .plan
                .and_then(|name| self.limits.plans.get(name)?.plan.as_deref()),
            key: check.key,
            cost: check.cost,
            mode: check.mode,
            charged_at: check.charged_at,
            role: check.role,
            block,
            later: None,
            number: None,
        }
    }

    /// Whether an override, in the file or from run time, bears on the key's limits.
    pub fn is_overridden(&self, key: &Key, overrides: &Overrides) -> bool {
        let rule = &self.source.name;
        let has_effect = |terms| self.limits.validate(rule, terms).is_ok();
        self.limits.override_in_file(key).is_some()
            || overrides
                .of(rule, key)
                .iter()
                .any(|entry| !entry.terms.blocked && has_effect(&entry.terms))
    }

    /// The limits that each of the key's overrides would give it alone.
    pub(crate) fn limits_of_overrides(&self, key: &Key, overrides: &Overrides) -> Vec<Limit> {
        let (rule, usual) = (&self.source.name, &self.limits.usual);
        let in_file = self.limits.override_in_file(key);
        let mut allowances = vec![self.limits.overridden(rule, usual, in_file, &Found::new())];
        for entry in overrides.of(rule, key) {
            allowances.push(self.limits.overridden(rule, usual, None, &[entry].into()));
        }
        let limits = allowances.iter().flat_map(|it| &it.limits);
        limits.map(|it| it.limit.clone()).collect()
    }
}

fn time_until(end: u64, overrides: &Overrides) -> Duration {
    Duration::from_micros(end.saturating_sub(overrides.now()).max(1))
}
