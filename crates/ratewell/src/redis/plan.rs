//! Packs a batch of requests into one script call. `driver.lua` reads what this writes.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use redis::Cmd;

use super::request::{Part, Request};
use super::script::Script;
use crate::algorithm::{AnyMeter, Scripted, Step};
use crate::group::needs_two_passes;
use crate::item::Operation;
use crate::limit::Limit;

/// The most items in one call, so that Redis is never held for long. It also keeps the plan's numbers to one byte.
pub(super) const MAX_CALL_ITEMS: usize = 128;

const HEADER_BYTES: usize = 10;
const SHAPE_BYTES: usize = 58;

/// Where one item of a request went in the call.
#[derive(Debug, Clone, Copy)]
pub(super) struct Placement {
    pub(super) key: u8,
    /// It joined an equal check of the same key, as one more repetition.
    pub(super) folded: bool,
}

pub(super) struct Plan {
    /// One for each item of each request, in order.
    pub(super) placements: Vec<Placement>,
    /// For each key, the request and the item that first named it.
    keys: Vec<(u8, u8)>,
    bytes: Vec<u8>,
    script: &'static Script,
}

impl Plan {
    /// `now` is 0 to use Redis's clock.
    pub(super) fn new(requests: &[Request], now: u64) -> Self {
        let mut writer = Writer::new(requests.len());
        for (index, request) in requests.iter().enumerate() {
            writer.add(index, request);
        }
        let Writer { placements, keys, shapes, steps, .. } = writer;
        let mut bytes = Vec::with_capacity(HEADER_BYTES + SHAPE_BYTES * shapes.len() + 2 * keys.len() + steps.len());
        bytes.extend((now as f64).to_le_bytes());
        bytes.extend((shapes.len() as u16).to_le_bytes());
        let script = Script::with(shapes.iter().map(|(limit, step)| write_shape(&mut bytes, limit, *step)));
        write_steps(&mut bytes, &keys, &steps);
        Self { placements, keys: keys.iter().map(|key| key.origin).collect(), bytes, script }
    }

    pub(super) fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// `EVALSHA`, or `EVAL` for a node that does not know the script.
    pub(super) fn command(&self, requests: &[Request], with_script: bool) -> Cmd {
        let mut command = Cmd::with_capacity(self.keys.len() + 4, 64 * (self.keys.len() + 1) + self.bytes.len());
        match with_script {
            true => command.arg("EVAL").arg(&self.script.text),
            false => command.arg("EVALSHA").arg(&self.script.sha),
        };
        command.arg(self.keys.len());
        for &(request, part) in &self.keys {
            command.arg(requests[usize::from(request)].parts[usize::from(part)].name.as_slice());
        }
        command.arg(self.bytes.as_slice());
        command
    }
}

struct Key<'a> {
    name: &'a [u8],
    origin: (u8, u8),
    /// Where the key's latest step is, if that is a check which others can join.
    open_check: Option<usize>,
    /// Where its only step is, if it has one, outside any group and not on a ledger.
    sole_step: Option<usize>,
}

