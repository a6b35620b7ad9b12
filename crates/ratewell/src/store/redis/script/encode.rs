//! Packs a batch of requests into one script call. `lua/batch/driver.lua` runs this program:
//!
//! 1. The time, or 0 for Redis's own, and the number of key shards.
//! 2. The [prepared steps](super::prepared).
//! 3. For each key its sole instruction, if it has just one. That is the usual case, and the
//!    script's quick path.
//! 4. All the other instructions, in order.
//!
//! A call with lock-outs has a second argument, which says which key has each key's offences. A
//! third lists the keys whose state may still be under a name of stored format 1. A fourth is
//! the number of the call, if it has a receipt. A fifth has the handles of quotas' keys.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use redis::Cmd;

use super::instructions;
use super::prepared::{PreparedSteps, write_numbers};
use super::source::{INSTRUCTIONS_KIND, Script};
use crate::algorithm::Step;
use crate::hold_op::HoldOp;
use crate::operation::Operation;
use crate::store::group::needs_two_passes;
use crate::store::holds::{booking_count, look};
use crate::store::redis::receipts::Receipt;
use crate::store::redis::request::{Queued, RedisItem};

/// The most weight, and so items, in one call, so that Redis is never held for long. It also keeps
/// the program's numbers to one byte.
pub(crate) const MAX_CALL_ITEMS: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct CallTime {
    /// The time for the script to use, or 0 for Redis's own.
    pub(crate) injected: u64,
    /// A guess at the script's time, by which calendars choose their edges.
    pub(crate) about: u64,
}

/// Where one item of a request went in the call.
#[derive(Debug, Clone, Copy)]
pub(super) struct Placement {
    pub(super) key: u8,
    /// The key of its offences, if it has a lock-out.
    pub(super) offences_key: u8,
    /// The key of its hold, if it has one.
    pub(super) hold_key: u8,
    /// The item joined an equal check of the same key, as one more repetition.
    pub(super) folded: bool,
}

/// Which request and item a Redis key belongs to, and which of that item's keys it is.
#[derive(Clone, Copy)]
struct ItemIndex {
    request: u8,
    item: u8,
    part: Part,
}

/// Which of an item's keys.
#[derive(Clone, Copy)]
enum Part {
    Usage,
    Offences,
    Hold,
}

pub(crate) struct Call {
    /// One for each item of each request, in order.
    pub(super) placements: Vec<Placement>,
    /// For each key, the item that first named it, and whether it takes the quick path.
    keys: Vec<(ItemIndex, bool)>,
    program: Vec<u8>,
    /// For each key, the number in Lua of the key that has its offences. Empty if none has any.
    offences_keys: Vec<u8>,
    carry_overs: Vec<u8>,
    handles: Vec<u8>,
    script: &'static Script,
    shards: usize,
    pub(crate) receipt: Option<Receipt>,
}

impl Call {
    pub(crate) fn new(requests: &[Queued], time: CallTime, shards: usize) -> Self {
        let mut encoder = Encoder::new(requests.len(), time.about);
        for (index, request) in requests.iter().enumerate() {
            encoder.add(index as u8, request);
        }
        let Encoder {
            placements,
            keys,
            prepared,
            instructions,
            offences_keys,
            carry_overs,
            handles,
            ..
        } = encoder;
        let mut program = Vec::with_capacity(10 + prepared.byte_count() + 6 * instructions.len());
        write_header(&mut program, time.injected, shards);
        let has_instructions = !carry_overs.is_empty()
            || instructions
                .iter()
                .any(|instruction| matches!(instruction, Instruction::Encoded(_)));
        let mut kinds = prepared.write(&mut program, time.about);
        kinds.extend(has_instructions.then_some(INSTRUCTIONS_KIND));
        let script = Script::with(&kinds, requests.len());
        write_instructions(&mut program, &keys, &instructions);
        Self {
            placements,
            keys: keys
                .iter()
                .map(|key| (key.first_item, key.sole_instruction.is_some()))
                .collect(),
            program,
            offences_keys,
            carry_overs,
            handles,
            script,
            shards,
            receipt: None,
        }
    }

