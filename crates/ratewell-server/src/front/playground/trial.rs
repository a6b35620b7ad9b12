//! One try in the playground: a real operation, whose whole response comes back inside a 200.
//! Browsers log every 429 as an error, and here a denial is the point.

use http::StatusCode;
use http_body_util::BodyExt;
use ratewell::spec::{Choice, Parsed};
use ratewell_rules::wire::Verb;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::front::response::{Problem, Response, json};

/// A try's limit always has this name, and a try cannot name a rule, so it touches only the
/// playground's own usage.
const LIMIT_NAME: &str = "playground";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trial<'a> {
    operation: Parsed<TrialOperation>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    limit: Map<String, Value>,
    cost: Option<&'a RawValue>,
}

#[derive(Clone, Copy)]
struct TrialOperation(Verb);

impl Choice for TrialOperation {
    const FIELD: &str = "operation";
    const WORDS: &[(&str, Self)] = &[
        ("check", Self(Verb::Check)),
        ("peek", Self(Verb::Peek)),
        ("reset", Self(Verb::Reset)),
        ("reserve", Self(Verb::Reserve)),
    ];
}

/// The operation, and the body that its own route would take.
pub(crate) fn unwrap(body: &str) -> Result<(Verb, String), Problem> {
    let Trial {
        operation: Parsed(TrialOperation(operation)),
        key,
        limit,
        cost,
    } = ratewell_rules::json::object(body)?;
    let mut limit = Value::Object(limit);
    limit["name"] = LIMIT_NAME.into();
    let [key, cost] = [key, cost].map(|field| field.map_or("null", RawValue::get));
    Ok((
        operation,
        format!(r#"{{"key":{key},"limit":{limit},"cost":{cost}}}"#),
    ))
}

pub(crate) async fn wrap(response: Response) -> Response {
    let (head, body) = response.into_parts();
    let Ok(body) = body.collect().await;
    let headers: Vec<_> = head
        .headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()))
        .collect();
    let body: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
    json(
        StatusCode::OK,
        &json!({"status": head.status.as_u16(), "headers": headers, "body": body}),
    )
}
