//! Keeps this process's report in Redis, for as long as the process wants it there.

use crate::store::api::Store;

/// Posts a report every two seconds, until it is dropped. On a memory store it does nothing.
pub struct Poster {
    #[cfg(feature = "redis")]
    _task: Option<super::task::Task>,
}

impl Poster {
    /// Starts to post what `report` gives, on the store's runtime.
    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    pub fn start(
        store: &Store,
        own_id: &str,
        report: impl Fn() -> String + Send + 'static,
    ) -> Self {
        Self {
            #[cfg(feature = "redis")]
            _task: super::report_board::ReportBoard::new(store, own_id.into())
                .zip(store.redis.as_ref())
                .map(|(board, redis)| redis.background.spawn(board.keep_posting(report))),
        }
    }
}
