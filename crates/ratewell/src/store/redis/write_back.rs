//! The two calls by which a process catches up: one traces a lost call, and one writes entries of
//! the backlog back. Both are safe to repeat.

use std::sync::Arc;

use redis::Value;

use super::keys::KeyShard;
use super::node::connection::unavailable;
use super::receipts::Receipt;
use super::script::{FENCE, WRITE_BACK, WriteBackCall};
use super::topology::{Topology, run_script};
use crate::error::Error;
use crate::store::backlog::Entry;

/// Entries that go to Redis together, under one receipt.
pub(crate) struct WriteBack {
    shard: KeyShard,
    entries: Vec<Entry>,
    receipt: Receipt,
}

impl WriteBack {
    pub(super) fn new(topology: &Topology, shard: KeyShard, entries: Vec<Entry>) -> Self {
        let settings = &topology.settings;
        Self {
            shard,
            entries,
            receipt: settings.receipts.take(Some(shard), &settings.names),
        }
    }

    pub(super) async fn send(&self, topology: &Arc<Topology>) -> Result<(), Error> {
        let settings = &topology.settings;
        let now = settings.lost_calls.backlog.clock.now().unix;
        let call = WriteBackCall::new(
            &self.entries,
            self.shard,
            &settings.names,
            settings.injected_time(),
            now,
        );
        let add_arguments = |command: &mut _| call.add_arguments(command, &self.receipt);
        match run_script(topology, Some(self.shard), &WRITE_BACK, add_arguments).await? {
            Value::BulkString(_) => {
                settings.receipts.put_back(self.receipt.clone());
                Ok(())
            }
            _ => Err(unavailable(&settings.url, "gave an odd reply")),
        }
    }
}

/// Finds out what became of the shard's lost calls, and puts what reverses them in the backlog.
pub(super) async fn reverse_lost_calls(
    topology: &Arc<Topology>,
    shard: KeyShard,
) -> Result<(), Error> {
    let settings = &topology.settings;
    while let Some(lost) = settings.lost_calls.first_of(shard) {
        let Receipt { name, number, .. } = &lost.receipt;
        let add_arguments = |command: &mut redis::Cmd| _ = command.arg(1).arg(&**name).arg(number);
        let receipt = match run_script(topology, lost.receipt.shard, &FENCE, add_arguments).await? {
            Value::BulkString(receipt) => receipt,
            _ => Vec::new(),
        };
        settings
            .lost_calls
            .reverse_first(shard, &receipt, &settings.names);
    }
    Ok(())
}
