//! One customer's billing calendar, which a call, a middleware or an override gives.

use ratewell::spec::{AnchorText, FromText, Parsed, ZoneText};

use crate::error::Error;

/// A customer's own time zone and anchor, each in place of the file's. They apply to those of a
/// rule's limits that are calendar quotas.
#[derive(Debug, Clone, Default)]
pub struct OwnCalendar {
    /// The customer's time zone.
    pub timezone: Option<Parsed<ZoneText>>,
    /// A time at which one of the customer's windows starts.
    pub anchor: Option<Parsed<AnchorText>>,
}

impl OwnCalendar {
    /// Reads a [time zone](ratewell::LimitBuilder::timezone) and an
    /// [anchor](ratewell::LimitBuilder::anchor).
    pub fn parse(timezone: Option<&str>, anchor: Option<&str>) -> Result<Self, Error> {
        let timezone = timezone.map(ZoneText::from_text).transpose();
        let anchor = anchor.map(AnchorText::from_text).transpose();
        Ok(Self {
            timezone: timezone.map_err(Error::invalid)?.map(Parsed),
            anchor: anchor.map_err(Error::invalid)?.map(Parsed),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.timezone.is_none() && self.anchor.is_none()
    }

    /// The time zone, or else the anchor's offset.
    fn zone(&self) -> Option<Parsed<ZoneText>> {
        let of_anchor = || self.anchor.as_ref()?.0.zone().map(Parsed);
        self.timezone.clone().or_else(of_anchor)
    }

    /// This calendar, with what it lacks taken from `other`.
    pub(crate) fn or(&self, other: &Self) -> Self {
        Self {
            timezone: self.zone().or(other.zone()),
            anchor: self.anchor.clone().or(other.anchor.clone()),
        }
    }
}
