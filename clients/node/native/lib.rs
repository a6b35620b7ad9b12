//! The addon: carries calls between JavaScript and `ratewell-bindings`. `src/native.ts` describes
//! it.

mod calls;
mod clock;
mod errors;
mod numbers;
mod running;

use napi_derive::napi;
use ratewell_bindings::{Decision, Error, verdict_of_one};

use crate::errors::attempt;
use crate::running::verdict_json;

#[napi]
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Gives the limit's text as requests must carry it, and how it is shown to people.
#[napi]
pub fn read_limit(text: String) -> Result<Vec<String>, napi::Error<&'static str>> {
    attempt(|| ratewell_bindings::read_limit(&text)).map(|(text, shown, _)| vec![text, shown])
}

/// The whole verdict, as JSON, of a plain check that came as numbers alone.
#[napi]
pub fn complete(limit: String, numbers: Vec<i64>) -> Result<String, napi::Error<&'static str>> {
    attempt(|| {
        let numbers = numbers
            .try_into()
            .map_err(|_| Error::Invalid("a decision has ten numbers".into()))?;
        Ok(verdict_json(&verdict_of_one(&limit, Decision::from_numbers(numbers))?).to_string())
    })
}

#[napi]
pub fn default_store() -> String {
    ratewell_bindings::default_store()
}

#[napi]
pub fn close_stores() {
    ratewell_bindings::close_stores();
}

#[napi]
pub fn take_warnings() -> Vec<String> {
    ratewell_bindings::take_log()
        .into_iter()
        .filter(|line| line.is_warning)
        .map(|line| line.text)
        .collect()
}
