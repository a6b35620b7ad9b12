//! What a process does for Redis before it ends.

use super::api::Store;

impl Store {
    /// Sends Redis all that it has yet to hear of: the backlog of an outage, settlements that are
    /// on their way, and prefetched units. Call it before you exit. The store can still be used
    /// afterwards.
    ///
    /// It gives up after 3 seconds in which Redis has taken nothing, or after 20 in all. It then
    /// [saves](Self::save_backlog) what is left, logs how much that is, and returns false.
    pub async fn close(&self) -> bool {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return on_redis::close(redis).await;
        }
        true
    }

    /// Saves the backlog in the spool now, with no wait for Redis, and says whether that worked.
    /// If this process then ends, another on this machine sends it. A store also saves by itself
    /// throughout an outage, and when it is dropped.
    pub async fn save_backlog(&self) -> bool {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return on_redis::save_backlog(redis).await;
        }
        true
    }

    /// Denies every caller that is waiting its turn, and gives their booked turns back. Later
    /// callers are not kept waiting. It is for a process that is about to end.
    pub fn deny_waiters(&self) {
        self.lines.close();
    }
}

#[cfg(feature = "redis")]
mod on_redis {
    use std::time::{Duration, Instant};

    use tokio::time::sleep;

    use crate::store::api::OnRedis;

    const PATIENCE: Duration = Duration::from_secs(3);
    const LONGEST: Duration = Duration::from_secs(20);
    const LOOK_EVERY: Duration = Duration::from_millis(2);

    pub(super) async fn close(redis: &OnRedis) -> bool {
        let started = Instant::now();
        // A lease that cannot be given back joins the backlog.
        let layers = redis.layers.clone();
        let leases = redis
            .background
            .detach(async move { layers.release_all().await });
        let (mut least, mut progress_at) = (usize::MAX, started);
        loop {
            let pending = redis.background.pending() + usize::from(!leases.is_finished());
            if pending == 0 && redis.backlog.is_empty() {
                return true;
            }
            let left = pending + redis.backlog.len();
            if left < least {
                (least, progress_at) = (left, Instant::now());
            }
            if progress_at.elapsed() > PATIENCE || started.elapsed() > LONGEST {
                if save_backlog(redis).await {
                    tracing::warn!(
                        entries = left,
                        spool = %redis.saver.spool.path().display(),
                        "Redis did not take the backlog in time, so it is left in the spool for the next process"
                    );
                } else {
                    tracing::error!(
                        entries = left,
                        "Redis did not take the backlog in time, so that usage is lost if the process ends now"
                    );
                }
                return false;
            }
            sleep(LOOK_EVERY).await;
        }
    }

    pub(super) async fn save_backlog(redis: &OnRedis) -> bool {
        redis.saver.clone().save_all().await
    }
}
