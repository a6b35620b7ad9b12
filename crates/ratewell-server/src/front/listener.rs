//! Accepts connections and serves HTTP on them until told to stop.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};

pub(crate) type Request = http::Request<Incoming>;

/// Further clients wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 16_384;

/// Longer than gateways keep an idle connection, so that they close first and never send on one that we have closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// What answers the requests on one listener.
pub(crate) trait Front: Send + Sync + 'static {
    type Stream: From<TcpStream> + AsyncRead + AsyncWrite + Unpin + Send + 'static;
    type Body: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static;

    /// Sets the protocols' limits.
    fn configure(protocols: &mut auto::Builder<TokioExecutor>);

    fn answer(&self, request: Request, peer: SocketAddr) -> impl Future<Output = http::Response<Self::Body>> + Send;
}

/// Serves until `stop` changes, then lets the requests in progress finish.
pub(crate) async fn serve<F: Front>(listener: TcpListener, front: &'static F, mut stop: watch::Receiver<()>) {
    let mut protocols = auto::Builder::new(TokioExecutor::new());
    protocols.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).writev(false);
    protocols.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE_TIMEOUT);
    F::configure(&mut protocols);
    let (connections, room) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let next = async { (room.clone().acquire_owned().await, listener.accept().await) };
        let (permit, accepted) = tokio::select! {
            next = next => next,
            _ = stop.changed() => break,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                // Most likely out of file descriptors, which only time mends.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _only_slower_without = stream.set_nodelay(true);
        let service = service_fn(move |request| async move { Ok::<_, Infallible>(front.answer(request, peer).await) });
        let connection =
            connections.watch(protocols.serve_connection(TokioIo::new(F::Stream::from(stream)), service).into_owned());
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%peer, %error, "connection failed");
            }
            drop(permit);
        });
    }
    drop(listener);
    let _cut_short = tokio::time::timeout(SHUTDOWN_GRACE, connections.shutdown()).await;
}
