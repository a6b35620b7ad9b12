//! Which store the flags and the environment ask for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ratewell::{FailurePolicy, MemoryStore, RedisStoreBuilder, Store};
use ratewell_rules::metrics::Metrics;

use crate::redis_args::{RedisArgs, url_from_environment};

#[derive(clap::Args)]
#[command(next_help_heading = "Store")]
pub(crate) struct StoreArgs {
    /// Where usage is kept: memory, redis://HOST, rediss://HOST, redis+unix:///PATH,
    /// redis+cluster://HOST,HOST or redis+sentinel://HOST,HOST/SERVICE [default: $REDIS_URL, then
    /// $REDIS_HOST with $REDIS_PORT, $REDIS_USERNAME and $REDIS_PASSWORD, then memory]
    #[arg(
        long,
        env = "RATEWELL_STORE",
        value_name = "memory|URL",
        hide_env_values = true
    )]
    store: Option<String>,

    /// How long Redis may take to answer before it counts as down
    #[arg(long, env = "RATEWELL_STORE_TIMEOUT", value_name = "TIME", default_value = "100ms", value_parser = ratewell_replay::parse_duration)]
    store_timeout: Duration,

    /// What to answer when Redis cannot: the same limits kept in this process, always yes, or
    /// always no
    #[arg(
        long,
        env = "RATEWELL_ON_STORE_FAILURE",
        value_name = "local|allow|deny",
        default_value = "local"
    )]
    on_store_failure: FailurePolicy,

    /// The most keys held in memory: by the memory store, or by the local policy
    #[arg(
        long,
        env = "RATEWELL_MAX_KEYS",
        value_name = "N",
        default_value_t = 1_000_000
    )]
    max_keys: usize,

    #[command(flatten)]
    redis: RedisArgs,
}

impl StoreArgs {
    pub(super) fn memory(&self) -> Result<MemoryStore> {
        MemoryStore::builder()
            .max_keys(self.max_keys)
            .build()
            .context("--max-keys")
    }

    /// Opens the store. With Redis, `memory` holds the counts of the `local` failure policy. It is
    /// not an error if Redis is down.
    pub(super) async fn connect(
        &self,
        memory: MemoryStore,
        metrics: &Arc<Metrics>,
    ) -> Result<Store> {
        let from_flag = self
            .store
            .clone()
            .filter(|url| !url.is_empty())
            .map(|url| ("--store", url));
        let Some((source, url)) = from_flag
            .or_else(url_from_environment)
            .filter(|(_, url)| url != "memory")
        else {
            return Ok(Store::from(memory).with_failure_policy(self.on_store_failure));
        };
        let metrics = metrics.clone();
        let adjust = |redis: RedisStoreBuilder| {
            redis
                .timeout(self.store_timeout)
                .on_failure(self.on_store_failure)
                .on_batch(move |size| metrics.observe_batch(size))
                .local_store(memory)
        };
        self.redis.connect(source, &url, adjust).await
    }
}
