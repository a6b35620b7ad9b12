//! The JSON form of a request and of its answer. It is the form of the HTTP API, and the Python and
//! Node packages use it too.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), ratewell_rules::Error> {
//! use ratewell_rules::engine::{Engine, Request};
//! use ratewell_rules::wire::{DecisionBody, RequestBody, Verb};
//!
//! let engine = Engine::new(&ratewell::Store::memory());
//! let body: RequestBody = ratewell_rules::json::object(r#"{"key": "alice", "limit": "10/min"}"#)?;
//! let (action, rules) = (body.action(Verb::Check)?, engine.rules());
//! let checks = body.checks(action, &engine, &rules, &|_| None)?;
//! let answer = engine.run(Request { action, checks: &checks }).await?;
//! assert_eq!(serde_json::json!(DecisionBody::new(&answer.verdict, false))["remaining"], 9);
//! # Ok(()) }
//! ```

mod answer;
mod inline;
mod key;
mod request;
mod resolve;

pub use self::answer::{DecisionBody, WindowBody};
pub use self::inline::inline_limit;
pub use self::key::KeyField;
pub use self::request::{DEFAULT_TTL, RequestBody, Verb};
pub use self::resolve::OtherLimits;
