//! An exact rate limiter: six algorithms behind one API, in this process or shared through Redis.
//!
//! ```
//! use ratewell::Limiter;
//!
//! let limiter = Limiter::new("100/min".parse()?);
//! let decision = limiter.check("alice");
//! if !decision.is_allowed() {
//!     println!("try again in {:?}", decision.retry_after());
//! }
//! assert_eq!(decision.remaining(), 99);
//! # Ok::<(), ratewell::Error>(())
//! ```
//!
//! # Where to start
//!
//! | You have | Use | Feature |
//! | --- | --- | --- |
//! | One limit, in one process | [`Limiter`]: synchronous, and cannot fail | |
//! | Several limits on one request, in one process | [`MemoryStore::check_all`] | |
//! | Async code | [`Store::memory`] | |
//! | Work whose cost or length is known only at its end | [`Store::reserve`] | |
//! | Your own calls to pace | [`Store::wait_all`] | |
//! | Limits that several servers share | `Store::connect` | `redis` |
//! | An axum, hyper or tonic service | `http::RateLimitLayer` | `tower` |
//! | An action that is chosen at run time | [`Store::run`], which all of those call | |
//! | A test that must not sleep | [`ManualClock`] | |
//!
//! # What it promises
//!
//! 1. While the store answers, a limit is never exceeded, however many threads or hosts share it.
//! 2. With no other traffic, a retry after [`Decision::retry_after`] is allowed, and one a
//!    microsecond earlier is not.
//! 3. A denial costs nothing. A request under several limits is charged to all of them or to none.
//! 4. Memory and Redis give the same answers to the same timeline.
//! 5. A slow or dead Redis costs one deadline at most. A [`FailurePolicy`] then answers, and says
//!    that it did.
//! 6. What it granted is charged when Redis returns: exactly for calendar quotas and reservations,
//!    and at most once for another rate's call that was on its way. Call [`Store::close`] before you
//!    exit.
//!
//! There are four exceptions. A key that is evicted from a full store starts afresh. A Redis
//! failover can forget the last charges. A request whose keys fall in different Cluster slots is
//! charged slot by slot, with a refund if it loses a race. And while requests queue for Redis, a
//! denial is repeated in this process for up to a second, so a reset that another process made can
//! take that long to show.
//!
//! # Choosing an algorithm
//!
//! For a limit of `N` per period `P`:
//!
//! | [`Algorithm`] | Most admitted in any span of `P` | State | Best for |
//! | --- | --- | --- | --- |
//! | Sliding slices (default) | `N` | up to 61 counts | Most APIs |
//! | Leaky bucket | burst + `N` | constant | Bursts; even pacing with a burst of 1 |
//! | Token bucket | burst + `N` | constant | An allowance that arrives in steps |
//! | Fixed window | 2`N` | constant | Quotas that people read off a clock or a calendar |
//! | Sliding log | `N` | grows with `N` | Small limits that must hold exactly, such as logins |
//! | Sliding counter | 2`N` | constant | A smooth estimate of a window |
//!
//! A rate such as `10000/month` is a calendar quota, which takes a
//! [time zone](LimitBuilder::timezone) and an [anchor](LimitBuilder::anchor). Any limit can also
//! [lock out](LimitBuilder::lockout) a key that passes it.

#![warn(missing_docs)]

mod action;
mod algorithm;
mod billing;
mod calendar;
mod clock;
mod decision;
pub mod digest;
mod error;
mod hold_op;
#[cfg(feature = "tower")]
pub mod http;
mod item;
mod limit;
mod limiter;
mod operation;
mod policy;
#[cfg(feature = "serde")]
pub mod spec;
mod store;
#[cfg(all(test, feature = "redis"))]
mod tests;
pub mod text;

/// For a program that forks, as Python's servers do. A child has none of its parent's threads.
pub mod fork {
    pub use crate::store::memory::janitor::{JanitorAtRest, rest_janitor};
    pub use crate::store::timer::{Sleep, set_timer};
}

/// Data other than usage that the processes on one Redis share: a replicated map, and short-lived
/// reports.
pub mod shared {
    pub use crate::store::poster::Poster;
    pub use crate::store::replicated::{Change, Freshness, Index, Record, Replicated};
    #[cfg(feature = "redis")]
    pub use crate::store::report_board::ReportBoard;
}

pub use crate::action::Action;
pub use crate::algorithm::Algorithm;
pub use crate::billing::{AccountPage, Grant, ListedAccount, MAX_KEEP, QuotaWindow, StoredKey};
pub use crate::clock::ManualClock;
pub use crate::decision::{Decision, Decisions, Reason};
pub use crate::error::Error;
pub use crate::item::{Item, MAX_ITEMS, MAX_KEY_BYTES, Mode, validate_key};
pub use crate::limit::{Limit, LimitBuilder, MAX_COUNT, Period, Rate};
pub use crate::limiter::Limiter;
pub use crate::operation::Operation;
pub use crate::policy::FailurePolicy;
pub use crate::store::api::Store;
pub use crate::store::memory::{MemoryStore, MemoryStoreBuilder};
#[cfg(feature = "redis")]
pub use crate::store::redis_builder::RedisStoreBuilder;
pub use crate::store::reservation::{Reservation, Settlement};
pub use crate::store::stats::StoreStats;
