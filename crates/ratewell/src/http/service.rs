//! The tower service behind every layer. Its gate decides on each request, and this turns that into
//! a response.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Once};
use std::task::{Context, Poll};

use axum::extract::connect_info::{ConnectInfo, MockConnectInfo};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use tower_service::Service;

use super::answer::{Answer, Verdict};
use super::body::ResponseBody;
use super::slots::Slots;
use crate::decision::Decision;

/// The answer to a request, or `None` if no limit applies. An error is the programmer's mistake,
/// and gets a 500.
pub type Admission<'a> = Pin<Box<dyn Future<Output = Result<Option<Answer>, String>> + Send + 'a>>;

/// What a [`RateLimit`] service asks about each request. Limits in code have one gate, and a rules
/// file is another.
pub trait Gate: Send + Sync + 'static {
    /// Charges the request if it is allowed. `peer` is the other end of its connection, if that is
    /// known.
    fn admit<'a>(&'a self, request: &'a Parts, peer: Option<IpAddr>) -> Admission<'a>;
}

type FindPeer = Arc<dyn Fn(&Parts) -> Option<IpAddr> + Send + Sync>;
type Deny = Arc<dyn Fn(&Parts, Decision) -> Response<Vec<u8>> + Send + Sync>;

/// The options that every layer has.
#[derive(Clone, Default)]
pub struct LayerHooks {
    peer: Option<FindPeer>,
    denial: Option<Deny>,
}

impl LayerHooks {
    /// Replaces the search for the peer's address.
    pub fn set_peer(&mut self, peer: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static) {
        self.peer = Some(Arc::new(peer));
    }

    /// Replaces the answer to a denied request.
    pub fn set_denial<B: Into<Vec<u8>>>(
        &mut self,
        respond: impl Fn(&Parts, Decision) -> Response<B> + Send + Sync + 'static,
    ) {
        self.denial = Some(Arc::new(move |request, decision| {
            respond(request, decision).map(B::into)
        }));
    }

    fn peer(&self, request: &Parts) -> Option<IpAddr> {
        match &self.peer {
            Some(find) => find(request),
            None => peer_in_extensions(request),
        }
    }

    /// Wraps a service, so that `gate` decides on each of its requests.
    pub fn wrap<S>(&self, inner: S, gate: impl Gate) -> RateLimit<S> {
        RateLimit {
            inner,
            guard: Arc::new(Guard {
                gate: Box::new(gate),
                hooks: self.clone(),
            }),
        }
    }

    fn denial(&self, request: &Parts, verdict: &Verdict) -> Response<Vec<u8>> {
        const RESOURCE_EXHAUSTED: &str = "8";
        match &self.denial {
            Some(custom) => custom(request, verdict.summary()),
            None if is_grpc(request) => grpc_error(RESOURCE_EXHAUSTED, "Quota exceeded"),
            None => respond(
                StatusCode::TOO_MANY_REQUESTS,
                "application/problem+json",
                verdict.denial_body(),
            ),
        }
    }
}

fn peer_in_extensions(request: &Parts) -> Option<IpAddr> {
    let extensions = &request.extensions;
    let from_axum = extensions
        .get::<ConnectInfo<SocketAddr>>()
        .map(|info| &info.0);
    let mocked = || {
        extensions
            .get::<MockConnectInfo<SocketAddr>>()
            .map(|info| &info.0)
    };
    from_axum
        .or_else(|| extensions.get::<SocketAddr>())
        .or_else(mocked)
        .map(SocketAddr::ip)
}

struct Guard {
    gate: Box<dyn Gate>,
    hooks: LayerHooks,
}

/// A service behind a [`RateLimitLayer`](super::RateLimitLayer), or behind the layer of a rules
/// file.
#[derive(Clone)]
pub struct RateLimit<S> {
    inner: S,
    guard: Arc<Guard>,
}

impl<S: fmt::Debug> fmt::Debug for RateLimit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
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
        let mut inner = std::mem::replace(&mut self.inner, fresh);
        let guard = self.guard.clone();
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let (verdict, slots) = match guard.gate.admit(&head, guard.hooks.peer(&head)).await {
                Ok(Some(Answer {
                    verdict,
                    reservation,
                })) => (Some(verdict), reservation.map(Slots::new)),
                Ok(None) => (None, None),
                Err(mistake) => {
                    return Ok(misconfigured(&head, &mistake).map(ResponseBody::own));
                }
            };
            if let Some(slots) = &slots {
                head.extensions.insert(slots.clone());
            }
            let Some(verdict) = verdict.filter(Verdict::is_enforced) else {
                let response = inner.call(Request::from_parts(head, body)).await?;
                return Ok(holding(response, slots));
            };
            let summary = verdict.summary();
            let mut response = if summary.allowed {
                head.extensions.insert(summary);
                holding(inner.call(Request::from_parts(head, body)).await?, slots)
            } else {
                guard.hooks.denial(&head, &verdict).map(ResponseBody::own)
            };
            // Of nested layers, the client hears from the one that is closest to denying.
            let nested = response.extensions().get::<Decision>();
            if nested.is_none_or(|nested| nested.allowed && summary.remaining < nested.remaining) {
                verdict.write_headers(response.headers_mut());
                response.extensions_mut().insert(summary);
            }
            Ok(response)
        })
    }
}

fn holding<B>(response: Response<B>, slots: Option<Slots>) -> Response<ResponseBody<B>> {
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        slots.iter().for_each(Slots::warn_unless_taken);
    }
    response.map(|body| ResponseBody::inner(body, slots))
}

fn misconfigured(request: &Parts, mistake: &str) -> Response<Vec<u8>> {
    const INTERNAL: &str = "13";
    static LOGGED: Once = Once::new();
    LOGGED.call_once(|| tracing::error!("{mistake}"));
    if is_grpc(request) {
        return grpc_error(INTERNAL, mistake);
    }
    respond(
        StatusCode::INTERNAL_SERVER_ERROR,
        "text/plain; charset=utf-8",
        format!("{mistake}\n"),
    )
}

fn is_grpc(request: &Parts) -> bool {
    request
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

fn grpc_error(code: &'static str, message: &str) -> Response<Vec<u8>> {
    let mut response = respond(StatusCode::OK, "application/grpc", String::new());
    response
        .headers_mut()
        .insert("grpc-status", HeaderValue::from_static(code));
    if let Ok(message) = HeaderValue::from_str(message) {
        response.headers_mut().insert("grpc-message", message);
    }
    response
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<Vec<u8>> {
    let mut response = Response::new(body.into_bytes());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
