//! What a process does before it ends.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use ratewell::Store;

use crate::process::PerProcess;
use crate::runtime::runtime;

/// A Redis that does not answer holds up the exit no longer than this.
const PATIENCE: Duration = Duration::from_secs(2);

static STORES: PerProcess<Mutex<Vec<Arc<Store>>>> = PerProcess::new();

/// Keeps a store on the list for the exit. A store that is dropped with leases stays there, since
/// an interpreter may drop it just before the exit.
pub(crate) struct Listed(Arc<Store>);

fn change_list<T>(change: impl FnOnce(&mut Vec<Arc<Store>>) -> T) -> T {
    let Ok(stores) = STORES.get_or_make(|| Ok::<_, Infallible>(Mutex::default()));
    change(&mut stores.lock().unwrap_or_else(PoisonError::into_inner))
}

fn has_leases(store: &Store) -> bool {
    store.stats().prefetch_keys() > 0
}

impl Listed {
    pub(crate) fn new(store: &Store) -> Self {
        let store = Arc::new(store.clone());
        change_list(|stores| stores.push(store.clone()));
        Self(store)
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let is_owned =
            |store: &Arc<Store>| Arc::strong_count(store) > 1 && !Arc::ptr_eq(store, &self.0);
        change_list(|stores| stores.retain(|store| is_owned(store) || has_leases(store)));
    }
}

/// Gives back the units that this process has prefetched.
pub fn before_exit() {
    let stores: Vec<_> = change_list(|stores| {
        stores
            .iter()
            .filter(|store| has_leases(store))
            .cloned()
            .collect()
    });
    if !stores.is_empty()
        && let Ok(runtime) = runtime()
    {
        let (report_end, ended) = mpsc::channel();
        runtime.spawn(async move {
            for store in stores {
                store.return_prefetched().await;
            }
            report_end.send(())
        });
        let _in_time_or_not = ended.recv_timeout(PATIENCE);
    }
}
