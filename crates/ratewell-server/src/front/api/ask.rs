//! The body of the five operations.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use ratewell::{Limit, Operation};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::engine::{Check, Checks};
use crate::front::response::Problem;
use crate::json;
use crate::limit_spec::{LimitSpec, MAX_UNITS};

pub(super) const FIELDS: [&str; 6] = ["key", "limit", "rule", "cost", "at", "checks"];
const MAX_CHECKS: usize = 64;

/// The largest whole number that every JSON parser holds exactly.
const MAX_TIME: u64 = (1 << 53) - 1;

/// Callers send the same few limits over and over, so each thread remembers this many that it has parsed.
const REMEMBERED_LIMITS: usize = 1_024;
const MAX_REMEMBERED_BYTES: usize = 256;

pub(super) struct Ask<'a> {
    key: Cow<'a, str>,
    limit: Arc<InlineLimit>,
    cost: Option<u64>,
    charged_at: Option<SystemTime>,
}

struct InlineLimit {
    limit: Limit,
    rate: String,
}

pub(super) struct Asks<'a> {
    asks: SmallVec<[Ask<'a>; 1]>,
    /// Whether the caller sent a list, and so expects one back.
    pub(super) listed: bool,
}

impl<'a> Asks<'a> {
    pub(super) fn parse(operation: Operation, body: &'a str) -> Result<Self, Problem> {
        let fields = json::fields(body, &FIELDS)?;
        let checks = match fields {
            [.., None] => return Ok(Self { asks: [Ask::parse(operation, fields)?].into(), listed: false }),
            [None, None, None, None, _, Some(checks)] => json::list("checks", checks)?,
            _ => return Err("with checks, put key, limit, rule and cost inside each check".into()),
        };
        if !(1..=MAX_CHECKS).contains(&checks.len()) {
            return Err(format!("checks must have 1 to {MAX_CHECKS} entries, not {}", checks.len()).into());
        }
        let parse = |check: &'a RawValue| match json::fields(check.get(), &FIELDS)? {
            [key, limit, rule, cost, at, None] => Ask::parse(operation, [key, limit, rule, cost, at.or(fields[4]), None]),
            _ => Err("checks cannot be nested".into()),
        };
        let asks = checks.into_iter().enumerate().map(|(at, check)| parse(check).map_err(|it| it.within(format_args!("checks[{at}]"))));
        Ok(Self { asks: asks.collect::<Result<_, _>>()?, listed: true })
    }

    pub(super) fn checks(&self) -> Checks<'_> {
        let checks = self.asks.iter().map(|ask| Check {
            limit: &ask.limit.limit,
            label: ask.limit.limit.name().unwrap_or(if self.asks.len() == 1 { "default" } else { &ask.limit.rate }),
            key: ask.key.as_bytes().into(),
            cost: ask.cost.unwrap_or(1),
            charged_at: ask.charged_at,
        });
        checks.collect()
    }
}

impl<'a> Ask<'a> {
    fn parse(operation: Operation, [key, limit, _rule, cost, at, _]: [Option<&'a RawValue>; 6]) -> Result<Self, Problem> {
        if at.is_some() && operation != Operation::Refund {
            return Err("at is only for /v1/refund".into());
        }
        let at = at.map(|at| json::whole_number("at", at, MAX_TIME)).transpose()?;
        Ok(Self {
            key: key_text(key.ok_or("key is missing")?)?,
            limit: inline_limit(limit.ok_or("limit is missing; write one such as \"10/min\"")?)?,
            cost: cost.map(|cost| json::whole_number("cost", cost, MAX_UNITS)).transpose()?,
            charged_at: at.map(|micros| UNIX_EPOCH + Duration::from_micros(micros)),
        })
    }
}

/// A number means its digits. The key may be a secret, so the message does not repeat it.
fn key_text(key: &RawValue) -> Result<Cow<'_, str>, Problem> {
    const MAX_KEY_BYTES: usize = 4_096;
    let text = match key.get().bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        true => key.get().into(),
        false => json::string("key", key).map_err(|_| "key must be a string or a whole number")?,
    };
    match text.len() {
        1..=MAX_KEY_BYTES => Ok(text),
        bytes => Err(format!("key must be 1 to {MAX_KEY_BYTES} bytes, not {bytes}").into()),
    }
}

fn inline_limit(json: &RawValue) -> Result<Arc<InlineLimit>, Problem> {
    thread_local!(static REMEMBERED: RefCell<HashMap<Box<str>, Arc<InlineLimit>>> = RefCell::default());
    REMEMBERED.with_borrow_mut(|remembered| {
        if let Some(known) = remembered.get(json.get()) {
            return Ok(known.clone());
        }
        let spec = LimitSpec::from_json(json).map_err(|why| Problem::from(why).within("limit"))?;
        let limit = spec.builder().build().map_err(|error| Problem::from(error).within("limit"))?;
        let parsed = Arc::new(InlineLimit { rate: limit.rate().to_string(), limit });
        if remembered.len() == REMEMBERED_LIMITS {
            remembered.clear();
        }
        if json.get().len() <= MAX_REMEMBERED_BYTES {
            remembered.insert(json.get().into(), parsed.clone());
        }
        Ok(parsed)
    })
}
