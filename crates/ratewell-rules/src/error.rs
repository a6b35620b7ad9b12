//! The one error type.

use std::fmt;

/// A bad rules file, a bad call, or a store that could not answer. A denial is a
/// [`Verdict`](crate::Verdict), never an error.
///
/// ```
/// let error =
///     ratewell_rules::Rules::parse("rules: [{name: a, limt: 1/s}]", ratewell::Store::memory())
///         .unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     r#"rules:1:19: unknown field "limt"; did you mean "limit"?"#
/// );
/// ```
#[derive(Clone)]
pub struct Error {
    code: ErrorCode,
    message: String,
}

/// The kind of an [`Error`], for a program to act on. The message is for people, and its words may
/// change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The text is not JSON.
    Malformed,
    /// A field is unknown, does not belong where it stands, or has a value of the wrong type.
    WrongField,
    /// A value is out of range or makes no sense.
    Invalid,
    /// No rule has this name.
    UnknownRule,
    /// This process no longer knows the key that a handle stands for.
    UnknownHandle,
    /// The store could not answer.
    Unavailable,
}

impl Error {
    pub(crate) fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self {
            code,
            message: message.to_string(),
        }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Invalid, message)
    }

    pub(crate) fn wrong_field(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::WrongField, message)
    }

    /// Says which part of the request is at fault.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.code, format_args!("{place}: {}", self.message))
    }

    /// The error's kind.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The store could not answer. A check never fails so, because a failure policy answers it.
    pub fn is_unavailable(&self) -> bool {
        self.code == ErrorCode::Unavailable
    }
}

impl fmt::Display for Error {
    /// For a bad file, a line for each mistake.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    /// This is what a `main` that returns the error prints.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<ratewell::Error> for Error {
    fn from(error: ratewell::Error) -> Self {
        Self::new(
            if error.is_invalid() {
                ErrorCode::Invalid
            } else {
                ErrorCode::Unavailable
            },
            error,
        )
    }
}
