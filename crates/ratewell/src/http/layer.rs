//! The tower layer for limits that are written in code.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderName, Response};

use super::address::{ClientAddresses, Peer};
use super::gate::{LimitGate, Visit};
use super::headers::HeaderStyle;
use super::preflight::is_preflight;
use super::service::{Admission, Gate, LayerHooks, RateLimit};
use crate::decision::Decision;
use crate::limit::Limit;
use crate::policy::FailurePolicy;
use crate::store::api::Store;

type Choice<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;

/// Limits the requests to an axum, hyper or tonic service. By default each client address has its
/// own count.
///
/// An allowed request reaches the service with its [`Decision`] among the request's extensions. A
/// denied one gets a 429 with `Retry-After`, or `RESOURCE_EXHAUSTED` if it is gRPC. Both get the
/// rate-limit headers.
///
/// Under a [concurrent limit](Limit::concurrent), a request holds a slot until its response has
/// been sent or its client has gone.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// use axum::{Router, routing::get};
/// use ratewell::{Store, http::RateLimitLayer};
/// use std::net::SocketAddr;
///
/// let app = Router::new()
///     .route("/", get(|| async { "hello" }))
///     .layer(RateLimitLayer::new(Store::memory(), "100/min".parse()?));
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
/// axum::serve(
///     listener,
///     app.into_make_service_with_connect_info::<SocketAddr>(),
/// )
/// .await?;
/// # Ok(()) }
/// ```
///
/// Layers on one store share the usage of equal limits. [Name](crate::LimitBuilder::named) them to
/// count apart. Put a CORS layer outside this one, so that browsers can read the 429. Preflights
/// that do get here spend none of the caller's quota; see
/// [`preflight_limit`](super::preflight_limit).
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer {
    store: Store,
    limits: Vec<Limit>,
    chosen_limits: Option<Choice<Vec<Limit>>>,
    chosen_key: Option<Choice<Option<Vec<u8>>>>,
    cost: Choice<u64>,
    gate: LimitGate,
    hooks: LayerHooks,
}

impl RateLimitLayer {
    /// A layer with one limit. A store with no failure policy gets [`FailurePolicy::Local`], so
    /// that the service outlives its Redis.
    pub fn new(store: Store, limit: Limit) -> Self {
        Self {
            limits: vec![limit],
            ..Self::without_limits(store)
        }
    }

    /// Chooses the limits for each request, by the caller's plan for example. With none, the
    /// request passes uncounted.
    ///
    /// ```
    /// use ratewell::{Limit, Store, http::RateLimitLayer};
    ///
    /// #[derive(Clone)]
    /// struct Account {
    ///     id: String,
    ///     pays: bool,
    /// } // put there by your authentication layer
    ///
    /// let (free, paid): (Limit, Limit) = ("60/min".parse()?, "6000/min".parse()?);
    /// let layer = RateLimitLayer::per_request(Store::memory(), move |request| {
    ///     let pays = request
    ///         .extensions
    ///         .get::<Account>()
    ///         .is_some_and(|account| account.pays);
    ///     [if pays { paid.clone() } else { free.clone() }]
    /// })
    /// .key_with(|request| Some(request.extensions.get::<Account>()?.id.clone()))
    /// .cost_with(|request| {
    ///     if request.uri.path() == "/export" {
    ///         10
    ///     } else {
    ///         1
    ///     }
    /// });
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn per_request<L: IntoIterator<Item = Limit>>(
        store: Store,
        limits: impl Fn(&Parts) -> L + Send + Sync + 'static,
    ) -> Self {
        let chosen: Choice<_> = Arc::new(move |request| limits(request).into_iter().collect());
        Self {
            chosen_limits: Some(chosen),
            ..Self::without_limits(store)
        }
    }

    fn without_limits(store: Store) -> Self {
        Self {
            store: store
                .with_failure_policy(store.failure_policy().unwrap_or(FailurePolicy::Local)),
            limits: Vec::new(),
            chosen_limits: None,
            chosen_key: None,
            cost: Arc::new(|_| 1),
            gate: LimitGate::default(),
            hooks: LayerHooks::default(),
        }
    }

