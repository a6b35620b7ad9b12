//! The text that is equal for limits that share usage. It is part of stored key names, so it must
//! never change.

use std::fmt;

use super::civil::zone_name;
use super::rate::{Rate, time_text};
use crate::algorithm::Algorithm;
use crate::calendar::Calendar;

pub(crate) const DEFAULT_SLICES: u32 = 60;

/// Prints as `[preflight~][NAMESPACE@][NAME=]ALGORITHM/PARAMETERS`, which
/// docs/internals/stored-format.md describes.
#[derive(Clone, Copy)]
pub(super) struct Identity<'a> {
    pub(super) preflight: bool,
    pub(super) namespace: Option<&'a str>,
    pub(super) name: Option<&'a str>,
    pub(super) algorithm: Algorithm,
    pub(super) rate: Rate,
    pub(super) capacity: u64,
    pub(super) aligned: bool,
    pub(super) slices: Option<u32>,
    pub(super) calendar: Option<&'a Calendar>,
    pub(super) lockout: &'a [u64],
}

impl fmt::Display for Identity<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.preflight {
            write!(f, "preflight~")?;
        }
        if let Some(namespace) = self.namespace {
            write!(f, "{}@", escaped(namespace))?;
        }
        let algorithm = if self.calendar.is_some() {
            "cal"
        } else {
            short_name(self.algorithm)
        };
        match self.name {
            Some(name) if self.algorithm == Algorithm::Concurrent => {
                write!(f, "{}={algorithm}/slots", escaped(name))?
            }
            None if self.algorithm == Algorithm::Concurrent => {
                write!(f, "{algorithm}/{}", self.capacity)?
            }
            // A named limit leaves out count and burst, so usage survives a change to them.
            Some(name) => write!(f, "{}={algorithm}/{}", escaped(name), self.rate.period())?,
            None if self.algorithm.is_bucket() => {
                write!(f, "{algorithm}/{}/{}", self.rate, self.capacity)?
            }
            None => write!(f, "{algorithm}/{}", self.rate)?,
        }
        if self.aligned {
            write!(f, "/clock")?;
        }
        if let Some(slices) = self.slices {
            write!(f, "/{slices}")?;
        }
        if self.name.is_some() {
            return Ok(());
        }
        if let Some(Calendar { zone, anchor, .. }) = self.calendar {
            write!(
                f,
                "/{}/{}",
                escaped(&zone_name(zone)),
                anchor.strftime("%Y%m%dT%H%M%S%.f")
            )?;
        }
        if !self.lockout.is_empty() {
            write!(f, "/lockout")?;
        }
        for step in self.lockout {
            write!(f, "/{}", time_text(*step))?;
        }
        Ok(())
    }
}

/// The identity under which a limit's lock-outs are kept.
pub(super) fn of_offences(identity: &str) -> String {
    format!("offences~{identity}")
}

/// The identity under which the pauses of a limit's waiters are kept.
pub(super) fn of_pauses(identity: &str) -> String {
    format!("paused~{identity}")
}

fn short_name(algorithm: Algorithm) -> &'static str {
    match algorithm {
        Algorithm::TokenBucket => "tb",
        Algorithm::LeakyBucket => "lb",
        Algorithm::FixedWindow => "fw",
        Algorithm::SlidingLog => "sl",
        Algorithm::SlidingCounter => "sc",
        Algorithm::SlidingSlices => "ss",
        Algorithm::Concurrent => "conc",
    }
}

fn escaped(name: &str) -> String {
    let mut text = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            text.push(char::from(byte));
        } else {
            text += &format!("%{byte:02X}");
        }
    }
    text
}
