//! What a process does before it ends.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use ratewell::Store;

use crate::process::PerProcess;
use crate::runtime::runtime;

/// A process has several hooks at its end. When one has waited for Redis in vain, those that follow
/// within this time only save what is new.
const ONE_ENDING: Duration = Duration::from_secs(1);

static GAVE_UP_AT: Mutex<Option<Instant>> = Mutex::new(None);
static STORES: PerProcess<Mutex<Vec<Arc<Store>>>> = PerProcess::new();

/// Keeps a store on the list for the exit. A store that is dropped with work left stays there, since
/// an interpreter may drop it just before the exit.
pub(crate) struct Listed(Arc<Store>);

fn change_list<T>(change: impl FnOnce(&mut Vec<Arc<Store>>) -> T) -> T {
    let Ok(stores) = STORES.get_or_make(|| Ok::<_, Infallible>(Mutex::default()));
    change(&mut stores.lock().unwrap_or_else(PoisonError::into_inner))
}

fn has_work_left(store: &Store) -> bool {
    let stats = store.stats();
    stats.prefetch_keys() + stats.pending_settlements() + stats.backlog() > 0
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
        change_list(|stores| stores.retain(|store| is_owned(store) || has_work_left(store)));
    }
}

/// [Closes](Store::close) all of this process's stores at once, and waits for that.
pub fn close_stores() {
    let stores: Vec<_> = change_list(|stores| {
        stores
            .iter()
            .filter(|store| has_work_left(store))
            .cloned()
            .collect()
    });
    let gave_up_at = || GAVE_UP_AT.lock().unwrap_or_else(PoisonError::into_inner);
    if stores.is_empty() {
        return;
    }
    let has_waited = gave_up_at().is_some_and(|at| at.elapsed() < ONE_ENDING);
    let Ok(runtime) = runtime() else { return };
    let (report, reports) = mpsc::channel();
    for store in stores {
        let report = report.clone();
        runtime.handle().spawn(async move {
            report.send(match has_waited {
                true => store.save_backlog().await,
                false => store.close().await,
            })
        });
    }
    drop(report);
    if reports.iter().filter(|is_done| !is_done).count() > 0 {
        *gave_up_at() = Some(Instant::now());
    }
}