    /// Adds a limit on the same key, up to 16 in all. A request is charged to all of its limits or
    /// to none.
    pub fn and(mut self, limit: Limit) -> Self {
        self.limits.push(limit);
        self
    }

    /// Counts by a header's value, which is hashed in Redis. A request without it is counted by
    /// address. If it repeats with different values each is charged, and more than four are denied.
    /// `X_Api_Key` counts as a repeat of `X-Api-Key`, and `Authorization: bearer t` counts as
    /// `Bearer t`.
    ///
    /// A client can invent values. Authenticate outside this layer, or add a layer that counts by
    /// address.
    pub fn key_by_header(mut self, name: HeaderName) -> Self {
        self.gate.key_header = Some(name);
        Self {
            chosen_key: None,
            ..self
        }
    }

    /// Counts by a key of your choice, which is hashed in Redis. For `None` or an empty key, it
    /// counts by address.
    pub fn key_with<K: Into<Vec<u8>>>(
        mut self,
        key: impl Fn(&Parts) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        self.gate.key_header = None;
        Self {
            chosen_key: Some(Arc::new(move |request| key(request).map(K::into))),
            ..self
        }
    }

    /// Chooses each request's cost, in place of 1. Only a lock-out denies a cost of 0.
    pub fn cost_with(self, cost: impl Fn(&Parts) -> u64 + Send + Sync + 'static) -> Self {
        Self {
            cost: Arc::new(cost),
            ..self
        }
    }

    /// Says which proxies to believe, and how to group IPv6 addresses. By default `X-Forwarded-For`
    /// is ignored.
    pub fn client_addresses(mut self, addresses: ClientAddresses) -> Self {
        self.gate.addresses = addresses;
        self
    }

    /// Says where the peer's address is. By default it is axum's `ConnectInfo<SocketAddr>`, or a
    /// `SocketAddr` among the request's extensions. A request that needs an address and has none
    /// gets a 500 that says how to fix that.
    ///
    /// ```
    /// use ratewell::{Store, http::RateLimitLayer};
    /// use tonic::transport::server::{Server, TcpConnectInfo};
    ///
    /// let layer = RateLimitLayer::new(Store::memory(), "100/s".parse()?).peer_with(|request| {
    ///     Some(
    ///         request
    ///             .extensions
    ///             .get::<TcpConnectInfo>()?
    ///             .remote_addr()?
    ///             .ip(),
    ///     )
    /// });
    /// let server = Server::builder().layer(layer);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn peer_with(
        mut self,
        peer: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.set_peer(peer);
        self
    }

    /// Chooses the families of rate-limit headers.
    pub fn headers(mut self, headers: HeaderStyle) -> Self {
        self.gate.headers = headers;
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

impl Gate for RateLimitLayer {
    fn admit<'a>(&'a self, request: &'a Parts, peer: Option<IpAddr>) -> Admission<'a> {
        Box::pin(async move {
            let mut limits = Cow::from(&self.limits);
            if let Some(choose) = &self.chosen_limits {
                limits.to_mut().extend(choose(request));
            }
            if limits.is_empty() {
                return Ok(None);
            }
            let (method, headers) = (request.method.as_str(), &request.headers);
            let key = self.chosen_key.as_ref().and_then(|choose| choose(request));
            // A preflight has no credentials or body for the closure to price.
            let cost = if is_preflight(method, headers) {
                1
            } else {
                (self.cost)(request)
            };
            let visit = Visit {
                method,
                headers,
                peer: peer.map(Peer::Socket),
                limits: &limits,
                key: key.as_deref(),
                cost,
            };
            self.gate
                .admit(&self.store, visit)
                .await
                .map_err(|error| error.to_string())
        })
    }
}

impl<S> tower_layer::Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        self.hooks.wrap(inner, self.clone())
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer")
            .field("store", &self.store)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
