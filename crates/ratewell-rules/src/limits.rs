//! The limits that hold for a rule's keys: its usual ones, a plan's, or an override's.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use http::{HeaderMap, HeaderName};
use parking_lot::RwLock;
use ratewell::Limit;
use ratewell::http::{Key, header_values};
use ratewell::text::{nearest, printable, unknown};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::overrides::Terms;
use crate::request::RequestView;
use crate::rule_limit::{LimitList, OwnCalendar, RuleLimit, build_list};

/// A rule caches the limits of this many different run-time overrides, and then forgets them all.
const MAX_BUILT: usize = 100_000;

/// What one key may do.
pub struct Allowance {
    /// The plan's name, if this is a plan's allowance.
    pub plan: Option<String>,
    /// The limits. The list is empty for an unlimited key.
    pub limits: Vec<RuleLimit>,
}

impl Allowance {
    /// Its limits, apart from the concurrent ones.
    pub fn rates(&self) -> impl Iterator<Item = &RuleLimit> {
        self.limits.iter().filter(|it| it.spec.concurrent.is_none())
    }
}

/// All the limits that one rule can give a key.
pub struct Limits {
    /// What a key has with no plan and no override.
    pub usual: Allowance,
    /// The plans, by name.
    pub plans: BTreeMap<String, Arc<Allowance>>,
    /// The header that names a request's plan.
    pub plan_header: Option<HeaderName>,
    /// The overrides that the file has.
    pub overrides: HashMap<Key, Arc<Allowance>>,
    /// A cache of the allowances that run-time overrides give under this rule.
    built: RwLock<HashMap<Terms, Result<Arc<Allowance>, String>>>,
}

impl Limits {
    pub(crate) fn new(usual: Vec<RuleLimit>) -> Self {
        let usual = Allowance {
            plan: None,
            limits: usual,
        };
        Self {
            usual,
            plans: BTreeMap::new(),
            plan_header: None,
            overrides: HashMap::default(),
            built: RwLock::default(),
        }
    }

    /// The first that exists: the key's override in the file, the request's plan, the usual limits.
    pub(crate) fn of<'a>(&'a self, key: &Key, plan: Option<&'a Allowance>) -> &'a Allowance {
        self.override_in_file(key).or(plan).unwrap_or(&self.usual)
    }

    pub(crate) fn override_in_file(&self, key: &Key) -> Option<&Allowance> {
        if key.is_hashed() {
            return self
                .overrides
                .iter()
                .find(|(own, _)| own.digest() == key.digest())
                .map(|(_, found)| &**found);
        }
        self.overrides.get(key).map(Arc::as_ref)
    }

    /// The limits that a run-time override gives, or why it can give none.
    pub(crate) fn under(&self, rule: &str, terms: &Terms) -> Result<Arc<Allowance>, String> {
        if let Some(known) = self.built.read().get(terms) {
            return known.clone();
        }
        let allowance = self.build(rule, terms).map(Arc::new);
        let mut built = self.built.write();
        if built.len() == MAX_BUILT {
            built.clear();
        }
        built.insert(terms.clone(), allowance.clone());
        allowance
    }

    fn build(&self, rule: &str, terms: &Terms) -> Result<Allowance, String> {
        let own;
        let limits = match (&terms.plan, &terms.limit) {
            (Some(plan), _) => &self.plan_named(plan)?.limits,
            (None, Some(written)) => {
                own = self
                    .read_limits(rule, written)
                    .map_err(|why| format!("limit: {why}"))?;
                &own
            }
            (None, None) => return Err("it has neither a limit nor a plan".into()),
        };
        let calendar = OwnCalendar::parse(terms.timezone.as_deref(), terms.anchor.as_deref())?;
        if terms.has_calendar() && !limits.iter().any(|it| it.spec.is_calendar_quota()) {
            return Err(
                "timezone and anchor are for a calendar quota, and these limits have none".into(),
            );
        }
        let moved = limits.iter().map(|limit| {
            limit
                .moved_to(rule, &calendar)
                .map_err(|error| error.to_string())
        });
        Ok(Allowance {
            plan: terms.plan.clone(),
            limits: moved.collect::<Result<_, _>>()?,
        })
    }

    fn read_limits(&self, rule: &str, written: &Value) -> Result<Vec<RuleLimit>, String> {
        if written
            .as_str()
            .is_some_and(|word| word.trim().eq_ignore_ascii_case("unlimited"))
        {
            return Ok(Vec::new());
        }
        let list = if written.is_array() {
            written.clone()
        } else {
            json!([written])
        };
        let specs = LimitList::deserialize(list)
            .map_err(|error| printable(error.to_string().as_bytes(), 300))?;
        let limits = build_list(rule, &specs, written.is_array(), &self.usual.limits)
            .map_err(|(_, why)| why)?;
        if limits.iter().any(|it| it.spec.concurrent.is_some()) && !self.has_concurrent() {
            return Err(
                "the rule has no concurrent limit, so its callers do not reserve; add one to the \
                 file"
                    .into(),
            );
        }
        Ok(limits)
    }

    pub(crate) fn plan_named(&self, name: &str) -> Result<&Arc<Allowance>, String> {
        self.plans.get(name).ok_or_else(|| {
            if self.plans.is_empty() {
                return "the rule has no plans; add them to it, or leave plan out".into();
            }
            let plans: Vec<_> = self.plans.keys().map(String::as_str).collect();
            let message = unknown("plan", name, &plans);
            if nearest(name, &plans).is_some() {
                message
            } else {
                message + "; or leave plan out for the rule's own limit"
            }
        })
    }

    pub(crate) fn plan_of(&self, request: &RequestView) -> Option<&Allowance> {
        let name = request.plan.or_else(|| self.plan_in(request.headers))?;
        self.plans.get(name).map(Arc::as_ref)
    }

    /// The plan that the plan header names. A repeated header, or one whose name is spelled
    /// otherwise, may be the client's own, and then no plan is believed.
    fn plan_in<'h>(&self, headers: &'h HeaderMap) -> Option<&'h str> {
        let name = self.plan_header.as_ref()?;
        let value = headers
            .get(name)
            .filter(|_| header_values(headers, name).count() == 1)?;
        value.to_str().ok().map(str::trim_ascii)
    }

    /// Whether any key of the rule can have a concurrent limit.
    pub fn has_concurrent(&self) -> bool {
        let others = self
            .plans
            .values()
            .chain(self.overrides.values())
            .map(Arc::as_ref);
        [&self.usual]
            .into_iter()
            .chain(others)
            .any(|it| it.rates().count() < it.limits.len())
    }

    /// One limit for each usage that a key can have under the usual limits and the plans.
    pub(crate) fn one_of_each_usage(&self) -> Vec<Limit> {
        let mut found = Vec::<Limit>::new();
        let allowances = [&self.usual]
            .into_iter()
            .chain(self.plans.values().map(Arc::as_ref));
        for RuleLimit { limit, .. } in allowances.flat_map(|allowance| &allowance.limits) {
            match found
                .iter_mut()
                .find(|known| known.shares_usage_with(limit))
            {
                // Only a limit that has lock-outs resets them.
                Some(known) if limit.has_lockout() => *known = limit.clone(),
                Some(_) => {}
                None => found.push(limit.clone()),
            }
        }
        found
    }
}
