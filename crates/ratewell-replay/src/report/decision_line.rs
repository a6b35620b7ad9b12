//! The output of `--decisions`.

use ratewell::Reason;
use serde::Serialize;

use crate::instant::rfc_3339;
use crate::simulation::{Decided, Simulation};

/// One line of `--decisions`. A request that no rule matches has no rule, key, used or remaining.
#[derive(Serialize)]
pub(crate) struct DecisionLine<'a> {
    time: String,
    file: &'a str,
    line: u64,
    rule: Option<&'a str>,
    key: Option<String>,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    used: Option<u64>,
    remaining: Option<u64>,
    /// Null if no wait would let the request pass.
    retry_after_us: Option<u64>,
    reset_after_us: u64,
}

impl<'a> DecisionLine<'a> {
    pub(crate) fn new(
        simulation: &'a Simulation,
        file: &'a str,
        line: u64,
        decided: Decided,
    ) -> Self {
        let (decision, caller) = decided
            .map(|(decision, id)| (decision, &simulation.callers.all[id as usize]))
            .unzip();
        Self {
            time: rfc_3339(simulation.now),
            file,
            line,
            rule: caller.map(|it| &*simulation.callers.tiers[it.tier()].checks[0].source.name),
            key: caller.map(|it| it.shown()),
            allowed: decision.is_none_or(|it| it.is_allowed()),
            reason: decision.and_then(|it| it.reason()).map(Reason::name),
            used: decision.map(|it| it.used()),
            remaining: decision.map(|it| it.remaining()),
            retry_after_us: decision.map_or(Some(0), |it| {
                it.retry_after().map(|wait| wait.as_micros() as u64)
            }),
            reset_after_us: decision.map_or(0, |it| it.reset_after().as_micros() as u64),
        }
    }
}
