//! The listener on `--gateway-listen`. Gateways let a request through when we fail, so whatever one
//! forwards gets a decision, and nothing that a client can send gets an error.

use std::net::SocketAddr;
use std::sync::Once;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use hyper_util::rt::TokioExecutor;
use hyper_util::server::conn::auto;
use ratewell::Action;
use ratewell_rules::engine::Request;

use super::envoy::Grpc;
use super::listener::{Front, HttpRequest};
use super::response::{PROBLEM_JSON, Problem, Response, empty, respond};
use crate::state::ServerState;
use ratewell_rules::request::{Client, RequestView};
use ratewell_rules::rule_set::RuleSet;

/// More headers than fit in the 32 KiB that nginx and the configs in deploy/ allow.
const MAX_HEADERS: usize = 16_384;

/// Go's servers accept 1 MiB of headers by default, and `X-Forwarded-Uri` repeats the path.
const MAX_HEAD_BYTES: usize = 4 << 20;

/// Envoy sends all of a worker's calls over one connection.
const MAX_STREAMS: u32 = 1_024;

const METHOD: HeaderName = HeaderName::from_static("x-forwarded-method");
const HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const URI: HeaderName = HeaderName::from_static("x-forwarded-uri");
const DECISION: HeaderName = HeaderName::from_static("x-ratewell-decision");

pub(crate) struct Gateway {
    state: &'static ServerState,
    grpc: Grpc,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Usual,
    /// `auth_request` turns a 429 into a 500, and drops its connection after a body.
    Nginx,
}

impl Front for Gateway {
    type Stream = super::control_bytes::WithoutControlBytes;
    type Body = tonic::body::Body;

    fn configure(protocols: &mut auto::Builder<TokioExecutor>) {
        protocols
            .http1()
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_HEAD_BYTES)
            .ignore_invalid_headers(true);
        protocols
            .http2()
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .max_concurrent_streams(MAX_STREAMS);
    }

    async fn answer(&self, request: HttpRequest, peer: SocketAddr) -> http::Response<Self::Body> {
        let answer = match request.uri().path() {
            "/v1/forward-auth" => self.forward_auth(&request, peer, Dialect::Usual).await,
            "/v1/forward-auth/nginx" => self.forward_auth(&request, peer, Dialect::Nginx).await,
            _ if is_grpc(&request) => return Box::pin(self.grpc.answer(request)).await,
            _ => Err(Problem::new(
                StatusCode::NOT_FOUND,
                "this listener serves /v1/forward-auth, /v1/forward-auth/nginx and gRPC",
            )),
        };
        answer
            .unwrap_or_else(Problem::into_response)
            .map(tonic::body::Body::new)
    }
}

fn is_grpc(request: &HttpRequest) -> bool {
    request
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

impl Gateway {
    pub(crate) async fn new(state: &'static ServerState) -> anyhow::Result<Self> {
        Ok(Self {
            state,
            grpc: Grpc::new(state).await?,
        })
    }

    async fn forward_auth(
        &self,
        request: &HttpRequest,
        peer: SocketAddr,
        dialect: Dialect,
    ) -> Result<Response, Problem> {
        let rules = self.state.engine.rules();
        if rules.has_concurrent_limits {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!(
                    "forward-auth skips concurrent limits, since a gateway never says when a \
                     request ends"
                )
            });
        }
        let checks = rules.rate_checks(
            &forwarded_request(request.headers(), peer, &rules),
            self.state.engine.overrides(),
        );
        let mut response = empty(StatusCode::NO_CONTENT);
        let mut is_allowed = true;
        if !checks.is_empty() {
            let trace = self.state.trace_of(request.headers());
            let verdict = self
                .state
                .run(
                    Request {
                        action: Action::CHECK,
                        checks: &checks,
                    },
                    &trace,
                )
                .await?
                .verdict;
            is_allowed = verdict.is_allowed();
            if !is_allowed {
                response = match dialect {
                    Dialect::Usual => respond(
                        StatusCode::TOO_MANY_REQUESTS,
                        PROBLEM_JSON,
                        verdict.denial_body(),
                    ),
                    Dialect::Nginx => empty(StatusCode::FORBIDDEN),
                };
            }
            verdict.write_headers(response.headers_mut());
        }
        if dialect == Dialect::Nginx {
            let decision = if is_allowed { "allow" } else { "deny" };
            response
                .headers_mut()
                .insert(DECISION, HeaderValue::from_static(decision));
        }
        Ok(response)
    }
}

/// The client's request, as the gateway at `peer` describes it.
fn forwarded_request<'a>(
    headers: &'a HeaderMap,
    peer: SocketAddr,
    rules: &RuleSet,
) -> RequestView<'a> {
    // The last value wins, since a gateway may add its header after one that the client forged.
    let last = |name| {
        headers
            .get_all(name)
            .into_iter()
            .next_back()
            .map(HeaderValue::as_bytes)
    };
    RequestView {
        client: Client::Address(
            rules
                .addresses
                .forwarded(headers)
                .unwrap_or(ratewell::http::unmapped(peer.ip())),
        ),
        method: last(METHOD).unwrap_or(b"GET"),
        host: last(HOST).unwrap_or_default(),
        target: last(URI).unwrap_or_else(|| {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!("a gateway sent no X-Forwarded-Uri, so its requests count as /")
            });
            b"/"
        }),
        headers,
        plan: None,
        calendar: None,
    }
}
