//! A replicated map in Redis: one list, to which each change is added as a numbered record. A
//! reader remembers the last record that it has, and reads only those after it.
//! docs/internals/stored-format.md has the format.
//!
//! The minimal ACL allows lists but no hashes. So Redis cannot tell which records still count, and
//! a writer tells it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use redis::{Cmd, cmd};
use tokio::sync::{Mutex, Notify, SetOnce};

use super::contents::{Change, Contents, Index, Record};
use super::replica::Replica;
use super::saved::SavedMap;
use crate::error::{Error, Kind};
use crate::store::redis::SideChannel;
use crate::store::redis::script::Script;
use crate::store::redis::script::log::{APPEND, COMPACT, READ, RESTORE};
use crate::store::spool::{Spool, rest_after};

const POLL_EVERY: Duration = Duration::from_millis(250);
const FIRST_READ_WAIT: Duration = Duration::from_secs(3);

/// How often the time is read from a log that does not change.
const READ_TIME_EVERY: Duration = Duration::from_secs(60);

/// Records in one read or one compaction, so that neither holds Redis for long.
const PAGE: u64 = 1_000;

/// A log is compacted while it is longer than twice its live entries plus this many records.
const SLACK: u64 = 2 * PAGE;
const COMPACTIONS_A_WRITE: usize = 8;

/// Tries to restore one page, while other processes write to the log. The next poll starts again.
const MOST_RESTORE_TRIES: usize = 8;

pub(super) struct Log<I> {
    redis: SideChannel,
    key: String,
    replica: Arc<Replica<I>>,
    saved: SavedMap,
    /// Only the holder of this lock reads the log.
    cursor: Mutex<Cursor>,
    /// Counts the reads that have begun.
    reads: AtomicU64,
    whole_at: parking_lot::Mutex<Option<Instant>>,
    pub(super) has_tried: SetOnce<()>,
    has_changed: Notify,
}

#[derive(Default)]
struct Cursor {
    /// The last record that the replica has; empty for none.
    last: String,
    first_number: u64,
    /// Which read was the last to finish.
    read: u64,
    time_read_at: Option<Instant>,
}

/// `NUMBER WRITTEN_AT EXPIRES_AT ID TEXT`
fn parse(record: &str) -> Option<(u64, Record<'_>)> {
    let mut fields = record.splitn(5, ' ');
    let mut whole = || fields.next()?.parse::<u64>().ok();
    let (number, written_at, expires_at) =
        (whole()?, whole()?, Some(whole()?).filter(|at| *at > 0));
    let id = u128::from_str_radix(fields.next()?, 16).ok()?;
    Some((
        number,
        Record {
            id,
            text: fields.next()?,
            written_at,
            expires_at,
        },
    ))
}

fn apply<I: Index>(contents: &mut Contents<I>, records: &[String]) {
    records
        .iter()
        .filter_map(|record| parse(record))
        .for_each(|(number, record)| contents.apply(number, record));
}

impl<I: Index> Log<I> {
    pub(super) fn new(
        redis: SideChannel,
        spool: Spool,
        name: &str,
        replica: Arc<Replica<I>>,
    ) -> Self {
        let key = redis.key(name);
        let (cursor, reads, whole_at) = Default::default();
        Self {
            redis,
            key,
            replica,
            saved: SavedMap::new(spool, name),
            cursor,
            reads,
            whole_at,
            has_tried: SetOnce::new(),
            has_changed: Notify::new(),
        }
    }

    pub(super) fn age(&self) -> Option<Duration> {
        self.whole_at.lock().map(|at| at.elapsed())
    }

    pub(super) async fn follow(&self) {
        let stop_waiting = async {
            tokio::time::sleep(FIRST_READ_WAIT).await;
            let _unless_it_is_set = self.has_tried.set(());
        };
        let saved_last = self.load_saved().await;
        tokio::join!(stop_waiting, self.poll(), self.keep_saved(saved_last));
    }

    /// Starts from the copy in the spool, and gives the last record that it has.
    async fn load_saved(&self) -> String {
        let loaded = self.saved.load().await;
        let (contents, last) = loaded
            .inspect_err(|error| self.saved.warn(error))
            .unwrap_or_default();
        let cursor = self.cursor.lock().await;
        if cursor.read == 0 {
            self.replica.change(|empty| *empty = contents);
        }
        last
    }

