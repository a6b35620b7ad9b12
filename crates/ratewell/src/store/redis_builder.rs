//! The options of a Redis store, and putting its layers together.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::sync::oneshot;

use super::api::{OnRedis, Store};
use super::background::Background;
use super::backlog::{self, Backlog};
use super::catching_up::{CatchingUp, Saver};
use super::memory::MemoryStore;
use super::prefetch::Prefetching;
use super::redis::RedisStore;
use super::redis::keys::{DEFAULT_SHARDS, KeyNames};
use super::redis::lost_calls::LostCalls;
use super::redis::receipts::Receipts;
use super::redis::settings::{BatchObserver, Settings};
use super::redis::tls::TlsOptions;
use super::redis::url::{Layout, StoreUrl};
use super::remembered::Remembering;
use super::spool::Spool;
use crate::error::Error;
use crate::policy::FailurePolicy;

const MAX_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_QUEUE: usize = 1 << 24;

impl Store {
    /// Connects to Redis or Valkey with the default options. See [`redis`](Self::redis) for the
    /// forms of URL.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::redis(url).connect().await
    }

    /// Starts a store on Redis 6.0 or later, or Valkey.
    ///
    /// | Topology | URL |
    /// | --- | --- |
    /// | One node | `redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]` |
    /// | A proxy in front of several | `redis://[USER:PASSWORD@]HOST[:PORT]?sharded=true` |
    /// | Unix socket | `redis+unix://[USER:PASSWORD@]/PATH[?db=DATABASE]` |
    /// | Cluster | `redis+cluster://[USER:PASSWORD@]HOST:PORT,HOST:PORT` |
    /// | Sentinel | `redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/SERVICE[/DATABASE]` |
    ///
    /// `rediss` in place of `redis` turns on TLS. Sentinels that have a login of their own take
    /// `?sentinel_username=USER&sentinel_password=PASSWORD`.
    pub fn redis(url: &str) -> RedisStoreBuilder {
        RedisStoreBuilder::new(url)
    }

    /// Logs in to Redis with this password from now on. Open connections log in again too, since
    /// some hosts close a connection when its token expires.
    pub async fn renew_password(&self, password: Vec<u8>) -> Result<(), Error> {
        match &self.redis {
            Some(redis) => redis.connections.renew_password(password).await,
            None => Ok(()),
        }
    }

    /// Replaces what [`tls_ca`](RedisStoreBuilder::tls_ca) and
    /// [`tls_identity`](RedisStoreBuilder::tls_identity) were given, for the connections that are
    /// made from now on.
    pub fn renew_tls(
        &self,
        authorities: Option<Vec<u8>>,
        certificates_and_key: Option<(Vec<u8>, Vec<u8>)>,
    ) -> Result<(), Error> {
        let options = TlsOptions {
            authorities,
            certificates_and_key,
        };
        self.redis
            .as_ref()
            .map_or(Ok(()), |redis| redis.connections.renew_tls(options))
    }
}

/// The options of a [`Store`] on Redis or Valkey. Made by [`Store::redis`].
///
/// ```no_run
/// # async fn example() -> Result<(), ratewell::Error> {
/// use ratewell::{FailurePolicy, Store};
/// use std::time::Duration;
///
/// let store = Store::redis("redis+cluster://10.0.0.1:6379,10.0.0.2:6379")
///     .timeout(Duration::from_millis(50))
///     .on_failure(FailurePolicy::Local)
///     .connect()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "call `connect` to get the store"]
pub struct RedisStoreBuilder {
    url: Result<StoreUrl, Error>,
    timeout: Duration,
    key_prefix: String,
    key_shards: usize,
    max_queue: usize,
    policy: Option<FailurePolicy>,
    local: Option<MemoryStore>,
    spool: PathBuf,
    tls: TlsOptions,
    batch_observer: Option<BatchObserver>,
    pub(crate) max_backlog: usize,
    #[cfg(test)]
    pub(crate) clock: Option<crate::clock::ManualClock>,
}

impl RedisStoreBuilder {
    fn new(url: &str) -> Self {
        Self {
            url: StoreUrl::parse(url),
            timeout: Duration::from_millis(100),
            key_prefix: "rw".into(),
            key_shards: DEFAULT_SHARDS,
            max_queue: 65_536,
            policy: None,
            local: None,
            spool: std::env::temp_dir(),
            tls: TlsOptions::default(),
            batch_observer: None,
            max_backlog: backlog::MAX_ENTRIES,
            #[cfg(test)]
            clock: None,
        }
    }

    /// How long Redis may take to answer before it counts as down: 1 ms to 60 s, by default 100 ms.
    /// Time in which this process was stalled does not count, and nor does waiting behind requests
    /// that Redis is answering.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// What every key's name starts with, by default `rw`: up to 64 printable characters, with no
    /// space or brace.
    pub fn key_prefix(self, prefix: impl Into<String>) -> Self {
        Self {
            key_prefix: prefix.into(),
            ..self
        }
    }

    /// How many Cluster slots the keys spread over: 1 to 16,384, by default 64. Fewer make larger
    /// batches; more spread more evenly. Every process must use the same number, and changing it
    /// starts all usage afresh. A process that differs from those already there refuses the store.
    pub fn key_shards(self, key_shards: usize) -> Self {
        Self { key_shards, ..self }
    }

