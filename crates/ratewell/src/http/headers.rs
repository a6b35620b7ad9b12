//! How a decision is told to an HTTP client: the rate-limit headers, and the body of a denial.

use std::borrow::Cow;
use std::cmp::Reverse;

use bytes::Bytes;
use http::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use smallvec::SmallVec;

use crate::algorithm::AnyMeter;
use crate::clock::SECOND;
use crate::decision::{Decision, NEVER};
use crate::limit::Limit;

const X_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const X_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const X_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");
const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const STATE: HeaderName = HeaderName::from_static("ratelimit");

/// Gateways have small buffers for response headers, and nginx lets a request through when they
/// overflow.
const MAX_LISTED: usize = 8;

/// One limit as a client sees it: its name, and what it decided.
#[derive(Debug, Clone, Copy)]
pub struct Quota<'a> {
    name: &'a str,
    limit: &'a Limit,
    decision: Decision,
    /// How many other limits of this name are listed before it.
    namesakes: u64,
}

impl<'a> Quota<'a> {
    /// Characters of the name that are not printable ASCII show as `?`.
    pub fn new(name: &'a str, limit: &'a Limit, decision: Decision) -> Self {
        Self {
            name,
            limit,
            decision,
            namesakes: 0,
        }
    }

    /// The time in which the limit's whole capacity comes back.
    fn window(&self) -> u64 {
        match &self.limit.0.meter {
            AnyMeter::Bucket(bucket) if self.limit.capacity() > 0 => bucket.refill_time(),
            AnyMeter::CalendarWindow(quota) => {
                let window = quota.calendar.window_at(self.decision.at);
                window.end - window.start
            }
            _ => self.limit.0.rate.period,
        }
    }

    fn wait(&self) -> u64 {
        let Decision {
            allowed,
            retry_after,
            reset_after,
            ..
        } = self.decision;
        if allowed || retry_after == NEVER {
            reset_after
        } else {
            retry_after
        }
    }

    /// A sort key that is smallest for the quota that is closest to denying.
    fn slack(&self) -> (Reverse<u64>, u64) {
        (Reverse(self.decision.retry_after), self.decision.remaining)
    }
}

/// The limits to tell a client about. A limit that applies to several keys shows its tightest
/// result. Different limits of one name are told apart as `name`, `name~2` and so on.
pub(super) fn tightest_quotas<'a>(
    all: impl IntoIterator<Item = Quota<'a>>,
) -> SmallVec<[Quota<'a>; 2]> {
    let mut shown = SmallVec::<[Quota; 2]>::new();
    for quota in all {
        match shown
            .iter_mut()
            .find(|other| other.name == quota.name && other.limit == quota.limit)
        {
            Some(same) if quota.slack() < same.slack() => same.decision = quota.decision,
            Some(_) => {}
            None => {
                let namesakes = shown
                    .iter()
                    .filter(|other| other.name == quota.name)
                    .count() as u64;
                shown.push(Quota { namesakes, ..quota });
            }
        }
    }
    shown
}

/// What headers call a limit that has no label. One with no name is `default` if it is alone, and
/// else its rate.
pub fn quota_name(limit: &Limit, is_alone: bool) -> Cow<'_, str> {
    match limit.name() {
        Some(name) => name.into(),
        None if is_alone => "default".into(),
        None if limit.is_concurrent() => limit.to_string().into(),
        None => limit.0.rate.to_string().into(),
    }
}

/// Which families of rate-limit headers to send. `Retry-After` comes with a denial in every style.
///
/// ```
/// use ratewell::Limiter;
/// use ratewell::http::{HeaderStyle, Quota};
///
/// let limiter = Limiter::new("10/min".parse()?);
/// let decision = limiter.check("alice");
/// let mut headers = http::HeaderMap::new();
/// HeaderStyle::ALL.write(
///     &mut headers,
///     decision,
///     [Quota::new("api", limiter.limit(), decision)],
/// );
/// assert_eq!(headers["x-ratelimit-remaining"], "9");
/// assert_eq!(headers["ratelimit-policy"], r#""api";q=10;w=60"#);
/// assert_eq!(headers["ratelimit"], r#""api";r=9;t=60"#);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HeaderStyle {
    x_ratelimit: bool,
    draft_10: bool,
}

impl Default for HeaderStyle {
    fn default() -> Self {
        Self::ALL
    }
}

impl HeaderStyle {
    /// Both families; the default.
    pub const ALL: Self = Self {
        x_ratelimit: true,
        draft_10: true,
    };
    /// `X-RateLimit-Limit`, `X-RateLimit-Remaining` and `X-RateLimit-Reset` (Unix seconds), for the
    /// summary.
    pub const X_RATELIMIT: Self = Self {
        x_ratelimit: true,
        draft_10: false,
    };
    /// `RateLimit-Policy` and `RateLimit` of draft-ietf-httpapi-ratelimit-headers-10, which list
    /// each limit.
    pub const DRAFT_10: Self = Self {
        x_ratelimit: false,
        draft_10: true,
    };
    /// Neither family.
    pub const NONE: Self = Self {
        x_ratelimit: false,
        draft_10: false,
    };

