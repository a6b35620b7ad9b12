//! A limit as the spool holds it. Its text is that of a reservation, and the other fields are what
//! a reservation can do without.

use serde::{Deserialize, Serialize};

use super::former::Former;
use super::validated::Limit;
use crate::algorithm::AnyMeter;

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedLimit {
    text: String,
    moves_window: bool,
    former: Option<Former>,
    part: Part,
}

/// Whether it is the limit itself, or one of its companions.
#[derive(Serialize, Deserialize)]
enum Part {
    Usage,
    Offences,
    Pauses,
}

impl SavedLimit {
    pub(crate) fn of(limit: &Limit) -> Self {
        Self {
            text: limit.spelled_out().into(),
            moves_window: limit.moves_window(),
            former: limit.0.former,
            part: match limit.0.meter {
                AnyMeter::Offences(_) => Part::Offences,
                AnyMeter::Pause(_) => Part::Pauses,
                _ => Part::Usage,
            },
        }
    }

    pub(crate) fn limit(&self) -> Option<Limit> {
        let mut builder = Limit::builder_from_spelled_out(&self.text)?;
        builder.keeps_window = !self.moves_window;
        builder.former = self.former;
        let limit = builder.build().ok()?;
        match self.part {
            Part::Usage => Some(limit),
            Part::Offences => limit.0.offences.clone(),
            Part::Pauses => Some(limit.pauses().clone()),
        }
    }
}
