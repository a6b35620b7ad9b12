//! The one path from checks to the store, under the server, the tower layer and the packages.
//!
//! To what a store does, the engine adds what only rules know: blocks, a failure policy for each
//! rule, a key's usage under its other plans, and counts by rule.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use ratewell::{Action, Store, http::Key};
//! use ratewell_rules::engine::{Engine, Request};
//!
//! let engine = Engine::new(&Store::memory());
//! let check = engine.inline_check("10/min".parse()?, Key::verbatim(b"alice"), 3);
//! let answer = engine.run(Request { action: Action::CHECK, checks: &[check] }).await?;
//! assert_eq!(answer.verdict.summary().remaining(), 7);
//! # Ok(()) }
//! ```

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, UNIX_EPOCH};

use arc_swap::ArcSwap;
use ratewell::http::{Answer, HeaderStyle, Key, Verdict};
use ratewell::{Action, Decision, Decisions, FailurePolicy, Limit, MAX_ITEMS, Mode, Store};

use crate::blocked::BlockedFigures;
use crate::check::{Check, CheckSource, Role, outcomes, wait};
use crate::error::{Error, ErrorCode};
use crate::handles::Handles;
use crate::later;
use crate::metrics::Metrics;
use crate::most_denied::Denial;
use crate::overrides::Overrides;
use crate::rule_set::RuleSet;
use crate::tally::{Outcome, Tally};

/// What metrics call the checks that name a limit and no rule.
pub const INLINE: &str = "(inline)";

/// An empty store that answers for unlimited keys, so that they need no Redis.
static UNLIMITED: LazyLock<Store> = LazyLock::new(Store::memory);

/// What a policy grants, records and refunds is written back to Redis later.
fn is_answered_by_policy(action: Action) -> bool {
    action.admits() || matches!(action, Action::Record | Action::Refund)
}

/// What to do, and to which limits and keys.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// What to do.
    pub action: Action,
    /// The 1 to 64 checks, which come from a [`RuleSet`], or from [`Engine::inline_check`].
    pub checks: &'a [Check<'a>],
}

/// A store with the rules and overrides that are in force on it.
pub struct Engine {
    store: Store,
    /// `None` in an engine that serves only inline limits.
    for_rules: Option<ForRules>,
    rules: Arc<ArcSwap<RuleSet>>,
    /// The source of inline limits, once for each failure policy that one can ask for.
    inline: [CheckSource; 4],
    /// The secret keys whose handles have been given out.
    pub handles: Handles,
    /// What has been measured of its requests.
    pub metrics: Arc<Metrics>,
    blocked_figures: BlockedFigures,
}

struct ForRules {
    allowing: Store,
    counting_locally: Store,
    denying: Store,
    overrides: Overrides,
}

impl Engine {
    /// An engine with no rules yet, which starts to follow the overrides in the store.
    ///
    /// When the store fails, a policy answers the actions that [admit](Action::admits), records and
    /// refunds. Any other is an error.
    pub fn new(store: &Store) -> Self {
        let for_rules = ForRules {
            allowing: store.with_failure_policy(FailurePolicy::Allow),
            counting_locally: store.with_failure_policy(FailurePolicy::Local),
            denying: store.with_failure_policy(FailurePolicy::Deny),
            overrides: Overrides::follow(store),
        };
        Self {
            for_rules: Some(for_rules),
            ..Self::for_inline_limits(store)
        }
    }

    /// An engine that will have no rules. It reads no overrides, and fails exactly as the store
    /// does.
    pub fn for_inline_limits(store: &Store) -> Self {
        let tally = Arc::new(Tally::without_keys(INLINE));
        let policies = [
            None,
            Some(FailurePolicy::Allow),
            Some(FailurePolicy::Local),
            Some(FailurePolicy::Deny),
        ];
        let inline = policies.map(|policy| CheckSource {
            name: INLINE.into(),
            position: None,
            policy,
            tally: tally.clone(),
            limits_of_plans: Vec::new(),
        });
        Self {
            store: store.clone(),
            for_rules: None,
            rules: Arc::default(),
            inline,
            handles: Handles::default(),
            metrics: Arc::default(),
            blocked_figures: BlockedFigures::default(),
        }
    }

