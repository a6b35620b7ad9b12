//! The HTTP API on `--listen`.

mod access;
mod accounts;
mod actions;
mod body;
mod console;
mod explanation;
mod openapi;
mod override_view;
mod overrides;
mod request;
mod routes;
mod status;
mod usage;

use std::net::SocketAddr;

use bytes::Bytes;
use http::{Method, StatusCode, Uri};
use http_body_util::Full;
use hyper_util::rt::TokioExecutor;
use hyper_util::server::conn::auto;

pub(crate) use self::access::{Access, Role, Tokens};
use self::body::Body;
use self::routes::{Playground, Route};
use self::status::{Readiness, Rules};
use super::listener::{Front, HttpRequest, Socket};
use super::playground::{self, compare, trial::Trial};
use super::response::{Problem, Response, json, respond};
use crate::denial_log::Trace;
use crate::fleet::Fleet;
use crate::state::ServerState;
use ratewell::text::quoted;

pub(crate) struct Api {
    pub(crate) state: &'static ServerState,
    pub(crate) fleet: &'static Fleet,
    pub(crate) access: Access,
}

impl Front for Api {
    type Stream = Socket;
    type Body = Full<Bytes>;

    fn configure(protocols: &mut auto::Builder<TokioExecutor>) {
        protocols.http1().max_buf_size(128 * 1024);
    }

    async fn answer(&self, request: HttpRequest, _peer: SocketAddr) -> Response {
        self.route(request)
            .await
            .unwrap_or_else(Problem::into_response)
    }
}

fn no_route(path: &str) -> String {
    let hint = if path.starts_with("/v1/forward-auth") {
        "gateways use --gateway-listen"
    } else {
        "see /openapi.json"
    };
    format!("no route {}; {hint}", quoted(path))
}

/// The route at this path that takes the method.
fn route_for(method: &Method, path: &str) -> Result<Route, Problem> {
    let method = if method == Method::HEAD {
        &Method::GET
    } else {
        method
    };
    Route::at(path)
        .find(|route| route.method() == method)
        .ok_or_else(|| {
            let taken: Vec<_> = Route::at(path)
                .map(|route| route.method().as_str().replace("GET", "GET, HEAD"))
                .collect();
            if taken.is_empty() {
                Problem::new(StatusCode::NOT_FOUND, no_route(path))
            } else {
                Problem::wrong_method(&taken.join(", "))
            }
        })
}

impl Api {
    async fn route(&self, request: HttpRequest) -> Result<Response, Problem> {
        let (state, path) = (self.state, request.uri().path());
        let is_public = Route::at(path).next().is_some_and(Route::is_public);
        let role = if is_public {
            Role::Read
        } else {
            self.access.admit(&request)?
        };
        let route = route_for(request.method(), path)?;
        role.require(route.roles())?;
        match route {
            Route::Action(verb) => {
                let trace = state.trace_of(request.headers());
                actions::act(state, verb, Body::read(request).await?.text()?, &trace).await
            }
            // Boxed, so that the future of a check stays small.
            _ => Box::pin(self.answer_other(route, role, request)).await,
        }
    }

    async fn answer_other(
        &self,
        route: Route,
        role: Role,
        request: HttpRequest,
    ) -> Result<Response, Problem> {
        let uri = request.uri().clone();
        let body = if route.method() == Method::POST {
            Body::read(request).await?
        } else {
            Body::default()
        };
        self.answer_with_body(route, role, &uri, body).await
    }

    /// Answers a command of this very process, which needs no token.
    pub(crate) async fn answer_own_call(
        &self,
        method: &Method,
        uri: &Uri,
        body: String,
    ) -> Response {
        let answer = async {
            let route = route_for(method, uri.path())?;
            self.answer_with_body(route, Role::Admin, uri, body.into())
                .await
        };
        answer.await.unwrap_or_else(Problem::into_response)
    }

    async fn answer_with_body(
        &self,
        route: Route,
        role: Role,
        uri: &Uri,
        body: Body,
    ) -> Result<Response, Problem> {
        let state = self.state;
        match route {
            Route::Action(verb) => actions::act(state, verb, body.text()?, &Trace::default()).await,
            Route::Settle => actions::settle(state, body.text()?).await,
            Route::Renew => actions::renew(state, body.text()?).await,
            Route::Usage => usage::answer(state, self.fleet, body.text()?).await,
            Route::Accounts => accounts::list(state, body.text()?).await,
            Route::Grant => actions::grant(state, body.text()?).await,
            Route::ListOverrides => overrides::list(state, uri.query().unwrap_or_default()),
            Route::SetOverride => overrides::set(state, role, body.text()?).await,
            Route::RemoveOverride => {
                overrides::remove(state, role, &uri.path()["/v1/overrides/".len()..]).await
            }
            Route::Health => Ok(json(StatusCode::OK, &serde_json::json!({"status": "ok"}))),
            Route::Readiness => Ok(json(StatusCode::OK, &Readiness::of(state))),
            Route::Rules => Ok(json(
                StatusCode::OK,
                &Rules::of(state, self.fleet, role).await,
            )),
            Route::Metrics => Ok(respond(
                StatusCode::OK,
                ratewell_rules::metrics::CONTENT_TYPE,
                state.metrics_page(),
            )),
            Route::OpenApi => Ok(json(StatusCode::OK, &openapi::document())),
            Route::RulesSchema => Ok(json(StatusCode::OK, &ratewell_rules::file::schema())),
            Route::Playground(Playground::File(file)) => Ok(playground::serve(
                file,
                matches!(self.access, Access::Tokens(_)),
            )),
            Route::Playground(Playground::Compare) => {
                Ok(json(StatusCode::OK, &compare::compare(body.text()?)?))
            }
            Route::Playground(Playground::Try) => {
                let trial = Trial::read(body.text()?)?;
                role.require(Route::Action(trial.verb).roles())?;
                let trace = Trace::default();
                let once = || actions::act(state, trial.verb, &trial.body, &trace);
                Ok(trial.run(once).await)
            }
            Route::Playground(Playground::Find) => {
                console::find(state, self.fleet, body.text()?).await
            }
            Route::Playground(Playground::Search) => console::search(state, body.text()?).await,
            Route::Playground(Playground::Preview) => console::preview(state, body.text()?).await,
        }
    }
}
