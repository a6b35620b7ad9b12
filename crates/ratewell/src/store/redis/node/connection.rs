//! One connection to one node. It never reconnects and never resends; the `redis` crate only speaks
//! the protocol.

use std::fmt::Display;
use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, Value};
use socket2::{SockRef, Socket};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;

use super::refusal::refusal;
use crate::error::{Error, Kind};
use crate::store::redis::patience::within_running_time;
use crate::store::redis::tls::Tls;
use crate::store::redis::url::{Address, Login};
use crate::store::task::Task;

/// After a pause of this length, unread bytes may be the goodbye of TLS, so the driver reads them
/// before anything is sent.
const IDLE: Duration = Duration::from_millis(1);

/// The socket closes when the last clone is dropped, so a late reply can reach nobody.
#[derive(Clone)]
pub(crate) struct Connection {
    multiplexed: MultiplexedConnection,
    shared: Arc<Shared>,
}

struct Shared {
    address: Address,
    /// Its sender is dropped when the socket closes.
    open: watch::Receiver<()>,
    /// The scripts that have run over this connection, a bit for each.
    known_scripts: AtomicU64,
    /// A second handle to the driver's socket, to see what the driver has yet to read.
    socket: Socket,
    used_at: Mutex<Instant>,
    _driver: Task,
}

pub(crate) fn unavailable(address: impl Display, what: impl Display) -> Error {
    Error::new(Kind::Unavailable, format_args!("Redis at {address} {what}"))
}

pub(crate) fn timed_out(who: impl Display, limit: Duration) -> Error {
    Error::new(
        Kind::Timeout,
        format_args!("Redis at {who} did not answer within {limit:?}"),
    )
}

/// Gives up on an exchange with a node after `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    address: &Address,
    exchange: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    within_running_time(limit, exchange)
        .await
        .unwrap_or_else(|| Err(timed_out(address, limit)))
}

fn unreachable(address: &Address, error: std::io::Error) -> Error {
    unavailable(address, format_args!("cannot be reached: {error}"))
}

async fn tcp(address: &Address, host: &str, port: u16) -> Result<TcpStream, Error> {
    let stream = TcpStream::connect((host, port))
        .await
        .map_err(|error| unreachable(address, error))?;
    stream
        .set_nodelay(true)
        .map_err(|error| unreachable(address, error))?;
    Ok(stream)
}

async fn tcp_with_tls(
    address: &Address,
    host: &str,
    port: u16,
    tls: &Tls,
) -> Result<TlsStream<TcpStream>, Error> {
    let failed = |error: &dyn Display| unavailable(address, format_args!("failed TLS: {error}"));
    let mut failure = String::new();
    for name in tls.names_for(host) {
        let name = ServerName::try_from(name.to_owned()).map_err(|error| failed(&error))?;
        match TlsConnector::from(tls.config.load_full())
            .connect(name, tcp(address, host, port).await?)
            .await
        {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error.to_string(),
        }
    }
    Err(failed(&failure))
}

impl Connection {
    pub(crate) async fn open(
        address: &Address,
        tls: Option<&Tls>,
        login: &Login,
    ) -> Result<Self, Error> {
        let mut connection = match address {
            Address::Tcp { host, port } => match tls {
                None => {
                    let stream = tcp(address, host, *port).await?;
                    Self::over(address, SockRef::from(&stream).try_clone(), stream).await?
                }
                Some(tls) => {
                    let stream = tcp_with_tls(address, host, *port, tls).await?;
                    Self::over(
                        address,
                        SockRef::from(stream.get_ref().0).try_clone(),
                        stream,
                    )
                    .await?
                }
            },
            #[cfg(unix)]
            Address::Unix(path) => {
                let stream = tokio::net::UnixStream::connect(path)
                    .await
                    .map_err(|error| unreachable(address, error))?;
                Self::over(address, SockRef::from(&stream).try_clone(), stream).await?
            }
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(Error::invalid("this system has no Unix sockets")),
        };
        connection.log_in(login).await?;
        Ok(connection)
    }

