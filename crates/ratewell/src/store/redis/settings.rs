//! What every part of a Redis store needs to know.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use arc_swap::ArcSwapOption;

use super::keys::KeyNames;
use super::lost_calls::LostCalls;
use super::receipts::Receipts;
use super::tls::Tls;
use super::url::{Login, StoreUrl};

pub(crate) type BatchObserver = Arc<dyn Fn(usize) + Send + Sync>;

pub(crate) struct Settings {
    pub(crate) url: StoreUrl,
    pub(crate) tls: Option<Tls>,
    pub(crate) renewed_password: ArcSwapOption<Vec<u8>>,
    pub(crate) names: KeyNames,
    pub(crate) timeout: Duration,
    pub(crate) max_queue: usize,
    /// Whether each script call must keep to one slot: on Cluster, and behind a proxy that shards.
    pub(crate) by_slot: AtomicBool,
    pub(crate) receipts: Receipts,
    pub(crate) lost_calls: LostCalls,
    pub(crate) queue_timeouts: AtomicU64,
    pub(crate) data_losses: AtomicU64,
    pub(crate) batch_observer: Option<BatchObserver>,
    #[cfg(test)]
    pub(crate) clock: Option<crate::clock::ManualClock>,
}

impl Settings {
    pub(crate) fn login(&self) -> Login {
        let renewed = self.renewed_password.load().as_deref().cloned();
        Login {
            password: renewed.or_else(|| self.url.login.password.clone()),
            ..self.url.login.clone()
        }
    }

    /// Connecting takes several round trips and no caller waits for it past the time-out, so it
    /// may take longer.
    pub(crate) fn connect_timeout(&self) -> Duration {
        self.timeout.max(Duration::from_secs(2))
    }

    /// The time for the script to use, or 0 for Redis's own.
    pub(crate) fn injected_time(&self) -> u64 {
        #[cfg(test)]
        if let Some(clock) = &self.clock {
            return clock.micros();
        }
        0
    }
}
