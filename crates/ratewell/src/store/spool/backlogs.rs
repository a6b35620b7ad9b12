//! A backlog in the spool is a folder with one file for each key shard. Whoever works on it holds
//! its lock, which the system frees when that process ends.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use super::folder::{Spool, read_checked, write_checked};
use crate::store::redis::keys::KeyShard;
use crate::store::redis::receipts::unique_name;

/// A Redis that never comes back must not fill the disk.
const MOST_BACKLOGS: usize = 10_000;

const BACKLOGS: &str = "backlogs";
const LOCK: &str = "lock";

pub(crate) struct BacklogFolder {
    /// No other backlog has this name, on any machine.
    pub(crate) name: String,
    path: PathBuf,
    /// It is empty only while this is dropped.
    lock: Option<File>,
}

impl Spool {
    /// The names of the backlogs, whether or not their processes have ended.
    pub(crate) fn backlogs(&self) -> io::Result<Vec<String>> {
        let list = || {
            self.ensure_private()?;
            fs::read_dir(self.path().join(BACKLOGS))?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect()
        };
        Ok(unless_missing(list())?.unwrap_or_default())
    }

    pub(crate) fn new_backlog(&self) -> io::Result<BacklogFolder> {
        self.make()?;
        if self.backlogs()?.len() >= MOST_BACKLOGS {
            return Err(io::Error::other(format!(
                "it has {MOST_BACKLOGS} backlogs already"
            )));
        }
        let name = unique_name();
        let path = self.path().join(BACKLOGS).join(&name);
        fs::create_dir_all(&path)?;
        let lock = File::create(path.join(LOCK))?;
        lock.lock()?;
        // Another process may have found the folder empty and unlocked, and removed it.
        fs::metadata(path.join(LOCK))?;
        Ok(BacklogFolder {
            name,
            path,
            lock: Some(lock),
        })
    }

    /// Gives `None` if another store is working on that backlog, or has finished with it.
    pub(crate) fn claim_backlog(&self, name: String) -> io::Result<Option<BacklogFolder>> {
        let path = self.path().join(BACKLOGS).join(&name);
        let Some(lock) = unless_missing(File::options().write(true).open(path.join(LOCK)))? else {
            return Ok(None);
        };
        match lock.try_lock() {
            Ok(()) => Ok(Some(BacklogFolder {
                name,
                path,
                lock: Some(lock),
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl BacklogFolder {
    /// The shards that have a file.
    pub(crate) fn shards(&self) -> io::Result<Vec<KeyShard>> {
        let mut shards = Vec::new();
        for entry in unless_missing(fs::read_dir(&self.path))?
            .into_iter()
            .flatten()
        {
            shards.extend(entry?.file_name().to_string_lossy().parse::<KeyShard>());
        }
        Ok(shards)
    }

    pub(crate) fn read(&self, shard: KeyShard) -> io::Result<String> {
        read_checked(&self.path.join(shard.to_string()))
    }

    pub(crate) fn write(&self, shard: KeyShard, text: &str) -> io::Result<()> {
        write_checked(&self.path.join(shard.to_string()), text)
    }

    pub(crate) fn remove(&self, shard: KeyShard) -> io::Result<()> {
        unless_missing(fs::remove_file(self.path.join(shard.to_string()))).map(drop)
    }
}

impl Drop for BacklogFolder {
    fn drop(&mut self) {
        let is_sent = self.shards().is_ok_and(|shards| shards.is_empty());
        if is_sent {
            let _the_next_to_claim_it_tries_again = fs::remove_dir_all(&self.path);
        }
        // Closing the file is not enough, since a forked child may have it open too.
        let _it_is_freed_at_the_exit = self.lock.take().map(|lock| lock.unlock());
        if is_sent {
            // Windows may keep a folder for as long as a file in it is open.
            let _unless_it_is_gone = fs::remove_dir(&self.path);
        }
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
