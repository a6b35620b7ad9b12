//! All that is wrong in a file.

use std::path::Path;

use super::fault::{Fault, Read};
use super::pasted;
use crate::error::Error;

/// Past this many, more errors are most likely the same one again.
const MAX_FAULTS_SHOWN: usize = 20;

/// Gathers the faults of parts that can be read apart, so that one run reports them all.
#[derive(Default)]
pub struct Faults(Vec<Fault>);

impl Faults {
    /// Gives the value, or notes its fault so that reading can go on.
    pub fn keep<T>(&mut self, read: Read<T>) -> Option<T> {
        match read {
            Ok(value) => return Some(value),
            Err(fault) if self.0.len() < MAX_FAULTS_SHOWN => self.0.push(fault),
            Err(_) => {}
        }
        None
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value if there was no fault, or else an error with a line for each. `bytes` is the file.
    pub fn finish<T>(mut self, read: Read<T>, path: &Path, bytes: &[u8]) -> Result<T, Error> {
        match self.keep(read) {
            Some(value) if self.0.is_empty() => Ok(value),
            _ => {
                self.0.sort();
                self.0.dedup();
                let causes = pasted::causes(
                    bytes,
                    &self.0.iter().map(|fault| fault.at.line).collect::<Vec<_>>(),
                );
                let lines: Vec<_> = causes
                    .iter()
                    .chain(&self.0)
                    .map(|fault| fault.in_file(path))
                    .collect();
                Err(Error::invalid(lines.join("\n")))
            }
        }
    }
}
