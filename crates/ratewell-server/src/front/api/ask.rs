//! The body of the five operations.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::StatusCode;
use ratewell::Operation;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use smallvec::SmallVec;

use super::inline::InlineLimit;
use crate::engine::{Check, Checks, Key, MAX_CHECKS, Mode, Origin};
use crate::front::response::Problem;
use crate::json;
use crate::limit_spec::MAX_UNITS;
use crate::rules::{Given, Rule, RuleSet};
use crate::text::quoted;

const FIELDS: [&str; 6] = ["key", "limit", "rule", "cost", "at", "checks"];
const MAX_KEY_BYTES: usize = 4_096;

/// The largest whole number that every JSON parser holds exactly.
const MAX_TIME: u64 = (1 << 53) - 1;

enum Under<'a> {
    Limit(Arc<InlineLimit>),
    Rule(&'a Rule),
}

struct Ask<'a> {
    key: Key,
    under: Under<'a>,
    cost: Option<u64>,
    charged_at: Option<SystemTime>,
}

pub(super) struct Asks<'a> {
    asks: SmallVec<[Ask<'a>; 1]>,
    /// Whether the caller sent a list, and so expects one back.
    pub(super) listed: bool,
}

impl<'a> Asks<'a> {
    pub(super) fn parse(operation: Operation, body: &str, rules: &'a RuleSet) -> Result<Self, Problem> {
        let fields = json::fields(body, &FIELDS)?;
        let checks = match fields {
            [.., None] => return Ok(Self { asks: [Ask::parse(operation, fields, rules)?].into(), listed: false }),
            [None, None, None, None, _, Some(checks)] => json::list("checks", checks)?,
            _ => return Err("with checks, put key, limit, rule and cost inside each check".into()),
        };
        if !(1..=MAX_CHECKS).contains(&checks.len()) {
            return Err(format!("checks must have 1 to {MAX_CHECKS} entries, not {}", checks.len()).into());
        }
        let parse = |check: &RawValue| match json::fields(check.get(), &FIELDS)? {
            [key, limit, rule, cost, at, None] => {
                Ask::parse(operation, [key, limit, rule, cost, at.or(fields[4]), None], rules)
            }
            _ => Err("checks cannot be nested".into()),
        };
        let asks = checks
            .into_iter()
            .enumerate()
            .map(|(at, check)| parse(check).map_err(|it| it.within(format_args!("checks[{at}]"))));
        Ok(Self { asks: asks.collect::<Result<_, _>>()?, listed: true })
    }

    pub(super) fn checks<'c>(&'c self, inline: &'c Origin) -> Checks<'c> {
        let mut checks = Checks::new();
        for Ask { key, under, cost, charged_at } in &self.asks {
            let charged_at = *charged_at;
            match under {
                Under::Rule(rule) => {
                    checks.extend(rule.checks(key, false).map(|it| Check {
                        cost: cost.unwrap_or(it.cost),
                        charged_at,
                        ..it
                    }));
                }
                Under::Limit(own) => checks.push(Check {
                    origin: inline,
                    limit: &own.limit,
                    label: own.limit.name().unwrap_or(if self.asks.len() == 1 { "default" } else { &own.rate }),
                    key: key.clone(),
                    cost: cost.unwrap_or(1),
                    mode: Mode::Enforce,
                    charged_at,
                }),
            }
        }
        checks
    }
}

