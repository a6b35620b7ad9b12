//! The limits that stored format 1 kept under another name. `lua/carry_over.lua` takes their usage
//! from there.

use jiff::tz::TimeZone;

use super::identity::{DEFAULT_SLICES, Identity};
use crate::algorithm::Algorithm;
use crate::calendar::Calendar;

/// What the same settings meant in format 1.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "redis", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Former {
    /// A rate with no algorithm was a leaky bucket.
    LeakyBucket,
    /// An anchor with an offset was converted to UTC.
    QuotaInUtc,
}

impl Former {
    pub(super) fn of(identity: Identity, is_in_anchors_offset: bool) -> Option<Self> {
        if identity.slices == Some(DEFAULT_SLICES) {
            return Some(Self::LeakyBucket);
        }
        (is_in_anchors_offset && identity.name.is_none()).then_some(Self::QuotaInUtc)
    }

    /// The identity that the limit had, unless it is the same as now.
    pub(super) fn identity(self, now: Identity) -> Option<String> {
        let former = match self {
            Self::LeakyBucket => Identity {
                algorithm: Algorithm::LeakyBucket,
                aligned: false,
                slices: None,
                calendar: None,
                ..now
            }
            .to_string(),
            Self::QuotaInUtc => {
                let own = now.calendar?;
                let instant = own.zone.to_timestamp(own.anchor).ok()?;
                let in_utc = Calendar {
                    anchor: TimeZone::UTC.to_datetime(instant),
                    zone: TimeZone::UTC,
                    period: own.period,
                };
                Identity {
                    calendar: Some(&in_utc),
                    ..now
                }
                .to_string()
            }
        };
        (now.algorithm != Algorithm::LeakyBucket).then_some(former)
    }
}
