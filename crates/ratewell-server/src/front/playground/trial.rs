//! One try in the playground: real operations, whose whole responses come back inside a 200.
//! Browsers log every 429 as an error, and here a denial is the point.

use futures_util::future::join_all;
use http::StatusCode;
use http_body_util::BodyExt;
use ratewell::spec::{Choice, Parsed, Whole};
use ratewell_rules::wire::Verb;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::front::response::{Problem, Response, json};

/// A try's limit always has this name, and a try cannot name a rule, so it touches only the
/// playground's own usage.
const LIMIT_NAME: &str = "playground";

const MOST_TIMES: u64 = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TrialBody<'a> {
    operation: Parsed<TrialOperation>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    limit: Map<String, Value>,
    cost: Option<&'a RawValue>,
    ttl: Option<&'a RawValue>,
    times: Option<Whole<MOST_TIMES>>,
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

pub(crate) struct Trial {
    pub(crate) verb: Verb,
    /// What the operation's own route would take.
    pub(crate) body: String,
    times: u64,
}

impl Trial {
    pub(crate) fn read(body: &str) -> Result<Self, Problem> {
        let TrialBody {
            operation: Parsed(TrialOperation(verb)),
            key,
            limit,
            cost,
            ttl,
            times,
        } = ratewell_rules::json::object(body)?;
        let mut limit = Value::Object(limit);
        limit["name"] = LIMIT_NAME.into();
        let [key, cost, ttl] = [key, cost, ttl].map(|field| field.map_or("null", RawValue::get));
        Ok(Self {
            verb,
            body: format!(r#"{{"key":{key},"limit":{limit},"cost":{cost},"ttl":{ttl}}}"#),
            times: times.map_or(1, |times| times.0),
        })
    }

    /// A burst is made here, since a browser sends only six requests at a time.
    pub(crate) async fn run<F>(&self, once: impl Fn() -> F) -> Response
    where
        F: Future<Output = Result<Response, Problem>>,
    {
        let mut replies = Vec::new();
        for answer in join_all((0..self.times).map(|_| once())).await {
            replies.push(described(answer.unwrap_or_else(Problem::into_response)).await);
        }
        json(StatusCode::OK, &replies)
    }
}

async fn described(response: Response) -> Value {
    let (head, body) = response.into_parts();
    let Ok(body) = body.collect().await;
    let headers: Vec<_> = head
        .headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()))
        .collect();
    let body: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
    json!({"status": head.status.as_u16(), "headers": headers, "body": body})
}
