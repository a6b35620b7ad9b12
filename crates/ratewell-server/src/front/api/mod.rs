//! The HTTP API on `--listen`.

mod access;
mod answer;
mod ask;
mod body;

use std::net::SocketAddr;

use bytes::Bytes;
use http::{Method, StatusCode};
use http_body_util::Full;
use hyper_util::rt::TokioExecutor;
use hyper_util::server::conn::auto;
use ratewell::Operation;
use ratewell::http::HeaderStyle;

pub(crate) use self::access::Access;
use self::answer::Answer;
use self::ask::Asks;
use self::body::Body;
use super::listener::{Front, Request};
use super::response::{Problem, Response, json};
use crate::engine::Engine;
use crate::text::quoted;

#[derive(Clone, Copy)]
enum Route {
    Operation(Operation),
    Health,
}

const ROUTES: &[(&str, Route)] = &[
    ("/v1/check", Route::Operation(Operation::Check)),
    ("/v1/peek", Route::Operation(Operation::Peek)),
    ("/v1/record", Route::Operation(Operation::Record)),
    ("/v1/refund", Route::Operation(Operation::Refund)),
    ("/v1/reset", Route::Operation(Operation::Reset)),
    ("/healthz", Route::Health),
];

impl Route {
    fn takes_post(self) -> bool {
        matches!(self, Self::Operation(_))
    }

    fn is_public(self) -> bool {
        matches!(self, Self::Health)
    }
}

pub(crate) struct Api {
    pub(crate) engine: &'static Engine,
    pub(crate) access: Access,
}

impl Front for Api {
    type Body = Full<Bytes>;

    fn configure(protocols: &mut auto::Builder<TokioExecutor>) {
        protocols.http1().max_buf_size(128 * 1024);
    }

    async fn answer(&self, request: Request, _peer: SocketAddr) -> Response {
        self.route(request).await.unwrap_or_else(Problem::into_response)
    }
}

impl Api {
    async fn route(&self, request: Request) -> Result<Response, Problem> {
        let path = request.uri().path();
        let route = ROUTES.iter().find(|(known, _)| *known == path).map(|(_, route)| *route);
        if !route.is_some_and(Route::is_public) {
            self.access.admit(&request)?;
        }
        let route = route.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, format!("no route {}", quoted(path))))?;
        match (route.takes_post(), request.method()) {
            (true, &Method::POST) | (false, &Method::GET | &Method::HEAD) => {}
            (true, _) => return Err(Problem::wrong_method("POST")),
            (false, _) => return Err(Problem::wrong_method("GET, HEAD")),
        }
        match route {
            Route::Operation(operation) => self.operate(operation, Body::read(request).await?.text()?).await,
            Route::Health => Ok(json(StatusCode::OK, &serde_json::json!({"status": "ok"}))),
        }
    }

    async fn operate(&self, operation: Operation, body: &str) -> Result<Response, Problem> {
        let asks = Asks::parse(operation, body)?;
        let checks = asks.checks();
        let verdict = self.engine.decide(operation, &checks).await?;
        let (summary, answer) = (verdict.summary(), Answer::new(&checks, &verdict, asks.listed));
        if operation != Operation::Check {
            if summary.is_degraded() {
                let cause = self.engine.store.health().err().map_or("it did not answer in time".into(), |it| it.to_string());
                return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("the store could not do it: {cause}")));
            }
            return Ok(json(StatusCode::OK, &answer));
        }
        let status = match summary.is_allowed() {
            true => StatusCode::OK,
            false if verdict.failed_closed => StatusCode::SERVICE_UNAVAILABLE,
            false => StatusCode::TOO_MANY_REQUESTS,
        };
        let mut response = json(status, &answer);
        HeaderStyle::ALL.write(response.headers_mut(), summary, verdict.quotas(&checks));
        Ok(response)
    }
}
