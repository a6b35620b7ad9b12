//! What a process measures as it runs, and its page for Prometheus.

mod measurements;
mod page;

pub use self::measurements::Metrics;
pub use self::page::{CONTENT_TYPE, Page};
