//! What a package holds, and what it gets back.

use std::sync::Arc;

use ratewell::http::Verdict;
use serde_json::Value;

use crate::error::Error;
use crate::pending::Call;

pub trait Handle: Send + Sync {
    fn call(self: Arc<Self>, action: &str, json: &str) -> Result<Pending, Error>;
}

pub type Pending = Call<Returned>;

#[derive(Default)]
pub struct Returned {
    pub verdict: Option<Verdict>,
    pub value: Value,
    /// What the action made: a reservation, rules or a gate.
    pub handle: Option<Arc<dyn Handle>>,
}

impl Returned {
    pub(crate) fn of_value(value: impl Into<Value>) -> Self {
        Self {
            value: value.into(),
            ..Self::default()
        }
    }

    pub(crate) fn of_handle(handle: impl Handle + 'static) -> Self {
        Self {
            handle: Some(Arc::new(handle)),
            ..Self::default()
        }
    }
}
