//! Turns the script's reply into decisions, by running the batch again over the states that the
//! script saw.

use redis::Value;

use super::encode::{Call, Placement};
use crate::algorithm::lockout::{self, Part};
use crate::algorithm::slots::Occupancy;
use crate::algorithm::{AnyMeter, ChargeLog, Meter, Packed, Step, closed};
use crate::algorithm::{Bucket, CalendarWindow, FixedWindow, Offences, SlidingCounter};
use crate::algorithm::{Level, Mark, Pause};
use crate::clock::{MAX_TIME, Time};
use crate::decision::{Decision, NEVER};
use crate::error::{Error, Kind};
use crate::operation::Operation;
use crate::store::holds::{self, Hold, Keys};
use crate::store::redis::request::{Queued, RedisItem};

const NUMBER_BYTES: usize = 7;
const STATE_BYTES: usize = 4 * NUMBER_BYTES;
const READING_BYTES: usize = 5 * NUMBER_BYTES;

pub(crate) enum Delivered {
    Answered,
    /// The script did nothing, because a calendar's edges did not span this time of Redis's.
    WrongTime(u64),
}

/// Answers each request of the call.
pub(crate) fn deliver(
    call: &Call,
    requests: &mut [Queued],
    reply: &Value,
) -> Result<Delivered, Error> {
    let unexpected = || {
        Error::new(
            Kind::Unavailable,
            "Redis sent a reply that the limiter's script does not give",
        )
    };
    if let Some([Value::Int(now)]) = reply.as_sequence() {
        return time(*now).map(Delivered::WrongTime).ok_or_else(unexpected);
    }
    let mut decoder = Decoder::new(call, reply).ok_or_else(unexpected)?;
    let mut placements = call.placements.as_slice();
    for request in requests {
        let (own, later) = placements.split_at(request.items.len());
        placements = later;
        let mut keys = RequestKeys {
            decoder: &mut decoder,
            items: &request.items,
            placements: own,
        };
        let results = holds::run(request.operation, &request.items, &mut keys);
        if decoder.ran_short {
            return Err(unexpected());
        }
        request.answer(Ok(results));
    }
    Ok(Delivered::Answered)
}

fn time(now: i64) -> Option<u64> {
    u64::try_from(now).ok().filter(|now| *now <= MAX_TIME)
}

fn numbers<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|index| {
        let mut number = [0; 8];
        number[1..].copy_from_slice(&bytes[index * NUMBER_BYTES..][..NUMBER_BYTES]);
        u64::from_be_bytes(number)
    })
}

/// What we know of one key. Its name fixes its algorithm, so only one field is ever used.
#[derive(Default, Clone)]
struct Known {
    level: Option<<Bucket as Meter>::State>,
    window: Option<<FixedWindow as Meter>::State>,
    counts: Option<<SlidingCounter as Meter>::State>,
    term: Option<<CalendarWindow as Meter>::State>,
    lockout: Option<<Offences as Meter>::State>,
    paused: Option<<Pause as Meter>::State>,
    reading: Reading,
    /// The hold as this call has left it, or `None` if the call has not changed it.
    hold: Option<Option<Hold>>,
}

/// A charge log's report on one step, with all of its repetitions.
#[derive(Default, Clone, Copy)]
struct Reading {
    /// How many admitted repetitions are still to be answered.
    admitted: u64,
    used: u64,
    retry_after: u64,
    reset_after: u64,
    at: u64,
}

struct Decoder<'a> {
    now: u64,
    states: &'a [u8],
    readings: std::slice::ChunksExact<'a, u8>,
    known: Vec<Known>,
    ran_short: bool,
}

impl<'a> Decoder<'a> {
    fn new(call: &Call, reply: &'a Value) -> Option<Self> {
        let (now, states, readings) = match reply.as_sequence()? {
            [Value::Int(now), Value::BulkString(states)] => (now, states, &[][..]),
            [
                Value::Int(now),
                Value::BulkString(states),
                Value::BulkString(readings),
            ] => (now, states, &readings[..]),
            _ => return None,
        };
        let now = time(*now)?;
        (states.len() == call.key_count() * STATE_BYTES).then(|| Self {
            now,
            states,
            readings: readings.chunks_exact(READING_BYTES),
            known: vec![Known::default(); call.key_count()],
            ran_short: false,
        })
    }

    fn apply(&mut self, item: &RedisItem, placement: Placement, step: Step) -> Decision {
        let Placement {
            key,
            offences_key,
            folded,
            ..
        } = placement;
        let Some(offences) = &item.offences else {
            return self.apply_to_key(&item.limit.0.meter, key, folded, step);
        };
        lockout::apply(step, |part, step| match part {
            Part::Usage => self.apply_to_key(&item.limit.0.meter, key, folded, step),
            Part::Offences => {
                self.apply_to_key(&offences.limit.0.meter, offences_key, folded, step)
            }
        })
    }

