//! Our errors, as JavaScript gets them.

use napi::Env;
use ratewell_bindings::{Error, guarded};

/// `src/errors.ts` turns the code into a class of error.
fn throw(error: Error) -> napi::Error<&'static str> {
    match error {
        Error::WrongType(message) => napi::Error::new("RATEWELL_WRONG_TYPE", message),
        Error::Invalid(message) => napi::Error::new("RATEWELL_INVALID", message),
        Error::Unavailable(message) => napi::Error::new("RATEWELL_UNAVAILABLE", message),
        Error::Panic(message) => napi::Error::new("RATEWELL_BUG", message),
    }
}

type Thrown<T> = napi::Result<T, &'static str>;

pub(crate) fn attempt<T>(work: impl FnOnce() -> Result<T, Error>) -> Thrown<T> {
    guarded(work).map_err(throw)
}

/// A closure cannot return an error that has a code of ours, so this throws it.
pub(crate) fn attempt_in_closure(
    env: &Env,
    work: impl FnOnce() -> Result<u32, Error>,
) -> napi::Result<u32> {
    attempt(work).or_else(|error| {
        env.throw_error(&error.reason, Some(error.status))
            .map(|()| 0)
    })
}
