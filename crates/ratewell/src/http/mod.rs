//! Rate limiting for HTTP services. Start with [`RateLimitLayer`].
//!
//! The rest are its parts, for other frameworks. A [`LimitGate`] turns a request into an
//! [`Answer`], whose [`Verdict`] has the headers for the response.

mod address;
mod answer;
mod body;
mod credential;
mod gate;
mod header_name;
mod headers;
mod ip_set;
mod key;
mod key_handle;
mod layer;
mod offered;
mod preflight;
mod service;
mod shared_usage;
mod slots;

pub use address::{ClientAddresses, Peer};
pub use answer::{Answer, LimitResult, Verdict};
pub use body::ResponseBody;
pub use credential::usual_spelling;
pub use gate::{LimitGate, NO_PEER_ADDRESS, REQUEST_TTL, Visit};
pub use header_name::{header_values, is_same_header};
pub use headers::{HeaderStyle, Quota, quota_exceeded_body, quota_name};
pub use ip_set::{IpSet, unmapped};
pub use key::Key;
pub use layer::RateLimitLayer;
pub use offered::Offered;
pub use preflight::{is_preflight, preflight_limit};
pub use service::{Admission, Gate, LayerHooks, RateLimit};
pub use shared_usage::SharedUsage;
pub use slots::Slots;
