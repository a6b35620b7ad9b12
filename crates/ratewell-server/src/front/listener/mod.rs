//! Accepts connections and serves HTTP on them until told to stop. No set of clients can hold all
//! of its connections, or more than a stated amount of memory.

mod activity;
mod body;
mod capacity;
mod roster;
mod socket;
mod stream;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::watch;

use self::activity::Activity;
use self::body::ResponseBody;
pub(crate) use self::body::{BodyError, RequestBody};
pub(crate) use self::capacity::connections_per_listener;
use self::roster::Roster;
pub(crate) use self::socket::{Socket, Tls};
use self::stream::Watched;

pub(crate) type HttpRequest = http::Request<RequestBody>;

/// Longer than gateways keep an idle connection, so that they close first and never send on one
/// that we have closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// What answers the requests on one listener.
pub(crate) trait Front: Send + Sync + 'static {
    type Stream: From<Socket> + AsyncRead + AsyncWrite + Unpin + Send + 'static;
    type Body: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>>
        + Unpin
        + Send
        + 'static;

    /// Sets the protocols' limits.
    fn configure(protocols: &mut auto::Builder<TokioExecutor>);

    fn answer(
        &self,
        request: HttpRequest,
        peer: SocketAddr,
    ) -> impl Future<Output = http::Response<Self::Body>> + Send;
}

/// Serves until `stop` changes, then lets the requests in progress finish.
pub(crate) async fn serve<F: Front>(
    listener: TcpListener,
    tls: Option<Tls>,
    front: &'static F,
    most_connections: usize,
    mut stop: watch::Receiver<()>,
) {
    let roster = Arc::new(Roster::new(most_connections));
    let shutdown = GracefulShutdown::new();
    tokio::select! {
        () = accept(listener, tls, front, &roster, &shutdown) => {}
        () = roster.patrol() => {}
        _ = stop.changed() => {}
    }
    let _cut_short = tokio::time::timeout(SHUTDOWN_GRACE, shutdown.shutdown()).await;
}

async fn accept<F: Front>(
    listener: TcpListener,
    tls: Option<Tls>,
    front: &'static F,
    roster: &Arc<Roster>,
    shutdown: &GracefulShutdown,
) {
    let mut protocols = auto::Builder::new(TokioExecutor::new());
    protocols
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .writev(false);
    protocols
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(IDLE_TIMEOUT);
    F::configure(&mut protocols);
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // The usual cause is a lack of file descriptors, so pause before trying again.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _only_slower_without = stream.set_nodelay(true);
        let place = roster.admit().await;
        let activity = place.activity.clone();
        let stream = TokioIo::new(Watched::new(
            F::Stream::from(Socket::new(stream, tls.as_ref())),
            activity.clone(),
        ));
        let service = service_fn(move |request| answer(front, request, peer, activity.clone()));
        let connection = shutdown.watch(protocols.serve_connection(stream, service).into_owned());
        let activity = place.activity.clone();
        let task = tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%peer, %error, "connection failed");
            }
            drop(place);
        });
        activity.is_served_by(task.abort_handle());
    }
}

async fn answer<F: Front>(
    front: &F,
    request: http::Request<Incoming>,
    peer: SocketAddr,
    activity: Arc<Activity>,
) -> Result<http::Response<ResponseBody<F::Body>>, Infallible> {
    let exchange = Arc::new(activity.start_exchange(request.headers().len()));
    let response = front
        .answer(
            request.map(|body| RequestBody::new(body, exchange.clone())),
            peer,
        )
        .await;
    Ok(response.map(|body| ResponseBody::new(body, exchange)))
}
