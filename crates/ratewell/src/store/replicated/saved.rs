//! A copy of a replicated map in the spool, for a process that starts while Redis is down. The copy
//! may be old, so it lasts only until Redis is first read, and is never written to Redis.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::contents::{Contents, Index, Record};
use super::replica::Replica;
use crate::store::spool::{Spool, off_the_runtime};

/// The replica is locked for this many entries at a time, since checks may be waiting for it.
const PAGE: usize = 1_000;

#[derive(Clone)]
pub(super) struct SavedMap {
    spool: Spool,
    file_name: String,
}

#[derive(Serialize, Deserialize)]
struct File {
    /// The last record of the log that it was made from.
    last: String,
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    id: u128,
    text: String,
    written_at: u64,
    expires_at: Option<u64>,
}

impl SavedMap {
    pub(super) fn new(spool: Spool, name: &str) -> Self {
        Self {
            spool,
            file_name: name.into(),
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.spool.path().join(&self.file_name).exists()
    }

    /// Gives the map, and the last record that it has. Both are empty if there is no file.
    pub(super) async fn load<I: Index>(&self) -> io::Result<(Contents<I>, String)> {
        let mut contents = Contents::default();
        // Most stores have no file, and so need no thread.
        if !self.exists() {
            return Ok((contents, String::new()));
        }
        let Self { spool, file_name } = self.clone();
        off_the_runtime(move || {
            let file: File = serde_json::from_str(&spool.read(&file_name)?)?;
            for entry in &file.entries {
                let record = Record {
                    id: entry.id,
                    text: &entry.text,
                    written_at: entry.written_at,
                    expires_at: entry.expires_at,
                };
                contents.apply(0, record);
            }
            Ok((contents, file.last))
        })
        .await
    }

    pub(super) async fn save<I: Index>(
        &self,
        replica: Arc<Replica<I>>,
        last: String,
    ) -> io::Result<()> {
        let Self { spool, file_name } = self.clone();
        off_the_runtime(move || {
            let mut entries = Vec::new();
            for ids in replica.read(Contents::ids).chunks(PAGE) {
                replica.read(|contents| {
                    let records = ids.iter().filter_map(|id| contents.last_record(*id));
                    entries.extend(records.filter(|it| !it.text.is_empty()).map(|it| Entry {
                        id: it.id,
                        text: it.text.into(),
                        written_at: it.written_at,
                        expires_at: it.expires_at,
                    }));
                });
            }
            spool.write(&file_name, &serde_json::to_string(&File { last, entries })?)
        })
        .await
    }

    pub(super) fn warn(&self, error: &io::Error) {
        tracing::warn!(
            %error,
            spool = %self.spool.path().display(),
            "cannot keep the {} in the spool, so a process that starts during an outage would lack them",
            self.file_name
        );
    }
}
