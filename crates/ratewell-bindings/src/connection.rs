//! A store as one process has it. A forked child keeps its copy of memory, and connects to Redis
//! for itself.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use ratewell::spec::Units;
use ratewell::{
    Action, Decision, FailurePolicy, ManualClock, MemoryStore, MemoryStoreBuilder,
    RedisStoreBuilder, Store,
};
use ratewell_rules::Rules;
use ratewell_rules::engine::Engine;
use ratewell_rules::metrics::Metrics;
use serde::Deserialize;
use tokio::sync::SetOnce;

use crate::error::Error;
use crate::exit::Listed;
use crate::io::Io;
use crate::pending::Call;
use crate::process::PerProcess;
use crate::runtime::runtime;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    url: Option<String>,
    on_failure: Option<String>,
    /// In microseconds.
    timeout: Option<u64>,
    key_prefix: Option<String>,
    key_shards: Option<Units>,
    max_keys: Option<Units>,
    max_queue: Option<Units>,
    spool: Option<String>,
    tls_ca: Option<String>,
    tls_cert: Option<String>,
    tls_key: Option<String>,
}

impl Options {
    fn policy(&self) -> Result<Option<FailurePolicy>, Error> {
        match self.on_failure.as_deref().unwrap_or("local") {
            "raise" | "throw" => Ok(None),
            name => Ok(Some(name.parse()?)),
        }
    }

    fn redis(self, url: &str) -> Result<RedisStoreBuilder, Error> {
        let mut builder = Store::redis(url);
        if let Some(policy) = self.policy()? {
            builder = builder.on_failure(policy);
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(Duration::from_micros(timeout));
        }
        if let Some(prefix) = self.key_prefix {
            builder = builder.key_prefix(prefix);
        }
        if let Some(shards) = self.key_shards {
            builder = builder.key_shards(shards.0 as usize);
        }
        if let Some(most) = self.max_queue {
            builder = builder.max_queue(most.0 as usize);
        }
        if let Some(folder) = self.spool {
            builder = builder.spool(folder);
        }
        if let Some(pem) = self.tls_ca {
            builder = builder.tls_ca(pem);
        }
        match (self.tls_cert, self.tls_key) {
            (Some(certificates), Some(key)) => Ok(builder.tls_identity(certificates, key)),
            (None, None) => Ok(builder),
            _ => Err(Error::invalid(
                "a TLS certificate and its key must be given together",
            )),
        }
    }
}

pub(crate) enum Connector {
    Memory(MemoryStore, Arc<Connection>),
    Redis {
        builder: Box<RedisStoreBuilder>,
        local: MemoryStoreBuilder,
        connection: PerProcess<Connection>,
    },
}

impl Connector {
    pub(crate) fn new(mut options: Options, clock: Option<ManualClock>) -> Result<Self, Error> {
        options.policy()?;
        let mut memory = MemoryStore::builder();
        if let Some(most) = options.max_keys {
            memory = memory.max_keys(most.0 as usize);
        }
        let Some(url) = options.url.take().filter(|url| url != "memory") else {
            let memory = clock
                .into_iter()
                .fold(memory, MemoryStoreBuilder::clock)
                .build()?;
            return Ok(Self::Memory(
                memory.clone(),
                Arc::new(Connection {
                    engine: Engine::for_inline_limits(&memory.clone().into()),
                    memory,
                    rules: Mutex::default(),
                    redis: None,
                }),
            ));
        };
        if clock.is_some() {
            return Err(Error::invalid(
                "a manual clock is for the memory store; Redis has its own time",
            ));
        }
        let redis = Self::Redis {
            builder: options.redis(&url)?.into(),
            local: memory,
            connection: PerProcess::new(),
        };
        // This finds bad options now, and has the connection ready for the first call.
        redis.connection()?;
        Ok(redis)
    }

