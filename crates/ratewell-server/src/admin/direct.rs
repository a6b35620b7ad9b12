//! The admin commands with no server. This process then answers the API's calls itself.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode, Uri};
use http_body_util::BodyExt;
use ratewell::MemoryStore;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::config;
use crate::fleet::Fleet;
use crate::front::api::{Access, Api};
use crate::redis_args::{RedisArgs, url_from_environment};
use crate::state::ServerState;

/// No request waits for a command, and Redis may be far from whoever runs it.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "With no server")]
pub(crate) struct DirectArgs {
    /// The Redis to work on, in place of a server. With --rules alone it is $RATEWELL_STORE or
    /// $REDIS_URL
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// The rules file that your programs load. With --store alone it is $RATEWELL_RULES
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,

    #[command(flatten)]
    redis: RedisArgs,
}

pub(super) struct Direct {
    runtime: Runtime,
    api: Api,
}

impl DirectArgs {
    pub(super) fn is_given(&self) -> bool {
        self.store.is_some() || self.rules.is_some()
    }

    pub(super) fn open(&self, needs_rules: bool) -> Result<Direct> {
        let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
        let url = (self.store.clone())
            .or_else(|| variable("RATEWELL_STORE"))
            .or_else(|| Some(url_from_environment()?.1))
            .filter(|url| url != "memory")
            .context("give the Redis that your programs use, as in --store redis://127.0.0.1")?;
        let path = (self.rules.clone()).or_else(|| variable("RATEWELL_RULES").map(PathBuf::from));
        ensure!(
            path.is_some() || !needs_rules,
            "give the rules file that your programs load, as in --rules rules.yaml"
        );
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let api = runtime.block_on(self.api(&url, path.as_deref()))?;
        Ok(Direct { runtime, api })
    }

    async fn api(&self, url: &str, path: Option<&Path>) -> Result<Api> {
        let load = |path| anyhow::Ok(ratewell_rules::file::load(path, &config::read(path)?.1)?);
        let rules = path.map(load).transpose()?;
        let store = self
            .redis
            .connect("--store", url, |it| it.timeout(TIMEOUT))
            .await?;
        let state = ServerState::new(&store, MemoryStore::new(), Default::default(), false);
        let state: &ServerState = Box::leak(state.into());
        state.engine.set_rules(rules.unwrap_or_default());
        state.engine.overrides().refresh().await?;
        Ok(Api {
            state,
            fleet: Box::leak(Fleet::watched(state).into()),
            access: Access::Open { loopback: true },
        })
    }
}

impl Direct {
    pub(super) fn call(
        &self,
        method: &Method,
        path: &str,
        body: String,
    ) -> Result<(StatusCode, Value)> {
        let uri: Uri = path.parse()?;
        self.runtime.block_on(async {
            let response = self.api.answer_own_call(method, &uri, body).await;
            let status = response.status();
            let body = response.into_body().collect().await?.to_bytes();
            Ok((status, serde_json::from_slice(&body)?))
        })
    }
}
