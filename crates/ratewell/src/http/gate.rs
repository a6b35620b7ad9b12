//! From an HTTP request to its answer, for limits that are written in code. The tower layer and the
//! middleware of the Python and Node packages all come through here.

use std::borrow::Cow;
use std::time::Duration;

use http::{HeaderMap, HeaderName};

use super::address::{ClientAddresses, Peer};
use super::answer::{Answer, Verdict};
use super::credential::usual_spelling;
use super::header_name::header_values;
use super::headers::{HeaderStyle, quota_name};
use super::key::Key;
use super::offered::Offered;
use super::preflight::{is_preflight, preflight_limit};
use super::shared_usage::SharedUsage;
use crate::action::Action;
use crate::decision::{Decision, Decisions};
use crate::error::Error;
use crate::item::MAX_ITEMS;
use crate::limit::{Limit, MAX_COUNT};
use crate::policy::FailurePolicy;
use crate::store::api::Store;

const MAX_LIMITS: usize = 16;

/// If a process dies, the slots of the requests that it was serving are free within this time.
pub const REQUEST_TTL: Duration = Duration::from_secs(30);

/// The message for a request that must be counted by its address, and has none.
pub const NO_PEER_ADDRESS: &str = "The rate limiter cannot tell clients apart, because the request carries no peer address. \
     With axum, serve app.into_make_service_with_connect_info::<SocketAddr>(). With hyper, put \
     the SocketAddr in the request's extensions. With tonic, use the layer's peer_with.";

/// The settings of one middleware whose limits are in code.
#[derive(Debug, Clone, Default)]
pub struct LimitGate {
    /// The header whose value a request is counted by.
    pub key_header: Option<HeaderName>,
    /// How to find the client of a request that has no key.
    pub addresses: ClientAddresses,
    /// Which headers the verdict has.
    pub headers: HeaderStyle,
    /// Warns if another gate counts the same usage.
    pub shared_usage: SharedUsage,
}

/// One request, with what the application chose for it.
pub struct Visit<'a> {
    /// The request's method.
    pub method: &'a str,
    /// The request's headers.
    pub headers: &'a HeaderMap,
    /// Who sent it.
    pub peer: Option<Peer>,
    /// The request's limits, up to 16. With none, the request passes uncounted.
    pub limits: &'a [Limit],
    /// The key to count by, if the gate has no key header. With `None`, the client's address is
    /// used.
    pub key: Option<&'a [u8]>,
    /// The units to charge. A CORS preflight costs 1 whatever this says.
    pub cost: u64,
}

impl LimitGate {
    /// Charges the request if it is allowed, and holds its slots until the answer is dropped. It
    /// gives `None` if there are no limits. An error is the programmer's mistake, since nothing
    /// that a client sends can cause one.
    ///
    /// A store with no failure policy gets [`FailurePolicy::Local`], so that the service outlives
    /// its Redis.
    pub async fn admit(&self, store: &Store, visit: Visit<'_>) -> Result<Option<Answer>, Error> {
        let count = visit.limits.len();
        if count == 0 {
            return Ok(None);
        }
        if count > MAX_LIMITS {
            let message = format!(
                "A request may have at most {MAX_LIMITS} rate limits, and this one has {count}."
            );
            return Err(Error::invalid(message));
        }
        let counted_by = match (&self.key_header, visit.key) {
            (Some(header), _) => header.as_str(),
            (None, Some(_)) => "a function",
            (None, None) => "an address",
        };
        self.shared_usage.look(store, visit.limits, counted_by);
        let (limits, cost) = if is_preflight(visit.method, visit.headers) {
            (visit.limits.iter().map(preflight_limit).collect(), 1)
        } else {
            (Cow::from(visit.limits), visit.cost)
        };
        let keys = self.keys(&visit)?;
        if keys.is_empty() || keys.len() * count > MAX_ITEMS || cost > MAX_COUNT {
            return Ok(Some(self.refusal(store, &limits)));
        }
        let names: Vec<_> = limits
            .iter()
            .map(|limit| quota_name(limit, count == 1))
            .collect();
        let mut items = Vec::with_capacity(keys.len() * count);
        for key in &keys {
            items.extend(
                limits
                    .iter()
                    .zip(&names)
                    .map(|(limit, name)| key.under(limit).cost(cost).label(name).unheld()),
            );
        }
        let with_policy = store
            .failure_policy()
            .is_none()
            .then(|| store.with_failure_policy(FailurePolicy::Local));
        let store = with_policy.as_ref().unwrap_or(store);
        let (decisions, reservation) = store
            .run(Action::Admit { ttl: REQUEST_TTL }, items.iter().copied())
            .await?;
        reservation
            .iter()
            .try_for_each(|held| held.keep_alive(REQUEST_TTL))?;
        Ok(Some(Answer {
            verdict: Verdict::new(items, &decisions, self.headers),
            reservation,
        }))
    }

    /// The keys to charge. The list is empty if the request has too many values for its key.
    fn keys(&self, visit: &Visit) -> Result<Vec<Key>, Error> {
        let offered = match &self.key_header {
            Some(name) => Offered::of(
                header_values(visit.headers, name)
                    .map(|(value, is_as_named)| (usual_spelling(name, value), is_as_named)),
            ),
            None => Offered::of(visit.key.map(|value| (value, true))),
        };
        let Some(offered) = offered else {
            return Ok(Vec::new());
        };
        let mut keys: Vec<_> = offered
            .values
            .iter()
            .map(|value| Key::of_secret(value))
            .collect();
        if offered.may_be_missing {
            let peer = visit.peer.ok_or_else(|| Error::invalid(NO_PEER_ADDRESS))?;
            let mut key = Key::default();
            key.push_address(
                &self.addresses,
                self.addresses.client_of(peer, visit.headers),
            );
            keys.push(key);
        }
        Ok(keys)
    }

    /// A denial that no wait will cure, for a request that cannot be charged in full.
    fn refusal(&self, store: &Store, limits: &[Limit]) -> Answer {
        let now = store.clock.now().unix;
        let never = |limit: &Limit| Decision {
            remaining: 0,
            ..Decision::never(limit.capacity(), now)
        };
        let decisions = Decisions {
            summary: never(&limits[0]),
            results: limits.iter().map(never).collect(),
        };
        let verdict = Verdict::new(
            limits.iter().map(|limit| limit.on("")),
            &decisions,
            self.headers,
        );
        Answer {
            verdict,
            reservation: None,
        }
    }
}
