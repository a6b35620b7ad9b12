//! The breaker for one node: it keeps a working connection, or knows why there is none and probes
//! until there is.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::connection::{Connection, within};
use super::outage_log::OutageLog;
use super::probe::Probe;
use crate::error::Error;
use crate::store::redis::url::Address;

/// While a node is down, the pause between probes doubles from the first to the longest.
const FIRST_PROBE_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PROBE_PAUSE: Duration = Duration::from_millis(500);

/// A node that fails this soon after it came back is flapping. It is left alone for a time that
/// doubles with each flap.
const STEADY: Duration = Duration::from_millis(750);
const FIRST_BACKOFF: Duration = Duration::from_millis(125);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

enum State {
    /// Not known to be down, so requests wait.
    Connecting,
    Up(Connection),
    /// Requests fail at once.
    Down(Error),
}

pub(crate) struct Breaker {
    pub(crate) address: Address,
    state: watch::Sender<State>,
    /// Mirrors `state`, so that the path of every request takes no lock to ask.
    down: AtomicBool,
    log: Mutex<OutageLog>,
}

impl Breaker {
    pub(crate) fn new(address: Address) -> Self {
        Self {
            address,
            state: watch::Sender::new(State::Connecting),
            down: AtomicBool::new(false),
            log: Mutex::default(),
        }
    }

    pub(crate) fn health(&self) -> Result<(), Error> {
        if self.down.load(Relaxed)
            && let State::Down(error) = &*self.state.borrow()
        {
            return Err(error.clone());
        }
        Ok(())
    }

    /// The connection or the reason that there is none. Returns `None` while connecting.
    pub(crate) fn current(&self) -> Option<Result<Connection, Error>> {
        match &*self.state.borrow() {
            State::Connecting => None,
            State::Up(connection) => Some(Ok(connection.clone())),
            State::Down(error) => Some(Err(error.clone())),
        }
    }

    pub(crate) async fn settled(&self) -> Result<Connection, Error> {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(current) = self.current() {
                return current;
            }
            let _sender_is_ours = changes.changed().await;
        }
    }

    /// A connection to send on. If one is being made, it must be there within `timeout`.
    pub(crate) async fn open_connection(&self, timeout: Duration) -> Result<Connection, Error> {
        if let Some(current) = self.current() {
            let connection = current?;
            if connection.is_open().await {
                return Ok(connection);
            }
            self.reconnect(&connection);
        }
        // Boxed, so that the future of the usual case stays small.
        Box::pin(within(timeout, &self.address, self.settled()))
            .await
            .inspect_err(|error| self.trip(None, error.clone()))
    }

    /// A call got no reply. After a time-out the node is down, and after a broken connection it may
    /// not be.
    pub(crate) fn report(&self, connection: &Connection, error: &Error) {
        if error.is_timeout() {
            self.trip(Some(connection), error.clone());
        } else {
            self.reconnect(connection);
        }
    }

    pub(crate) async fn until_up(&self) {
        let _sender_is_ours = self
            .state
            .subscribe()
            .wait_for(|state| matches!(state, State::Up(_)))
            .await
            .map(drop);
    }

    /// Opens the breaker, unless the connection that failed (or the lack of one) is no longer the
    /// current one.
    pub(crate) fn trip(&self, failed: Option<&Connection>, error: Error) {
        self.replace(State::Down(error), |state| match (state, failed) {
            (State::Up(current), Some(failed)) => current.is(failed),
            (State::Connecting, None) => true,
            _ => false,
        });
    }

    /// Replaces a connection without opening the breaker: the address may lead to a working node
    /// now.
    pub(crate) fn reconnect(&self, old: &Connection) {
        self.replace(
            State::Connecting,
            |state| matches!(state, State::Up(current) if current.is(old)),
        );
    }

    fn replace(&self, new: State, applies: impl FnOnce(&State) -> bool) {
        self.state.send_if_modified(|state| {
            if !applies(state) {
                return false;
            }
            match &new {
                State::Down(error) => self.log.lock().down(&self.address, error),
                State::Up(_) => self.log.lock().up(&self.address),
                State::Connecting => {}
            }
            self.down.store(matches!(new, State::Down(_)), Relaxed);
            *state = new;
            true
        });
    }

    /// Runs for the life of the node.
    pub(super) async fn maintain(&self, mut probe: Probe<'_>) {
        let mut backoff = Duration::ZERO;
        loop {
            let connection = self.probe_until_up(&mut probe).await;
            let up_since = Instant::now();
            self.serve_with(connection).await;
            let has_tripped = self.health().is_err();
            if up_since.elapsed() >= STEADY {
                backoff = Duration::ZERO;
            } else if has_tripped {
                tokio::time::sleep(backoff).await;
                backoff = (2 * backoff).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
            }
            // A node that drops each connection at once must not make this spin.
            tokio::time::sleep_until((up_since + FIRST_PROBE_PAUSE).into()).await;
        }
    }

    async fn probe_until_up(&self, probe: &mut Probe<'_>) -> Connection {
        let mut pause = FIRST_PROBE_PAUSE;
        loop {
            match probe.connect(&self.address, self.health().is_err()).await {
                Ok(connection) => return connection,
                Err(error) => self.replace(State::Down(error), |_| true),
            }
            tokio::time::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PROBE_PAUSE);
        }
    }

    /// Lets requests use a connection, until it closes or fails.
    async fn serve_with(&self, connection: Connection) {
        let mut changes = self.state.subscribe();
        self.replace(State::Up(connection.clone()), |_| true);
        tokio::select! {
            () = connection.closed() => self.reconnect(&connection),
            _ = changes.wait_for(|state| !matches!(state, State::Up(_))) => {}
        }
    }
}
