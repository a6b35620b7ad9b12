//! A pause of a key's waiters, as a meter. It has room for one unit, or none during a pause. A
//! waiter asks for that unit beside its own limits, so a pause reaches it in any store.

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{Meter, Step};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Pause;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Paused {
    start: u64,
    length: u64,
}

impl Pause {
    /// The cost that, when recorded, pauses for `length` microseconds. A waiter's cost of 1 starts
    /// no pause.
    pub(crate) fn cost_of(length: u64) -> u64 {
        length + 1
    }
}

impl Meter for Pause {
    type State = Paused;

    fn capacity(&self) -> u64 {
        1
    }

    fn grain(&self) -> u64 {
        1
    }

    fn open(&self, now: u64) -> Paused {
        Paused {
            start: now,
            length: 0,
        }
    }

    fn is_clear(&self, paused: &Paused, now: u64) -> bool {
        paused.length == 0 || now >= paused.start + paused.length
    }

    fn stamp(paused: &Paused) -> u64 {
        paused.start
    }

    fn shift_back(paused: &mut Paused, by: u64) {
        paused.start -= by;
    }

    fn used(&self, paused: &Paused, _now: u64) -> u64 {
        u64::from(paused.length > 0)
    }

    fn wait_for(&self, paused: &Paused, now: u64, _units: u64) -> u64 {
        paused.start + paused.length - now
    }

    /// Pauses overlap, and never add up.
    fn charge(&self, paused: &mut Paused, now: u64, Step { cost, .. }: Step) {
        let length = cost - 1;
        if now + length > paused.start + paused.length {
            *paused = Paused { start: now, length };
        }
    }

    fn refund(&self, _paused: &mut Paused, _now: u64, _step: Step) {}

    #[cfg(feature = "redis")]
    fn restore(&self, Report { decision, .. }: &Report, now: u64) -> Paused {
        Paused {
            start: now,
            length: decision.reset_after,
        }
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for Pause {
    const KIND: u8 = 8;

    fn arguments(&self, step: Step, _about: u64) -> super::meter::Arguments {
        super::meter::padded([step.cost.saturating_sub(1)])
    }
}

#[cfg(feature = "redis")]
impl super::meter::Packed for Pause {
    fn unpack(&self, [start, length, ..]: [u64; 4]) -> Option<Paused> {
        (length <= super::meter::MAX_LENGTH).then_some(Paused { start, length })
    }
}
