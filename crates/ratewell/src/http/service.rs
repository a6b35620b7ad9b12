//! What the tower layer does with each request.

use std::borrow::Cow;
use std::pin::Pin;
use std::sync::{Arc, Once};
use std::task::{Context, Poll};

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use smallvec::SmallVec;
use tower_service::Service;

use super::layer::{KeySource, RateLimitLayer};
use super::{Quota, ResponseBody, is_preflight, quota_exceeded_body};
use crate::decision::NEVER;
use crate::item::MAX_KEY_BYTES;
use crate::limit::digest;
use crate::rate::MAX_COUNT;
use crate::{Decision, Decisions, Limit};

const MAX_HEADER_VALUES: usize = 4;
const MAX_LIMITS: usize = 16;

const NO_PEER: &str = "The rate limiter cannot tell clients apart, because the request carries no peer address. \
    With axum, serve app.into_make_service_with_connect_info::<SocketAddr>(). With hyper, put the SocketAddr in the \
    request's extensions. With tonic, use RateLimitLayer::peer_with.";

/// A service behind a [`RateLimitLayer`].
#[derive(Debug, Clone)]
pub struct RateLimit<S> {
    pub(super) inner: S,
    pub(super) options: Arc<RateLimitLayer>,
}

impl<S, In, Out> Service<Request<In>> for RateLimit<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    In: Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The service that was polled ready must be the one that is called.
        let fresh = self.inner.clone();
        let (mut inner, options) = (std::mem::replace(&mut self.inner, fresh), self.options.clone());
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let limits = options.limits_for(&head);
            if limits.is_empty() {
                return Ok(inner.call(Request::from_parts(head, body)).await?.map(ResponseBody::inner));
            }
            let verdict = match options.decide(&head, &limits).await {
                Ok(verdict) => verdict,
                Err(mistake) => return Ok(misconfigured(&head, &mistake).map(ResponseBody::own)),
            };
            let mut response = if verdict.summary.allowed {
                head.extensions.insert(verdict.summary);
                inner.call(Request::from_parts(head, body)).await?.map(ResponseBody::inner)
            } else {
                options.denial_for(&head, &verdict).map(ResponseBody::own)
            };
            // Of nested layers, the client hears from the one that is closest to denying.
            let nested = response.extensions().get::<Decision>();
            if nested.is_none_or(|nested| nested.allowed && verdict.summary.remaining < nested.remaining) {
                options.headers.write(response.headers_mut(), verdict.summary, verdict.quotas());
                response.extensions_mut().insert(verdict.summary);
            }
            Ok(response)
        })
    }
}

struct Verdict<'a> {
    summary: Decision,
    /// Each limit with its name, and its result on the key that has the least room.
    limits: SmallVec<[(Cow<'a, str>, &'a Limit, Decision); 2]>,
}

impl<'a> Verdict<'a> {
    fn new(limits: &'a [Limit], summary: Decision, result: impl Fn(usize) -> Decision) -> Self {
        let name = |limit: &'a Limit| match limit.name() {
            None if limits.len() > 1 => limit.rate().to_string().into(),
            name => name.unwrap_or("default").into(),
        };
        Self {
            summary,
            limits: limits.iter().enumerate().map(|(at, limit)| (name(limit), limit, result(at))).collect(),
        }
    }

    fn of(limits: &'a [Limit], decisions: &Decisions) -> Self {
        let tightest = |at: usize| {
            let on_each_key = decisions.results.iter().skip(at).step_by(limits.len());
            *on_each_key
                .min_by_key(|it| (std::cmp::Reverse(it.retry_after), it.remaining))
                .unwrap_or(&decisions.summary)
        };
        Self::new(limits, decisions.summary, tightest)
    }

    fn quotas(&self) -> impl Iterator<Item = Quota<'_>> {
        self.limits.iter().map(|(name, limit, result)| Quota::new(name, limit, *result))
    }
}