struct Writer<'a> {
    placements: Vec<Placement>,
    keys: Vec<Key<'a>>,
    key_index: HashTable<u8>,
    hasher: RandomState,
    shapes: Vec<(&'a Limit, Step)>,
    steps: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn new(requests: usize) -> Self {
        Self {
            placements: Vec::with_capacity(requests),
            keys: Vec::with_capacity(requests),
            key_index: HashTable::with_capacity(requests),
            hasher: RandomState::default(),
            shapes: Vec::new(),
            steps: Vec::with_capacity(3 * requests),
        }
    }

    fn add(&mut self, index: usize, request: &'a Request) {
        let grouped = needs_two_passes(request.operation, request.parts.len());
        if grouped {
            self.steps.extend([request.parts.len() as u8, 0, 0]);
        }
        for (position, part) in request.parts.iter().enumerate() {
            let (known_keys, step_at) = (self.keys.len(), self.steps.len());
            let key = self.key(&part.name, (index as u8, position as u8));
            let open_check = self.keys[usize::from(key)].open_check.take();
            let folded = if grouped {
                let (peek, charge) = (self.shape(part, Operation::Peek), self.shape(part, Operation::Record));
                self.steps.extend([peek, key + 1, part.claim.mode as u8, charge]);
                false
            } else {
                self.add_step(request.operation, part, key, open_check)
            };
            if !folded {
                let is_sole =
                    usize::from(key) == known_keys && !grouped && !matches!(part.limit.0.meter, AnyMeter::Ledger(_));
                self.keys[usize::from(key)].sole_step = is_sole.then_some(step_at);
            }
            self.placements.push(Placement { key, folded });
        }
    }

    /// Returns true if the step joined the key's previous one.
    fn add_step(&mut self, operation: Operation, part: &'a Part, key: u8, open_check: Option<usize>) -> bool {
        let shape = self.shape(part, operation);
        let joined = open_check.filter(|&at| self.steps[at] == shape);
        let at = joined.unwrap_or(self.steps.len());
        if joined.is_none() {
            self.steps.extend([shape, key + 1, 0]);
        }
        self.steps[at + 2] += 1;
        self.keys[usize::from(key)].open_check = (operation == Operation::Check).then_some(at);
        joined.is_some()
    }

    fn key(&mut self, name: &'a [u8], origin: (u8, u8)) -> u8 {
        let Self { keys, key_index, hasher, .. } = self;
        let name_of = |key: &u8| keys[usize::from(*key)].name;
        let slot =
            key_index.entry(hasher.hash_one(name), |key| name_of(key) == name, |key| hasher.hash_one(name_of(key)));
        let key = *slot.or_insert(keys.len() as u8).get();
        if usize::from(key) == keys.len() {
            keys.push(Key { name, origin, open_check: None, sole_step: None });
        }
        key
    }

    fn shape(&mut self, part: &'a Part, operation: Operation) -> u8 {
        let step = part.claim.step(operation);
        let same_limit = |limit: &Limit| Arc::ptr_eq(&limit.0, &part.limit.0) || *limit == part.limit;
        let known = self.shapes.iter().rposition(|(limit, other)| *other == step && same_limit(limit));
        known.unwrap_or_else(|| {
            self.shapes.push((&part.limit, step));
            self.shapes.len() - 1
        }) as u8
    }
}

/// For each key its sole step's shape and repetitions, or zeros; then all the other steps, in order.
fn write_steps(bytes: &mut Vec<u8>, keys: &[Key], steps: &[u8]) {
    bytes.extend(keys.iter().flat_map(|key| key.sole_step.map_or([0, 0], |at| [steps[at], steps[at + 2]])));
    let mut from = 0;
    for at in keys.iter().filter_map(|key| key.sole_step) {
        bytes.extend(&steps[from..at]);
        from = at + 3;
    }
    bytes.extend(&steps[from..]);
}

/// Returns the kind of algorithm that the shape needs.
fn write_shape(bytes: &mut Vec<u8>, limit: &Limit, step: Step) -> u8 {
    fn describe<M: Scripted>(meter: &M, step: Step) -> (u8, [u64; 7]) {
        (if meter.is_closed_to(step) { 0 } else { M::KIND }, meter.arguments(step))
    }
    let (kind, arguments) = match &limit.0.meter {
        AnyMeter::Bucket(meter) => describe(meter, step),
        AnyMeter::FixedWindow(meter) => describe(meter, step),
        AnyMeter::SlidingCounter(meter) => describe(meter, step),
        AnyMeter::Ledger(meter) => describe(meter, step),
    };
    let operation = match step.operation {
        Operation::Reset => 5,
        _ if step.cost == 0 => 0,
        Operation::Check => 1,
        Operation::Peek => 2,
        Operation::Record => 3,
        Operation::Refund => 4,
    };
    bytes.extend([kind, operation]);
    arguments.iter().for_each(|&argument| bytes.extend((argument as f64).to_le_bytes()));
    kind
}