    /// The same call with another guess at the time.
    pub(crate) fn at_another_time(self, requests: &[Queued], time: CallTime) -> Self {
        Self {
            receipt: self.receipt,
            ..Self::new(requests, time, self.shards)
        }
    }

    pub(crate) fn script_number(&self) -> usize {
        self.script.number
    }

    pub(super) fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// Whether the script applies the key's one instruction before all the others.
    pub(super) fn is_quick(&self, key: u8) -> bool {
        self.keys[usize::from(key)].1
    }

    /// `EVALSHA`, or `EVAL` for a node that does not know the script.
    pub(crate) fn command(&self, requests: &[Queued], with_source: bool) -> Cmd {
        let mut command = Cmd::with_capacity(
            self.keys.len() + 4,
            64 * (self.keys.len() + 1) + self.program.len(),
        );
        if with_source {
            command.arg("EVAL").arg(&self.script.text);
        } else {
            command.arg("EVALSHA").arg(&self.script.sha);
        }
        command.arg(self.keys.len() + usize::from(self.receipt.is_some()));
        for (index, _) in &self.keys {
            let item = &requests[usize::from(index.request)].items[usize::from(index.item)];
            let name = match (index.part, &item.offences, &item.hold) {
                (Part::Offences, Some(offences), _) => &offences.name,
                (Part::Hold, _, Some(hold)) => hold,
                _ => &item.name,
            };
            command.arg(name.as_slice());
        }
        let receipt = self.receipt.as_ref();
        command.arg(receipt.map(|receipt| &*receipt.name));
        command.arg(self.program.as_slice());
        if !self.carry_overs.is_empty() || receipt.is_some() {
            command
                .arg(self.offences_keys.as_slice())
                .arg(self.carry_overs.as_slice())
                .arg(receipt.map(|receipt| receipt.number));
            // A call that charges a quota has a receipt, and no other needs the handles.
            if receipt.is_some() && !self.handles.is_empty() {
                command.arg(self.handles.as_slice());
            }
        } else if !self.offences_keys.is_empty() {
            command.arg(self.offences_keys.as_slice());
        }
        command
    }
}

pub(super) fn write_header(program: &mut Vec<u8>, injected_time: u64, shards: usize) {
    write_numbers(program, [injected_time]);
    program.extend((shards as u16).to_le_bytes());
}

/// Prepared steps and keys are numbered from 0.
enum Instruction {
    /// Applies a prepared step to a key, `times` in a row.
    Apply {
        prepared_step: u8,
        key: u8,
        times: u8,
    },
    /// The next `items` instructions are one all-or-none request.
    Group { items: u8, is_record: bool },
    GroupItem {
        trial: u8,
        key: u8,
        mode: u8,
        is_alternative: bool,
        charge: u8,
    },
    /// A hold operation or a booking, as [`instructions`] encoded it.
    Encoded(Vec<u8>),
}

struct Key<'a> {
    name: &'a [u8],
    first_item: ItemIndex,
    /// Its latest instruction, if that is a check which others can join.
    open_check: Option<usize>,
    /// Its only instruction, if it has just one, outside any group.
    sole_instruction: Option<usize>,
}

struct Encoder<'a> {
    placements: Vec<Placement>,
    keys: Vec<Key<'a>>,
    key_numbers: HashTable<u8>,
    hasher: RandomState,
    prepared: PreparedSteps<'a>,
    offences_keys: Vec<u8>,
    carry_overs: Vec<u8>,
    handles: Vec<u8>,
    instructions: Vec<Instruction>,
    /// A guess at Redis's time.
    about: u64,
}

impl<'a> Encoder<'a> {
    fn new(requests: usize, about: u64) -> Self {
        Self {
            about,
            placements: Vec::with_capacity(requests),
            keys: Vec::with_capacity(requests),
            key_numbers: HashTable::with_capacity(requests),
            hasher: RandomState::default(),
            prepared: PreparedSteps::default(),
            offences_keys: Vec::new(),
            carry_overs: Vec::new(),
            handles: Vec::new(),
            instructions: Vec::with_capacity(requests),
        }
    }