    pub(crate) fn connection(&self) -> Result<Arc<Connection>, Error> {
        match self {
            Self::Memory(_, connection) => Ok(connection.clone()),
            Self::Redis {
                builder,
                local,
                connection,
            } => connection.get_or_make(|| {
                Connection::open(RedisStoreBuilder::clone(builder), local.clone().build()?)
            }),
        }
    }
}

pub(crate) struct Connection {
    /// The engine for requests that spell out their limits. A rules file has an engine of its own.
    pub(crate) engine: Engine,
    /// The memory store or, with Redis, that of the `local` failure policy.
    pub(crate) memory: MemoryStore,
    /// The rules files that have been loaded on it.
    rules: Mutex<Vec<Weak<Rules>>>,
    redis: Option<ToRedis>,
}

struct ToRedis {
    process: u32,
    runtime: Arc<Io>,
    /// Set after the first attempt to connect. It is true if this process refused the store.
    has_tried: Arc<SetOnce<bool>>,
    _listed: Listed,
}

impl Connection {
    fn open(builder: RedisStoreBuilder, memory: MemoryStore) -> Result<Self, Error> {
        let metrics = Arc::<Metrics>::default();
        let of_batches = metrics.clone();
        let builder = builder
            .local_store(memory.clone())
            .on_batch(move |size| of_batches.observe_batch(size));
        let runtime = runtime()?;
        let (store, first_attempt) = {
            let _inside = runtime.handle().enter();
            builder.start()?
        };
        let has_tried = Arc::new(SetOnce::new());
        let signal = has_tried.clone();
        runtime.handle().spawn(async move {
            signal.set(first_attempt.await.is_err_and(|error| error.is_invalid()))
        });
        let redis = ToRedis {
            process: std::process::id(),
            runtime,
            has_tried,
            _listed: Listed::new(&store),
        };
        Ok(Self {
            engine: Engine::for_inline_limits(&store).measured_by(metrics),
            memory,
            rules: Mutex::default(),
            redis: Some(redis),
        })
    }

    pub(crate) fn store(&self) -> &Store {
        self.engine.store()
    }

    /// Puts rules on this connection, and counts them among its own for as long as they are kept.
    pub(crate) fn adopt(&self, loaded: &Rules) -> Arc<Rules> {
        let rules = Arc::new(loaded.on_measured_store(self.store(), self.engine.metrics.clone()));
        let mut all = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|earlier| earlier.strong_count() > 0);
        all.push(Arc::downgrade(&rules));
        rules
    }

    pub(crate) fn rules(&self) -> Vec<Arc<Rules>> {
        let all = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().filter_map(Weak::upgrade).collect()
    }

    /// Measures a check that went straight to the store.
    pub(crate) fn observe_check(
        &self,
        started: Instant,
        outcome: Result<Decision, &ratewell::Error>,
    ) {
        let is_degraded = match outcome {
            Ok(decision) => {
                self.engine.count_inline(&decision);
                decision.is_degraded()
            }
            Err(error) if error.is_unavailable() => true,
            Err(_) => return,
        };
        let metrics = &self.engine.metrics;
        metrics.observe(Action::CHECK, started, is_degraded);
    }

    /// The only process that may use this connection. `None` for memory, which a child may keep.
    pub(crate) fn owner(&self) -> Option<u32> {
        self.redis.as_ref().map(|redis| redis.process)
    }

    /// The work waits for the first attempt to connect, which may take longer than a call's
    /// deadline.
    pub(crate) fn run<T, F>(
        self: Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F + Send + 'static,
    ) -> Call<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send,
    {
        Call::new(
            self.owner(),
            self.redis.as_ref().map(|redis| redis.runtime.clone()),
            async move {
                // A failure policy is for outages, and must not hide a wrong setting.
                if let Some(redis) = &self.redis
                    && *redis.has_tried.wait().await
                    && let Err(error) = self.store().health()
                    && error.is_invalid()
                {
                    return Err(error.into());
                }
                work(self).await
            },
        )
    }
}
