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
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    pub(crate) fate: Fate,
    message: Arc<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(crate) enum Kind {
    Invalid,
    Timeout,
    Auth,
    Unsupported,
    OutOfMemory,
    Unavailable,
}

/// What is known of a call to Redis that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(crate) enum Fate {
    NotRun,
    /// It may have run. Its receipt will tell, and what it did to quotas will then be reversed.
    Traced,
    /// It may have run, and nothing will tell.
    Unknown,
}

impl Error {
    pub(crate) fn new(kind: Kind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            fate: Fate::NotRun,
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
        self.kind != Kind::Invalid
    }

    /// Redis did not answer in time. If it did change a quota or make a reservation, that is
    /// reversed. Any other change was made once or not at all.
    pub fn is_timeout(&self) -> bool {
        self.kind == Kind::Timeout
    }

    #[cfg(feature = "redis")]
    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.kind == Kind::OutOfMemory
    }

    /// The store refused the password, or the user lacks a permission.
    pub fn is_auth(&self) -> bool {
        self.kind == Kind::Auth
    }

    /// What answers at the store's address cannot run Ratewell's scripts, and waiting will not
    /// change that.
    pub fn is_unsupported(&self) -> bool {
        self.kind == Kind::Unsupported
    }

    /// The store is not down, but somebody must change it or our settings.
    #[cfg(feature = "redis")]
    pub(crate) fn is_wrong_setup(&self) -> bool {
        self.is_auth() || self.is_unsupported()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
