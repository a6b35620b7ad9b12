//! Follows the master that the Sentinels name. Each is asked separately, so one that hangs delays
//! no other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::{FromRedisValue, Value};

use super::routes::Topology;
use crate::error::Error;
use crate::store::redis::node::connection::{Connection, unavailable, within};
use crate::store::redis::script::PROBE;
use crate::store::redis::url::{Address, Login};

const POLL_EVERY: Duration = Duration::from_millis(250);

/// In a failover that was asked for, the old master goes on taking charges that the new one will
/// never have. So a Sentinel that is leading one is asked this often.
const POLL_IN_FAILOVER: Duration = Duration::from_millis(10);

/// What one Sentinel says of the service.
struct Answer {
    epoch: u64,
    master: Address,
    is_failing_over: bool,
}

/// The fields of a master or of a replica.
type Fields = HashMap<String, String>;

fn has_flag(fields: &Fields, flag: &str) -> bool {
    fields
        .get("flags")
        .is_some_and(|flags| flags.split(',').any(|it| it == flag))
}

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
            let is_failing_over = answer.as_ref().is_ok_and(|answer| answer.is_failing_over);
            match answer {
                Ok(Answer { epoch, master, .. }) => {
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
            tokio::time::sleep(if is_failing_over {
                POLL_IN_FAILOVER
            } else {
                POLL_EVERY
            })
            .await;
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
    ) -> Result<Answer, Error> {
        let connection = match connection {
            Some(open) => open,
            None => connection.insert(self.connect(sentinel).await?),
        };
        // The epoch comes first, so that the address is at least as new. Without permission to read
        // it, it counts as 0.
        let fields = connection
            .send(redis::cmd("SENTINEL").arg("MASTER").arg(self.service))
            .await?;
        let fields = Fields::from_redis_value(fields).unwrap_or_default();
        let epoch = fields
            .get("config-epoch")
            .and_then(|epoch| epoch.parse().ok());
        let is_failing_over = has_flag(&fields, "failover_in_progress");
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
        let promoted = match is_failing_over {
            true => self.promoted(sentinel, connection).await,
            false => None,
        };
        Ok(Answer {
            epoch: epoch.unwrap_or(0),
            master: promoted.unwrap_or_else(|| sentinel.peer(&host, port)),
            is_failing_over,
        })
    }

    /// The replica that a failover has chosen, once it takes writes. The Sentinel itself names it
    /// about a second later.
    async fn promoted(&self, sentinel: &Address, connection: &mut Connection) -> Option<Address> {
        let replicas = connection
            .query(redis::cmd("SENTINEL").arg("REPLICAS").arg(self.service))
            .await;
        let replicas = Vec::<Fields>::from_redis_value(replicas.ok()?).ok()?;
        let chosen = replicas
            .iter()
            .find(|fields| has_flag(fields, "promoted"))?;
        let address = sentinel.peer(chosen.get("ip")?, chosen.get("port")?.parse().ok()?);
        if self
            .topology
            .nodes()
            .iter()
            .any(|node| *node.address() == address)
        {
            return Some(address);
        }
        let settings = &self.topology.settings;
        let probe = async {
            let mut replica =
                Connection::open(&address, settings.tls.as_ref(), &settings.login()).await?;
            let key = settings.names.other_key(None, "probe");
            replica.query(PROBE.command(true).arg(1).arg(key)).await
        };
        within(settings.connect_timeout() / 2, &address, probe)
            .await
            .ok()?;
        Some(address)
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
