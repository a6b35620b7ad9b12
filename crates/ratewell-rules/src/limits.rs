//! The limits that hold for a rule's keys: its usual ones or a plan's, and their overrides.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use http::{HeaderMap, HeaderName};
use parking_lot::RwLock;
use ratewell::Limit;
use ratewell::http::{Key, header_values};
use ratewell::text::{nearest, unknown};

use crate::allowance::{Allowance, Amendment};
use crate::overrides::{Found, Override, Terms};
use crate::request::RequestView;
use crate::rule_limit::RuleLimit;

/// A rule caches this many allowances that overrides have made, and then forgets them all.
const MAX_BUILT: usize = 100_000;

/// The ids of an allowance and of an override.
type Pair = (u128, u128);

/// An override in the file.
pub(crate) enum FileOverride {
    Plan(Arc<Allowance>),
    Limits(Arc<Amendment>),
}

/// All the limits that one rule can give a key.
pub struct Limits {
    /// What a key has with no plan and no override.
    pub usual: Arc<Allowance>,
    /// The plans, by name.
    pub plans: BTreeMap<String, Arc<Allowance>>,
    /// The header that names a request's plan.
    pub plan_header: Option<HeaderName>,
    pub(crate) overrides: HashMap<Key, FileOverride>,
    /// Whether any key of the rule can have a concurrent limit.
    pub(crate) has_concurrent: bool,
    /// What each pair makes, if the two go together.
    built: RwLock<HashMap<Pair, Option<Arc<Allowance>>>>,
}

impl Limits {
    pub(crate) fn new(usual: Vec<RuleLimit>) -> Self {
        Self {
            has_concurrent: usual.iter().any(|it| it.limit.is_concurrent()),
            usual: Allowance::new(None, usual).into(),
            plans: BTreeMap::new(),
            plan_header: None,
            overrides: HashMap::default(),
            built: RwLock::default(),
        }
    }

    /// How many overrides the file has.
    pub fn overrides_in_file(&self) -> usize {
        self.overrides.len()
    }

    #[inline]
    pub(crate) fn override_in_file(&self, key: &Key) -> Option<&FileOverride> {
        if key.is_hashed() {
            return self
                .overrides
                .iter()
                .find(|(own, _)| own.digest() == key.digest())
                .map(|(_, found)| found);
        }
        self.overrides.get(key)
    }

    /// What a key with overrides may do. They can move it to another plan than the one `asked` for.
    /// Their changes are then laid over the plan, so that the last has the say: the file's, and
    /// then those that were `found` at run time, from the least to the most particular.
    pub(crate) fn overridden(
        &self,
        rule: &str,
        asked: &Arc<Allowance>,
        in_file: Option<&FileOverride>,
        found: &Found,
    ) -> Arc<Allowance> {
        let plan_of = |entry: &Arc<Override>| self.plans.get(entry.terms.plan.as_ref()?);
        let mut allowance = match (found.iter().find_map(plan_of), in_file) {
            (Some(plan), _) | (None, Some(FileOverride::Plan(plan))) => plan.clone(),
            _ => asked.clone(),
        };
        if let Some(FileOverride::Limits(amendment)) = in_file {
            allowance = self.cached(allowance, amendment.id, |plan| {
                plan.amended(rule, amendment, &self.usual).ok()
            });
        }
        for entry in found.iter().rev().filter(|entry| !entry.terms.blocked) {
            allowance = self.cached(allowance, entry.terms_id, |earlier| {
                let amendment = self.amendment(&entry.terms).ok()?;
                earlier.amended(rule, &amendment, &self.usual).ok()
            });
        }
        allowance
    }

    /// What `amend` makes of an allowance. An override that cannot be applied changes nothing.
    fn cached(
        &self,
        earlier: Arc<Allowance>,
        override_id: u128,
        amend: impl FnOnce(&Allowance) -> Option<Allowance>,
    ) -> Arc<Allowance> {
        let ids = (earlier.id, override_id);
        if let Some(known) = self.built.read().get(&ids) {
            return known.clone().unwrap_or(earlier);
        }
        let amended = amend(&earlier).map(Arc::new);
        let mut built = self.built.write();
        if built.len() == MAX_BUILT {
            built.clear();
        }
        built.insert(ids, amended.clone());
        amended.unwrap_or(earlier)
    }

    fn amendment(&self, terms: &Terms) -> Result<Amendment, String> {
        if let Some(plan) = &terms.plan {
            self.plan_named(plan)?;
        }
        let amendment = terms.amendment()?;
        if amendment.has_concurrent() && !self.has_concurrent {
            return Err(
                "limit: the rule has no concurrent limit, so its callers do not reserve; add one \
                 to the file"
                    .into(),
            );
        }
        Ok(amendment)
    }

    /// Says why a run-time override can have no effect under this rule, if it cannot.
    pub(crate) fn validate(&self, rule: &str, terms: &Terms) -> Result<(), String> {
        let amendment = self.amendment(terms)?;
        let plan = self.of_plan(terms.plan.as_deref())?;
        let amended = plan
            .amended(rule, &amendment, &self.usual)
            .map_err(|(_, why)| format!("limit: {why}"))?;
        let may_have_quota = amended.has_quota()
            || terms.plan.is_none() && self.plans.values().any(|plan| plan.has_quota());
        if terms.has_calendar() && !may_have_quota {
            return Err(
                "timezone and anchor are for a calendar quota, and these limits have none".into(),
            );
        }
        Ok(())
    }

    /// The limits of a call that names this plan, or none.
    pub(crate) fn of_plan(&self, plan: Option<&str>) -> Result<&Arc<Allowance>, String> {
        plan.map_or(Ok(&self.usual), |name| self.plan_named(name))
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

    pub(crate) fn plan_of(&self, request: &RequestView) -> Option<&Arc<Allowance>> {
        let name = request.plan.or_else(|| self.plan_in(request.headers))?;
        self.plans.get(name)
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

    /// One limit for each usage that a key can have under the usual limits and the plans.
    pub(crate) fn one_of_each_usage(&self) -> Vec<Limit> {
        let mut found = Vec::<Limit>::new();
        let allowances = [&self.usual].into_iter().chain(self.plans.values());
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
