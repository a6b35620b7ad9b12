//! How to reach Redis, as the flags and the environment say. The server and the admin commands
//! share this.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use ratewell::text::without_bom;
use ratewell::{RedisStoreBuilder, Store};

use crate::secret_files::SecretFiles;

#[derive(clap::Args)]
pub(crate) struct RedisArgs {
    /// What the name of every key in Redis starts with
    #[arg(
        long,
        env = "RATEWELL_KEY_PREFIX",
        value_name = "TEXT",
        default_value = "rw"
    )]
    key_prefix: String,

    /// How many Cluster slots the keys spread over. All servers must agree; a change starts usage
    /// from zero
    #[arg(
        long,
        env = "RATEWELL_KEY_SHARDS",
        value_name = "N",
        default_value_t = 64
    )]
    key_shards: usize,

    /// The folder that keeps usage and overrides through a restart while Redis is down. By default,
    /// the system's for temporary files
    #[arg(long, env = "RATEWELL_SPOOL", value_name = "FOLDER")]
    spool: Option<PathBuf>,

    /// A file with Redis's password, in place of the URL's. It is read again when it changes, as
    /// are the next three
    #[arg(long, env = "RATEWELL_STORE_PASSWORD_FILE", value_name = "FILE")]
    store_password_file: Option<PathBuf>,

    /// PEM certificates to trust for a rediss:// store, in place of the system's
    #[arg(long, env = "RATEWELL_STORE_CA", value_name = "FILE")]
    store_ca: Option<PathBuf>,

    /// A PEM client certificate for a rediss:// store
    #[arg(
        long,
        env = "RATEWELL_STORE_CERT",
        value_name = "FILE",
        requires = "store_key"
    )]
    store_cert: Option<PathBuf>,

    /// The PEM private key of --store-cert
    #[arg(
        long,
        env = "RATEWELL_STORE_KEY",
        value_name = "FILE",
        requires = "store_cert"
    )]
    store_key: Option<PathBuf>,
}

impl RedisArgs {
    /// `source` says where the URL came from, and `adjust` makes the caller's own settings.
    pub(crate) async fn connect(
        &self,
        source: &str,
        url: &str,
        adjust: impl FnOnce(RedisStoreBuilder) -> RedisStoreBuilder,
    ) -> Result<Store> {
        let mut redis = adjust(Store::redis(url))
            .key_prefix(&self.key_prefix)
            .key_shards(self.key_shards);
        if let Some(folder) = &self.spool {
            redis = redis.spool(folder);
        }
        let password = SecretFiles::read(&self.store_password_file)?;
        if let Some(content) = password.contents.first() {
            redis = redis.password(password_in(content)?);
        }
        let pems = SecretFiles::read(
            [&self.store_ca, &self.store_cert, &self.store_key]
                .into_iter()
                .flatten(),
        )?;
        let (authorities, identity) = authorities_and_identity(&pems.contents);
        if let Some(authorities) = authorities {
            redis = redis.tls_ca(authorities);
        }
        if let Some((certificate, key)) = identity {
            redis = redis.tls_identity(certificate, key);
        }
        let store = redis
            .connect()
            .await
            .with_context(|| format!("cannot use the store from {source}"))?;

        let (renewed, runtime) = (store.clone(), tokio::runtime::Handle::current());
        password.follow("--store-password-file", move |contents| {
            Ok(runtime.block_on(renewed.renew_password(password_in(&contents[0])?))?)
        })?;
        let renewed = store.clone();
        pems.follow("the store's certificates", move |contents| {
            let (authorities, identity) = authorities_and_identity(contents);
            Ok(renewed.renew_tls(authorities, identity)?)
        })?;
        Ok(store)
    }
}

fn password_in(content: &[u8]) -> Result<Vec<u8>> {
    let password = without_bom(content).trim_ascii();
    ensure!(
        !password.is_empty() && !password.contains(&b'\n'),
        "--store-password-file must hold a password, on one line"
    );
    Ok(password.into())
}

type Pem = Vec<u8>;

/// `pems` holds the contents of --store-ca, --store-cert and --store-key, in that order, without
/// the flags that were not given.
fn authorities_and_identity(pems: &[Pem]) -> (Option<Pem>, Option<(Pem, Pem)>) {
    match pems.split_last_chunk() {
        Some((authorities, [certificate, key])) => (
            authorities.first().cloned(),
            Some((certificate.clone(), key.clone())),
        ),
        None => (pems.first().cloned(), None),
    }
}

/// Builds a Redis URL from the environment, and names the variables that it came from.
pub(crate) fn url_from_environment() -> Option<(&'static str, String)> {
    let variable = |name| {
        std::env::var(name)
            .ok()
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty())
    };
    if let Some(url) = variable("REDIS_URL") {
        return Some(("REDIS_URL", url));
    }
    let host = variable("REDIS_HOST");
    let port = variable("REDIS_PORT");
    // Kubernetes sets REDIS_PORT to tcp://HOST:PORT for a service named redis.
    let (linked_host, port) = match port
        .as_deref()
        .and_then(|port| port.strip_prefix("tcp://")?.rsplit_once(':'))
    {
        Some((host, port)) => (Some(host), Some(port)),
        None => (None, port.as_deref()),
    };
    let host = host
        .as_deref()
        .or(linked_host)
        .or(port.map(|_| "127.0.0.1"))?;
    let host = if host.parse::<std::net::Ipv6Addr>().is_ok() {
        format!("[{host}]")
    } else {
        host.to_owned()
    };
    let port = port.map_or(String::new(), |port| format!(":{port}"));
    Some((
        "REDIS_HOST and REDIS_PORT",
        format!("redis://{}{host}{port}", login_from_environment()),
    ))
}

/// Returns `USER:PASSWORD@`, or an empty string if there is no password. Laravel's .env files write
/// `null` for an unset value.
fn login_from_environment() -> String {
    let encoded = |name| {
        let value = std::env::var_os(name)
            .filter(|value| value != "null")
            .unwrap_or_default();
        percent_encode(value.as_encoded_bytes(), NON_ALPHANUMERIC).to_string()
    };
    let password = encoded("REDIS_PASSWORD");
    if password.is_empty() {
        password
    } else {
        format!("{}:{password}@", encoded("REDIS_USERNAME"))
    }
}
