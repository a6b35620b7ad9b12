//! One call of the limiter's Lua script: its source, its arguments and its reply.

mod decode;
mod encode;
mod instructions;
mod prepared;
mod source;

pub(super) use self::decode::{Delivered, deliver};
pub(super) use self::encode::{Call, CallTime, MAX_CALL_ITEMS};
pub(super) use self::source::PROBE;
