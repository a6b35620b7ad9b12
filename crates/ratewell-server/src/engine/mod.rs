//! The one path from every front to the store.

mod check;
mod key;
mod metrics;
mod tally;

use std::time::Instant;

use arc_swap::ArcSwap;
use ratewell::{Error, FailurePolicy, MemoryStore, Operation, Store};

use self::check::outcomes;
pub(crate) use self::check::{Check, Checks, MAX_CHECKS, Mode, Verdict};
pub(crate) use self::key::{Key, hex_digest};
pub(crate) use self::metrics::Metrics;
pub(crate) use self::tally::{Origin, Outcome};
use crate::envoy::Domains;
use crate::rules::RuleSet;

pub(crate) struct Engine {
    pub(crate) rules: ArcSwap<RuleSet>,
    pub(crate) envoy: ArcSwap<Domains>,
    pub(crate) inline: Origin,
    pub(crate) metrics: Metrics,
    /// The store itself, or what the local policy counts in.
    pub(crate) memory: MemoryStore,
    pub(crate) default_policy: FailurePolicy,
    /// The one store under the policies allow, local and deny.
    stores: [Store; 3],
}

impl Engine {
    pub(crate) fn new(store: &Store, memory: MemoryStore, default_policy: FailurePolicy, metrics: Metrics) -> Self {
        let policies = [FailurePolicy::Allow, FailurePolicy::Local, FailurePolicy::Deny];
        let stores = policies.map(|policy| store.with_failure_policy(policy));
        Self {
            rules: ArcSwap::default(),
            envoy: ArcSwap::default(),
            inline: Origin::anonymous("(inline)"),
            metrics,
            memory,
            default_policy,
            stores,
        }
    }

    pub(crate) fn set_rules(&self, mut rules: RuleSet) {
        let old = self.rules.load();
        Origin::inherit(rules.origins_mut(), old.origins());
        self.rules.store(rules.into());
    }

    pub(crate) fn set_envoy(&self, mut domains: Domains) {
        let old = self.envoy.load();
        Origin::inherit(domains.origins_mut(), old.origins());
        self.envoy.store(domains.into());
    }

    fn store(&self, policy: FailurePolicy) -> &Store {
        match policy {
            FailurePolicy::Allow => &self.stores[0],
            FailurePolicy::Deny => &self.stores[2],
            _ => &self.stores[1],
        }
    }

    /// `memory`, or a URL with no password.
    pub(crate) fn store_name(&self) -> String {
        self.stores[0].to_string()
    }

    pub(crate) fn health(&self) -> Result<(), Error> {
        self.stores[0].health()
    }

    /// Takes 1 to 64 checks. The only errors are for bad input, since a policy answers when the store cannot.
    pub(crate) async fn decide(&self, operation: Operation, checks: &[Check<'_>]) -> Result<Verdict, Error> {
        let policy = match operation {
            Operation::Check => {
                let enforced = checks.iter().filter(|check| check.mode != Mode::Shadow);
                let strictest = enforced.map(|check| check.origin.policy.unwrap_or(self.default_policy)).max();
                strictest.unwrap_or(FailurePolicy::Allow)
            }
            // The caller is told that these failed, so they must change nothing here either.
            _ => FailurePolicy::Allow,
        };
        let started = Instant::now();
        let decisions = self.store(policy).apply(operation, checks.iter().map(Check::item)).await?;
        self.metrics.latency.observe(started.elapsed().as_secs_f64());

        let summary = decisions.summary();
        if decisions.results().iter().any(|result| result.is_degraded()) {
            self.metrics.degraded.inc();
        }
        if operation == Operation::Check {
            outcomes(checks, decisions.results())
                .for_each(|(check, outcome)| check.origin.tally.add(outcome, &check.key));
        }
        let failed_closed = summary.is_degraded() && !summary.is_allowed() && policy == FailurePolicy::Deny;
        Ok(Verdict { decisions, failed_closed })
    }
}
