//! What the fronts share: the engine, Envoy's config, and the log of denials.

use std::sync::Arc;

use arc_swap::ArcSwap;
use http::HeaderMap;
use parking_lot::Mutex;
use ratewell::http::{Answer, Verdict};
use ratewell::{Limit, MemoryStore, Store};
use ratewell_rules::Error;
use ratewell_rules::check::CheckSource;
use ratewell_rules::engine::{Engine, Request};
use ratewell_rules::fleet::{Member, Reload};
use ratewell_rules::metrics::{Metrics, Page};
use ratewell_rules::tally::Tally;

use crate::denial_log::{DenialLog, Trace};
use crate::envoy::Domains;

pub(crate) struct ServerState {
    pub(crate) engine: Engine,
    pub(crate) envoy: ArcSwap<Domains>,
    /// The memory store. With Redis, it holds the counts of the `local` failure policy.
    pub(crate) memory: MemoryStore,
    denial_log: Option<DenialLog>,
    /// The state of the rules file, then that of Envoy's config.
    pub(crate) files: Mutex<[FileState; 2]>,
}

/// The load state of one config.
#[derive(Clone, Default)]
pub(crate) struct FileState {
    /// The digest of the content that is in force.
    pub(crate) digest: [u8; 32],
    /// The time of the last reload, and its error if it failed.
    pub(crate) last_reload: Option<(jiff::Timestamp, Option<String>)>,
}

impl ServerState {
    pub(crate) fn new(
        store: &Store,
        memory: MemoryStore,
        metrics: Arc<Metrics>,
        logs_denials: bool,
    ) -> Self {
        let denial_log = logs_denials.then(DenialLog::new);
        Self {
            engine: Engine::new(store).measured_by(metrics),
            envoy: ArcSwap::default(),
            memory,
            denial_log,
            files: Mutex::default(),
        }
    }

    pub(crate) fn set_envoy(&self, mut domains: Domains) {
        CheckSource::carry_counts(
            self.envoy.load().sources().into_iter(),
            domains.sources_mut(),
        );
        self.envoy.store(domains.into());
    }

    /// The limit of this name in Envoy's config.
    pub(crate) fn envoy_limit(&self, name: &str) -> Option<Limit> {
        self.envoy
            .load()
            .limits
            .iter()
            .find(|it| it.source.name == name)?
            .limit
            .clone()
    }

    /// The tallies of the rules, of Envoy's limits, and of the inline limits.
    pub(crate) fn tallies(&self) -> Vec<Arc<Tally>> {
        let (rules, envoy) = (self.engine.rules(), self.envoy.load());
        let sources = rules
            .rules
            .iter()
            .map(|rule| &rule.source)
            .chain(envoy.sources());
        sources
            .chain([self.engine.inline_source(None)])
            .map(|source| source.tally.clone())
            .collect()
    }

    /// The request's trace, which is left empty unless denials are logged.
    pub(crate) fn trace_of(&self, headers: &HeaderMap) -> Trace {
        if self.denial_log.is_some() {
            Trace::of(headers)
        } else {
            Trace::default()
        }
    }

    /// The last reload. A config that has failed to reload outranks one that has not.
    pub(crate) fn last_reload(&self) -> Option<Reload> {
        let files = self.files.lock().clone();
        let reloads = files.into_iter().filter_map(|file| file.last_reload);
        let (at, error) = reloads.max_by_key(|(at, error)| (error.is_some(), *at))?;
        Some(Reload::new(at, error.as_deref()))
    }

    pub(crate) fn metrics_page(&self) -> String {
        let page = Page {
            metrics: &self.engine.metrics,
            store: self.engine.store(),
            memory: Some(&self.memory),
            tallies: self.tallies(),
            overrides: self.engine.overrides(),
            has_failed_reload: self.last_reload().is_some_and(|it| it.has_failed()),
        };
        page.render()
    }

    /// Calls [`Engine::run`], and logs a denial.
    pub(crate) async fn run(&self, request: Request<'_>, trace: &Trace) -> Result<Answer, Error> {
        let answer = self.engine.run(request).await?;
        self.log_denial(request, &answer.verdict, trace);
        Ok(answer)
    }

    /// Puts a request that has been answered in the log, if it was denied.
    pub(crate) fn log_denial(&self, request: Request, verdict: &Verdict, trace: &Trace) {
        if let Some(log) = self
            .denial_log
            .as_ref()
            .filter(|_| request.action.admits() && !verdict.is_allowed())
        {
            log.write(request.checks, verdict, trace, &self.engine.handles);
        }
    }
}

impl Member for &'static ServerState {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn is_program(&self) -> bool {
        false
    }

    fn tallies(&self) -> Vec<Arc<Tally>> {
        ServerState::tallies(self)
    }

    fn rules_digest(&self) -> String {
        let (rules, envoy) = (&self.engine.rules().digest, self.files.lock()[1].digest);
        match envoy == [0; 32] {
            true => rules.clone(),
            false => format!("{rules}-{}", ratewell::digest::hex_digest(&envoy, 6)),
        }
    }

    fn reload(&self) -> Option<Reload> {
        self.last_reload()
    }
}