    async fn keep_saved(&self, mut saved_last: String) {
        let mut has_warned = false;
        loop {
            self.has_changed.notified().await;
            let last = self.cursor.lock().await.last.clone();
            // The system removes old temporary files. This is reached at least once a minute.
            let is_missing = !last.is_empty() && !self.saved.exists();
            if last != saved_last || is_missing {
                let started = Instant::now();
                let outcome = self.saved.save(self.replica.clone(), last.clone()).await;
                match &outcome {
                    Ok(()) => saved_last = last,
                    Err(error) if !has_warned => self.saved.warn(error),
                    Err(_) => {}
                }
                has_warned = outcome.is_err();
                tokio::time::sleep(rest_after(started.elapsed())).await;
            }
        }
    }

    async fn poll(&self) {
        self.redis.first_attempt().await;
        let mut has_warned = false;
        loop {
            match self.refresh().await {
                Ok(()) => has_warned = false,
                Err(error) if !has_warned && self.is_news(&error) => {
                    tracing::warn!(%error, "cannot read {}", self.key);
                    has_warned = true;
                }
                Err(_) => {}
            }
            let _unless_it_is_set = self.has_tried.set(());
            self.replica.change(|_| ());
            tokio::time::sleep(POLL_EVERY).await;
        }
    }

    /// The breaker reports an outage, and a blip is worth no warning.
    fn is_news(&self, error: &Error) -> bool {
        !error.is_timeout()
            && self.redis.is_store_up()
            && self.age().is_none_or(|age| age > FIRST_READ_WAIT)
    }

    /// Callers that come together share one read.
    pub(super) async fn refresh(&self) -> Result<(), Error> {
        let begun = self.reads.load(SeqCst);
        let mut cursor = self.cursor.lock().await;
        if cursor.read > begun {
            return Ok(());
        }
        self.catch_up(&mut cursor).await
    }

    async fn catch_up(&self, cursor: &mut Cursor) -> Result<(), Error> {
        let (read, started) = (self.reads.fetch_add(1, SeqCst) + 1, Instant::now());
        let newest: Option<String> = self
            .redis
            .query(cmd("LINDEX").arg(&self.key).arg(-1))
            .await?;
        let needs_time = newest.is_some()
            && cursor
                .time_read_at
                .is_none_or(|at| at.elapsed() > READ_TIME_EVERY);
        // Even an empty log replaces the copy from the spool.
        let has_saved_copy = cursor.read == 0 && !self.replica.is_empty();
        if newest.unwrap_or_default() != cursor.last || needs_time || has_saved_copy {
            self.read_pages(cursor).await?;
        }
        cursor.read = read;
        *self.whole_at.lock() = Some(started);
        Ok(())
    }

    /// If the log no longer has our last record, all of it is read. The old entries hold until that
    /// has ended, and until those that Redis has lost are written again.
    async fn read_pages(&self, cursor: &mut Cursor) -> Result<(), Error> {
        let mut afresh = None;
        let mut last = cursor.last.clone();
        let first_number = self
            .read_on(&mut last, &mut afresh)
            .await
            .inspect_err(|_| {
                if afresh.is_none() {
                    cursor.last.clone_from(&last);
                }
            })?;
        // A compaction drops records too, but then the log starts with a later one.
        let is_lost = first_number <= 1 || first_number == cursor.first_number;
        if is_lost && afresh.is_some() && !cursor.last.is_empty() {
            self.restore(&mut last, &mut afresh).await?;
        }
        if let Some(contents) = afresh {
            let _freed_outside_the_lock =
                self.replica.change(|old| std::mem::replace(old, contents));
        }
        (cursor.last, cursor.first_number) = (last, first_number);
        cursor.time_read_at = Some(Instant::now());
        self.has_changed.notify_one();
        Ok(())
    }

