//! The body of a request, as it is written. The doc comments of its fields go into the OpenAPI
//! document.

use std::time::Duration;

use ratewell::spec::{AnchorText, Choice, Length, LimitValue, Parsed, Units, Whole, ZoneText};
use ratewell::{Action, FailurePolicy, Grant, MAX_ITEMS, Mode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::key::KeyField;
use crate::error::Error;
use crate::json::Object;

/// How long a reservation lasts if its request does not say.
pub const DEFAULT_TTL: Duration = Duration::from_secs(60);

/// The name of an [`Action`], which stands in the route. The action's times stand in the body. Usage
/// and a grant find their checks as a peek does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is described at the action of its name")]
pub enum Verb {
    Check,
    Peek,
    Record,
    Refund,
    Reset,
    Reserve,
    Admit,
    Pause,
    Usage,
    Grant,
}

impl Verb {
    /// Whether its action [admits](Action::admits).
    pub fn admits(self) -> bool {
        matches!(self, Self::Check | Self::Reserve | Self::Admit)
    }
}

impl Choice for Verb {
    const FIELD: &str = "operation";
    const WORDS: &[(&str, Self)] = &[
        ("check", Self::Check),
        ("peek", Self::Peek),
        ("record", Self::Record),
        ("refund", Self::Refund),
        ("reset", Self::Reset),
        ("reserve", Self::Reserve),
        ("admit", Self::Admit),
        ("pause", Self::Pause),
        ("usage", Self::Usage),
        ("grant", Self::Grant),
    ];
}

#[derive(Clone, Copy)]
pub(super) struct CheckMode(pub(super) Mode);

impl Choice for CheckMode {
    const FIELD: &str = "mode";
    const WORDS: &[(&str, Self)] = &[
        ("any-of", Self(Mode::AnyOf)),
        ("shadow", Self(Mode::Shadow)),
    ];
}

/// The largest whole number that every JSON parser holds exactly.
const MAX_TIME: u64 = (1 << 53) - 1;

/// One check, or a list of them in `checks`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Request")]
pub struct RequestBody<'a> {
    /// Whose usage it is. For a rule keyed by several parts, a list of their values. A global rule
    /// needs none. With limit, {"hex": DIGITS} is a key of any bytes. {"ip": ADDRESS} is the
    /// address that stands in for a missing value. With "missing": true beside it, the rule's
    /// on_missing_key says whether it does. For usage, peek and reset, {"id": HANDLE} is a key that
    /// /v1/rules lists.
    #[serde(borrow)]
    pub(super) key: Option<KeyField<'a>>,
    /// A rate such as "10/min", or an object with one.
    // It is left as text, by which `inline_limit` remembers it.
    #[schemars(with = "Option<LimitValue>")]
    pub(super) limit: Option<&'a RawValue>,
    /// The name of a loaded rule, in place of limit.
    pub(super) rule: Option<String>,
    /// With rule: one of its plans, in place of its limit. The key's overrides still apply.
    pub(super) plan: Option<String>,
    /// With rule: the customer's time zone, for those of its limits that are calendar quotas.
    pub(super) timezone: Option<Parsed<ZoneText>>,
    /// With rule: a date, or a date and time, at which one of the customer's calendar windows
    /// starts.
    pub(super) anchor: Option<Parsed<AnchorText>>,
    /// With limit: the answer when Redis gives none; by default the server's.
    pub(super) on_store_failure: Option<Parsed<FailurePolicy>>,
    /// By default 1, or the rule's cost.
    pub(super) cost: Option<Units>,
    /// It is for a CORS preflight, which is counted apart under ten times the limit.
    pub(super) preflight: Option<bool>,
    /// For a refund: the at of the decision that charged.
    pub(super) at: Option<Whole<MAX_TIME>>,
    /// For check and reserve: how long to wait for a turn, up to 60s.
    pub(super) wait: Option<Parsed<Length>>,
    /// For reserve and admit: when its slots are freed if it is not settled. 100ms to 24h; by
    /// default 60s.
    pub(super) ttl: Option<Parsed<Length>>,
    /// For pause: its length, up to 24h.
    pub(super) r#for: Option<Parsed<Length>>,
    /// With limit: `any-of` or `shadow`, for a check among several that need not pass by itself.
    pub(super) mode: Option<Parsed<CheckMode>>,
    /// With limit: the key is a credential, so only its hash goes to Redis.
    pub(super) secret: Option<bool>,
    /// For a grant: the credits to add. A negative amount takes them back, down to zero.
    #[schemars(with = "Option<i64>")]
    amount: Option<&'a RawValue>,
    /// For a grant: a text or a number of yours, such as an order's. It has one effect, however
    /// often it is sent.
    #[schemars(extend("type" = ["string", "integer", "null"]), with = "Option<String>")]
    id: Option<&'a RawValue>,
    /// For a grant under a rule with several calendar quotas: the name of one.
    pub name: Option<String>,
    /// Charged all or none.
    #[schemars(length(min = 1, max = MAX_ITEMS))]
    pub(super) checks: Option<Vec<Object<RequestBody<'a>>>>,
}

