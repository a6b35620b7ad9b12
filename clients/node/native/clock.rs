//! The clock that tests move by hand. Times are microseconds.

use std::time::{Duration, UNIX_EPOCH};

use napi_derive::napi;

#[napi]
#[derive(Default)]
pub struct Clock(pub(crate) ratewell_bindings::ManualClock);

#[napi]
impl Clock {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi]
    pub fn now(&self) -> f64 {
        self.0
            .now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_micros() as f64
    }

    #[napi]
    pub fn set(&self, now: f64) {
        self.0.set(UNIX_EPOCH + Duration::from_micros(now as u64));
    }
}
