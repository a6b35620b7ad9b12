//! What the Python and Node packages share.
//!
//! A package holds [`Handle`]s: a store, a rules file, a middleware's gate, a pacer or a reservation. It
//! names an action and gives its arguments as JSON, in the form of the HTTP API, and gets a
//! [`Pending`] call, which it polls on its own thread. So a call on memory ends at once, to cancel
//! a call is to drop it, and no thread of ours ever enters the interpreter.

mod connection;
mod error;
mod exit;
mod figures;
mod gate;
mod handle;
mod headers;
mod io;
mod key;
mod limits;
mod log;
mod pacer;
mod pending;
mod process;
mod reservation;
mod rules;
mod run;
mod runtime;
mod store;
mod vendor_headers;
mod wakeups;

pub use ratewell::http::{LimitResult, Verdict};
pub use ratewell::{Decision, Limit, ManualClock, QuotaWindow};
pub use ratewell_rules::wire::{DecisionBody, inline_limit};

pub use crate::error::{Error, guarded};
pub use crate::exit::close_stores;
pub use crate::handle::{Handle, Pending, Returned};
pub use crate::headers::{Headers, headers_of};
pub use crate::io::{Blocker, Io};
pub use crate::limits::{read_limit, verdict_of_one};
pub use crate::log::{LogLine, has_log, take_log};
pub use crate::pending::Call;
pub use crate::process::never_forks;
pub use crate::runtime::{after_fork_in_child, after_fork_in_parent, before_fork, runtime};
pub use crate::store::{StoreHandle, default_store};
pub use crate::wakeups::Wakeups;