    fn add(&mut self, index: u8, request: &'a Queued) {
        let is_group = needs_two_passes(request.operation, &request.items);
        if is_group {
            self.instructions.push(Instruction::Group {
                items: request.items.len() as u8,
                is_record: request.operation == Operation::Record,
            });
        }
        for (position, item) in request.items.iter().enumerate() {
            let known_keys = self.keys.len();
            let place = ItemIndex {
                request: index,
                item: position as u8,
                part: Part::Usage,
            };
            let key = self.state_key(item, place);
            let offences_key = item
                .offences
                .as_ref()
                .map_or(0, |offences| self.add_offences(key, offences, place));
            let hold_key = item.hold.as_ref().map_or(0, |name| {
                self.key_number(
                    name,
                    ItemIndex {
                        part: Part::Hold,
                        ..place
                    },
                )
            });
            let mut folded = false;
            if is_group {
                self.add_to_group(request.operation, item, key);
            } else if item.params.hold_op != HoldOp::None {
                self.add_with_hold_op(request.operation, item, key, hold_key);
            } else {
                folded =
                    self.add_alone(request.operation, item, key, usize::from(key) == known_keys);
            }
            self.placements.push(Placement {
                key,
                offences_key,
                hold_key,
                folded,
            });
        }
        if request.operation == Operation::Check {
            self.add_bookings_and_holds(&request.items, is_group);
        }
    }

    fn add_bookings_and_holds(&mut self, items: &[RedisItem], is_group: bool) {
        let placements = &self.placements[self.placements.len() - items.len()..];
        if let count @ 1.. = booking_count(items) {
            let keys = placements.iter().map(|placement| placement.key);
            self.instructions
                .push(Instruction::Encoded(instructions::book(
                    &items[..count],
                    keys,
                )));
        }
        for (index, (item, placement)) in items.iter().zip(placements).enumerate() {
            if let (HoldOp::Reserve { ttl, .. }, Some(_)) = (item.params.hold_op, &item.hold) {
                let place_in_group = if is_group { index as u8 + 1 } else { 0 };
                let bytes = instructions::place_hold(
                    item,
                    place_in_group,
                    placement.key,
                    placement.hold_key,
                    ttl,
                );
                self.instructions.push(Instruction::Encoded(bytes));
            }
        }
    }

    /// Adds an item with a hold operation. The steps must match those of `store/holds.rs`.
    fn add_with_hold_op(
        &mut self,
        operation: Operation,
        item: &'a RedisItem,
        key: u8,
        hold_key: u8,
    ) {
        self.close(key);
        let mut step = item.params.step(operation);
        if operation == Operation::Refund && !item.limit.is_concurrent() {
            step = look();
            let bytes = match item.params.hold_op {
                HoldOp::Settle { actual, .. } => {
                    instructions::settle(item, key, hold_key, actual, self.about)
                }
                HoldOp::Renew { ttl, .. } => instructions::renew(hold_key, ttl),
                HoldOp::Unbook { turn } => instructions::unbook(item, key, turn),
                HoldOp::None | HoldOp::Reserve { .. } => Vec::new(),
            };
            self.instructions.push(Instruction::Encoded(bytes));
        }
        self.add_step(item, key, step);
    }

    fn add_step(&mut self, item: &'a RedisItem, key: u8, step: Step) {
        let prepared_step = self.prepared.of(item, step);
        self.instructions.push(Instruction::Apply {
            prepared_step,
            key,
            times: 1,
        });
    }

    /// Keeps later checks from joining the key's instructions, and takes the key off the quick
    /// path.
    fn close(&mut self, key: u8) {
        let entry = &mut self.keys[usize::from(key)];
        entry.open_check = None;
        entry.sole_instruction = None;
    }

    /// Returns the number of the key that has the offences of `key`.
    fn add_offences(&mut self, key: u8, offences: &'a RedisItem, place: ItemIndex) -> u8 {
        let offences_key = self.state_key(
            offences,
            ItemIndex {
                part: Part::Offences,
                ..place
            },
        );
        self.offences_keys.resize(self.keys.len(), 0);
        self.offences_keys[usize::from(key)] = offences_key + 1;
        offences_key
    }

