//! `ratewell serve`: puts the parts together, and runs them until a signal says to stop.

mod logging;
mod reload;
mod store;
mod tls;
mod tokens;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::logging::LogArgs;
use self::reload::{Config, Format};
use self::store::StoreArgs;
use self::tls::TlsArgs;
use self::tokens::TokenArgs;
use crate::fleet::Fleet;
use crate::front::api::Api;
use crate::front::gateway::Gateway;
use crate::front::listener;
use crate::state::ServerState;

/// How long start-up waits for the first read of the overrides, including the time to connect.
const WAIT_FOR_OVERRIDES: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct ServeArgs {
    /// The address of the API and the playground. Beyond loopback it needs --token or --no-auth
    #[arg(long, env = "RATEWELL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,

    /// The rules file, in YAML or JSON. It is reloaded when it changes, and on SIGHUP
    #[arg(long, env = "RATEWELL_RULES", value_name = "FILE")]
    rules: Option<PathBuf>,

    /// The address for nginx, Caddy, Traefik and Envoy. It takes no token, so keep it on their
    /// private network
    #[arg(long, env = "RATEWELL_GATEWAY_LISTEN", value_name = "ADDR", value_parser = address)]
    gateway_listen: Option<SocketAddr>,

    /// A config of envoyproxy/ratelimit, or a folder of them, for Envoy's gRPC calls. It is
    /// reloaded like the rules
    #[arg(long, env = "RATEWELL_ENVOY_CONFIG", value_name = "FILE|FOLDER")]
    envoy_config: Option<PathBuf>,

    #[command(flatten)]
    tokens: TokenArgs,

    #[command(flatten)]
    tls: TlsArgs,

    #[command(flatten)]
    store: StoreArgs,

    #[command(flatten)]
    logs: LogArgs,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = if text.starts_with(':') && !text.starts_with("::") {
        format!("0.0.0.0{text}")
    } else {
        text.into()
    };
    let first_ipv4 = text
        .to_socket_addrs()
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first_ipv4.ok_or("write HOST:PORT, such as 127.0.0.1:8080 or [::]:8080")
}

impl ServeArgs {
    fn configs(&self) -> Vec<Config> {
        let given = [
            (Format::Rules, &self.rules),
            (Format::Envoy, &self.envoy_config),
        ];
        given
            .into_iter()
            .filter_map(|(format, path)| Some(Config::new(format, path.as_ref()?)))
            .collect()
    }
}

pub(crate) fn run(args: ServeArgs) -> Result<()> {
    args.logs.install();
    // On one core, work stealing is pure cost.
    let one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
    let mut runtime = if one_core {
        Builder::new_current_thread()
    } else {
        Builder::new_multi_thread()
    };
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(serve(args));
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn bind(flag: &str, address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4_096)
    };
    listen().with_context(|| format!("cannot listen on {address} (choose another with {flag})"))
}

/// Leaks a value that lives as long as the process, so that no request pays for reference counts.
fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// The allocator returns memory to the system only while it allocates. Without this loop, a quiet
/// server would keep the memory of its expired keys.
fn return_free_memory() {
    loop {
        std::thread::sleep(std::time::Duration::from_secs(5));
        mimalloc::collect(true);
    }
}

async fn serve(args: ServeArgs) -> Result<()> {
    let access = args.tokens.access(args.listen)?;
    let (api_tls, gateway_tls) = (args.tls.for_api()?, args.tls.for_gateways()?);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut configs = args.configs();
    let loaded = configs
        .iter_mut()
        .map(Config::load)
        .collect::<Result<Vec<_>>>()?;
    let api_listener = bind("--listen", args.listen)?;
    let gateway_listener = args
        .gateway_listen
        .map(|address| bind("--gateway-listen", address))
        .transpose()?;

    let memory = args.store.memory()?;
    let metrics = Arc::default();
    let stop_waiting = tokio::time::Instant::now() + WAIT_FOR_OVERRIDES;
    let store = args.store.connect(memory.clone(), &metrics).await?;
    let state = forever(ServerState::new(
        &store,
        memory,
        metrics,
        args.logs.log_denials,
    ));
    loaded
        .into_iter()
        .flatten()
        .for_each(|install| install(state));
    if args.rules.is_some() {
        let _readiness_tells =
            tokio::time::timeout_at(stop_waiting, state.engine.overrides().first_read()).await;
    }
    if gateway_listener.is_some() && configs.is_empty() {
        tracing::warn!(
            "gateways will be told to allow everything; add --rules FILE or --envoy-config FILE"
        );
    }
    if gateway_listener.is_none() && args.envoy_config.is_some() {
        tracing::warn!("Envoy cannot reach this server; add --gateway-listen ADDR");
    }
    let reloaders = configs
        .into_iter()
        .map(|config| config.watch(state))
        .collect::<Result<Vec<_>>>()?;

    let (stop, stopped) = watch::channel(());
    let mut listeners = JoinSet::new();
    let most_connections =
        listener::connections_per_listener(1 + usize::from(gateway_listener.is_some()));
    let (scheme, api_address) = (
        if api_tls.is_some() { "https" } else { "http" },
        api_listener.local_addr()?,
    );
    let mut start_up_line =
        format!("ratewell listening on {scheme}://{api_address}, store {store}");
    let fleet = forever(Fleet::joined(state, api_address.port()));
    let taking_part = tokio::spawn(fleet.take_part());
    let api = forever(Api {
        state,
        fleet,
        access,
    });
    listeners.spawn(listener::serve(
        api_listener,
        api_tls,
        api,
        most_connections,
        stopped.clone(),
    ));
    if let Some(gateway_listener) = gateway_listener {
        start_up_line += &format!(", gateways on {}", gateway_listener.local_addr()?);
        listeners.spawn(listener::serve(
            gateway_listener,
            gateway_tls,
            forever(Gateway::new(state).await?),
            most_connections,
            stopped,
        ));
    }
    std::thread::Builder::new()
        .name("allocator".into())
        .spawn(return_free_memory)?;
    tracing::info!("{start_up_line}");
    loop {
        tokio::select! {
            _ = hangup.recv() => reloaders.iter().for_each(|reloader| _ = reloader.try_send(())),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    tracing::info!("shutting down");
    store.deny_waiters();
    drop(stop);
    taking_part.abort();
    tokio::join!(listeners.join_all(), fleet.leave());
    store.close().await;
    Ok(())
}