    /// Sets the headers for a request's summary and its limits. Waits are rounded up to seconds. Of
    /// more than eight limits, the eight that are closest to denying are listed.
    pub fn write<'a>(
        self,
        headers: &mut HeaderMap,
        summary: Decision,
        quotas: impl IntoIterator<Item = Quota<'a>>,
    ) {
        for (name, value) in header_lines(self, summary, quotas) {
            if let Ok(value) = HeaderValue::from_maybe_shared(value) {
                headers.insert(name, value);
            }
        }
    }
}

/// The names and values that [`HeaderStyle::write`] sets.
pub(super) fn header_lines<'a>(
    style: HeaderStyle,
    summary: Decision,
    quotas: impl IntoIterator<Item = Quota<'a>>,
) -> impl Iterator<Item = (HeaderName, Bytes)> {
    let mut values = Values {
        text: Vec::with_capacity(128),
        ends: SmallVec::new(),
    };
    if style.x_ratelimit {
        values.number("", summary.limit).end(X_LIMIT);
        values.number("", summary.remaining).end(X_REMAINING);
        values
            .number("", (summary.at + summary.reset_after).div_ceil(SECOND))
            .end(X_RESET);
    }
    let mut quotas: SmallVec<[Quota; 2]> = quotas.into_iter().collect();
    if quotas.len() > MAX_LISTED {
        quotas.sort_by_key(Quota::slack);
        quotas.truncate(MAX_LISTED);
    }
    if style.draft_10 && !quotas.is_empty() {
        for (index, quota) in quotas.iter().enumerate() {
            values
                .member(index, quota)
                .number(";q=", quota.limit.capacity());
            if quota.limit.is_concurrent() {
                values.text.extend(br#";qu="concurrent-requests""#);
            } else {
                values.number(";w=", quota.window().div_ceil(SECOND));
            }
        }
        values.end(POLICY);
        for (index, quota) in quotas.iter().enumerate() {
            values
                .member(index, quota)
                .number(";r=", quota.decision.remaining);
            // Slots come back when work ends, so there is no reset time to report.
            if !quota.limit.is_concurrent() || !quota.decision.allowed {
                values.number(";t=", quota.wait().div_ceil(SECOND));
            }
        }
        values.end(STATE);
    }
    if !summary.allowed && summary.retry_after != NEVER {
        values
            .number("", summary.retry_after.div_ceil(SECOND).max(1))
            .end(RETRY_AFTER);
    }
    values.into_lines()
}

/// The `application/problem+json` body (RFC 9457) of a 429, which names the limits that denied.
///
/// ```
/// use ratewell::Limiter;
/// use ratewell::http::{Quota, quota_exceeded_body};
///
/// let limiter = Limiter::new("0/s".parse()?);
/// let body = quota_exceeded_body([Quota::new("api", limiter.limit(), limiter.check("alice"))]);
/// assert!(body.ends_with(r#""violated-policies":["api"]}"#));
/// # Ok::<(), ratewell::Error>(())
/// ```
pub fn quota_exceeded_body<'a>(quotas: impl IntoIterator<Item = Quota<'a>>) -> String {
    const START: &str = concat!(
        r#"{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded","#,
        r#""title":"Quota Exceeded","status":429,"violated-policies":["#
    );
    let mut values = Values {
        text: START.into(),
        ends: SmallVec::new(),
    };
    for (index, quota) in quotas
        .into_iter()
        .filter(|quota| !quota.decision.allowed)
        .enumerate()
    {
        values.member(index, &quota);
    }
    values.text.extend(b"]}");
    String::from_utf8_lossy(&values.text).into_owned()
}

/// Header values side by side in one buffer, so that they cost one allocation.
struct Values {
    text: Vec<u8>,
    ends: SmallVec<[(HeaderName, usize); 6]>,
}

impl Values {
    fn number(&mut self, before: &str, number: u64) -> &mut Self {
        self.text.extend_from_slice(before.as_bytes());
        self.text
            .extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self
    }

    /// A quoted member of a list, which is spelled alike in a Structured Field and in JSON.
    fn member(&mut self, index: usize, quota: &Quota) -> &mut Self {
        self.text
            .extend_from_slice(if index == 0 { b"\"" } else { b", \"" });
        for c in quota.name.chars() {
            match c {
                '"' | '\\' => self.text.extend([b'\\', c as u8]),
                ' '..='~' => self.text.push(c as u8),
                _ => self.text.push(b'?'),
            }
        }
        if quota.namesakes > 0 {
            self.number("~", quota.namesakes + 1);
        }
        self.text.push(b'"');
        self
    }

    fn end(&mut self, name: HeaderName) {
        self.ends.push((name, self.text.len()));
    }

    fn into_lines(self) -> impl Iterator<Item = (HeaderName, Bytes)> {
        let text = Bytes::from(self.text);
        let mut start = 0;
        self.ends
            .into_iter()
            .map(move |(name, end)| (name, text.slice(std::mem::replace(&mut start, end)..end)))
    }
}
