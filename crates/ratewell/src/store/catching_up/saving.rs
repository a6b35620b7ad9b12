//! Saves the backlog in the spool while Redis cannot take it, so that it outlasts this process.
//!
//! Nothing may count twice if another process sends a file. So a shard's file is removed before any
//! of its entries go to Redis, and a write-back that got no reply is saved with its receipt.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;

use crate::error::{Error, Kind};
use crate::store::backlog::Backlog;
use crate::store::redis::{Connections, WriteBack};
use crate::store::spool::{BacklogFolder, Spool, off_the_runtime, rest_after};

/// A process that has saved everything is likely to exit. Its files are left alone for this long,
/// since to start sending would remove them.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);

pub(crate) struct Saver {
    backlog: Arc<Backlog>,
    connections: Connections,
    pub(crate) spool: Spool,
    /// This store's folder, which lasts for as long as a shard has a file in it.
    folder: parking_lot::Mutex<Weak<BacklogFolder>>,
    shards: Box<[Shard]>,
    is_wanted: Notify,
    saved_all_at: parking_lot::Mutex<Option<Instant>>,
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
            saved_all_at: Default::default(),
            has_warned: AtomicBool::new(false),
        })
    }

    /// Gives the write-back that Redis has yet to confirm, or else a new one from `take`.
    pub(super) async fn next_write_back(
        &self,
        shard: u16,
        take: impl FnOnce() -> Option<WriteBack>,
    ) -> Result<Option<Arc<WriteBack>>, Error> {
        let mut state = self.shards[usize::from(shard)].state.lock().await;
        while state.file.is_some() && self.may_be_exiting() {
            drop(state);
            sleep(TIME_TO_EXIT / 10).await;
            state = self.shards[usize::from(shard)].state.lock().await;
        }
        if state.unconfirmed.is_none() {
            self.remove_file(shard, &mut state).map_err(|error| {
                let path = self.spool.path().display();
                Error::new(
                    Kind::Unavailable,
                    format!("cannot remove its copy from {path}: {error}"),
                )
            })?;
            state.unconfirmed = take().map(Arc::new);
        }
        Ok(state.unconfirmed.clone())
    }

    fn may_be_exiting(&self) -> bool {
        self.saved_all_at
            .lock()
            .is_some_and(|at| at.elapsed() < TIME_TO_EXIT)
    }

    /// Redis has the write-back that was last given out. A file that has it too is still right.
    pub(super) async fn confirm(&self, shard: u16) {
        let mut state = self.shards[usize::from(shard)].state.lock().await;
        state.unconfirmed = None;
        self.backlog.confirm(shard);
    }

    /// It does not await, so that the file and the state agree whenever the runtime ends.
    fn remove_file(&self, shard: u16, state: &mut State) -> io::Result<()> {
        if let Some(file) = &state.file {
            file.folder.remove(shard)?;
            state.file = None;
            self.backlog.set_saved(shard, false);
        }
        Ok(())
    }

    /// Redis cannot take the shard's backlog now, so it is saved soon.
    pub(super) fn note_failure(&self, shard: u16) {
        self.shards[usize::from(shard)]
            .is_stuck
            .store(true, Relaxed);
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
        // A large backlog takes long to save, so the time to exit counts from both ends of that.
        *self.saved_all_at.lock() = Some(Instant::now());
        let has_saved = self.save(|_| true).await;
        *self.saved_all_at.lock() = Some(Instant::now());
        has_saved
    }

    async fn save(self: &Arc<Self>, is_wanted: fn(&Shard) -> bool) -> bool {
        let saver = self.clone();
        let outcome = off_the_runtime(move || {
            let mut outcome = Ok(());
            for (number, shard) in (0..).zip(&saver.shards).filter(|(_, it)| is_wanted(it)) {
                outcome = outcome.and(saver.save_shard(number, &mut shard.state.blocking_lock()));
            }
            outcome
        });
        self.report(outcome.await)
    }

    fn save_shard(&self, shard: u16, state: &mut State) -> io::Result<()> {
        let Some(changes) = self.backlog.changes_unless_empty(shard) else {
            // All that it had has run out, or has been refunded.
            return self.remove_file(shard, state);
        };
        if state.file.as_ref().is_some_and(|it| it.changes == changes) {
            return Ok(());
        }
        let folder = self.own_folder()?;
        let unconfirmed = state.unconfirmed.as_deref();
        // The shard may empty meanwhile, and must not count as done while its file says otherwise.
        self.backlog.set_saved(shard, true);
        let text = self.connections.unsent_text(shard, unconfirmed);
        let outcome = text.and_then(|text| folder.write(shard, &text));
        if outcome.is_ok() {
            state.file = Some(SavedFile { folder, changes });
        }
        self.backlog.set_saved(shard, state.file.is_some());
        outcome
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
        let mut outcome = Ok(());
        for (number, shard) in (0..).zip(std::mem::take(&mut self.shards).iter_mut()) {
            outcome = outcome.and(self.save_shard(number, shard.state.get_mut()));
        }
        self.report(outcome);
    }
}
