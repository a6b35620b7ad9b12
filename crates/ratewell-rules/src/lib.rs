//! Ratewell's rules files, in your own program. The same file means the same here, in the server
//! and in replay, and on one Redis they all share their usage.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), ratewell_rules::Error> {
//! use ratewell::Store;
//! use ratewell_rules::Rules;
//!
//! let text = "rules: [{name: api, key: 'header:x-api-key', limit: 100/min}]";
//! let rules = Rules::parse(text, Store::memory())?;
//! let verdict = rules.check("api", &["key-7"]).await?;
//! assert_eq!(verdict.summary().remaining(), 99);
//! # Ok(()) }
//! ```
//!
//! | You have | Use |
//! | --- | --- |
//! | An axum, hyper or tonic service | [`Rules::layer`] |
//! | An HTTP request in another framework | [`Rules::check_request`] |
//! | A rule's name and a key | [`Rules::check`] |
//! | A plan, a cost of your own, several rules at once, or a refund | [`Rules::apply`] |
//! | Work whose cost or length is known only at its end | [`Rules::reserve`] |
//! | A customer to bill, or credits to sell | [`Rules::usage`], [`Rules::grant`] |
//!
//! The modules are for those who build a front of their own, as Ratewell's server does. Start at
//! [`engine`], which runs every request, and at [`wire`], which has the JSON form of requests and
//! answers.

#![warn(missing_docs)]

pub mod allowance;
mod billing;
mod blocked;
mod calendar;
pub mod check;
pub mod engine;
mod error;
pub mod file;
pub mod fleet;
pub mod handles;
mod item;
pub mod json;
pub mod keying;
mod later;
mod layer;
mod limit_change;
pub mod limits;
pub mod matching;
pub mod metrics;
mod most_denied;
pub mod override_request;
pub mod overrides;
mod parameters;
mod path;
mod readings;
pub mod request;
pub mod request_field;
pub mod rule;
pub mod rule_limit;
pub mod rule_set;
mod rules;
mod standing;
pub mod tally;
pub mod wire;
pub mod yaml;

/// Runs the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/rust.md")]
struct Manual;

pub use ratewell::http::Verdict;

pub use crate::calendar::OwnCalendar;
pub use crate::error::{Error, ErrorCode};
pub use crate::item::RuleItem;
pub use crate::layer::RulesLayer;
pub use crate::rules::Rules;
