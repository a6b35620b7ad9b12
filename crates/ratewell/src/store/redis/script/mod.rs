//! One call of the limiter's Lua script: its source, its arguments and its reply.

mod decode;
mod encode;
mod inline;
mod instructions;
mod prepared;
mod source;
mod stored;
mod traced;
mod write_back;

pub(super) use self::decode::{Delivered, deliver};
pub(super) use self::encode::{Call, CallTime, MAX_CALL_ITEMS};
pub(super) use self::source::{FENCE, GRANT, PROBE, SCAN, SWEEP, WRITE_BACK};
pub(crate) use self::source::{Script, log};
pub(super) use self::stored::stored_account;
pub(super) use self::traced::quota_changes;
pub(super) use self::write_back::WriteBackCall;
