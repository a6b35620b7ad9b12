//! gRPC on the gateway listener: Envoy's rate limit service, with health and reflection.

mod explicit_costs;
mod messages;
mod metadata;
mod service;

use std::convert::Infallible;

use anyhow::Result;
use futures_util::future::BoxFuture;
use http_body_util::Full;
use tonic::body::Body;
use tonic::server::{Grpc as Codec, NamedService, UnaryService};
use tonic::{Status, codegen::Service};
use tonic_health::ServingStatus;
use tonic_prost::ProstCodec;

use self::messages::{RateLimitRequest, RateLimitResponse};
use super::listener::{BodyError, HttpRequest};
use crate::denial_log::Trace;
use crate::state::ServerState;

const SERVICE: &str = "envoy.service.ratelimit.v3.RateLimitService";
const METHOD: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

/// Room for 64 descriptors that each quote the 60 KiB of headers that Envoy accepts by default.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// The size of the flag and the length that precede a gRPC message.
const FRAMING_BYTES: usize = 5;

/// The limit for health and reflection requests, which hold only a name.
const MAX_SMALL_MESSAGE_BYTES: usize = 4 << 10;

type Response = http::Response<Body>;
type Handler =
    Box<dyn Fn(HttpRequest) -> BoxFuture<'static, Result<Response, Infallible>> + Send + Sync>;

pub(super) struct Grpc {
    state: &'static ServerState,
    others: [(&'static str, Handler); 3],
}

fn by_name<S>(service: S) -> (&'static str, Handler)
where
    S: Service<HttpRequest, Response = Response, Error = Infallible, Future: Send>
        + NamedService
        + Clone
        + Send
        + Sync
        + 'static,
{
    (
        S::NAME,
        Box::new(move |request| Box::pin(service.clone().call(request))),
    )
}

impl Grpc {
    pub(super) async fn new(state: &'static ServerState) -> Result<Self> {
        // The service is always serving, since a failure policy always answers. "ratelimit" is the
        // service name that envoyproxy/ratelimit reports.
        let (reporter, health) = tonic_health::server::health_reporter();
        for name in [SERVICE, "ratelimit"] {
            reporter
                .set_service_status(name, ServingStatus::Serving)
                .await;
        }
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(include_bytes!(concat!(
                    env!("OUT_DIR"),
                    "/rls.bin"
                )))
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        Ok(Self {
            state,
            others: [
                by_name(health.max_decoding_message_size(MAX_SMALL_MESSAGE_BYTES)),
                by_name(
                    reflection()
                        .build_v1()?
                        .max_decoding_message_size(MAX_SMALL_MESSAGE_BYTES),
                ),
                by_name(
                    reflection()
                        .build_v1alpha()?
                        .max_decoding_message_size(MAX_SMALL_MESSAGE_BYTES),
                ),
            ],
        })
    }

    pub(super) async fn answer(&self, request: HttpRequest) -> Response {
        if request.uri().path() == METHOD {
            return self
                .should_rate_limit(request)
                .await
                .unwrap_or_else(Status::into_http);
        }
        let service = request.uri().path().split('/').nth(1);
        match self.others.iter().find(|(name, _)| service == Some(name)) {
            Some((_, handler)) => handler(request)
                .await
                .unwrap_or_else(|never| match never {}),
            None => Status::unimplemented(format!(
                "this listener serves {METHOD}, health and reflection"
            ))
            .into_http(),
        }
    }

    /// Reads the whole message first, because tonic would allocate whatever length the message
    /// claims to have.
    async fn should_rate_limit(&self, request: HttpRequest) -> Result<Response, Status> {
        let trace = self.state.trace_of(request.headers());
        let body = request.into_body();
        let message = body
            .read_all(FRAMING_BYTES + MAX_MESSAGE_BYTES)
            .await
            .map_err(|error| match error {
                BodyError::TooLarge => {
                    Status::out_of_range("the message is too large; the most is 4 MiB")
                }
                BodyError::TooSlow => Status::deadline_exceeded(error.to_string()),
                BodyError::Broken(_) => Status::cancelled(error.to_string()),
            })?;
        let mut codec =
            Codec::new(ProstCodec::default()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(codec
            .unary(
                ShouldRateLimit(self.state, trace),
                http::Request::new(Full::new(message)),
            )
            .await)
    }
}

struct ShouldRateLimit(&'static ServerState, Trace);

impl UnaryService<RateLimitRequest> for ShouldRateLimit {
    type Response = RateLimitResponse;
    type Future = BoxFuture<'static, Result<tonic::Response<RateLimitResponse>, Status>>;

    fn call(&mut self, request: tonic::Request<RateLimitRequest>) -> Self::Future {
        let (state, trace) = (self.0, std::mem::take(&mut self.1));
        Box::pin(async move {
            service::should_rate_limit(state, request.get_ref(), &trace)
                .await
                .map(tonic::Response::new)
        })
    }
}