impl RateLimitLayer {
    fn limits_for(&self, request: &Parts) -> Cow<'_, [Limit]> {
        let mut limits = Cow::from(&self.limits);
        if let Some(choose) = &self.chosen_limits {
            limits.to_mut().extend(choose(request));
        }
        if is_preflight(request.method.as_str(), &request.headers) {
            limits = limits.iter().map(Limit::for_preflights).collect();
        }
        limits
    }

    /// Each key starts with its kind, so that no header's value can land in an address's count.
    fn keys_for(&self, request: &Parts) -> Result<SmallVec<[Vec<u8>; 1]>, &'static str> {
        let mut keys = SmallVec::<[Vec<u8>; 1]>::new();
        let mut add = |value: &[u8]| {
            let key = match value.len() < MAX_KEY_BYTES - 2 {
                true => [b"s:", value].concat(),
                false => [&b"h:"[..], &digest(value).to_be_bytes()].concat(),
            };
            if !value.is_empty() && keys.len() <= MAX_HEADER_VALUES && !keys.contains(&key) {
                keys.push(key);
            }
        };
        match &self.key {
            KeySource::Address => {}
            KeySource::Header(name) => {
                request.headers.get_all(name).iter().for_each(|it| add(it.as_bytes().trim_ascii()))
            }
            KeySource::Chosen(choose) => add(&choose(request).unwrap_or_default()),
        }
        if keys.is_empty() {
            let client = self.addresses.client((self.peer)(request).ok_or(NO_PEER)?, &request.headers);
            keys.push(format!("ip:{}", self.addresses.key(client)).into());
        }
        Ok(keys)
    }

    /// An error is the programmer's mistake: nothing that a client sends can cause one.
    async fn decide<'a>(&self, request: &Parts, limits: &'a [Limit]) -> Result<Verdict<'a>, String> {
        if limits.len() > MAX_LIMITS {
            return Err(format!(
                "A request may have at most {MAX_LIMITS} rate limits, and this one has {}.",
                limits.len()
            ));
        }
        let keys = self.keys_for(request)?;
        let cost = if is_preflight(request.method.as_str(), &request.headers) { 1 } else { (self.cost)(request) };
        if keys.len() > MAX_HEADER_VALUES || cost > MAX_COUNT {
            let unused = |at: usize| Decision::unused(limits[at].capacity(), self.store.memory.0.clock.now());
            let never = |at| Decision { allowed: false, remaining: 0, retry_after: NEVER, ..unused(at) };
            return Ok(Verdict::new(limits, never(0), never));
        }
        let items = keys.iter().flat_map(|key| limits.iter().map(move |limit| (limit.on(key).cost(cost), key)));
        let decided =
            self.store.check_all(items.map(|(item, key)| if key.starts_with(b"ip:") { item } else { item.secret() }));
        Ok(Verdict::of(limits, &decided.await.map_err(|error| error.to_string())?))
    }

    fn denial_for(&self, request: &Parts, verdict: &Verdict) -> Response<Vec<u8>> {
        const RESOURCE_EXHAUSTED: &str = "8";
        match &self.denial {
            Some(respond) => respond(request, verdict.summary),
            None if is_grpc(request) => grpc_error(RESOURCE_EXHAUSTED, "Quota exceeded"),
            None => {
                answer(StatusCode::TOO_MANY_REQUESTS, "application/problem+json", quota_exceeded_body(verdict.quotas()))
            }
        }
    }
}

fn misconfigured(request: &Parts, mistake: &str) -> Response<Vec<u8>> {
    const INTERNAL: &str = "13";
    static LOGGED: Once = Once::new();
    LOGGED.call_once(|| tracing::error!("{mistake}"));
    match is_grpc(request) {
        true => grpc_error(INTERNAL, mistake),
        false => answer(StatusCode::INTERNAL_SERVER_ERROR, "text/plain; charset=utf-8", format!("{mistake}\n")),
    }
}

fn is_grpc(request: &Parts) -> bool {
    request.headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

fn grpc_error(code: &'static str, message: &str) -> Response<Vec<u8>> {
    let mut response = answer(StatusCode::OK, "application/grpc", String::new());
    response.headers_mut().insert("grpc-status", HeaderValue::from_static(code));
    if let Ok(message) = HeaderValue::from_str(message) {
        response.headers_mut().insert("grpc-message", message);
    }
    response
}

fn answer(status: StatusCode, content_type: &'static str, body: String) -> Response<Vec<u8>> {
    let mut response = Response::new(body.into_bytes());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
