//! What a process must tell about itself to be in the fleet.

use std::sync::Arc;

use ratewell::text::printable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::tally::Tally;

const MAX_ERROR_CHARS: usize = 2_000;

/// A process that takes part in the fleet.
pub trait Member: Send + Sync + 'static {
    /// The engine that decides its requests.
    fn engine(&self) -> &Engine;

    /// Whether it embeds the rules, and is not a server.
    fn is_program(&self) -> bool;

    /// The counts to report.
    fn tallies(&self) -> Vec<Arc<Tally>> {
        self.engine().tallies()
    }

    /// Equal for members that have the same config in force.
    fn rules_digest(&self) -> String {
        self.engine().rules().digest.clone()
    }

    /// Its last reload, if there has been one.
    fn reload(&self) -> Option<Reload>;
}

/// The last reload. A config that has failed to reload outranks one that has not.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Reload {
    /// `ok`, or `failed` if the old rules stay.
    outcome: String,
    at: String,
    error: Option<String>,
}

impl Reload {
    /// A reload at this time, which failed if there is an error.
    pub fn new(at: jiff::Timestamp, error: Option<&str>) -> Self {
        Self {
            outcome: if error.is_some() { "failed" } else { "ok" }.into(),
            at: format!("{at:.3}"),
            error: error.map(|error| printable(error.as_bytes(), MAX_ERROR_CHARS)),
        }
    }

    /// Whether the old rules stay in place of a bad file.
    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }
}
