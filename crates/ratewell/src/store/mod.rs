//! Where usage is kept. `api.rs` has the type that users hold, and `actions.rs` what they can ask
//! of it.
//!
//! Under it is memory, or a stack of layers that `redis_builder.rs` puts together: prefetching,
//! then remembered keys, then catching up, then Redis. Each layer knows only the `Backend` below it.

mod accounts;
mod actions;
pub(crate) mod api;
#[cfg(feature = "redis")]
mod backend;
#[cfg(feature = "redis")]
mod background;
#[cfg(feature = "redis")]
mod backlog;
mod booking;
#[cfg(feature = "redis")]
mod catching_up;
mod closing;
#[cfg(feature = "redis")]
mod fallback;
mod follow_up;
pub(crate) mod group;
pub(crate) mod holds;
#[cfg(feature = "redis")]
mod key_ids;
mod lines;
pub(crate) mod memory;
mod owned_item;
pub(crate) mod poster;
#[cfg(feature = "redis")]
mod prefetch;
#[cfg(feature = "redis")]
pub(crate) mod redis;
#[cfg(feature = "redis")]
pub(crate) mod redis_builder;
#[cfg(feature = "redis")]
mod remembered;
pub(crate) mod replicated;
#[cfg(feature = "redis")]
pub(crate) mod report_board;
pub(crate) mod reservation;
#[cfg(feature = "redis")]
mod spool;
pub(crate) mod stats;
#[cfg(feature = "redis")]
mod task;
pub(crate) mod timer;
mod waiting;
