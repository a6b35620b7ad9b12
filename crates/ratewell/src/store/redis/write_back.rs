//! The two calls by which a process catches up: one traces a lost call, and one writes entries of
//! the backlog back. Both are safe to repeat.

use std::sync::Arc;

use redis::Value;

use super::keys::KeyShard;
use super::lost_calls::LostCall;
use super::node::connection::unavailable;
use super::receipts::Receipt;
use super::script::{FENCE, WRITE_BACK, WriteBackCall};
use super::topology::{Topology, run_script};
use crate::error::Error;
use crate::store::backlog::Entry;

/// Entries that go to Redis together, under one receipt.
pub(crate) struct WriteBack {
    pub(super) shard: KeyShard,
    pub(super) entries: Vec<Entry>,
    pub(super) receipt: Receipt,
}

impl WriteBack {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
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
            Value::BulkString(_) => Ok(()),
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
        let receipt = fence(topology, &lost).await?;
        settings
            .lost_calls
            .reverse_first(shard, &receipt, &settings.names);
    }
    Ok(())
}

/// Finds out what became of another process's lost call, and gives the entries that reverse it.
pub(super) async fn entries_to_reverse(
    topology: &Topology,
    lost: &LostCall,
    shard: KeyShard,
) -> Result<Vec<Entry>, Error> {
    let (receipt, names) = (fence(topology, lost).await?, &topology.settings.names);
    let corrections = lost.corrections(shard, &receipt);
    Ok(corrections
        .map(|(item, at, units)| Entry::correction(&item.limit, &item.place(names), at, units))
        .collect())
}

/// Keeps the call from running if it has not yet, and gives what Redis has in its receipt.
async fn fence(topology: &Topology, lost: &LostCall) -> Result<Vec<u8>, Error> {
    let Receipt {
        name,
        number,
        shard,
    } = &lost.receipt;
    let add_arguments = |command: &mut redis::Cmd| _ = command.arg(1).arg(&**name).arg(number);
    Ok(
        match run_script(topology, *shard, &FENCE, add_arguments).await? {
            Value::BulkString(receipt) => receipt,
            _ => Vec::new(),
        },
    )
}