pub(super) fn fields_of_grant() -> Error {
    Error::wrong_field("amount, id and name are only for /v1/grant; a limit's name goes inside it")
}

/// A number of any length means its digits.
fn text_or_digits(json: &str) -> Option<String> {
    let is_number = json.bytes().all(|byte| byte.is_ascii_digit());
    serde_json::from_str(json)
        .ok()
        .or(is_number.then(|| json.into()))
}

impl RequestBody<'_> {
    /// Whether the body has its checks in a list. Its answer should then list each result too.
    pub fn is_list(&self) -> bool {
        self.checks.is_some()
    }

    pub(super) fn has_fields_of_grant(&self) -> bool {
        self.amount.is_some() || self.id.is_some() || self.name.is_some()
    }

    /// The grant that the body asks for.
    pub fn grant(&self) -> Result<Grant, Error> {
        if self.is_list() || self.cost.is_some() || self.preflight == Some(true) {
            return Err(Error::wrong_field(
                "a grant is for one key and has an amount, so it takes no checks, cost or preflight",
            ));
        }
        let amount = self.amount.and_then(|it| it.get().parse::<f64>().ok());
        let amount = amount.filter(|it| it.fract() == 0.0).ok_or_else(|| {
            Error::invalid("amount must be a whole number of credits, such as 500")
        })?;
        let id = self.id.and_then(|it| text_or_digits(it.get()));
        let id = id.ok_or_else(|| {
            Error::invalid("id must be a string or a whole number, such as an order number")
        })?;
        Ok(Grant::new(amount as i64, &id)?)
    }

    /// The action with this body's times. A time that the action does not take is an error.
    pub fn action(&self, verb: Verb) -> Result<Action, Error> {
        let [wait, ttl, length] =
            [self.wait, self.ttl, self.r#for].map(|time| time.map(|Parsed(Length(time))| time));
        if wait.is_some() && !matches!(verb, Verb::Check | Verb::Reserve) {
            return Err(Error::wrong_field(
                "wait is only for /v1/check and /v1/reserve",
            ));
        }
        if ttl.is_some() && !matches!(verb, Verb::Reserve | Verb::Admit) {
            return Err(Error::wrong_field(
                "ttl is only for /v1/reserve, /v1/admit and /v1/renew",
            ));
        }
        if length.is_some() && verb != Verb::Pause {
            return Err(Error::wrong_field("for is only for /v1/pause"));
        }
        if self.has_fields_of_grant() && verb != Verb::Grant {
            return Err(fields_of_grant());
        }
        let ttl = ttl.unwrap_or(DEFAULT_TTL);
        Ok(match verb {
            Verb::Check => Action::Check { wait },
            Verb::Peek | Verb::Usage | Verb::Grant => Action::Peek,
            Verb::Record => Action::Record,
            Verb::Refund => Action::Refund,
            Verb::Reset => Action::Reset,
            Verb::Reserve => Action::Reserve { ttl, wait },
            Verb::Admit => Action::Admit { ttl },
            Verb::Pause => {
                let missing =
                    || Error::invalid("for is missing; write the pause's length, such as \"30s\"");
                Action::Pause(length.ok_or_else(missing)?)
            }
        })
    }
}
