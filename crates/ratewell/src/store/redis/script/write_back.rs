//! Packs entries of the backlog into one script call, as `lua/batch/write_back.lua` reads them.

use redis::Cmd;

use super::encode::write_header;
use super::instructions::{carry_over, write_change};
use super::prepared::write_numbers;
use crate::algorithm::{MAX_USED, Step};
use crate::hold_op::HoldId;
use crate::item::Params;
use crate::limit::Limit;
use crate::operation::Operation;
use crate::store::backlog::{Entry, Held, Owed, drained};
use crate::store::holds::correction;
use crate::store::owned_item::KeyPlace;
use crate::store::redis::keys::{KeyName, KeyNames, KeyShard};
use crate::store::redis::receipts::Receipt;

const CHARGE_LATE: u8 = 6;
const ADOPT: u8 = 7;
const SETTLE_LATE: u8 = 8;

#[derive(Default)]
pub(crate) struct WriteBackCall {
    keys: Vec<KeyName>,
    header: Vec<u8>,
    instructions: Vec<u8>,
    carry_overs: Vec<u8>,
}

impl WriteBackCall {
    /// `injected` is the time for the script to use, or 0, and `now` is this process's.
    pub(crate) fn new(
        entries: &[Entry],
        shard: KeyShard,
        names: &KeyNames,
        injected: u64,
        now: u64,
    ) -> Self {
        let mut call = Self::default();
        for Entry {
            limit,
            ending,
            owed,
        } in entries
        {
            let place = KeyPlace {
                shard,
                ending: (**ending).into(),
            };
            let key = call.state_key(names.name(limit, &place), limit, now);
            match *owed {
                Owed::Charge(charge) => {
                    let units = charge.units_left(limit, now);
                    let operation = if units < 0 {
                        Operation::Refund
                    } else {
                        Operation::Record
                    };
                    call.instructions.extend([0, CHARGE_LATE, 0]);
                    write_numbers(
                        &mut call.instructions,
                        [
                            charge.first_at,
                            charge.last_at,
                            charge.last_at.saturating_sub(now),
                        ],
                    );
                    let step = Step::new(operation, units.unsigned_abs().min(MAX_USED));
                    write_change(&mut call.instructions, limit, key, step, charge.last_at);
                }
                Owed::Hold(hold, held) => {
                    call.keys.push(names.hold_name(shard, &hold));
                    call.add_hold(limit, key, hold, held, now);
                }
            }
        }
        write_header(&mut call.header, injected, names.shards());
        // There are no prepared steps, and no key has a sole instruction.
        call.header
            .resize(call.header.len() + 2 + 2 * call.keys.len(), 0);
        call
    }

    fn state_key(&mut self, name: KeyName, limit: &Limit, now: u64) -> u8 {
        if let Some(known) = self.keys.iter().rposition(|other| *other == name) {
            return known as u8;
        }
        let key = self.keys.len() as u8;
        carry_over(&mut self.carry_overs, limit, key, now);
        self.keys.push(name);
        key
    }

    /// The hold's key is the last so far.
    fn add_hold(&mut self, limit: &Limit, key: u8, hold: HoldId, held: Held, now: u64) {
        let (instruction, numbers, step, at) = match held {
            Held::Open {
                estimate,
                at,
                expires,
                ..
            } => {
                let drained = drained(limit, now.saturating_sub(at)).min(MAX_USED);
                (
                    ADOPT,
                    [at, expires, drained],
                    Step::new(Operation::Record, estimate),
                    at,
                )
            }
            Held::Settled {
                estimate,
                actual,
                at,
                is_by_policy,
            } => {
                let step = correction(&Params::of_cost(estimate), actual);
                (SETTLE_LATE, [at, actual, is_by_policy.into()], step, at)
            }
        };
        self.instructions
            .extend([self.keys.len() as u8, instruction, 0]);
        write_numbers(&mut self.instructions, numbers);
        self.instructions.extend(hold);
        write_change(&mut self.instructions, limit, key, step, at);
    }

    pub(crate) fn add_arguments(&self, command: &mut Cmd, receipt: &Receipt) {
        command.arg(self.keys.len() + 1);
        for name in &self.keys {
            command.arg(name.as_slice());
        }
        command
            .arg(&*receipt.name)
            .arg([&self.header[..], &self.instructions].concat())
            .arg("")
            .arg(self.carry_overs.as_slice())
            .arg(receipt.number);
    }
}