    /// Applies the records after `last` to the replica or, once the log has had to be read from its
    /// start, to `afresh`. Gives the number of the log's first record.
    async fn read_on(
        &self,
        last: &mut String,
        afresh: &mut Option<Contents<I>>,
    ) -> Result<u64, Error> {
        loop {
            let mut read = self.script(&READ);
            let page = self.redis.query(read.arg(&*last).arg(PAGE)).await?;
            let (now, first_number, is_from_start, records): (u64, u64, bool, Vec<String>) = page;
            self.replica.set_time(now);
            if is_from_start {
                (*last, *afresh) = (String::new(), Some(Contents::default()));
            }
            match afresh {
                Some(contents) => apply(contents, &records),
                None => self.replica.change(|contents| apply(contents, &records)),
            }
            if let Some(newest) = records.last() {
                last.clone_from(newest);
            }
            if (records.len() as u64) < PAGE {
                return Ok(first_number);
            }
        }
    }

    /// Writes again each entry and removal of the replica that is newer than what the log has.
    /// Every process does so, and so the log ends with the newest that any of them knew.
    async fn restore(
        &self,
        last: &mut String,
        in_log: &mut Option<Contents<I>>,
    ) -> Result<(), Error> {
        let (ids, mut restored) = (self.replica.read(Contents::ids), 0);
        for ids in ids.chunks(PAGE as usize) {
            for tries in 0.. {
                let lacking = self.lacking(ids, in_log.as_ref());
                if lacking.is_empty() {
                    break;
                } else if tries == MOST_RESTORE_TRIES {
                    return Err(Error::new(
                        Kind::Unavailable,
                        "it keeps changing while it is restored",
                    ));
                }
                let mut restore = self.script(&RESTORE);
                restored += self
                    .redis
                    .query::<usize>(restore.arg(&*last).arg(lacking))
                    .await?;
                let version = |log: &Option<Contents<I>>| log.as_ref().map(|log| log.version);
                let before = version(in_log);
                self.read_on(last, in_log).await?;
                if version(in_log) < before {
                    return Err(Error::new(
                        Kind::Unavailable,
                        "it was lost again while it was restored",
                    ));
                }
            }
        }
        if restored > 0 {
            tracing::warn!(
                records = restored,
                "Redis had lost {}, which this process has restored",
                self.key
            );
        }
        Ok(())
    }

    /// Of these ids, the records that the replica has and the log lacks, without their numbers.
    fn lacking(&self, ids: &[u128], in_log: Option<&Contents<I>>) -> Vec<String> {
        let is_newer = |own: &Record| {
            let logged = in_log.and_then(|log| log.last_record(own.id));
            logged.is_none_or(|logged| logged.written_at < own.written_at)
        };
        self.replica.read(|contents| {
            let records = ids
                .iter()
                .filter_map(|id| contents.last_record(*id))
                .filter(is_newer);
            let text = |Record {
                            id,
                            text,
                            written_at,
                            expires_at,
                        }| {
                format!("{written_at} {} {id:032x} {text}", expires_at.unwrap_or(0))
            };
            records.map(text).collect()
        })
    }

    pub(super) async fn write(
        &self,
        changes: &[Change],
        version: u64,
        room: usize,
    ) -> Result<Option<u64>, Error> {
        let mut append = self.script(&APPEND);
        append.arg(version).arg(PAGE.min(room as u64));
        for Change { id, text, ttl } in changes {
            append
                .arg(format!("{id:032x} {text}"))
                .arg(ttl.map_or(0, |ttl| ttl.as_micros() as u64));
        }
        let written_at = self.redis.query::<Option<u64>>(&append).await?;
        // The next poll or write does whatever fails here.
        if self.refresh().await.is_ok() {
            let _ = self.compact().await;
        }
        Ok(written_at)
    }

    /// Drops the oldest records, after adding again those of them that still count.
    async fn compact(&self) -> Result<(), Error> {
        let mut cursor = self.cursor.lock().await;
        for _ in 0..COMPACTIONS_A_WRITE {
            let length = parse(&cursor.last)
                .map_or(0, |(number, _)| number.saturating_sub(cursor.first_number));
            if length <= 2 * self.replica.read(Contents::len) as u64 + SLACK {
                break;
            }
            let end = cursor.first_number + PAGE;
            let kept = self
                .replica
                .read(|contents| contents.live_numbers_before(end));
            let mut compact = self.script(&COMPACT);
            self.redis
                .query::<()>(compact.arg(&cursor.last).arg(end).arg(kept))
                .await?;
            self.read_pages(&mut cursor).await?;
        }
        Ok(())
    }

    fn script(&self, script: &Script) -> Cmd {
        script.command(true).arg(1).arg(&self.key).take()
    }
}
