//! Saves the backlog in the spool while Redis cannot take it, so that it outlasts this process.
//!
//! Nothing may count twice if another process sends a file. So a shard's file is removed before any
//! of its entries go to Redis, and a write-back that got no reply is saved with its receipt.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;

use crate::store::backlog::Backlog;
use crate::store::redis::{Connections, WriteBack};
use crate::store::spool::{BacklogFolder, Spool, off_the_runtime, rest_after};

pub(crate) struct Saver {
    backlog: Arc<Backlog>,
    connections: Connections,
    pub(crate) spool: Spool,
    /// This store's folder, which lasts for as long as a shard has a file in it.
    folder: parking_lot::Mutex<Weak<BacklogFolder>>,
    shards: Box<[Shard]>,
    is_wanted: Notify,
    /// The log has said that saving fails, since it last worked.
    has_warned: AtomicBool,
}

#[derive(Default)]
struct Shard {
    /// A try to write back has failed since the last save.
    is_stuck: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A write-back that got no reply is sent again as it is, so that it has one effect.
    unconfirmed: Option<Arc<WriteBack>>,
    file: Option<SavedFile>,
}

struct SavedFile {
    folder: Arc<BacklogFolder>,
    /// The shard's count of changes, when it was saved.
    changes: u64,
}

impl Saver {
    pub(crate) fn new(backlog: Arc<Backlog>, connections: Connections, spool: Spool) -> Arc<Self> {
        Arc::new(Self {
            shards: (0..backlog.shards()).map(|_| Shard::default()).collect(),
            backlog,
            connections,
            spool,
            folder: Default::default(),
            is_wanted: Notify::new(),
            has_warned: AtomicBool::new(false),
        })
    }

    /// Gives the write-back that Redis has yet to confirm, or else a new one from `take`.
    pub(super) async fn next_write_back(
        &self,
        shard: u16,
        take: impl FnOnce() -> Option<WriteBack>,
    ) -> Option<Arc<WriteBack>> {
        let mut state = self.shards[usize::from(shard)].state.lock().await;
        if state.unconfirmed.is_none() {
            self.remove_file(shard, &mut state);
            state.unconfirmed = take().map(Arc::new);
        }
        state.unconfirmed.clone()
    }

    /// Redis has the write-back that was last given out.
    pub(super) async fn confirm(&self, shard: u16) {
        let mut state = self.shards[usize::from(shard)].state.lock().await;
        self.remove_file(shard, &mut state);
        state.unconfirmed = None;
        self.backlog.confirm(shard);
    }

    /// It does not await, so that the file and the state agree whenever the runtime ends.
    fn remove_file(&self, shard: u16, state: &mut State) {
        if let Some(file) = state.file.take() {
            self.report(file.folder.remove(shard));
        }
    }

    /// Redis cannot take the shard's backlog now, so it is saved soon.
    pub(super) async fn note_failure(&self, number: u16) {
        let shard = &self.shards[usize::from(number)];
        if self.backlog.changes_unless_empty(number).is_none() {
            // All that it had has run out.
            return self.remove_file(number, &mut *shard.state.lock().await);
        }
        shard.is_stuck.store(true, Relaxed);
        self.is_wanted.notify_one();
    }

    pub(super) async fn run(self: Arc<Self>) {
        loop {
            self.is_wanted.notified().await;
            let started = Instant::now();
            self.save(|shard| shard.is_stuck.swap(false, Relaxed)).await;
            sleep(rest_after(started.elapsed())).await;
        }
    }

    /// Says whether the spool now has the whole backlog.
    pub(crate) async fn save_all(self: Arc<Self>) -> bool {
        self.save(|_| true).await
    }

    async fn save(self: &Arc<Self>, is_wanted: fn(&Shard) -> bool) -> bool {
        let saver = self.clone();
        let outcome = off_the_runtime(move || {
            for (number, shard) in (0..).zip(&saver.shards).filter(|(_, it)| is_wanted(it)) {
                saver.save_shard(number, &mut shard.state.blocking_lock())?;
            }
            Ok(())
        });
        self.report(outcome.await)
    }

    fn save_shard(&self, shard: u16, state: &mut State) -> io::Result<()> {
        let Some(changes) = self.backlog.changes_unless_empty(shard) else {
            return Ok(());
        };
        if state.file.as_ref().is_some_and(|it| it.changes == changes) {
            return Ok(());
        }
        let folder = self.own_folder()?;
        let unconfirmed = state.unconfirmed.as_deref();
        folder.write(shard, &self.connections.unsent_text(shard, unconfirmed)?)?;
        state.file = Some(SavedFile { folder, changes });
        Ok(())
    }

    fn own_folder(&self) -> io::Result<Arc<BacklogFolder>> {
        let mut own = self.folder.lock();
        let folder = match own.upgrade() {
            Some(folder) => folder,
            None => Arc::new(self.spool.new_backlog()?),
        };
        *own = Arc::downgrade(&folder);
        Ok(folder)
    }

    fn report(&self, outcome: io::Result<()>) -> bool {
        let has_warned = self.has_warned.swap(outcome.is_err(), Relaxed);
        if let Err(error) = &outcome
            && !has_warned
        {
            tracing::error!(
                %error,
                spool = %self.spool.path().display(),
                "cannot save the backlog in the spool, so it is lost if this process ends before Redis is back"
            );
        }
        outcome.is_ok()
    }
}

impl Drop for Saver {
    /// A program that never closes its store gets here when its runtime ends.
    fn drop(&mut self) {
        let mut shards = std::mem::take(&mut self.shards);
        let outcome = (0..)
            .zip(&mut shards)
            .try_for_each(|(number, shard)| self.save_shard(number, shard.state.get_mut()));
        self.report(outcome);
    }
}