    async fn over(
        address: &Address,
        socket: std::io::Result<Socket>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Self, Error> {
        let socket = socket.map_err(|error| unreachable(address, error))?;
        let info = RedisConnectionInfo::default().set_skip_set_lib_name();
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (multiplexed, driver) = MultiplexedConnection::new_with_config(&info, stream, config)
            .await
            .map_err(|error| unavailable(address, format_args!("broke the connection: {error}")))?;
        let (while_open, open) = watch::channel(());
        let driver = Task::spawn(async move {
            driver.await;
            drop(while_open);
        });
        Ok(Self {
            multiplexed,
            shared: Arc::new(Shared {
                address: address.clone(),
                open,
                known_scripts: AtomicU64::new(0),
                socket,
                used_at: Mutex::new(Instant::now()),
                _driver: driver,
            }),
        })
    }

    async fn needs_no_login(&mut self) -> Result<bool, Error> {
        Ok(!matches!(
            self.send(&redis::cmd("PING")).await?,
            Value::ServerError(_)
        ))
    }

    pub(crate) async fn log_in(&mut self, login: &Login) -> Result<(), Error> {
        if login.user.is_some() || login.password.is_some() {
            let mut auth = redis::cmd("AUTH");
            auth.arg(&login.user)
                .arg(login.password.as_deref().unwrap_or_default());
            match self.send(&auth).await? {
                Value::ServerError(reply) if reply.code() == "WRONGPASS" => {
                    return Err(refusal(self.address(), &reply));
                }
                Value::ServerError(_) if self.needs_no_login().await? => {
                    static WARNED: Once = Once::new();
                    WARNED.call_once(
                        || tracing::warn!(node = %self.address(), "Redis has no password; ours is not needed"),
                    );
                }
                // Other errors can quote the command's arguments, the password among them.
                Value::ServerError(reply) => {
                    let (address, code) = (self.address(), reply.code());
                    let message = format!(
                        "Redis at {address} refused the login ({code}); it may take no password"
                    );
                    return Err(Error::new(Kind::Auth, message));
                }
                _ => {}
            }
        }
        if login.database != 0 {
            self.query(redis::cmd("SELECT").arg(login.database)).await?;
        }
        Ok(())
    }

    pub(crate) fn address(&self) -> &Address {
        &self.shared.address
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// Whether the node should have the script with this number. If not, sending its source spares
    /// a round trip.
    pub(crate) fn knows_script(&self, number: usize) -> bool {
        self.shared.known_scripts.load(Relaxed) & (1 << number) != 0
    }

    pub(crate) fn note_script(&self, number: usize) {
        self.shared.known_scripts.fetch_or(1 << number, Relaxed);
    }

    pub(crate) async fn closed(&self) {
        let _sender_dropped = self.shared.open.clone().changed().await;
    }

    /// Whether Redis has not closed the connection. After a stall of this process, the driver may
    /// not have seen that yet, and a call that was sent then would be of unknown fate.
    pub(crate) async fn is_open(&self) -> bool {
        let now = Instant::now();
        let idle = now.duration_since(std::mem::replace(&mut *self.shared.used_at.lock(), now));
        let unread = || self.shared.socket.peek(&mut [MaybeUninit::uninit()]);
        if idle > IDLE && unread().is_ok_and(|count| count > 0) {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        }
        let has_ended = unread().map_or_else(
            |error| error.kind() != ErrorKind::WouldBlock,
            |count| count == 0,
        );
        !has_ended && self.shared.open.has_changed().is_ok()
    }

    fn broken(&self, error: redis::RedisError) -> Error {
        unavailable(
            self.address(),
            format_args!("broke the connection: {error}"),
        )
    }

    /// Returns an error reply as `Ok(Value::ServerError)`.
    pub(crate) async fn send(&mut self, command: &Cmd) -> Result<Value, Error> {
        self.multiplexed
            .send_packed_command(command)
            .await
            .map_err(|error| self.broken(error))
    }

    /// Sends the commands together, with no other caller's between them. Error replies are values
    /// here.
    pub(crate) async fn send_all(&mut self, commands: &Pipeline) -> Result<Vec<Value>, Error> {
        self.multiplexed
            .send_packed_commands(commands, 0, commands.len())
            .await
            .map_err(|error| self.broken(error))
    }

    pub(crate) async fn query(&mut self, command: &Cmd) -> Result<Value, Error> {
        match self.send(command).await? {
            Value::ServerError(reply) => Err(refusal(self.address(), &reply)),
            value => Ok(value),
        }
    }
}
