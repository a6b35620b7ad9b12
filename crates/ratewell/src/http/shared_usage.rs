//! Notices two gates that count the same usage by accident.
//!
//! Equal limits share a key's usage unless their names differ. So two routes that each have their
//! own `4/min` have one allowance between them, which their author seldom means.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Once, PoisonError, Weak};

use crate::limit::Limit;
use crate::store::api::Store;

/// The gate that was first to count each usage.
static CLAIMS: Mutex<BTreeMap<String, Claim>> = Mutex::new(BTreeMap::new());

struct Claim {
    gate: Weak<Once>,
    has_warned: bool,
}

/// One gate's place among those of this process. Its clones are the same gate.
#[derive(Debug, Clone)]
pub struct SharedUsage(Arc<Once>);

impl Default for SharedUsage {
    fn default() -> Self {
        Self(Arc::new(Once::new()))
    }
}

impl SharedUsage {
    /// For a gate that never warns, since its framework makes the same middleware several times.
    pub fn unwatched() -> Self {
        let usage = Self::default();
        usage.0.call_once(|| ());
        usage
    }

    /// Only a gate's first request is looked at, so that the others take no lock.
    pub(super) fn look(&self, store: &Store, limits: &[Limit], counted_by: &str) {
        self.0.call_once(|| {
            let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
            claims.retain(|_, claim| claim.gate.strong_count() > 0);
            let gate = Arc::downgrade(&self.0);
            for limit in limits.iter().filter(|limit| limit.name().is_none()) {
                let usage = format!("{} {} {counted_by}", store.identity(), limit.0.identity);
                let first = claims.entry(usage).or_insert_with(|| Claim {
                    gate: gate.clone(),
                    has_warned: false,
                });
                if !first.gate.ptr_eq(&gate) && !first.has_warned {
                    first.has_warned = true;
                    tracing::warn!(
                        "Two rate limiters on one store both have the limit {limit}, so a client's \
                         requests to one count against the other too. Give each limit a `name`: \
                         different names count apart, and equal ones share."
                    );
                }
            }
        });
    }
}