    fn add_to_group(&mut self, operation: Operation, item: &'a RedisItem, key: u8) {
        let (trial, record) = (item.params.trial(), item.params.step(Operation::Record));
        let (trial, charge) = if operation == Operation::Record {
            let trial = Step {
                offends: false,
                ..trial
            };
            (
                self.prepared.of(item, trial),
                self.prepared.of(item, record),
            )
        } else {
            // An item that passed its trial is not locked out.
            (
                self.prepared.of(item, trial),
                self.prepared.of_usage(item, record),
            )
        };
        self.instructions.push(Instruction::GroupItem {
            trial,
            key,
            mode: item.params.mode as u8,
            is_alternative: item.params.is_alternative(),
            charge,
        });
        self.close(key);
    }

    /// Adds an item that is in no group. Returns true if it joined an equal check.
    fn add_alone(
        &mut self,
        operation: Operation,
        item: &'a RedisItem,
        key: u8,
        is_new_key: bool,
    ) -> bool {
        let prepared_step = self.prepared.of(item, item.params.step(operation));
        let entry = &mut self.keys[usize::from(key)];
        if let Some(open) = entry.open_check
            && let Instruction::Apply {
                prepared_step: open_step,
                times,
                ..
            } = &mut self.instructions[open]
            && *open_step == prepared_step
        {
            *times += 1;
            return true;
        }
        let at = self.instructions.len();
        self.instructions.push(Instruction::Apply {
            prepared_step,
            key,
            times: 1,
        });
        entry.open_check = (operation == Operation::Check).then_some(at);
        entry.sole_instruction = is_new_key.then_some(at);
        false
    }

    /// The number of the key that has an item's state.
    fn state_key(&mut self, item: &'a RedisItem, place: ItemIndex) -> u8 {
        let known_keys = self.keys.len();
        let key = self.key_number(&item.name, place);
        if usize::from(key) == known_keys {
            instructions::carry_over(&mut self.carry_overs, &item.limit, key, self.about);
        }
        if let Some(handle) = &item.handle {
            self.handles.push(key + 1);
            self.handles.extend((handle.len() as u16).to_le_bytes());
            self.handles.extend(handle.as_bytes());
        }
        key
    }

    fn key_number(&mut self, name: &'a [u8], first_item: ItemIndex) -> u8 {
        let Self {
            keys,
            key_numbers,
            hasher,
            ..
        } = self;
        let name_of = |key: &u8| keys[usize::from(*key)].name;
        let slot = key_numbers.entry(
            hasher.hash_one(name),
            |key| name_of(key) == name,
            |key| hasher.hash_one(name_of(key)),
        );
        let key = *slot.or_insert(keys.len() as u8).get();
        if usize::from(key) == keys.len() {
            keys.push(Key {
                name,
                first_item,
                open_check: None,
                sole_instruction: None,
            });
        }
        key
    }
}

/// Lua numbers its keys from 1. A `times` of 0 marks a key with no sole instruction, or a group.
fn write_instructions(program: &mut Vec<u8>, keys: &[Key], instructions: &[Instruction]) {
    for key in keys {
        match key.sole_instruction.map(|at| &instructions[at]) {
            Some(&Instruction::Apply {
                prepared_step,
                times,
                ..
            }) => program.extend([prepared_step, times]),
            _ => program.extend([0, 0]),
        }
    }
    for instruction in instructions {
        match *instruction {
            Instruction::Encoded(ref bytes) => program.extend(bytes),
            Instruction::Apply { key, .. } if keys[usize::from(key)].sole_instruction.is_some() => {
            }
            Instruction::Apply {
                prepared_step,
                key,
                times,
            } => program.extend([prepared_step, key + 1, times]),
            Instruction::Group { items, is_record } => {
                program.extend([items, 0, 0, is_record.into()])
            }
            Instruction::GroupItem {
                trial,
                key,
                mode,
                is_alternative,
                charge,
            } => program.extend([trial, key + 1, mode, is_alternative.into(), charge]),
        }
    }
}
