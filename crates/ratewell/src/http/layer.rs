//! The tower layer's options.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::connect_info::{ConnectInfo, MockConnectInfo};
use http::request::Parts;
use http::{HeaderName, Response};

use super::{ClientAddresses, HeaderStyle, RateLimit};
use crate::{Decision, FailurePolicy, Limit, Store};

type Choice<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;
type Denial = Arc<dyn Fn(&Parts, Decision) -> Response<Vec<u8>> + Send + Sync>;

#[derive(Clone)]
pub(super) enum KeySource {
    Address,
    Header(HeaderName),
    Chosen(Choice<Option<Vec<u8>>>),
}

/// Limits the requests to an axum, hyper or tonic service. By default each client address has its own count.
///
/// An allowed request reaches the service with its [`Decision`] among the request's extensions. A denied one gets a
/// 429 with `Retry-After`, or `RESOURCE_EXHAUSTED` if it is gRPC. Both get the rate-limit headers.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// use std::net::SocketAddr;
/// use axum::{Router, routing::get};
/// use ratewell::{Store, http::RateLimitLayer};
///
/// let app = Router::new()
///     .route("/", get(|| async { "hello" }))
///     .layer(RateLimitLayer::new(Store::memory(), "100/min".parse()?));
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
/// axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?;
/// # Ok(()) }
/// ```
///
/// Layers on one store share the usage of equal limits. [Name](crate::LimitBuilder::named) them to count apart.
/// Put a CORS layer outside this one, so that browsers can read the 429. Preflights that do get here spend none of
/// the caller's quota; see [`preflight_limit`](super::preflight_limit).
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer {
    pub(super) store: Store,
    pub(super) limits: Vec<Limit>,
    pub(super) chosen_limits: Option<Choice<Vec<Limit>>>,
    pub(super) key: KeySource,
    pub(super) cost: Choice<u64>,
    pub(super) peer: Choice<Option<IpAddr>>,
    pub(super) addresses: ClientAddresses,
    pub(super) headers: HeaderStyle,
    pub(super) denial: Option<Denial>,
}

impl RateLimitLayer {
    /// A store with no failure policy gets [`FailurePolicy::Local`], so that the service outlives its Redis.
    pub fn new(store: Store, limit: Limit) -> Self {
        Self { limits: vec![limit], ..Self::without_limits(store) }
    }

    /// Chooses the limits for each request, by the caller's plan for example. With none, the request passes uncounted.
    ///
    /// ```
    /// use ratewell::{Limit, Store, http::RateLimitLayer};
    ///
    /// #[derive(Clone)]
    /// struct Account { id: String, pays: bool } // put there by your authentication layer
    ///
    /// let (free, paid): (Limit, Limit) = ("60/min".parse()?, "6000/min".parse()?);
    /// let layer = RateLimitLayer::per_request(Store::memory(), move |request| {
    ///     let pays = request.extensions.get::<Account>().is_some_and(|account| account.pays);
    ///     [if pays { paid.clone() } else { free.clone() }]
    /// })
    /// .key_with(|request| Some(request.extensions.get::<Account>()?.id.clone()))
    /// .cost_with(|request| if request.uri.path() == "/export" { 10 } else { 1 });
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn per_request<L: IntoIterator<Item = Limit>>(
        store: Store,
        limits: impl Fn(&Parts) -> L + Send + Sync + 'static,
    ) -> Self {
        let chosen: Choice<_> = Arc::new(move |request| limits(request).into_iter().collect());
        Self { chosen_limits: Some(chosen), ..Self::without_limits(store) }
    }

    fn without_limits(store: Store) -> Self {
        Self {
            store: store.with_failure_policy(store.policy.unwrap_or(FailurePolicy::Local)),
            limits: Vec::new(),
            chosen_limits: None,
            key: KeySource::Address,
            cost: Arc::new(|_| 1),
            peer: Arc::new(known_peer),
            addresses: ClientAddresses::new(),
            headers: HeaderStyle::ALL,
            denial: None,
        }
    }

    /// Adds a limit on the same key, up to 16 in all. A request is charged to all of its limits or to none.
    pub fn and(mut self, limit: Limit) -> Self {
        self.limits.push(limit);
        self
    }

    /// Counts by a header's value, which is hashed in Redis. A request without it is counted by address. If it repeats
    /// with different values each is charged, and more than four are denied.
    ///
    /// A client can invent values. Authenticate outside this layer, or add a layer that counts by address.
    pub fn key_by_header(self, name: HeaderName) -> Self {
        Self { key: KeySource::Header(name), ..self }
    }

    /// Counts by a key of your choice, which is hashed in Redis. For `None` or an empty key, it counts by address.
    pub fn key_with<K: Into<Vec<u8>>>(self, key: impl Fn(&Parts) -> Option<K> + Send + Sync + 'static) -> Self {
        Self { key: KeySource::Chosen(Arc::new(move |request| key(request).map(K::into))), ..self }
    }

    /// Chooses each request's cost, in place of 1. A cost of 0 is always allowed.
    pub fn cost_with(self, cost: impl Fn(&Parts) -> u64 + Send + Sync + 'static) -> Self {
        Self { cost: Arc::new(cost), ..self }
    }

    /// Says which proxies to believe, and how to group IPv6 addresses. By default `X-Forwarded-For` is ignored.
    pub fn client_addresses(self, addresses: ClientAddresses) -> Self {
        Self { addresses, ..self }
    }

    /// Says where the peer's address is. By default it is axum's `ConnectInfo<SocketAddr>`, or a `SocketAddr` among the
    /// request's extensions. A request that needs an address and has none gets a 500 that says how to fix that.
    ///
    /// ```
    /// use ratewell::{Store, http::RateLimitLayer};
    /// use tonic::transport::server::{Server, TcpConnectInfo};
    ///
    /// let layer = RateLimitLayer::new(Store::memory(), "100/s".parse()?)
    ///     .peer_with(|request| Some(request.extensions.get::<TcpConnectInfo>()?.remote_addr()?.ip()));
    /// let server = Server::builder().layer(layer);
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn peer_with(self, peer: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static) -> Self {
        Self { peer: Arc::new(peer), ..self }
    }

    /// Chooses the families of rate-limit headers.
    pub fn headers(self, headers: HeaderStyle) -> Self {
        Self { headers, ..self }
    }

    /// Replaces the answer to a denied request, status and all. The rate-limit headers are added to it.
    pub fn on_denial<B: Into<Vec<u8>>>(
        self,
        respond: impl Fn(&Parts, Decision) -> Response<B> + Send + Sync + 'static,
    ) -> Self {
        Self { denial: Some(Arc::new(move |request, decision| respond(request, decision).map(B::into))), ..self }
    }
}

fn known_peer(request: &Parts) -> Option<IpAddr> {
    let extensions = &request.extensions;
    let from_axum = extensions.get::<ConnectInfo<SocketAddr>>().map(|info| &info.0);
    let mocked = || extensions.get::<MockConnectInfo<SocketAddr>>().map(|info| &info.0);
    from_axum.or_else(|| extensions.get::<SocketAddr>()).or_else(mocked).map(SocketAddr::ip)
}

impl<S> tower_layer::Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, options: Arc::new(self.clone()) }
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
