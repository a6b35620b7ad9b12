//! Turns the script's reply into decisions, by running the batch again over the states that the
//! script saw.

use std::slice::ChunksExact;

use redis::Value;

use super::encode::{Call, Placement};
use super::stored::{NUMBER_BYTES, STATE_BYTES, account_head, numbers, past_windows};
use crate::algorithm::lockout::{self, Part};
use crate::algorithm::slots::Occupancy;
use crate::algorithm::{Account, Bucket, FixedWindow, Offences, SlidingCounter};
use crate::algorithm::{AnyMeter, Meter, Packed, Step, closed};
use crate::algorithm::{Level, Mark, Pause};
use crate::clock::{MAX_TIME, Time};
use crate::decision::{Decision, NEVER};
use crate::error::{Error, Kind};
use crate::operation::Operation;
use crate::store::holds::{self, Hold, Keys};
use crate::store::redis::request::{Queued, RedisItem};

const READING_BYTES: usize = 5 * NUMBER_BYTES;

/// Format 2 adds this to the fourth number of each state that it starts.
const FORMAT_2_FLAG: u64 = 1 << 52;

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
    for request in requests {
        let results = holds::run(
            request.operation,
            &request.items,
            &mut decoder.next_keys(&request.items),
        );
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

/// What we know of one key. Its name fixes its algorithm, so only one field is ever used.
#[derive(Default, Clone)]
struct Known {
    level: Option<<Bucket as Meter>::State>,
    window: Option<<FixedWindow as Meter>::State>,
    counts: Option<<SlidingCounter as Meter>::State>,
    account: Option<Box<Account>>,
    lockout: Option<<Offences as Meter>::State>,
    paused: Option<<Pause as Meter>::State>,
    reading: Reading,
    /// The hold as this call has left it, or `None` if the call has not changed it.
    hold: Option<Option<Hold>>,
}

/// A sliding window's report on one step, with all of its repetitions.
#[derive(Default, Clone, Copy)]
struct Reading {
    /// How many admitted repetitions are still to be answered.
    admitted: u64,
    used: u64,
    retry_after: u64,
    reset_after: u64,
    at: u64,
}

pub(super) struct Decoder<'a> {
    call: &'a Call,
    /// Those of the requests that are yet to be run.
    placements: &'a [Placement],
    now: u64,
    states: &'a [u8],
    /// The readings from the script's quick path, and those from its later instructions.
    quick_readings: ChunksExact<'a, u8>,
    later_readings: ChunksExact<'a, u8>,
    known: Vec<Known>,
    ran_short: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(call: &'a Call, reply: &'a Value) -> Option<Self> {
        let [Value::Int(now), Value::BulkString(states), readings @ ..] = reply.as_sequence()?
        else {
            return None;
        };
        let readings = |at: usize| match readings.get(at) {
            Some(Value::BulkString(bytes)) => bytes.chunks_exact(READING_BYTES),
            _ => [].chunks_exact(READING_BYTES),
        };
        let now = time(*now)?;
        let mut known = vec![Known::default(); call.key_count()];
        if let [_, _, _, _, Value::BulkString(accounts)] = reply.as_sequence()? {
            read_accounts(accounts, &mut known)?;
        }
        // A call that has only slices and quotas sends no states.
        let has_all_states = states.len() == call.key_count() * STATE_BYTES;
        (has_all_states || states.is_empty()).then(|| Self {
            call,
            placements: &call.placements,
            now,
            states,
            quick_readings: readings(0),
            later_readings: readings(1),
            known,
            ran_short: false,
        })
    }

    /// The keys of the call's next request, which has these items.
    pub(super) fn next_keys<'b>(&'b mut self, items: &'b [RedisItem]) -> RequestKeys<'b, 'a> {
        let (placements, later) = self.placements.split_at(items.len());
        self.placements = later;
        RequestKeys {
            decoder: self,
            items,
            placements,
        }
    }

    fn old_state(&self, key: usize) -> &'a [u8] {
        let mut states = self.states.chunks_exact(STATE_BYTES);
        states.nth(key).unwrap_or(&[0; STATE_BYTES])
    }

    fn next_reading(&mut self, key: u8) -> [u64; 5] {
        let readings = if self.call.is_quick(key) {
            &mut self.quick_readings
        } else {
            &mut self.later_readings
        };
        let reading = readings.next().map(numbers);
        self.ran_short |= reading.is_none();
        reading.unwrap_or_default()
    }

    /// The decision of an algorithm whose state is too large to send.
    fn read_decision(&mut self, meter: &impl Meter, key: u8, folded: bool, step: Step) -> Decision {
        if meter.is_closed_to(step) {
            return closed(self.now, step);
        }
        if !folded {
            let [admitted, used, retry_after, reset_after, at] = self.next_reading(key);
            self.known[usize::from(key)].reading = Reading {
                admitted,
                used,
                retry_after,
                reset_after,
                at,
            };
        }
        self.known[usize::from(key)]
            .reading
            .next_decision(meter.capacity(), step)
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
        let old = self.old_state(key.into());
        let known = &mut self.known[usize::from(key)];
        match meter {
            AnyMeter::Bucket(meter) => apply_packed(meter, &mut known.level, old, self.now, step),
            AnyMeter::FixedWindow(meter) => {
                apply_packed(meter, &mut known.window, old, self.now, step)
            }
            AnyMeter::SlidingCounter(meter) => {
                apply_packed(meter, &mut known.counts, old, self.now, step)
            }
            AnyMeter::CalendarWindow(meter) => {
                self.ran_short |= known.account.is_none();
                meter.apply(known.account.get_or_insert_default(), self.now, step)
            }
            AnyMeter::Offences(meter) => {
                apply_packed(meter, &mut known.lockout, old, self.now, step)
            }
            AnyMeter::Pause(meter) => apply_packed(meter, &mut known.paused, old, self.now, step),
            AnyMeter::Slots(slots) => {
                let [changes, used, first_expiry, last_expiry, _] = self.next_reading(key);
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
            AnyMeter::ChargeLog(meter) => self.read_decision(meter, key, folded, step),
            AnyMeter::SlidingSlices(meter) => self.read_decision(meter, key, folded, step),
        }
    }
}

