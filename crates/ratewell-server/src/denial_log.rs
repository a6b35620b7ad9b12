//! `--log-denials`: logs a line for each denial, up to a fixed number of lines a second.

use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use ratewell::http::{Key, Verdict};
use ratewell_rules::check::{Check, outcomes};
use ratewell_rules::tally::Outcome;

use ratewell_rules::handles::Handles;

const LINES_A_SECOND: u64 = 100;

pub(crate) struct DenialLog(Mutex<Second>);

struct Second {
    start: Instant,
    denials: u64,
}

/// The request's `traceparent` header.
#[derive(Default)]
pub(crate) struct Trace(Option<HeaderValue>);

impl Trace {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        Self(headers.get("traceparent").cloned())
    }

    fn id(&self) -> Option<&str> {
        let id = self.0.as_ref()?.to_str().ok()?.split('-').nth(1)?;
        (id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
    }
}

impl DenialLog {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Second {
            start: Instant::now(),
            denials: 0,
        }))
    }

    /// Logs one line for each rule that denied the request.
    pub(crate) fn write(
        &self,
        checks: &[Check],
        verdict: &Verdict,
        trace: &Trace,
        handles: &Handles,
    ) {
        for (check, result, outcome) in outcomes(
            checks
                .iter()
                .zip(verdict.limits().iter().map(|it| &it.decision)),
        ) {
            if outcome != Outcome::Denied || !self.has_room() {
                continue;
            }
            let is_inline = check.source.position.is_none();
            tracing::info!(
                rule = check.source.name,
                reason = result.reason().map(|reason| reason.name()),
                key = if is_inline {
                    masked(&check.key)
                } else {
                    check.key.shown()
                },
                handle = (!is_inline).then(|| handles.of(&check.key)),
                retry_after_ms = result
                    .retry_after()
                    .map(|wait| wait.as_micros().div_ceil(1_000) as u64),
                trace_id = trace.id(),
                "denied"
            );
        }
    }

    fn has_room(&self) -> bool {
        let mut second = self.0.lock();
        if second.start.elapsed() >= Duration::from_secs(1) {
            if second.denials > LINES_A_SECOND {
                tracing::info!(
                    count = second.denials - LINES_A_SECOND,
                    "denials were left out of the log"
                );
            }
            *second = Second {
                start: Instant::now(),
                denials: 0,
            };
        }
        second.denials += 1;
        second.denials <= LINES_A_SECOND
    }
}

/// Masks the whole key, since nothing says whether an inline limit's key is a secret.
fn masked(key: &Key) -> String {
    let mut secret = Key::default();
    secret.push_value(key.as_bytes(), true);
    secret.shown()
}
