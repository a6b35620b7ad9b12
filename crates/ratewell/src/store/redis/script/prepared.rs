//! A prepared step is a limit, an operation and a cost, which many requests of a call share. The
//! script makes each into a function once.

use smallvec::SmallVec;

use crate::algorithm::slots::Change;
use crate::algorithm::{AnyMeter, Arguments, Scripted, Step, padded};
use crate::limit::Limit;
use crate::operation::Operation;
use crate::store::redis::request::RedisItem;

const PREPARED_BYTES: usize = 2 + size_of::<Arguments>();

/// The place of `lockout.lua` in the script's `ALGORITHMS`.
const LOCKOUT_KIND: u8 = 7;
const SLOTS_KIND: u8 = 9;

#[derive(PartialEq)]
struct PreparedStep<'a> {
    step: Step,
    /// For a lock-out, the prepared steps that it applies to the usage.
    inner: Option<Inner>,
    /// What the step does to a concurrent limit's slots.
    change: Change,
    limit: &'a Limit,
}

#[derive(Clone, Copy, PartialEq)]
struct Inner {
    when_free: u8,
    when_locked_out: u8,
}

/// The prepared steps of one call, numbered from 0.
#[derive(Default)]
pub(super) struct PreparedSteps<'a>(Vec<PreparedStep<'a>>);

impl<'a> PreparedSteps<'a> {
    /// Returns the number of a step on an item, with its lock-out if it has one.
    pub(super) fn of(&mut self, item: &'a RedisItem, step: Step) -> u8 {
        let when_free = self.of_usage(item, step);
        if item.offences.is_none() {
            return when_free;
        }
        let operation = crate::algorithm::lockout::on_usage(step.operation, 1);
        let when_locked_out = self.of_usage(item, Step { operation, ..step });
        self.number(PreparedStep {
            limit: &item.limit,
            step,
            change: Change::None,
            inner: Some(Inner {
                when_free,
                when_locked_out,
            }),
        })
    }

    /// Returns the number of a step on an item's usage alone.
    pub(super) fn of_usage(&mut self, item: &'a RedisItem, step: Step) -> u8 {
        let change = if item.limit.is_concurrent() {
            Change::of(step, item.params.hold_op)
        } else {
            Change::None
        };
        self.number(PreparedStep {
            limit: &item.limit,
            step: Step {
                offends: false,
                ..step
            },
            change,
            inner: None,
        })
    }

    fn number(&mut self, prepared_step: PreparedStep<'a>) -> u8 {
        if let Some(known) = self.0.iter().rposition(|other| *other == prepared_step) {
            return known as u8;
        }
        debug_assert!(
            self.0.len() <= u8::MAX.into(),
            "a request has 64 items, of at most four prepared steps each"
        );
        self.0.push(prepared_step);
        (self.0.len() - 1) as u8
    }

    pub(super) fn byte_count(&self) -> usize {
        2 + PREPARED_BYTES * self.0.len()
    }

    /// Writes their count and each of them, and gives their kinds of algorithm. `about` is a guess
    /// at Redis's time.
    pub(super) fn write(&self, program: &mut Vec<u8>, about: u64) -> SmallVec<[u8; 16]> {
        program.extend((self.0.len() as u16).to_le_bytes());
        self.0
            .iter()
            .map(|prepared_step| prepared_step.write(program, about))
            .collect()
    }
}

/// Writes numbers as the doubles that Lua reads.
pub(super) fn write_numbers(program: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
    for number in numbers {
        program.extend((number as f64).to_le_bytes());
    }
}

/// Writes a step's kind, operation and arguments, for an instruction that carries its own step.
pub(super) fn write_spelled_out(program: &mut Vec<u8>, limit: &Limit, step: Step, about: u64) {
    PreparedStep {
        limit,
        step,
        change: Change::None,
        inner: None,
    }
    .write_bare(program, about);
}

impl PreparedStep<'_> {
    /// Writes the step's kind, operation and arguments, and returns the kind.
    fn write_bare(&self, program: &mut Vec<u8>, about: u64) -> u8 {
        let (kind, arguments) = self.kind_and_arguments(about);
        // The numbers are those of `lua/prelude.lua`, where 0 is `LOOK`.
        let operation = match self.step.operation {
            Operation::Reset => 5,
            _ if self.step.cost == 0 => 0,
            Operation::Check => 1,
            Operation::Peek => 2,
            Operation::Record => 3,
            Operation::Refund => 4,
        };
        program.extend([kind, operation]);
        write_numbers(program, arguments);
        kind
    }

    /// The same, with the lengths of its lock-outs or the name of its slot.
    fn write(&self, program: &mut Vec<u8>, about: u64) -> u8 {
        let kind = self.write_bare(program, about);
        let has_steps = self.inner.is_some() || matches!(self.limit.0.meter, AnyMeter::Offences(_));
        let steps = if has_steps {
            self.limit.lockout_steps()
        } else {
            &[]
        };
        write_numbers(program, steps.iter().copied());
        if kind == SLOTS_KIND {
            program.extend(match self.change {
                Change::Take { hold, .. } | Change::Renew { hold, .. } | Change::Free { hold } => {
                    hold
                }
                Change::None | Change::FreeAll => Default::default(),
            });
        }
        kind
    }

    fn kind_and_arguments(&self, about: u64) -> (u8, Arguments) {
        fn describe<M: Scripted>(meter: &M, step: Step, about: u64) -> (u8, Arguments) {
            (
                if meter.is_closed_to(step) { 0 } else { M::KIND },
                meter.arguments(step, about),
            )
        }
        let Self {
            limit,
            step,
            change,
            inner,
        } = *self;
        if let Some(Inner {
            when_free,
            when_locked_out,
        }) = inner
        {
            // Only the script knows whether a quota's credits could hold the cost.
            let most = limit.quota().map_or(limit.capacity(), |_| u64::MAX);
            let offends = step.offends && (1..=most).contains(&step.cost);
            let step_count = limit.lockout_steps().len() as u64;
            return (
                LOCKOUT_KIND,
                padded([
                    when_free.into(),
                    when_locked_out.into(),
                    offends.into(),
                    step_count,
                ]),
            );
        }
        match &limit.0.meter {
            AnyMeter::Bucket(meter) => describe(meter, step, about),
            AnyMeter::FixedWindow(meter) => describe(meter, step, about),
            AnyMeter::SlidingCounter(meter) => describe(meter, step, about),
            AnyMeter::ChargeLog(meter) => describe(meter, step, about),
            AnyMeter::SlidingSlices(meter) => describe(meter, step, about),
            AnyMeter::CalendarWindow(meter) => describe(meter, step, about),
            AnyMeter::Offences(meter) => describe(meter, step, about),
            AnyMeter::Pause(meter) => describe(meter, step, about),
            AnyMeter::Slots(slots) => {
                // The numbers of the changes are those of `lua/algorithms/slots.lua`.
                let (change, need, ttl) = match change {
                    Change::None => (
                        0,
                        if step.operation.can_be_denied() {
                            step.cost
                        } else {
                            0
                        },
                        0,
                    ),
                    Change::Take { ttl, need, .. } => (1, need, ttl),
                    Change::Renew { ttl, .. } => (2, 0, ttl),
                    Change::Free { .. } => (3, 0, 0),
                    Change::FreeAll => (4, 0, 0),
                };
                (SLOTS_KIND, padded([change, slots.count, need, ttl]))
            }
        }
    }
}