    /// An engine on another store, which shares this one's rules and sees their reloads.
    pub(crate) fn on_store(&self, store: &Store) -> Self {
        Self {
            rules: self.rules.clone(),
            ..Self::new(store)
        }
    }

    /// The same engine, which adds its measurements to these.
    #[must_use]
    pub fn measured_by(self, metrics: Arc<Metrics>) -> Self {
        Self { metrics, ..self }
    }

    /// The counts of each rule, and then those of the inline limits.
    pub fn tallies(&self) -> Vec<Arc<Tally>> {
        let rules = self.rules();
        let sources = rules.rules.iter().map(|rule| &rule.source);
        let all = sources.chain([self.inline_source(None)]);
        all.map(|source| source.tally.clone()).collect()
    }

    /// Counts the decision on an inline limit for which the caller went straight to the store.
    #[inline]
    pub fn count_inline(&self, decision: &Decision) {
        let outcome = match decision.is_allowed() {
            true => Outcome::Allowed,
            false => Outcome::Denied,
        };
        self.inline[0].tally.add_without_key(decision, outcome);
    }

    /// The store that the engine was made with.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The failure policy of the checks whose rule names none.
    pub fn default_policy(&self) -> FailurePolicy {
        self.store.failure_policy().unwrap_or(FailurePolicy::Local)
    }

    /// The overrides and blocks that operators have set at run time.
    pub fn overrides(&self) -> &Overrides {
        match &self.for_rules {
            Some(for_rules) => &for_rules.overrides,
            None => Overrides::none(),
        }
    }

    /// The rules that are in force now. The result is a snapshot, which a reload does not change.
    pub fn rules(&self) -> impl Deref<Target = Arc<RuleSet>> + use<> {
        self.rules.load()
    }

    /// Puts other rules in force. Counts carry over by a rule's name.
    pub fn set_rules(&self, mut rules: RuleSet) {
        let old = self.rules.load();
        CheckSource::carry_counts(
            old.rules.iter().map(|it| &it.source),
            rules.rules.iter_mut().map(|it| &mut it.source),
        );
        for rule in &rules.rules {
            rule.source.tally.set_plans(rule.limits.plans.keys());
        }
        self.rules.store(rules.into());
    }

    /// The source of the limits that callers spell out, under a policy of their own or the default
    /// one.
    pub fn inline_source(&self, policy: Option<FailurePolicy>) -> &CheckSource {
        self.inline
            .iter()
            .find(|source| source.policy == policy)
            .unwrap_or(&self.inline[0])
    }

