//! From a request's body to checks: finding its rules and building its inline limits.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ratewell::http::{preflight_limit, quota_name};
use ratewell::spec::Parsed;
use ratewell::{Action, Limit, MAX_ITEMS, Mode};

use super::inline::inline_limit;
use super::key::KeyField;
use super::request::{RequestBody, fields_of_grant};
use crate::calendar::OwnCalendar;
use crate::check::{Check, Checks};
use crate::engine::Engine;
use crate::error::Error;
use crate::json::Object;
use crate::rule::Call;
use crate::rule_set::{NamedKey, RuleSet};

/// Finds a limit that a front has beside the rules, such as one of Envoy's config. Its keys go by
/// handle alone.
pub type OtherLimits<'a> = &'a dyn Fn(&str) -> Option<Limit>;

impl RequestBody<'_> {
    /// The checks that the body asks for. `rules` are those that the engine has in force.
    pub fn checks<'a>(
        &self,
        action: Action,
        engine: &'a Engine,
        rules: &'a RuleSet,
        others: OtherLimits,
    ) -> Result<Checks<'a>, Error> {
        let mut resolver = Resolver {
            action,
            engine,
            rules,
            others,
            outer: self,
            checks: Checks::new(),
        };
        let Some(list) = &self.checks else {
            resolver.add(self, 0)?;
            return Ok(resolver.checks);
        };
        if self.key.is_some() || self.limit.is_some() || self.rule.is_some() || self.cost.is_some()
        {
            return Err(Error::wrong_field(
                "with checks, put key, limit, rule and cost inside each check",
            ));
        }
        if self.plan.is_some() || self.timezone.is_some() || self.anchor.is_some() {
            return Err(Error::wrong_field(
                "with checks, put plan, timezone and anchor inside each check",
            ));
        }
        if self.mode.is_some() || self.secret.is_some() {
            return Err(Error::wrong_field(
                "with checks, put mode and secret inside each check",
            ));
        }
        if !(1..=MAX_ITEMS).contains(&list.len()) {
            return Err(Error::invalid(format_args!(
                "checks must have 1 to {MAX_ITEMS} entries, not {}",
                list.len()
            )));
        }
        for (number, Object(entry)) in (0..).zip(list) {
            resolver
                .add_entry(entry, number)
                .map_err(|error| error.within(format_args!("checks[{number}]")))?;
        }
        if self.on_store_failure.is_some() && list.iter().all(|Object(entry)| entry.rule.is_some())
        {
            return Err(policy_beside_rule());
        }
        Ok(resolver.checks)
    }
}

fn policy_beside_rule() -> Error {
    Error::wrong_field(
        "on_store_failure is for an inline limit; a rule has its own, in the rules file",
    )
}

struct Resolver<'a, 'b> {
    action: Action,
    engine: &'a Engine,
    rules: &'a RuleSet,
    others: OtherLimits<'b>,
    /// The whole request. Its `at`, `preflight` and `on_store_failure` hold for the entries that
    /// have none of their own.
    outer: &'b RequestBody<'b>,
    checks: Checks<'a>,
}

impl Resolver<'_, '_> {
    fn add_entry(&mut self, entry: &RequestBody, number: u8) -> Result<(), Error> {
        if entry.checks.is_some() {
            return Err(Error::wrong_field("checks cannot be nested"));
        }
        if entry.wait.or(entry.ttl).or(entry.r#for).is_some() {
            return Err(Error::wrong_field(
                "put wait, ttl and for beside checks, and not inside",
            ));
        }
        if entry.has_fields_of_grant() {
            return Err(fields_of_grant());
        }
        self.add(entry, number)
    }

