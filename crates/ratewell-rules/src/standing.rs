//! What a key may do and has used, worked out for an operator and not for a check.

use std::sync::Arc;

use ratewell::http::Key;
use ratewell::{Decision, Limit, Operation};

use crate::allowance::Allowance;
use crate::check::Check;
use crate::engine::Engine;
use crate::error::Error;
use crate::overrides::{Found, Override, Overrides, Target};
use crate::rule::Rule;

impl Rule {
    /// The limits of a key whose requests name this plan.
    pub fn allowance_of(
        &self,
        key: &Key,
        plan: Option<&str>,
        overrides: &Overrides,
    ) -> Result<Arc<Allowance>, Error> {
        self.allowance_under(Some(key), &overrides.of(&self.source.name, key), plan)
    }

    /// The limits that a key or a network would have, if these were its own overrides.
    pub fn allowance_with(
        &self,
        target: &Target,
        mut own: Vec<Arc<Override>>,
        plan: Option<&str>,
        overrides: &Overrides,
    ) -> Result<Arc<Allowance>, Error> {
        // The order is that of `Overrides::of`.
        own.sort_by_key(|entry| entry.expires_at.is_none());
        let mut found: Found = own.into_iter().collect();
        let key = target.keys().next();
        if let Some(key) = &key {
            let reaching = overrides.of(&self.source.name, key).into_iter();
            found.extend(reaching.filter(|entry| matches!(entry.target, Target::Network(_))));
        }
        self.allowance_under(key.as_ref(), &found, plan)
    }

    fn allowance_under(
        &self,
        key: Option<&Key>,
        found: &Found,
        plan: Option<&str>,
    ) -> Result<Arc<Allowance>, Error> {
        let asked = self.limits.of_plan(plan).map_err(Error::invalid)?;
        let in_file = key.and_then(|key| self.limits.override_in_file(key));
        Ok(self
            .limits
            .overridden(&self.source.name, asked, in_file, found))
    }
}

impl Engine {
    /// What a key has used under its other plans and overrides. `checks` are those of one key.
    /// While the store is down there is nothing to tell.
    pub async fn usage_under_other_limits(
        &self,
        checks: &[Check<'_>],
    ) -> Result<Vec<(Limit, Decision)>, Error> {
        let mut found = Vec::<(Limit, Decision)>::new();
        for (limit, key) in self.other_limits(checks) {
            if found
                .iter()
                .any(|(known, _)| known.shares_usage_with(&limit))
            {
                continue;
            }
            let usage = self
                .store()
                .apply(Operation::Peek, [key.under(&limit)])
                .await?
                .summary();
            if usage.is_degraded() {
                return Ok(Vec::new());
            }
            found.push((limit, usage));
        }
        Ok(found)
    }
}
