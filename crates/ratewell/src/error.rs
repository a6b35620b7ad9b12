//! The one error type.

use std::fmt;
use std::sync::Arc;

/// Bad input, or a store that could not answer. A denial is a [`Decision`](crate::Decision), never
/// an error.
///
/// ```
/// let error = "10/M".parse::<ratewell::Limit>().unwrap_err();
/// assert!(error.is_invalid());
/// assert!(error.to_string().contains("write min or month"));
/// ```
#[derive(Debug, Clone)]
pub struct Error {
    kind: Kind,
    message: Arc<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(crate) enum Kind {
    Invalid,
    Timeout,
    Auth,
    Unavailable,
}

impl Error {
    pub(crate) fn new(kind: Kind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string().into(),
        }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(Kind::Invalid, message)
    }

    /// The input was refused, and nothing changed. The message names the field and what it accepts.
    pub fn is_invalid(&self) -> bool {
        self.kind == Kind::Invalid
    }

    /// The store could not answer, for any reason. Time-outs and refused credentials are among
    /// them.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.kind, Kind::Timeout | Kind::Auth | Kind::Unavailable)
    }

    /// The deadline passed. The operation was applied once or not at all.
    pub fn is_timeout(&self) -> bool {
        self.kind == Kind::Timeout
    }

    /// The store refused the password, or the user lacks a permission.
    pub fn is_auth(&self) -> bool {
        self.kind == Kind::Auth
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
