//! The secret keys whose handles this process has given out. A handle alone finds a key's usage in
//! Redis, but usage in this process's memory goes by the key itself.

use foldhash::HashMap;
use parking_lot::Mutex;
use ratewell::http::Key;

/// At least this many of the latest keys are known, and at most twice as many.
const GENERATION: usize = 65_536;

/// The latest secret keys, by their digests.
#[derive(Default)]
pub struct Handles(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    newer: HashMap<u128, Key>,
    older: HashMap<u128, Key>,
}

impl Handles {
    /// Gives the key's handle, and remembers the key.
    pub fn of(&self, key: &Key) -> String {
        self.remember(key);
        key.handle()
    }

    /// Lets this key's handle reach its usage in memory.
    pub fn remember(&self, key: &Key) {
        if !key.is_secret() {
            return;
        }
        let mut known = self.0.lock();
        if known.newer.len() == GENERATION {
            known.older = std::mem::take(&mut known.newer);
        }
        known
            .newer
            .entry(key.digest())
            .or_insert_with(|| key.clone());
    }

    /// The key itself in place of a hashed one, if it is known.
    pub(crate) fn resolve(&self, key: Key) -> Key {
        let (known, digest) = (self.0.lock(), key.digest());
        known
            .newer
            .get(&digest)
            .or(known.older.get(&digest))
            .cloned()
            .unwrap_or(key)
    }
}
