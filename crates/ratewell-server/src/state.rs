//! What the fronts share: the engine, Envoy's config, and what the server measures and logs around
//! each request.

use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use http::HeaderMap;
use parking_lot::Mutex;
use ratewell::http::{Answer, Verdict};
use ratewell::{Action, Limit, MemoryStore, Store};
use ratewell_rules::Error;
use ratewell_rules::check::CheckSource;
use ratewell_rules::engine::{Engine, Request};
use ratewell_rules::tally::Tally;

use crate::denial_log::{DenialLog, Trace};
use crate::envoy::Domains;
use crate::metrics::Metrics;

pub(crate) struct ServerState {
    pub(crate) engine: Engine,
    pub(crate) envoy: ArcSwap<Domains>,
    pub(crate) metrics: Metrics,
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
        metrics: Metrics,
        logs_denials: bool,
    ) -> Self {
        let denial_log = logs_denials.then(DenialLog::new);
        Self {
            engine: Engine::new(store),
            envoy: ArcSwap::default(),
            metrics,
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

    /// Calls [`Engine::run`], and records the outcome in the metrics and the denial log.
    pub(crate) async fn run(&self, request: Request<'_>, trace: &Trace) -> Result<Answer, Error> {
        let started = Instant::now();
        let answer = self.engine.run(request).await;
        match &answer {
            Ok(Answer {
                verdict,
                reservation,
            }) => {
                self.observe(request, verdict, started, trace);
                if reservation.is_some() {
                    self.metrics.reservations.inc();
                }
            }
            Err(error) => _ = self.metrics.degraded.inc_by(error.is_unavailable().into()),
        }
        answer
    }

    /// Puts a request that has been answered in the metrics, and in the log if it was denied.
    pub(crate) fn observe(
        &self,
        request: Request,
        verdict: &Verdict,
        started: Instant,
        trace: &Trace,
    ) {
        // A request that may wait has its own histogram, since its time is not the store's.
        let histogram = if request.action.wait().is_some() {
            &self.metrics.waits
        } else {
            &self.metrics.latency
        };
        histogram.observe(started.elapsed().as_secs_f64());
        if verdict.results().any(|(_, result)| result.is_degraded()) {
            self.metrics.degraded.inc();
        }
        if let Action::Pause(_) = request.action {
            self.metrics.pauses.inc();
        }
        if let Some(log) = self
            .denial_log
            .as_ref()
            .filter(|_| request.action.admits() && !verdict.is_allowed())
        {
            log.write(request.checks, verdict, trace, &self.engine.handles);
        }
    }
}
