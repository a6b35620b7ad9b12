//! Browsers send CORS preflights unasked, so those are counted apart from the caller's own
//! requests.

use http::HeaderMap;
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, ORIGIN};

use crate::limit::Limit;

/// Whether a request is `OPTIONS` with `Origin` and `Access-Control-Request-Method`.
pub fn is_preflight(method: impl AsRef<[u8]>, headers: &HeaderMap) -> bool {
    method.as_ref() == b"OPTIONS"
        && headers.contains_key(ORIGIN)
        && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

/// The limit for the preflights of requests under `limit`: ten times as much, counted apart.
/// Preflights then spend none of the caller's quota, and are no way round it.
pub fn preflight_limit(limit: &Limit) -> Limit {
    limit.for_preflights()
}