    /// A check of a limit that belongs to no rule.
    pub fn inline_check(&self, limit: Limit, key: Key, cost: u64) -> Check<'_> {
        Check::new(
            self.inline_source(None),
            Cow::Owned(limit),
            "".into(),
            key,
            cost,
        )
    }

    /// Carries out a request, and counts it under its rules.
    pub async fn run(&self, request: Request<'_>) -> Result<Answer, Error> {
        let started = Instant::now();
        let answer = self.decide(request).await;
        match &answer {
            Ok(answer) => {
                let is_degraded = answer.verdict.results().any(|(_, it)| it.is_degraded());
                self.metrics.observe(request.action, started, is_degraded);
                if answer.reservation.is_some() {
                    self.metrics.observe_reservation();
                }
            }
            Err(error) if error.is_unavailable() => {
                self.metrics.observe(request.action, started, true)
            }
            Err(_) => {}
        }
        answer
    }

    async fn decide(&self, request: Request<'_>) -> Result<Answer, Error> {
        let Request { action, checks } = request;
        let is_blocked = (action.admits() || action == Action::Peek)
            && checks.iter().any(|check| check.block.is_some());
        // The rarer paths are boxed, so that the future of a plain check stays small.
        let (mut decisions, reservation) = if is_blocked {
            (Box::pin(self.peek_with_blocks(request, 0)).await?, None)
        } else {
            let items = checks.iter().map(Check::item);
            self.store_for(request).run(action, items).await?
        };
        if !decisions.is_allowed() && checks.iter().any(|check| check.later.is_some()) {
            let corrected = Box::pin(self.with_true_wait(request, &decisions)).await;
            decisions = corrected.unwrap_or(decisions);
        }
        if !is_answered_by_policy(action) && !is_blocked && self.for_rules.is_some() {
            self.ensure_applied(decisions.results())?;
            if matches!(action, Action::Reset | Action::Pause(_)) {
                Box::pin(self.repeat_under_other_limits(request)).await?;
            }
        }
        Ok(Answer {
            verdict: self.conclude(request, &decisions),
            reservation,
        })
    }

    /// The store under the request's failure policy. With [`conclude`](Self::conclude), it serves a
    /// front whose one request needs several calls to the store.
    pub fn store_for(&self, Request { action, checks }: Request) -> &Store {
        let Some(stores) = &self.for_rules else {
            return &self.store;
        };
        if checks.iter().all(|check| check.role == Role::Unlimited) {
            return &UNLIMITED;
        }
        let policy = match action {
            _ if is_answered_by_policy(action) => {
                let enforced = checks.iter().filter(|check| check.mode != Mode::Shadow);
                enforced
                    .map(|check| check.source.policy.unwrap_or(self.default_policy()))
                    .max()
            }
            // If Redis fails, this process's waiters are still paused.
            Action::Pause(_) => Some(FailurePolicy::Local),
            // If Redis fails the caller gets an error, so local state must not change either.
            _ => None,
        };
        match policy {
            None | Some(FailurePolicy::Allow) => &stores.allowing,
            Some(FailurePolicy::Deny) => &stores.denying,
            Some(_) => &stores.counting_locally,
        }
    }

    /// Counts what the store decided under the request's rules, and names the results.
    pub fn conclude(&self, Request { action, checks }: Request, decisions: &Decisions) -> Verdict {
        if action.admits() {
            let results = || checks.iter().zip(decisions.results());
            for (check, result, outcome) in outcomes(results()) {
                let (tally, plan) = (&check.source.tally, check.plan);
                tally.add(plan, result, outcome);
                if outcome != Outcome::Allowed {
                    let own = checks
                        .iter()
                        .filter(|it| it.source.position == check.source.position);
                    let quota = own.map(|it| &*it.limit).find(|it| it.keep().is_some());
                    tally.add_denied_key(
                        &check.key,
                        Denial {
                            plan,
                            quota,
                            at: result.at(),
                        },
                    );
                }
            }
            for (check, _) in results().filter(|(_, result)| result.began_lockout()) {
                check.source.tally.add_lockout();
            }
        }
        // A key with no limit has no figures to tell, even when it is blocked.
        let has_no_limit = |check: &Check| matches!(check.role, Role::Lifted | Role::Unlimited);
        let style = if checks.iter().all(has_no_limit) {
            HeaderStyle::NONE
        } else {
            self.rules.load().header_style
        };
        Verdict::new(checks.iter().map(Check::item), decisions, style)
    }

    /// Answers a request with nothing charged. A blocked key is denied, whatever the failure
    /// policy. `changes` is the number of ends of overrides that the checks look ahead past.
    async fn peek_with_blocks(
        &self,
        Request { action, checks }: Request<'_>,
        changes: usize,
    ) -> Result<Decisions, Error> {
        // The readings of later checks are remembered apart from those of the present ones.
        let first_place = changes * MAX_ITEMS;
        let now = UNIX_EPOCH + Duration::from_micros(self.overrides().now());
        let without_store = |(place, check): (usize, &Check)| match check.role {
            Role::Unlimited => Some(Decision::with_no_usage(check.limit.capacity(), now)),
            _ if action == Action::Peek || check.block.is_none() => None,
            _ => self.blocked_figures.of_flood(first_place + place, check),
        };
        let mut figures: Vec<_> = checks.iter().enumerate().map(without_store).collect();

        let unknown: Vec<_> = (0..checks.len())
            .filter(|place| figures[*place].is_none())
            .collect();
        if !unknown.is_empty() {
            let store = self.store_for(Request {
                action: Action::Peek,
                checks,
            });
            let items = unknown.iter().map(|place| checks[*place].item());
            let (peeked, _) = store.run(Action::Peek, items).await?;
            for (&place, &result) in unknown.iter().zip(peeked.results()) {
                if checks[place].block.is_some() {
                    self.blocked_figures
                        .remember(first_place + place, &checks[place], result);
                }
                figures[place] = Some(result);
            }
        }

        let decided = checks.iter().zip(figures.into_iter().flatten());
        let decided = decided.map(|(check, result)| match check.block {
            Some(block) => (check.item(), result.blocked(block.lasts)),
            None => (check.item(), result),
        });
        Decisions::combine(decided).ok_or_else(|| Error::invalid("a request must have a check"))
    }

    /// The denial with a wait that allows for the ends of temporary overrides. Returns `None` if
    /// none ends during the wait, or if the store cannot tell.
    async fn with_true_wait(
        &self,
        Request { action, checks }: Request<'_>,
        denial: &Decisions,
    ) -> Option<Decisions> {
        let mut true_wait = wait(&denial.summary());
        later::change_within(checks, true_wait)?;
        let (mut in_force, mut changes) = (checks.to_vec(), 0);
        while let Some(change) = later::change_within(&in_force, true_wait) {
            in_force = later::after(&in_force, change);
            changes += 1;
            let request = Request {
                action,
                checks: &in_force,
            };
            let peeked = self.peek_with_blocks(request, changes).await.ok()?;
            if peeked.summary().is_degraded() {
                return None;
            }
            true_wait = wait(&peeked.summary()).max(change);
        }
        later::with_wait(checks, &in_force, denial, true_wait)
    }

    /// A reset or a pause must hold if the key then changes plan, or loses an override.
    async fn repeat_under_other_limits(&self, request: Request<'_>) -> Result<(), Error> {
        for others in self.other_limits(request.checks).chunks(MAX_ITEMS) {
            let items: Vec<_> = others.iter().map(|(limit, key)| key.under(limit)).collect();
            let store =
                self.for_rules
                    .as_ref()
                    .map_or(&self.store, |stores| match request.action {
                        Action::Pause(_) => &stores.counting_locally,
                        _ => &stores.allowing,
                    });
            self.ensure_applied(store.run(request.action, items).await?.0.results())?;
        }
        Ok(())
    }

    /// The limits that the keys of these checks could also have usage under, each with its key.
    pub(crate) fn other_limits<'c>(&self, checks: &'c [Check]) -> Vec<(Limit, &'c Key)> {
        let (rules, mut others) = (self.rules.load(), Vec::new());
        for own in checks.chunk_by(|one, next| {
            one.source.position == next.source.position && one.key == next.key
        }) {
            let Check { source, key, .. } = &own[0];
            let of_overrides = rules
                .named(&source.name)
                .map(|rule| rule.limits_of_overrides(key, self.overrides()));
            for limit in source
                .limits_of_plans
                .iter()
                .chain(of_overrides.iter().flatten())
            {
                // Only a limit that has lock-outs resets them.
                let covers_it = |check: &Check| {
                    check.limit.shares_usage_with(limit)
                        && (check.limit.has_lockout() || !limit.has_lockout())
                };
                if !own.iter().any(covers_it) {
                    others.push((limit.clone(), key));
                }
            }
        }
        others
    }

    /// An action that no failure policy answers is an error, if Redis did not carry it out.
    pub(crate) fn ensure_applied(&self, results: &[Decision]) -> Result<(), Error> {
        if !results.iter().any(|result| result.is_degraded()) {
            return Ok(());
        }
        let cause = self.store.health().map_or_else(
            |error| error.to_string(),
            |()| "it did not answer in time".into(),
        );
        Err(Error::new(
            ErrorCode::Unavailable,
            format_args!("the store could not do it: {cause}"),
        ))
    }
}
