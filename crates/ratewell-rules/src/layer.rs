//! The tower layer for a rules file.

use std::fmt;
use std::net::IpAddr;

use http::Response;
use http::request::Parts;
use ratewell::Decision;
use ratewell::http::{Admission, Gate, LayerHooks, NO_PEER_ADDRESS, Peer, RateLimit};

use crate::request::RequestView;
use crate::rules::Rules;

/// Puts a rules file in front of an axum, hyper or tonic service. Made by [`Rules::layer`].
///
/// It answers as [`RateLimitLayer`](ratewell::http::RateLimitLayer) does. A denied request gets a
/// 429 with `Retry-After`, or `RESOURCE_EXHAUSTED` if it is gRPC. An allowed one that an enforced
/// rule matched has its [`Decision`] among the request's extensions. Under a concurrent limit, a
/// request holds a slot until its response has been sent or its client has gone.
///
/// An earlier layer can give a customer's billing day, as an [`OwnCalendar`](crate::OwnCalendar)
/// among the request's extensions.
#[derive(Clone)]
#[must_use]
pub struct RulesLayer {
    rules: Rules,
    hooks: LayerHooks,
}

impl Rules {
    /// A tower layer that checks each request against these rules, and follows their reloads.
    ///
    /// ```no_run
    /// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
    /// use axum::{Router, routing::get};
    /// use std::net::SocketAddr;
    ///
    /// let rules = ratewell_rules::Rules::load("rules.yaml", ratewell::Store::memory())?;
    /// let app = Router::new()
    ///     .route("/", get(|| async { "hello" }))
    ///     .layer(rules.layer());
    /// let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    /// axum::serve(
    ///     listener,
    ///     app.into_make_service_with_connect_info::<SocketAddr>(),
    /// )
    /// .await?;
    /// # Ok(()) }
    /// ```
    pub fn layer(&self) -> RulesLayer {
        RulesLayer {
            rules: self.clone(),
            hooks: LayerHooks::default(),
        }
    }
}

impl RulesLayer {
    /// Says where the peer's address is, as
    /// [`RateLimitLayer::peer_with`](ratewell::http::RateLimitLayer::peer_with) does.
    pub fn peer_with(
        mut self,
        peer: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.set_peer(peer);
        self
    }

    /// Replaces the answer to a denied request, status and all. The rate-limit headers are added to
    /// it.
    pub fn on_denial<B: Into<Vec<u8>>>(
        mut self,
        respond: impl Fn(&Parts, Decision) -> Response<B> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.set_denial(respond);
        self
    }
}

impl Gate for Rules {
    fn admit<'a>(&'a self, request: &'a Parts, peer: Option<IpAddr>) -> Admission<'a> {
        Box::pin(async move {
            let peer = peer.ok_or(NO_PEER_ADDRESS)?;
            let answer = self.admit(|set| {
                let client = set
                    .addresses
                    .client_of(Peer::Socket(peer), &request.headers);
                RequestView::of(request, client)
            });
            answer.await.map_err(|error| error.to_string())
        })
    }
}

impl<S> tower_layer::Layer<S> for RulesLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        self.hooks.wrap(inner, self.rules.clone())
    }
}

impl fmt::Debug for RulesLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RulesLayer")
            .field("rules", &self.rules)
            .finish_non_exhaustive()
    }
}
