//! A key's offences and its lock-out, as a meter. It has room for one unit, or none during a
//! lock-out, and to record a unit is to offend. `lockout.rs` joins it to a limit.

use std::sync::Arc;

#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_USED, Meter, Step};
use crate::clock::DAY;

/// How long offences are remembered after a lock-out ends.
const MEMORY: u64 = DAY;

#[derive(Debug, Clone)]
pub(crate) struct Offences {
    /// The length of each lock-out in turn: one or more.
    pub(crate) steps: Arc<[u64]>,
}

/// The latest lock-out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lockout {
    start: u64,
    length: u64,
    offences: u64,
}

impl Meter for Offences {
    type State = Lockout;

    fn capacity(&self) -> u64 {
        1
    }

    fn grain(&self) -> u64 {
        1
    }

    fn open(&self, now: u64) -> Lockout {
        Lockout {
            start: now,
            length: 0,
            offences: 0,
        }
    }

    fn is_clear(&self, lockout: &Lockout, now: u64) -> bool {
        lockout.offences == 0 || now >= lockout.start + lockout.length + MEMORY
    }

    fn stamp(lockout: &Lockout) -> u64 {
        lockout.start
    }

    fn shift_back(lockout: &mut Lockout, by: u64) {
        lockout.start -= by;
    }

    fn used(&self, lockout: &Lockout, now: u64) -> u64 {
        u64::from(now < lockout.start + lockout.length)
    }

    fn wait_for(&self, lockout: &Lockout, now: u64, _units: u64) -> u64 {
        lockout.start + lockout.length - now
    }

    /// During a lock-out it does nothing, so racing denials are one offence.
    fn charge(&self, lockout: &mut Lockout, now: u64, _step: Step) {
        if self.used(lockout, now) == 0 {
            let step = lockout.offences.min(self.steps.len() as u64 - 1);
            let offences = (lockout.offences + 1).min(MAX_USED);
            *lockout = Lockout {
                start: now,
                length: self.steps[step as usize],
                offences,
            };
        }
    }

    fn refund(&self, _lockout: &mut Lockout, _now: u64, _step: Step) {}

    /// A decision does not say how many offences came before.
    #[cfg(feature = "redis")]
    fn restore(&self, Report { decision, .. }: &Report, now: u64) -> Lockout {
        Lockout {
            start: now,
            length: decision.reset_after,
            offences: 1,
        }
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for Offences {
    const KIND: u8 = 6;

    /// Gives only the number of lock-out steps. Their lengths are sent after the arguments.
    fn arguments(&self, _step: Step, _about: u64) -> super::meter::Arguments {
        super::meter::padded([self.steps.len() as u64])
    }
}

#[cfg(feature = "redis")]
impl super::meter::Packed for Offences {
    fn unpack(&self, [start, length, offences, _]: [u64; 4]) -> Option<Lockout> {
        (length <= super::meter::MAX_LENGTH && offences <= MAX_USED).then_some(Lockout {
            start,
            length,
            offences,
        })
    }
}