pub(super) struct RequestKeys<'a, 'reply> {
    decoder: &'a mut Decoder<'reply>,
    items: &'a [RedisItem],
    placements: &'a [Placement],
}

impl RequestKeys<'_, '_> {
    /// The units in all of a quota's windows that the reply has.
    pub(super) fn used_in_all_windows(&self, index: usize) -> u64 {
        let known = &self.decoder.known[usize::from(self.placements[index].key)];
        let windows = known
            .account
            .iter()
            .flat_map(|it| it.past.iter().chain([&it.open]));
        windows.map(|window| window.used).sum()
    }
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

    /// The journal stays in Redis, so the script reports the level that the change left.
    fn amend(&mut self, index: usize, _change: impl FnOnce(&mut Level)) {
        let (key, now) = (self.placements[index].key, self.decoder.now);
        let [anchor, ticks, rest, drain, _] = self.decoder.next_reading(key);
        if let AnyMeter::Bucket(bucket) = &self.items[index].limit.0.meter {
            let level = unpack(bucket, [anchor, ticks, rest, drain], now);
            self.decoder.known[usize::from(key)].level = Some(level);
        }
    }

    fn hold(&mut self, index: usize) -> Option<Hold> {
        self.items[index].hold.as_ref()?;
        let key = usize::from(self.placements[index].hold_key);
        self.decoder.known[key].hold.unwrap_or_else(|| {
            let [charged_at, expires, drained_at, rest] = numbers(self.decoder.old_state(key));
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

/// Each part is a key's number, a length and so many bytes. A key's first part is its account's nine
/// numbers, and a second is its closed windows.
fn read_accounts(mut bytes: &[u8], known: &mut [Known]) -> Option<()> {
    while let [key, high, low, rest @ ..] = bytes {
        let part;
        (part, bytes) = rest.split_at_checked(u16::from_be_bytes([*high, *low]).into())?;
        match &mut known.get_mut(usize::from(*key).checked_sub(1)?)?.account {
            Some(account) => account.past = past_windows(part),
            unknown => *unknown = Some(account_head(part)?.0.into()),
        }
    }
    Some(())
}

fn apply_packed<M: Packed>(
    meter: &M,
    state: &mut Option<M::State>,
    old: &[u8],
    now: u64,
    step: Step,
) -> Decision {
    let state = state.get_or_insert_with(|| unpack(meter, numbers(old), now));
    meter.apply(state, now, step)
}

fn unpack<M: Packed>(meter: &M, [stamp, second, third, fourth]: [u64; 4], now: u64) -> M::State {
    let state = meter.unpack([stamp, second, third, fourth % FORMAT_2_FLAG]);
    state
        .filter(|_| stamp <= MAX_TIME)
        .unwrap_or_else(|| meter.open(now))
}

impl Reading {
    fn next_decision(&mut self, limit: u64, step: Step) -> Decision {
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
