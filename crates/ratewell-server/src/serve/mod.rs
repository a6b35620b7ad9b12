//! `ratewell serve`: puts the parts together, and runs them until a signal says to stop.

mod logging;
mod store;

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, bail};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::logging::LogArgs;
use self::store::StoreArgs;
use crate::engine::Engine;
use crate::front::api::{Access, Api};
use crate::front::listener;

#[derive(clap::Args)]
pub(crate) struct ServeArgs {
    /// The address of the API and the playground. Beyond loopback it needs --token or --no-auth
    #[arg(long, env = "RATEWELL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,

    /// Require this bearer token on the API
    #[arg(long, env = "RATEWELL_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Serve the API beyond loopback with no token. Anyone who can reach it can then reset any key
    #[arg(long, env = "RATEWELL_NO_AUTH", value_parser = clap::builder::BoolishValueParser::new())]
    no_auth: bool,

    #[command(flatten)]
    store: StoreArgs,

    #[command(flatten)]
    logs: LogArgs,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = if text.starts_with(':') && !text.starts_with("::") { format!("0.0.0.0{text}") } else { text.into() };
    let first_ipv4 = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first_ipv4.ok_or("write HOST:PORT, such as 127.0.0.1:8080 or [::]:8080")
}

impl ServeArgs {
    fn access(&self) -> Result<Access> {
        let loopback = self.listen.ip().to_canonical().is_loopback();
        match self.token.as_deref().map(str::trim) {
            Some(_) if self.no_auth => bail!("give --token or --no-auth, not both"),
            Some(token) if token.is_empty() || !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                bail!("--token must be one or more printable ASCII characters")
            }
            Some(token) => Ok(Access::token(token)),
            None if loopback || self.no_auth => Ok(Access::Open { loopback }),
            None => bail!("--listen {} is open to other machines; add --token TOKEN, or --no-auth", self.listen),
        }
    }
}

pub(crate) fn run(args: ServeArgs) -> Result<()> {
    args.logs.install();
    // On one core, work stealing is pure cost.
    let one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
    let mut runtime = if one_core { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(serve(args));
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn bind(flag: &str, address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4_096)
    };
    listen().with_context(|| format!("cannot listen on {address} ({flag})"))
}

/// What lives until the process ends is borrowed for good, so that no request pays for counting references.
fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

async fn serve(args: ServeArgs) -> Result<()> {
    let access = args.access()?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let api_listener = bind("--listen", args.listen)?;
    let store = args.store.connect(args.store.memory()?).await?;
    let engine = forever(Engine { store, policy: args.store.on_store_failure });

    tracing::info!("ratewell listening on http://{}, store {}", api_listener.local_addr()?, engine.store);
    let (stop, stopped) = watch::channel(());
    let api = tokio::spawn(listener::serve(api_listener, forever(Api { engine, access }), stopped));
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("shutting down");
    drop(stop);
    Ok(api.await?)
}
