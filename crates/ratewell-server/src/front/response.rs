//! Building responses, errors among them.

use bytes::Bytes;
use http::header::{ALLOW, CONNECTION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::Full;
use ratewell_rules::ErrorCode;
use ratewell_rules::rule_set::RuleSet;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) type Response = http::Response<Full<Bytes>>;

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROBLEM_JSON: &str = "application/problem+json";

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    *response.headers_mut() = HeaderMap::with_capacity(10);
    response
}

pub(crate) fn respond(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = empty(status).map(|_| Full::new(body.into()));
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn json(status: StatusCode, value: &impl Serialize) -> Response {
    let mut body = Vec::with_capacity(192);
    // Our own types always serialise.
    let _infallible = serde_json::to_writer(&mut body, value);
    body.push(b'\n');
    respond(status, JSON, body)
}

/// An error, as RFC 9457 describes.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// For a program to act on, where the status alone does not tell the kind of fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<ErrorCode>,
    /// The cause, with the field at fault. Its words may change.
    detail: String,
    #[serde(skip)]
    allowed_methods: Option<HeaderValue>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            code: None,
            detail: detail.into(),
            allowed_methods: None,
        }
    }

    fn with_code(code: ErrorCode, cause: impl std::fmt::Display) -> Self {
        let status = match code {
            ErrorCode::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorCode::UnknownRule | ErrorCode::UnknownHandle => StatusCode::NOT_FOUND,
            _ => StatusCode::BAD_REQUEST,
        };
        Self {
            code: Some(code),
            ..Self::new(status, cause.to_string())
        }
    }

    /// Converts an error. For an unknown rule, it adds where to find the rules' names.
    pub(crate) fn under_rules(error: ratewell_rules::Error, rules: &RuleSet) -> Self {
        if error.code() != ErrorCode::UnknownRule {
            return error.into();
        }
        let hint = if rules.rules.is_empty() {
            "none is loaded, see --rules"
        } else {
            "ratewell status and /v1/rules list them"
        };
        Self::with_code(error.code(), format_args!("{error}; {hint}"))
    }

    pub(crate) fn wrong_method(allowed: &str) -> Self {
        let problem = Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("this route takes {allowed}"),
        );
        Self {
            allowed_methods: allowed.try_into().ok(),
            ..problem
        }
    }

    /// Says which part of the request the problem is in.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        Self {
            detail: format!("{place}: {}", self.detail),
            ..self
        }
    }

    pub(crate) fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        let mut response = json(status, &self);
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(PROBLEM_JSON));
        if let Some(methods) = self.allowed_methods {
            headers.insert(ALLOW, methods);
        }
        // A fault with no code can be found before the body is read, and hyper may then drop the
        // connection. The client must know, or it sends its next request there.
        if self.code.is_none() {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<String> for Problem {
    fn from(detail: String) -> Self {
        Self::with_code(ErrorCode::Invalid, detail)
    }
}

impl From<&str> for Problem {
    fn from(detail: &str) -> Self {
        detail.to_owned().into()
    }
}

impl From<ratewell_rules::Error> for Problem {
    fn from(error: ratewell_rules::Error) -> Self {
        Self::with_code(error.code(), error)
    }
}

impl From<ratewell::Error> for Problem {
    fn from(error: ratewell::Error) -> Self {
        ratewell_rules::Error::from(error).into()
    }
}
