//! Sends Redis the backlogs that ended processes have left in the spool.
//!
//! Such a file no longer changes. So its entries always make the same write-backs, under the same
//! receipt and numbers, and it has one effect however many processes get part of the way through.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::drain::{Drain, RETRY_EVERY};
use crate::error::Error;
use crate::store::backlog::{ENTRIES_A_CALL, Entry};
use crate::store::redis::Unsent;
use crate::store::spool::{BacklogFolder, off_the_runtime};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A new store waits this long for the spool, so that its first checks see that usage.
const LONGEST_START: Duration = Duration::from_secs(2);

/// One call is tried for this long, since to give up means to start its file again.
const PATIENCE: Duration = Duration::from_secs(5);

/// `has_started` is dropped when the store need wait no longer.
pub(super) async fn run(drain: Arc<Drain>, has_started: oneshot::Sender<()>) {
    if drain.redis.connections().first_attempt().await.is_ok() {
        let _the_loop_does_the_rest = timeout(LONGEST_START, recover_all(&drain)).await;
    }
    drop(has_started);
    let mut has_warned = false;
    loop {
        sleep(LOOK_EVERY).await;
        let outcome = recover_all(&drain).await;
        if let Err(error) = &outcome
            && !has_warned
        {
            tracing::warn!(%error, spool = %drain.saver.spool.path().display(), "cannot read the spool");
        }
        has_warned = outcome.is_err();
    }
}

async fn recover_all(drain: &Drain) -> io::Result<()> {
    if !(0..drain.backlog.shards()).any(|shard| drain.redis.is_up(shard)) {
        return Ok(());
    }
    let (spool, mut outcome) = (&drain.saver.spool, Ok(()));
    // One backlog that cannot be read must not hold up the others.
    for name in spool.backlogs()? {
        outcome = outcome.and(recover(drain, name).await);
    }
    outcome
}

async fn recover(drain: &Drain, name: String) -> io::Result<()> {
    let spool = drain.saver.spool.clone();
    let Some(folder) = off_the_runtime(move || spool.claim_backlog(name)).await? else {
        return Ok(());
    };
    let (folder, mut entries) = (Arc::new(folder), 0);
    for shard in folder.shards()? {
        if shard < drain.backlog.shards() && drain.redis.is_up(shard) {
            entries += recover_shard(drain, folder.clone(), shard).await?;
        }
    }
    if entries > 0 {
        tracing::info!(
            entries,
            "Redis has taken a backlog that an ended process left in the spool"
        );
    }
    Ok(())
}

/// Gives the number of entries that Redis took. If Redis fails, the file stays for the next try.
async fn recover_shard(drain: &Drain, folder: Arc<BacklogFolder>, shard: u16) -> io::Result<usize> {
    let (connections, reader) = (drain.redis.connections(), folder.clone());
    let read = off_the_runtime(move || connections.read_unsent(shard, &reader.read(shard)?));
    let entries = match read.await {
        Ok(unsent) => match send(drain, &folder.name, shard, unsent).await {
            Ok(entries) => entries,
            Err(error) => {
                drain.warn(shard, &error);
                return Ok(0);
            }
        },
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            tracing::error!(
                %error,
                spool = %drain.saver.spool.path().display(),
                "part of a backlog in the spool cannot be read, so that usage is lost"
            );
            0
        }
        Err(error) => return Err(error),
    };
    off_the_runtime(move || folder.remove(shard)).await?;
    Ok(entries)
}

async fn send(drain: &Drain, name: &str, shard: u16, unsent: Unsent) -> Result<usize, Error> {
    let mut calls: Vec<Vec<Entry>> = Vec::new();
    for lost in &unsent.lost_calls {
        calls.push(patiently(|| drain.redis.entries_to_reverse(lost, shard)).await?);
    }
    calls.extend(unsent.entries.chunks(ENTRIES_A_CALL).map(Vec::from));
    let numbered = (1..).zip(calls).filter(|(_, entries)| !entries.is_empty());
    let write_backs =
        numbered.map(|(number, entries)| drain.redis.prepare_as(shard, entries, name, number));
    let mut entries = 0;
    for write_back in unsent.unconfirmed.into_iter().chain(write_backs) {
        patiently(|| async { drain.send(&write_back, drain.turns.take().await).await }).await?;
        entries += write_back.len();
    }
    Ok(entries)
}

async fn patiently<T, F>(call: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let started = Instant::now();
    loop {
        match call().await {
            Err(_) if started.elapsed() < PATIENCE => sleep(RETRY_EVERY).await,
            outcome => return outcome,
        }
    }
}