    /// How many requests may wait for one node before more are refused: 1 to 2^24, by default
    /// 65,536.
    pub fn max_queue(self, max_queue: usize) -> Self {
        Self { max_queue, ..self }
    }

    /// Answers by this policy when Redis cannot. With a policy, `connect` succeeds while Redis is
    /// down.
    pub fn on_failure(self, policy: FailurePolicy) -> Self {
        Self {
            policy: Some(policy),
            ..self
        }
    }

    /// The store that [`FailurePolicy::Local`] counts in, in place of a default one.
    pub fn local_store(self, store: MemoryStore) -> Self {
        Self {
            local: Some(store),
            ..self
        }
    }

    /// The folder that the spool goes in, by default the system's for temporary files. The spool
    /// keeps the backlog of a process that ends while Redis is down, until another process on this
    /// machine sends it.
    pub fn spool(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            spool: folder.into(),
            ..self
        }
    }

    /// Logs in with this password, in place of the URL's.
    pub fn password(mut self, password: impl Into<Vec<u8>>) -> Self {
        if let Ok(url) = &mut self.url {
            url.login.password = Some(password.into());
        }
        self
    }

    /// Trusts these PEM certificates in place of the system's roots.
    pub fn tls_ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.authorities = Some(pem.into());
        self
    }

    /// Presents a client certificate: the PEM chain, and its PEM private key.
    pub fn tls_identity(
        mut self,
        certificates: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.tls.certificates_and_key = Some((certificates.into(), key.into()));
        self
    }

    /// Calls `observe` with the number of items in each script call, for metrics. It must be quick.
    pub fn on_batch(self, observe: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self {
            batch_observer: Some(Arc::new(observe)),
            ..self
        }
    }

    /// Connects, on the current tokio runtime. It waits for the first attempt, which may take 2 s
    /// or the time-out, whichever is longer. Without a failure policy, a failed attempt is an
    /// error. Another number of [key shards](Self::key_shards) is an error under any policy.
    pub async fn connect(self) -> Result<Store, Error> {
        let (store, first_attempt) = self.start()?;
        match first_attempt.await {
            Err(error) if store.policy.is_none() || error.is_invalid() => Err(error),
            _ => Ok(store),
        }
    }

    /// Connects without waiting. It gives the store, and a future with the outcome of the first
    /// attempt.
    pub fn start(
        self,
    ) -> Result<
        (
            Store,
            impl Future<Output = Result<(), Error>> + Send + 'static,
        ),
        Error,
    > {
        let url = self.url?;
        if !(Duration::from_millis(1)..=MAX_TIMEOUT).contains(&self.timeout) {
            return Err(Error::invalid("the store timeout must be 1ms to 60s"));
        }
        if !(1..=MAX_QUEUE).contains(&self.max_queue) {
            return Err(Error::invalid(format!(
                "max queue must be 1 to {MAX_QUEUE}"
            )));
        }
        if tokio::runtime::Handle::try_current().is_err() {
            return Err(Error::invalid(
                "a Redis store must be made and used on a tokio runtime",
            ));
        }
        let names = KeyNames::new(&self.key_prefix, self.key_shards)?;
        // The process may change its working directory later.
        let folder = std::path::absolute(&self.spool)
            .map_err(|error| Error::invalid(format!("the spool must be a folder: {error}")))?;
        let keys = format!("{} {}", self.key_prefix, self.key_shards);
        let spool = Spool::new(&folder, &url.to_string(), &keys);
        let local = self.local.unwrap_or_default();
        let (backlog, to_drain) =
            Backlog::new(names.shards(), local.clock().clone(), self.max_backlog);
        let redis = RedisStore::start(Settings {
            receipts: Receipts::new(names.shards()),
            lost_calls: LostCalls::new(backlog.clone()),
            data_losses: AtomicU64::new(0),
            names,
            tls: self.tls.for_url(&url)?,
            renewed_password: Default::default(),
            timeout: self.timeout,
            max_queue: self.max_queue,
            by_slot: AtomicBool::new(url.layout == Layout::Cluster || url.is_sharded),
            queue_timeouts: AtomicU64::new(0),
            batch_observer: self.batch_observer,
            url,
            #[cfg(test)]
            clock: self.clock,
        });
        let connections = redis.connections();
        let saver = Saver::new(backlog.clone(), connections.clone(), spool);
        let (has_started, started) = oneshot::channel();
        let catching_up =
            CatchingUp::new(redis, backlog.clone(), saver.clone(), to_drain, has_started);
        let layers = Prefetching::new(
            Remembering::new(catching_up, local.clone()),
            local.clock().clone(),
        );
        let on_redis = OnRedis {
            layers,
            backlog,
            saver,
            connections: connections.clone(),
            background: Background::new(),
        };
        let store = Store {
            redis: Some(Arc::new(on_redis)),
            policy: self.policy,
            ..local.into()
        };
        let first_attempt = async {
            connections.first_attempt().await?;
            let _it_is_only_dropped = started.await;
            Ok(())
        };
        Ok((store, first_attempt))
    }
}

impl fmt::Debug for RedisStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.url.as_ref().map(StoreUrl::to_string);
        f.debug_struct("RedisStoreBuilder")
            .field("url", &url)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
