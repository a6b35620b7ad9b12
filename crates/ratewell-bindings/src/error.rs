//! The kinds of error, each of which a language has a class for.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ratewell_rules::ErrorCode;

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    WrongType(String),
    Invalid(String),
    /// Redis gave no answer, and no failure policy stood in.
    Unavailable(String),
    /// A bug in Ratewell.
    Panic(String),
}

impl Error {
    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::Invalid(message.to_string())
    }

    pub(crate) fn unknown_action(action: &str) -> Self {
        Self::invalid(format_args!(
            "operation {} is unknown",
            ratewell::text::quoted(action)
        ))
    }
}

impl From<ratewell::Error> for Error {
    fn from(error: ratewell::Error) -> Self {
        ratewell_rules::Error::from(error).into()
    }
}

impl From<ratewell_rules::Error> for Error {
    fn from(error: ratewell_rules::Error) -> Self {
        match error.code() {
            ErrorCode::Unavailable => Self::Unavailable(error.to_string()),
            ErrorCode::WrongField => Self::WrongType(error.to_string()),
            // The user wrote no JSON, and the packages write valid JSON for any value but these.
            ErrorCode::Malformed => Self::invalid("text must be valid Unicode, and numbers finite"),
            _ => Self::invalid(error),
        }
    }
}

/// Turns a panic into an error, so that it ends one call and not the interpreter.
#[inline]
pub fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error::Panic(format!(
            "Ratewell has a bug: {}",
            message.unwrap_or("a panic")
        )))
    })
}