    fn add(&mut self, body: &RequestBody, number: u8) -> Result<(), Error> {
        let charged_at = body
            .at
            .or(self.outer.at)
            .map(|micros| UNIX_EPOCH + Duration::from_micros(micros.0));
        if charged_at.is_some() && self.action != Action::Refund {
            return Err(Error::wrong_field("at is only for a refund"));
        }
        let preflight = body.preflight.or(self.outer.preflight).unwrap_or(false);
        let start = self.checks.len();
        match (body.limit, &body.rule) {
            (Some(limit), None) => self.add_inline(body, limit.get(), charged_at, preflight)?,
            (None, Some(rule)) => self.add_rule(body, rule, charged_at, preflight)?,
            (None, None) => {
                return Err(Error::invalid(
                    "limit is missing; write one such as \"10/min\", or name a rule",
                ));
            }
            (Some(_), Some(_)) => return Err(Error::invalid("give limit or rule, not both")),
        }
        self.checks[start..]
            .iter_mut()
            .for_each(|check| check.number = Some(number));
        Ok(())
    }

    fn add_inline(
        &mut self,
        body: &RequestBody,
        json: &str,
        charged_at: Option<SystemTime>,
        preflight: bool,
    ) -> Result<(), Error> {
        if body.plan.is_some() {
            return Err(Error::wrong_field(
                "plan is for a rule; with limit, leave it out",
            ));
        }
        if body.timezone.is_some() || body.anchor.is_some() {
            return Err(Error::wrong_field(
                "put timezone and anchor inside limit, beside its rate",
            ));
        }
        let key = body
            .key
            .as_ref()
            .ok_or_else(|| Error::invalid("key is missing"))?
            .whole()?;
        let key = if body.secret == Some(true) {
            key.into_secret()
        } else {
            key
        };
        let limit = match json.as_bytes().first() {
            Some(b'{' | b'"') => inline_limit(json).map_err(|error| error.within("limit"))?,
            Some(b'[') => {
                return Err(Error::wrong_field(
                    "limit must be one limit; for several, use checks",
                ));
            }
            _ => {
                return Err(Error::wrong_field(
                    "limit: write a rate such as \"10/min\", or an object with one",
                ));
            }
        };
        // A preflight's limit has ten times the count, and must still go by the name of the one
        // that was asked for.
        let is_alone = self
            .outer
            .checks
            .as_ref()
            .is_none_or(|list| list.len() == 1);
        let label = Cow::Owned(quota_name(&limit, is_alone).into_owned());
        let limit = if preflight {
            preflight_limit(&limit)
        } else {
            limit
        };
        let policy = body
            .on_store_failure
            .or(self.outer.on_store_failure)
            .map(|Parsed(policy)| policy);
        self.checks.push(Check {
            source: self.engine.inline_source(policy),
            mode: body.mode.map_or(Mode::Enforced, |Parsed(mode)| mode.0),
            label,
            charged_at,
            ..self
                .engine
                .inline_check(limit, key, body.cost.map_or(1, |cost| cost.0))
        });
        Ok(())
    }

    fn add_rule(
        &mut self,
        body: &RequestBody,
        name: &str,
        charged_at: Option<SystemTime>,
        preflight: bool,
    ) -> Result<(), Error> {
        if body.on_store_failure.is_some() {
            return Err(policy_beside_rule());
        }
        if body.mode.is_some() || body.secret.is_some() {
            return Err(Error::wrong_field(
                "mode and secret are for an inline limit, and cannot go beside a rule",
            ));
        }
        let key = KeyField::with_usage(body.key.as_ref(), self.engine)?;
        if let NamedKey::Whole(key) = &key {
            if !matches!(self.action, Action::Peek | Action::Reset) {
                return Err(Error::invalid(
                    "a handle is only for usage, peek, reset, grant and overrides; give the key itself",
                ));
            }
            if let Some(limit) = (self.others)(name).filter(|_| self.rules.named(name).is_none()) {
                self.checks.push(Check {
                    label: name.to_owned().into(),
                    ..self.engine.inline_check(limit, key.clone(), 1)
                });
                return Ok(());
            }
        }
        let calendar = OwnCalendar {
            timezone: body.timezone.clone(),
            anchor: body.anchor.clone(),
        };
        let call = Call {
            cost: body.cost.map(|cost| cost.0),
            charged_at,
            plan: body.plan.as_deref(),
            calendar,
            preflight,
        };
        let rule = self.rules.require(name)?;
        self.checks.extend(self.rules.checks_for_key(
            self.action,
            rule,
            &key,
            &call,
            self.engine.overrides(),
        )?);
        Ok(())
    }
}
