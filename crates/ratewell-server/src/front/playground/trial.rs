//! One try in the playground: a real operation, whose whole response comes back inside a 200. Browsers log every
//! 429 as an error, and here a denial is the point.

use http::StatusCode;
use http_body_util::BodyExt;
use ratewell::Operation;
use serde_json::{Value, json};

use crate::front::response::{Problem, Response, json};
use crate::json::{fields, string};
use crate::text::unknown;

/// The limit always has this name and can name no rule, so a try touches only the playground's own usage.
const LIMIT_NAME: &str = "playground";

/// The operation, and the body that its own route would take.
pub(crate) fn unwrap(body: &str) -> Result<(Operation, String), Problem> {
    let [operation, key, limit, cost] = fields(body, &["operation", "key", "limit", "cost"])?;
    let operation = match &*string("operation", operation.ok_or("operation is missing")?)? {
        "check" => Operation::Check,
        "peek" => Operation::Peek,
        "reset" => Operation::Reset,
        other => return Err(unknown("operation", other, &["check", "peek", "reset"]).into()),
    };
    let limit = limit.and_then(|limit| serde_json::from_str::<Value>(limit.get()).ok()).filter(Value::is_object);
    let mut limit = limit.ok_or("limit must be an object")?;
    limit["name"] = LIMIT_NAME.into();
    let [key, cost] = [key, cost].map(|field| field.map_or("null", |it| it.get()));
    Ok((operation, format!(r#"{{"key":{key},"limit":{limit},"cost":{cost}}}"#)))
}

pub(crate) async fn wrap(response: Response) -> Response {
    let (head, body) = response.into_parts();
    let Ok(body) = body.collect().await;
    let headers: Vec<_> =
        head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default())).collect();
    let body: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
    json(StatusCode::OK, &json!({"status": head.status.as_u16(), "headers": headers, "body": body}))
}
