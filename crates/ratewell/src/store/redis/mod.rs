//! The store that processes share through Redis or Valkey.
//!
//! `topology` takes a request to the `node` that has its keys. There it waits in a queue, until a
//! batcher sends it with the others as one call of the `script`.

mod accounts;
mod connections;
mod key_shards;
pub(crate) mod keys;
pub(super) mod lost_calls;
mod node;
mod patience;
pub(super) mod receipts;
mod request;
pub(super) mod script;
pub(super) mod settings;
mod side_channel;
pub(super) mod tls;
mod topology;
mod unsent;
mod upkeep;
pub(super) mod url;
mod write_back;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(super) use self::connections::Connections;
use self::keys::KeyShard;
use self::lost_calls::LostCall;
pub(super) use self::patience::within_running_time;
use self::receipts::Receipt;
use self::request::{RedisItem, RedisItems};
use self::settings::Settings;
pub(super) use self::side_channel::SideChannel;
use self::topology::{NO_STAND_IN, SendError, StandIn, Topology};
pub(super) use self::unsent::Unsent;
pub(super) use self::write_back::WriteBack;
use super::backend::{Backend, Remote};
use super::backlog::Entry;
use super::fallback::Fallback;
use super::group::Items;
use super::owned_item::{ChargedIn, KeyPlace, OwnedItem};
use super::stats::StoreStats;
use super::task::Task;
use crate::decision::Results;
use crate::error::Error;
use crate::item::{Item, Params};
use crate::operation::Operation;

pub(crate) struct RedisStore {
    topology: Arc<Topology>,
    _tasks: [Task; 3],
}

impl RedisStore {
    /// Starts to connect, on the current runtime.
    pub(super) fn start(settings: Settings) -> Self {
        let topology = Arc::new(Topology::new(Arc::new(settings)));
        let tasks = [
            Task::spawn(topology::discover(topology.clone())),
            Task::spawn(key_shards::watch(topology.clone())),
            Task::spawn(upkeep::run(topology.clone())),
        ];
        Self {
            topology,
            _tasks: tasks,
        }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.topology.settings.timeout
    }

    pub(super) fn connections(&self) -> Connections {
        Connections(self.topology.clone())
    }

    pub(super) fn place(&self, item: &Item) -> KeyPlace {
        self.topology.settings.names.place(item)
    }

    /// Whether the shard has a node that is not known to be down.
    pub(super) fn is_up(&self, shard: KeyShard) -> bool {
        let node = self.topology.node(shard);
        node.is_ok_and(|node| node.breaker().health().is_ok())
    }

    pub(super) async fn reverse_lost_calls(&self, shard: KeyShard) -> Result<(), Error> {
        write_back::reverse_lost_calls(&self.topology, shard).await
    }

    pub(super) async fn entries_to_reverse(
        &self,
        lost: &LostCall,
        shard: KeyShard,
    ) -> Result<Vec<Entry>, Error> {
        write_back::entries_to_reverse(&self.topology, lost, shard).await
    }

    pub(super) fn prepare(&self, shard: KeyShard, entries: Vec<Entry>) -> WriteBack {
        let settings = &self.topology.settings;
        let receipt = settings.receipts.take(Some(shard), &settings.names);
        WriteBack {
            shard,
            entries,
            receipt,
        }
    }

    /// Redis has confirmed a write-back from `prepare`, so another call may have its receipt.
    pub(super) fn finish(&self, write_back: &WriteBack) {
        self.topology
            .settings
            .receipts
            .put_back(write_back.receipt.clone());
    }

    /// A write-back whose receipt has this name and number.
    pub(super) fn prepare_as(
        &self,
        shard: KeyShard,
        entries: Vec<Entry>,
        name: &str,
        number: u64,
    ) -> WriteBack {
        let receipt = Receipt::named(name, number, Some(shard), &self.topology.settings.names);
        WriteBack {
            shard,
            entries,
            receipt,
        }
    }

    /// After an error, the same write-back must be sent again.
    pub(super) async fn write_back(&self, write_back: &WriteBack) -> Result<(), Error> {
        write_back.send(&self.topology).await
    }

    async fn send(
        &self,
        operation: Operation,
        named: impl Fn() -> RedisItems,
        stand_in: StandIn<'_>,
    ) -> Result<Results, Error> {
        match topology::send(&self.topology, operation, &named).await {
            Ok(results) => Ok(results),
            Err(SendError::Failed(error)) => Err(error),
            // Boxed, so that the future of a plain check stays small.
            Err(SendError::KeysApart) => {
                Box::pin(topology::send_apart(
                    &self.topology,
                    operation,
                    named(),
                    stand_in,
                ))
                .await
            }
        }
    }
}

impl Backend for RedisStore {
    async fn apply(
        &self,
        operation: Operation,
        items: &[Item<'_>],
        fallback: Option<&dyn Fallback>,
    ) -> Result<Results, Error> {
        let names = &self.topology.settings.names;
        let name = |item: &Item| {
            let place = names.place(item);
            let mut named = RedisItem::new(operation, item.limit, item.params, &place, names);
            if item.limit.is_listed() {
                named.handle = accounts::handle_to_store(item, &place);
            }
            named
        };
        let named = || match items {
            _ if operation == Operation::Reset => items
                .iter()
                .map(name)
                .chain(items.iter().map(|item| name(&item.pause())))
                .collect(),
            // Built in place, since an item is large to move.
            [item] => RedisItems::from_buf([name(item)]),
            _ => items.iter().map(name).collect(),
        };
        let stand_in = |operation, some: &[(usize, Params)], fate| {
            let some: Items = some
                .iter()
                .map(|&(place, params)| Item {
                    params,
                    ..items[place]
                })
                .collect();
            Some(fallback?.answer(operation, &some, fate))
        };
        match self.send(operation, named, &stand_in).await {
            Ok(mut results) => {
                results.truncate(items.len());
                Ok(results)
            }
            Err(error) => fallback
                .map(|it| it.answer(operation, items, error.fate))
                .ok_or(error),
        }
    }

    fn locate(&self, item: &Item, owned: &mut OwnedItem) {
        owned.in_redis = self.place(item);
        owned.charged_in = ChargedIn::Redis;
    }

    async fn follow_up(&self, items: &[OwnedItem], _: bool) -> Result<Results, Error> {
        let names = &self.topology.settings.names;
        let name = |item: &OwnedItem| {
            RedisItem::new(
                Operation::Refund,
                &item.limit,
                item.params,
                &item.in_redis,
                names,
            )
        };
        self.send(
            Operation::Refund,
            || items.iter().map(name).collect(),
            NO_STAND_IN,
        )
        .await
    }

    fn stats(&self) -> StoreStats {
        StoreStats {
            queue_timeouts: self.topology.settings.queue_timeouts.load(Relaxed),
            data_losses: self.topology.settings.data_losses.load(Relaxed),
            ..StoreStats::default()
        }
    }
}

impl Remote for RedisStore {
    fn is_queueing(&self, key: &[u8]) -> bool {
        self.topology.is_queueing(key)
    }
}