impl<'a> Ask<'a> {
    fn parse(operation: Operation, fields: [Option<&RawValue>; 6], rules: &'a RuleSet) -> Result<Self, Problem> {
        let [key, limit, rule, cost, at, _] = fields;
        if at.is_some() && operation != Operation::Refund {
            return Err("at is only for /v1/refund".into());
        }
        let at = at.map(|at| json::whole_number("at", at, MAX_TIME)).transpose()?;
        let mut cost = cost.map(|cost| json::whole_number("cost", cost, MAX_UNITS)).transpose()?;
        let (key, under) = match (limit, rule) {
            (Some(limit), None) => {
                let key = Key::verbatim(key_text(key.ok_or("key is missing")?)?.as_bytes());
                (key, Under::Limit(InlineLimit::parse(limit)?))
            }
            (None, Some(name)) => {
                let name = json::string("rule", name)?;
                let hint = if rules.rules.is_empty() { "none is loaded, see --rules" } else { "/v1/rules lists them" };
                let unknown =
                    || Problem::new(StatusCode::NOT_FOUND, format!("no rule is named {}; {hint}", quoted(&name)));
                let rule = rules.named(&name).ok_or_else(unknown)?;
                let given = key.map(key_parts).transpose()?.unwrap_or_default();
                if rules.exempts(rule, &given) {
                    cost = Some(0);
                }
                (rule.keying.key_of(&given)?, Under::Rule(rule))
            }
            (None, None) => return Err("limit is missing; write one such as \"10/min\", or name a rule".into()),
            (Some(_), Some(_)) => return Err("give limit or rule, not both".into()),
        };
        Ok(Self { key, under, cost, charged_at: at.map(|micros| UNIX_EPOCH + Duration::from_micros(micros)) })
    }
}

/// A number means its digits. The key may be a secret, so the message does not repeat it.
fn key_text(key: &RawValue) -> Result<Cow<'_, str>, Problem> {
    let text = match key.get().bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        true => key.get().into(),
        false => json::string("key", key).map_err(|_| "key must be a string or a whole number")?,
    };
    match text.len() {
        1..=MAX_KEY_BYTES => Ok(text),
        bytes => Err(format!("key must be 1 to {MAX_KEY_BYTES} bytes, not {bytes}").into()),
    }
}

fn key_parts(key: &RawValue) -> Result<SmallVec<[Given<'_>; 1]>, Problem> {
    fn part(value: &RawValue) -> Result<Given<'_>, Problem> {
        if !value.get().starts_with('{') {
            return Ok(Given::Value(key_text(value)?));
        }
        let [address] = json::fields(value.get(), &["ip"]).map_err(|why| Problem::from(why).within("key"))?;
        Ok(Given::Address(key_text(address.ok_or("key: ip is missing")?)?))
    }
    match key.get().starts_with('[') {
        true => json::list("key", key)?.into_iter().map(part).collect(),
        false => Ok([part(key)?].into()),
    }
}

/// The JSON Schemas of the body and of one check in it, which refer to each other and to `Limit` under `base`.
pub(super) fn schemas(base: &str) -> [(&'static str, Value); 2] {
    let to = |name: &str| json!({"$ref": format!("{base}{name}")});
    let descriptions: [Value; FIELDS.len()] = [
        json!({
            "description": "Whose usage it is. For a rule keyed by several parts, a list of their values. \
                {\"ip\": ADDRESS} is the address that stands in for a missing value. A global rule needs none.",
            "type": ["string", "integer", "array", "object"], "minLength": 1, "maxLength": MAX_KEY_BYTES,
        }),
        to("Limit"),
        json!({"description": "The name of a loaded rule, in place of limit.", "type": "string"}),
        json!({"description": "By default 1, or the rule's cost.", "type": "integer", "minimum": 0, "maximum": MAX_UNITS}),
        json!({"description": "For a refund: the at of the decision that charged.", "type": "integer", "minimum": 0}),
        json!({"description": "Charged all or none.", "type": "array", "minItems": 1, "maxItems": MAX_CHECKS, "items": to("Check")}),
    ];
    let object = |fields: std::ops::Range<usize>| {
        let properties: Map<_, _> = fields.map(|at| (FIELDS[at].to_owned(), descriptions[at].clone())).collect();
        json!({"type": "object", "additionalProperties": false, "properties": properties})
    };
    [("Request", object(0..FIELDS.len())), ("Check", object(0..FIELDS.len() - 1))]
}
