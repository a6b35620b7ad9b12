//! The token bucket and the leaky bucket. Both hold a level of usage that falls by a fixed amount
//! each tick. They differ only in the tick: one period for the token bucket, one microsecond for
//! the leaky one.

mod journal;
mod level;
mod take_back;

pub(crate) use self::journal::Mark;
pub(crate) use self::level::{Bucket, Level};
