//! Values that belong to one process. A forked child has their memory, but not the threads that
//! serve them.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

static ONLY_PROCESS: OnceLock<u32> = OnceLock::new();

/// Declares that this process never forks, which spares each call two system calls.
pub fn never_forks() {
    ONLY_PROCESS.get_or_init(std::process::id);
}

fn current() -> u32 {
    ONLY_PROCESS.get().copied().unwrap_or_else(std::process::id)
}

/// A value that belongs to one process, and that a forked child leaks. To drop it there could
/// settle the parent's work, or wait for a thread that is gone.
pub(crate) struct Owned<T> {
    /// Empty only while it is dropped.
    value: Option<T>,
    /// None for a value that a child may keep as its own copy.
    owner: Option<u32>,
}

impl<T> Owned<T> {
    pub(crate) fn by(owner: Option<u32>, value: T) -> Self {
        Self {
            value: Some(value),
            owner,
        }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.owner.is_some_and(|owner| owner != current())
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("it is not being dropped")
    }
}

impl<T> DerefMut for Owned<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("it is not being dropped")
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

/// A value that each process makes for itself, on first use.
pub(crate) struct PerProcess<T>(Mutex<Option<Owned<Arc<T>>>>);

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn get_or_make<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(own) if !own.is_inherited() => Ok(Arc::clone(own)),
            _ => Ok(Arc::clone(
                slot.insert(Owned::by(Some(current()), Arc::new(make()?))),
            )),
        }
    }

    pub(crate) fn get(&self) -> Option<Arc<T>> {
        self.get_or_make(|| Err(())).ok()
    }
}