    fn apply_to_key(&mut self, meter: &AnyMeter, key: u8, folded: bool, step: Step) -> Decision {
        let key = usize::from(key);
        let known = &mut self.known[key];
        let old = &self.states[key * STATE_BYTES..];
        match meter {
            AnyMeter::Bucket(meter) => apply_packed(meter, &mut known.level, old, self.now, step),
            AnyMeter::FixedWindow(meter) => {
                apply_packed(meter, &mut known.window, old, self.now, step)
            }
            AnyMeter::SlidingCounter(meter) => {
                apply_packed(meter, &mut known.counts, old, self.now, step)
            }
            AnyMeter::CalendarWindow(meter) => {
                apply_packed(meter, &mut known.term, old, self.now, step)
            }
            AnyMeter::Offences(meter) => {
                apply_packed(meter, &mut known.lockout, old, self.now, step)
            }
            AnyMeter::Pause(meter) => apply_packed(meter, &mut known.paused, old, self.now, step),
            AnyMeter::Slots(slots) => {
                let reading = self.readings.next().map(numbers);
                self.ran_short |= reading.is_none();
                let [changes, used, first_expiry, last_expiry] = reading.unwrap_or_default();
                slots.decision(
                    step,
                    Occupancy {
                        has_changed: changes > 0,
                        used,
                        first_expiry,
                        last_expiry,
                    },
                    self.now,
                )
            }
            AnyMeter::ChargeLog(meter) if meter.is_closed_to(step) => closed(self.now, step),
            AnyMeter::ChargeLog(meter) => {
                if !folded {
                    match self.readings.next().map(numbers) {
                        Some([admitted, used, retry_after, reset_after, at]) => {
                            known.reading = Reading {
                                admitted,
                                used,
                                retry_after,
                                reset_after,
                                at,
                            };
                        }
                        None => self.ran_short = true,
                    }
                }
                known.reading.next_decision(meter, step)
            }
        }
    }
}

struct RequestKeys<'a, 'reply> {
    decoder: &'a mut Decoder<'reply>,
    items: &'a [RedisItem],
    placements: &'a [Placement],
}

impl Keys for RequestKeys<'_, '_> {
    fn now(&self) -> Time {
        Time {
            unix: self.decoder.now,
            steady: self.decoder.now,
        }
    }

    #[inline]
    fn step(&mut self, index: usize, step: Step) -> Decision {
        self.decoder
            .apply(&self.items[index], self.placements[index], step)
    }

    fn level(&mut self, index: usize) -> Option<&mut Level> {
        self.decoder.known[usize::from(self.placements[index].key)]
            .level
            .as_mut()
    }

    fn hold(&mut self, index: usize) -> Option<Hold> {
        self.items[index].hold.as_ref()?;
        let key = usize::from(self.placements[index].hold_key);
        self.decoder.known[key].hold.unwrap_or_else(|| {
            let [charged_at, expires, drained_at, rest] =
                numbers(&self.decoder.states[key * STATE_BYTES..]);
            (expires > 0).then_some(Hold {
                charged_at,
                expires,
                mark: Mark { drained_at, rest },
            })
        })
    }

    fn set_hold(&mut self, index: usize, hold: Option<Hold>) {
        self.decoder.known[usize::from(self.placements[index].hold_key)].hold = Some(hold);
    }
}

fn apply_packed<M: Packed>(
    meter: &M,
    state: &mut Option<M::State>,
    old: &[u8],
    now: u64,
    step: Step,
) -> Decision {
    let state = state.get_or_insert_with(|| {
        let fields = Some(numbers::<4>(old)).filter(|[stamp, ..]| *stamp <= MAX_TIME);
        fields
            .and_then(|fields| meter.unpack(fields))
            .unwrap_or_else(|| meter.open(now))
    });
    meter.apply(state, now, step)
}

impl Reading {
    fn next_decision(&mut self, meter: &ChargeLog, step: Step) -> Decision {
        let limit = meter.capacity();
        let allowed = self.admitted > 0;
        let mut charged_later = 0;
        if step.operation == Operation::Check {
            self.admitted = self.admitted.saturating_sub(1);
            charged_later = self.admitted.saturating_mul(step.cost);
        }
        let retry_after = if allowed {
            0
        } else if step.cost > limit {
            NEVER
        } else {
            self.retry_after
        };
        let used = self.used.saturating_sub(charged_later);
        Decision {
            allowed,
            used,
            remaining: limit.saturating_sub(used),
            retry_after,
            reset_after: self.reset_after,
            ..Decision::unused(limit, self.at)
        }
    }
}
