//! What is wrong in a file, and where.

use std::fmt::Display;
use std::path::Path;

use ratewell::text::printable;

/// A place in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The line, from 1.
    pub line: usize,
    /// The column, from 1.
    pub column: usize,
}

impl Position {
    /// A fault at this place.
    pub fn fault(self, message: impl Display) -> Fault {
        Fault {
            at: self,
            message: message.to_string(),
        }
    }
}

/// What is wrong at one place. It never quotes a whole line, which may hold a secret.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub(super) at: Position,
    message: String,
}

impl Fault {
    /// The fault as `FILE:LINE:COLUMN: MESSAGE`.
    pub fn in_file(&self, path: &Path) -> String {
        let file = printable(path.as_os_str().as_encoded_bytes(), 4_096);
        format!(
            "{file}:{}:{}: {}",
            self.at.line, self.at.column, self.message
        )
    }
}

/// The result of reading a part of a file.
pub type Read<T> = Result<T, Fault>;
