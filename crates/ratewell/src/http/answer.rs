//! What a request is told: the summary, each limit's result by name, the headers, and perhaps a
//! reservation.

use std::sync::OnceLock;

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use smallvec::SmallVec;

use super::headers::{
    HeaderStyle, Quota, header_lines, quota_exceeded_body, quota_name, tightest_quotas,
};
use crate::billing::QuotaWindow;
use crate::decision::{Decision, Decisions};
use crate::item::{Item, Mode};
use crate::limit::Limit;
use crate::store::group::any_of_as_one;
use crate::store::reservation::{Reservation, Settlement};

/// What came of a request.
#[derive(Debug)]
pub struct Answer {
    /// What was decided.
    pub verdict: Verdict,
    /// What the request holds, if it reserved and was allowed. Dropping it frees the slots.
    pub reservation: Option<Reservation>,
}

/// One limit's own result.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LimitResult {
    /// The limit's name in headers.
    pub name: String,
    /// The limit that held for this request.
    pub limit: Limit,
    /// The limit's own decision. It is allowed if this limit had room, even when another denied the
    /// request.
    pub decision: Decision,
    /// A shadow denies nothing, and stays out of the headers.
    pub is_shadow: bool,
    /// A calendar quota's closed windows, newest first. Only a call for usage has them.
    pub history: Option<Vec<QuotaWindow>>,
    is_any_of: bool,
}

/// The decisions of all the limits that applied to a request.
///
/// ```
/// use ratewell::http::{HeaderStyle, Verdict};
/// use ratewell::{Limit, MemoryStore};
///
/// let (burst, hourly): (Limit, Limit) = ("1/s".parse()?, "9/h".parse()?);
/// let items = [burst.on("alice").label("burst"), hourly.on("alice")];
/// let verdict = Verdict::new(
///     items,
///     &MemoryStore::new().check_all(items)?,
///     HeaderStyle::ALL,
/// );
/// assert_eq!(verdict.headers()["x-ratelimit-remaining"], "0");
///
/// let left: Vec<_> = verdict
///     .results()
///     .map(|(name, result)| (name, result.remaining()))
///     .collect();
/// assert_eq!(left, [("burst", 0), ("9/h", 8)]);
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Verdict {
    summary: Decision,
    results: SmallVec<[LimitResult; 1]>,
    style: HeaderStyle,
    /// Most callers write the headers into their own response, so these are made only when they are
    /// asked for.
    headers: OnceLock<Box<HeaderMap>>,
}

fn only_quota(results: &[LimitResult]) -> Option<&LimitResult> {
    let mut quotas = results.iter().filter(|it| it.decision.is_of_quota);
    quotas.next().filter(|_| quotas.next().is_none())
}

impl Verdict {
    /// Names the results that a store gave for these items.
    pub fn new<'a>(
        items: impl IntoIterator<Item = Item<'a>>,
        decisions: &Decisions,
        style: HeaderStyle,
    ) -> Self {
        let is_alone = decisions.results.len() == 1;
        let mut results = SmallVec::with_capacity(decisions.results.len());
        for (item, &decision) in items.into_iter().zip(&decisions.results) {
            let name = if item.label.is_empty() {
                quota_name(item.limit, is_alone)
            } else {
                item.label.into()
            };
            results.push(LimitResult {
                name: name.into_owned(),
                limit: item.limit.clone(),
                decision,
                is_shadow: item.params.mode == Mode::Shadow,
                history: None,
                is_any_of: item.params.mode == Mode::AnyOf,
            });
        }
        let quota = only_quota(&results).map(|it| it.decision);
        Self {
            summary: Decision {
                is_of_quota: quota.is_some(),
                overage: quota.map_or(0, |it| it.overage),
                credits: quota.map_or(0, |it| it.credits),
                ..decisions.summary
            },
            results,
            style,
            headers: OnceLock::new(),
        }
    }

    /// The usage after a settlement, under the names that the reservation had.
    pub fn of_settlement(reservation: &Reservation, settlement: &Settlement) -> Self {
        Self::new(
            reservation.items(),
            settlement.decisions(),
            HeaderStyle::ALL,
        )
    }

    /// The [history](LimitResult::history) of the calendar quota, if there is exactly one.
    pub fn history(&self) -> Option<&[QuotaWindow]> {
        only_quota(&self.results)?.history.as_deref()
    }

    /// Each limit's result, for a caller that adds the [history](LimitResult::history).
    pub fn limits_mut(&mut self) -> &mut [LimitResult] {
        &mut self.results
    }

    /// Whether the request may go ahead.
    #[must_use]
    pub fn is_allowed(&self) -> bool {
        self.summary.allowed
    }

    /// Whether any of the limits could have denied the request. With only shadows, a client is told
    /// nothing.
    pub fn is_enforced(&self) -> bool {
        self.results.iter().any(|result| !result.is_shadow)
    }

    /// The denying limit with the longest wait or, if the request is allowed, the limit with the
    /// least remaining. Its overage and credits are those of the calendar quota, if there is exactly
    /// one.
    pub fn summary(&self) -> Decision {
        self.summary
    }

    /// Each limit's name and own decision, in the order of the request. Those of shadows are among
    /// them.
    pub fn results(&self) -> impl Iterator<Item = (&str, Decision)> {
        self.results
            .iter()
            .map(|result| (result.name.as_str(), result.decision))
    }

    /// Like [`results`](Self::results), with the limits themselves.
    pub fn limits(&self) -> &[LimitResult] {
        &self.results
    }

    /// The rate-limit headers for the response, with `Retry-After` on a denial.
    pub fn headers(&self) -> &HeaderMap {
        self.headers.get_or_init(|| {
            let mut headers = Box::default();
            self.write_headers(&mut headers);
            headers
        })
    }

    /// Sets the rate-limit headers on a response.
    pub fn write_headers(&self, headers: &mut HeaderMap) {
        if self.is_enforced() {
            self.style.write(headers, self.summary, self.quotas());
        }
    }

    /// The names and values of the rate-limit headers, for a response that has no `HeaderMap`.
    pub fn header_lines(&self) -> impl Iterator<Item = (HeaderName, Bytes)> {
        self.is_enforced()
            .then(|| header_lines(self.style, self.summary, self.quotas()))
            .into_iter()
            .flatten()
    }

    /// The `application/problem+json` body of a 429, which names the limits that denied.
    pub fn denial_body(&self) -> String {
        quota_exceeded_body(self.quotas())
    }

    /// The limits that a client is told about. One any-of limit stands for them all, since a client
    /// would wait for each that is listed as spent.
    fn quotas(&self) -> SmallVec<[Quota<'_>; 2]> {
        let counted = self.results.iter().filter(|result| !result.is_shadow);
        let enforced = counted.clone().filter(|result| !result.is_any_of);
        let mut any_of = counted.filter(|result| result.is_any_of);
        let as_one = any_of_as_one(any_of.clone().map(|result| &result.decision))
            .and_then(|(place, decision)| Some((any_of.nth(place)?, decision)));
        let listed = enforced
            .map(|result| (result, result.decision))
            .chain(as_one);
        tightest_quotas(
            listed.map(|(result, decision)| Quota::new(&result.name, &result.limit, decision)),
        )
    }
}
