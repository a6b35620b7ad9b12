//! A call that names its rule and key, in place of describing a request.

use std::time::SystemTime;

use crate::calendar::OwnCalendar;
use crate::error::Error;
use crate::rule::Call;

/// One rule on one key, for [`Rules::apply`](crate::Rules::apply).
///
/// ```
/// use ratewell_rules::RuleItem;
///
/// let by_api_key = RuleItem::new("api", &["key-7"]).cost(250);
/// let by_address_and_project = RuleItem::new("export", &["203.0.113.7", "42"]);
/// let global = RuleItem::new("site", &[]);
/// let paying = RuleItem::new("api", &["key-8"])
///     .plan("pro")
///     .timezone("Asia/Tokyo")
///     .anchor("2026-01-31");
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct RuleItem<'a> {
    pub(crate) rule: &'a str,
    pub(crate) key: &'a [&'a str],
    cost: Option<u64>,
    charged_at: Option<SystemTime>,
    plan: Option<&'a str>,
    timezone: Option<&'a str>,
    anchor: Option<&'a str>,
}

impl<'a> RuleItem<'a> {
    /// `key` has one value for each part of the rule's key, in order. It reaches the same usage as
    /// a request with those values. The rule's `match` plays no part.
    pub fn new(rule: &'a str, key: &'a [&'a str]) -> Self {
        Self {
            rule,
            key,
            cost: None,
            charged_at: None,
            plan: None,
            timezone: None,
            anchor: None,
        }
    }

    /// The units to charge, in place of the rule's `cost`.
    pub fn cost(self, cost: u64) -> Self {
        Self {
            cost: Some(cost),
            ..self
        }
    }

    /// For a refund: the [time](ratewell::Decision::at) of the decision that charged.
    pub fn charged_at(self, at: SystemTime) -> Self {
        Self {
            charged_at: Some(at),
            ..self
        }
    }

    /// One of the rule's `plans`, in place of its `limit`. The key's overrides still apply.
    pub fn plan(self, plan: &'a str) -> Self {
        Self {
            plan: Some(plan),
            ..self
        }
    }

    /// The customer's [time zone](ratewell::LimitBuilder::timezone), for those of the limits that
    /// are calendar quotas.
    pub fn timezone(self, timezone: &'a str) -> Self {
        Self {
            timezone: Some(timezone),
            ..self
        }
    }

    /// The customer's [anchor](ratewell::LimitBuilder::anchor), for those of the limits that are
    /// calendar quotas.
    pub fn anchor(self, anchor: &'a str) -> Self {
        Self {
            anchor: Some(anchor),
            ..self
        }
    }

    pub(crate) fn call(&self) -> Result<Call<'a>, Error> {
        Ok(Call {
            cost: self.cost,
            charged_at: self.charged_at,
            plan: self.plan,
            calendar: OwnCalendar::parse(self.timezone, self.anchor)?,
            preflight: false,
        })
    }
}

impl std::fmt::Debug for RuleItem<'_> {
    /// The key may be a secret, and stays out.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut item = f.debug_struct("RuleItem");
        item.field("rule", &self.rule)
            .field("cost", &self.cost)
            .field("plan", &self.plan)
            .finish_non_exhaustive()
    }
}
