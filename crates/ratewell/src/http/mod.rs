//! Rate limiting for HTTP services.

mod headers;

pub use headers::{HeaderStyle, Quota, quota_exceeded_body};
