//! Follows the master that the Sentinels name. Each is asked separately, so one that hangs delays
//! no other.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::{FromRedisValue, Value};

use super::routes::Topology;
use crate::error::Error;
use crate::store::redis::node::connection::{Connection, unavailable, within};
use crate::store::redis::url::{Address, Login};

const POLL_EVERY: Duration = Duration::from_millis(250);

struct Follower<'a> {
    topology: &'a Topology,
    service: &'a str,
    login: &'a Login,
    /// The configuration epoch of the master in use. Each failover has a higher one.
    epoch: AtomicU64,
    untried: AtomicUsize,
    /// The failure that says most: a refused login outranks an unreachable Sentinel.
    failure: Mutex<Option<Error>>,
}

pub(super) async fn follow(topology: &Topology, service: &str, login: &Login) {
    let sentinels = &topology.settings.url.addresses;
    let untried = AtomicUsize::new(sentinels.len());
    let follower = Follower {
        topology,
        service,
        login,
        epoch: AtomicU64::new(0),
        untried,
        failure: Mutex::new(None),
    };
    join_all(sentinels.iter().map(|sentinel| follower.poll(sentinel))).await;
}

impl Follower<'_> {
    async fn poll(&self, sentinel: &Address) {
        let mut connection = None;
        let mut last_named = None;
        let mut is_first_try = true;
        loop {
            let answer = within(
                self.topology.settings.connect_timeout(),
                sentinel,
                self.ask(sentinel, &mut connection),
            )
            .await;
            if is_first_try {
                self.untried.fetch_sub(1, Relaxed);
                is_first_try = false;
            }
            match answer {
                Ok((epoch, master)) => {
                    let changed = last_named
                        .replace(master.clone())
                        .is_some_and(|last| last != master);
                    self.consider(epoch, &master, changed);
                }
                Err(error) => {
                    connection = None;
                    let mut failure = self.failure.lock();
                    let error = failure.take().filter(Error::is_auth).unwrap_or(error);
                    *failure = Some(error.clone());
                    if self.untried.load(Relaxed) == 0 {
                        self.topology.undiscovered(error);
                    }
                }
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }

    /// A Sentinel that is cut off still names the old master, so it is believed only when ours is
    /// down.
    fn consider(&self, epoch: u64, master: &Address, changed_its_mind: bool) {
        let known = self.epoch.load(Relaxed);
        if epoch > known || epoch == known && changed_its_mind || self.topology.health().is_err() {
            self.epoch.store(epoch, Relaxed);
            self.topology.assign(|_| Some(master));
        }
    }

    async fn ask(
        &self,
        sentinel: &Address,
        connection: &mut Option<Connection>,
    ) -> Result<(u64, Address), Error> {
        let connection = match connection {
            Some(open) => open,
            None => connection.insert(self.connect(sentinel).await?),
        };
        // The epoch comes first, so that the address is at least as new. Without permission to read
        // it, it counts as 0.
        let fields = connection
            .send(redis::cmd("SENTINEL").arg("MASTER").arg(self.service))
            .await?;
        let fields = Vec::<(String, String)>::from_redis_value(fields).unwrap_or_default();
        let epoch = fields
            .iter()
            .find(|(name, _)| name == "config-epoch")
            .and_then(|(_, epoch)| epoch.parse().ok());
        let named = connection
            .query(
                redis::cmd("SENTINEL")
                    .arg("GET-MASTER-ADDR-BY-NAME")
                    .arg(self.service),
            )
            .await?;
        let (host, port) = <(String, u16)>::from_redis_value(named).map_err(|_| {
            unavailable(
                sentinel,
                format_args!("is a Sentinel that knows no service {:?}", self.service),
            )
        })?;
        Ok((epoch.unwrap_or(0), sentinel.peer(&host, port)))
    }

    /// A Sentinel that wants a login and was given none of its own gets the data nodes'.
    async fn connect(&self, sentinel: &Address) -> Result<Connection, Error> {
        let settings = &self.topology.settings;
        let mut connection = Connection::open(sentinel, settings.tls.as_ref(), self.login).await?;
        match connection.send(&redis::cmd("PING")).await? {
            Value::ServerError(reply) if reply.code() == "NOAUTH" => {
                Connection::open(
                    sentinel,
                    settings.tls.as_ref(),
                    &Login {
                        database: 0,
                        ..settings.login()
                    },
                )
                .await
            }
            _ => Ok(connection),
        }
    }
}
