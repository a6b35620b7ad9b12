//! A decision as JSON.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ratewell::http::{LimitResult, Verdict};
use ratewell::{Decision, MAX_COUNT, QuotaWindow, Reason};
use schemars::JsonSchema;
use serde::Serialize;

/// What was decided. With several limits: the denying one with the longest wait, or the one with
/// the least remaining. Its overage, credits and history are those of the calendar quota, if there
/// is exactly one.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Decision")]
pub struct DecisionBody<'a> {
    /// The limit's name; only inside `results`.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    /// Whether the request may go ahead.
    allowed: bool,
    /// Only on a denial: `limit`, `concurrent`, `lockout`, `blocked`, or `store` for the policy
    /// deny. Later releases may add others.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    /// A bucket's burst, or a window's count.
    limit: u64,
    /// Units in use after this operation, rounded up. In debt it is above limit.
    used: u64,
    /// Whole units available after this operation.
    remaining: u64,
    /// The shortest wait after which the same request is allowed: 0 when allowed, null for never.
    retry_after_ms: Option<u64>,
    /// The shortest wait after which the whole limit is available.
    reset_after_ms: u64,
    /// The store's time of the decision, in Unix microseconds. Pass it to a refund.
    at: u64,
    /// The failure policy answered, not the store.
    degraded: bool,
    /// Only for a calendar quota: the units of this window that went beyond the quota and the
    /// credits. They are among those used.
    #[serde(skip_serializing_if = "Option::is_none")]
    overage: Option<u64>,
    /// Only for a calendar quota: the balance of credits, which remaining includes.
    #[serde(skip_serializing_if = "Option::is_none")]
    credits: Option<u64>,
    /// Only from usage, for a calendar quota: its closed windows that had usage, newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Vec<WindowBody>>,
    /// Only from a grant: whether this was the call that had the effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted: Option<bool>,
    /// The limit is a shadow, and so denied nothing; only inside `results`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    shadow: bool,
    /// Each limit's own result, in order, when there are several, one is a shadow, or the request
    /// had `checks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    results: Option<Vec<DecisionBody<'a>>>,
    /// Only from a reserve or admit that has reserved: what to pass to settle and renew.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<String>,
}

/// One window of a calendar quota, with what a key used in it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Window")]
pub struct WindowBody {
    /// When it starts, in Unix microseconds.
    from: u64,
    /// When it ends and the next one starts, in Unix microseconds.
    to: u64,
    /// All of the units that were charged in it, with those of overage and credits.
    used: u64,
    /// The units that went beyond the quota and the credits.
    overage: u64,
    /// The units that credits paid for.
    credits_used: u64,
}

impl From<&QuotaWindow> for WindowBody {
    fn from(window: &QuotaWindow) -> Self {
        Self {
            from: unix_micros(window.from()),
            to: unix_micros(window.to()),
            used: window.used(),
            overage: window.overage(),
            credits_used: window.credits_used(),
        }
    }
}

fn windows(history: &[QuotaWindow]) -> Vec<WindowBody> {
    history.iter().map(Into::into).collect()
}

fn unix_micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_micros() as u64)
}

fn millis_rounded_up(wait: Duration) -> u64 {
    wait.as_secs() * 1_000 + u64::from(wait.subsec_micros().div_ceil(1_000))
}

/// An unlimited key and a lifted quota are checked as shadows, with the largest count, so that they
/// deny nothing. That does not make their rule a shadow rule.
fn is_of_shadow_rule(result: &LimitResult) -> bool {
    result.is_shadow && result.limit.capacity() != MAX_COUNT
}

impl<'a> DecisionBody<'a> {
    /// The body for a verdict. With `always_lists`, it has `results` even for a single limit.
    pub fn new(verdict: &'a Verdict, always_lists: bool) -> Self {
        let limits = verdict.limits();
        let of_limit = |result: &'a LimitResult| Self {
            name: Some(&result.name),
            shadow: is_of_shadow_rule(result),
            history: result.history.as_deref().map(windows),
            ..Self::of(result.decision)
        };
        let lists = always_lists || limits.len() > 1 || limits.iter().any(is_of_shadow_rule);
        Self {
            results: lists.then(|| limits.iter().map(of_limit).collect()),
            history: verdict.history().map(windows),
            ..Self::of(verdict.summary())
        }
    }

    fn of(decision: Decision) -> Self {
        Self {
            name: None,
            allowed: decision.is_allowed(),
            reason: decision.reason().map(Reason::name),
            limit: decision.limit(),
            used: decision.used(),
            remaining: decision.remaining(),
            retry_after_ms: decision.retry_after().map(millis_rounded_up),
            reset_after_ms: millis_rounded_up(decision.reset_after()),
            at: unix_micros(decision.at()),
            degraded: decision.is_degraded(),
            overage: decision.overage(),
            credits: decision.credits(),
            history: None,
            granted: None,
            shadow: false,
            results: None,
            reservation: None,
        }
    }
}
