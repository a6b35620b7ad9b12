//! Every (rule, key) of a replay, stored once. A request that waits its turn holds only their numbers.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::engine::{Check, Key};
use crate::rules::RuleSet;
use crate::span::Span;

pub(super) type CallerIds = SmallVec<[u32; 4]>;

/// The limits that some of a rule's keys are under: its usual ones, an override, or those for preflights.
pub(super) struct Tier<'a> {
    pub(super) rule: usize,
    pub(super) is_usual: bool,
    /// With the key of its first caller.
    pub(super) checks: Vec<Check<'a>>,
}

/// In this order, so that finding a caller reads its first bytes alone.
#[repr(C)]
pub(super) struct Caller {
    pub(super) tier: usize,
    pub(super) key: Key,
    pub(super) requests: u64,
    pub(super) denied: u64,
    /// For each usual limit, the cost asked for in one period, whether or not it was allowed.
    pub(super) demand: SmallVec<[Span; 1]>,
}

pub(super) struct Callers<'a> {
    pub(super) all: Vec<Caller>,
    pub(super) tiers: Vec<Tier<'a>>,
    rules: &'a RuleSet,
    ids: HashTable<u32>,
    tier_ids: HashMap<[usize; 2], usize>,
    hasher: RandomState,
}

/// The rules outlive the replay and never move, so their addresses name them.
fn tier_name(check: &Check) -> [usize; 2] {
    [std::ptr::from_ref(check.origin).addr(), std::ptr::from_ref(check.limit).addr()]
}

impl<'a> Callers<'a> {
    pub(super) fn new(rules: &'a RuleSet) -> Self {
        let (all, tiers, ids, tier_ids, hasher) = Default::default();
        Self { all, tiers, rules, ids, tier_ids, hasher }
    }

    pub(super) fn identify(&mut self, checks: &[Check<'a>]) -> CallerIds {
        let runs = checks.chunk_by(|one, next| std::ptr::eq(one.origin, next.origin) && one.key == next.key);
        let mut ids = CallerIds::new();
        runs.for_each(|run| ids.push(self.identify_one(run)));
        ids
    }

    fn identify_one(&mut self, checks: &[Check<'a>]) -> u32 {
        let (first, all, hasher) = (&checks[0], &mut self.all, &self.hasher);
        let tier = *self.tier_ids.entry(tier_name(first)).or_insert_with(|| {
            let rule = self.rules.position(&first.origin.name).unwrap_or_default();
            let is_usual = std::ptr::eq(first.limit, &self.rules.rules[rule].limits.usual[0].limit);
            self.tiers.push(Tier { rule, is_usual, checks: checks.to_vec() });
            self.tiers.len() - 1
        });
        let hash = |tier: usize, key: &Key| hasher.hash_one((tier, key.as_bytes()));
        if let Some(id) = self
            .ids
            .find(hash(tier, &first.key), |id| all[*id as usize].tier == tier && all[*id as usize].key == first.key)
        {
            return *id;
        }
        let demand = checks.iter().filter(|_| self.tiers[tier].is_usual).map(|_| Span::default()).collect();
        all.push(Caller { key: first.key.clone(), tier, requests: 0, denied: 0, demand });
        let rehash = |id: &u32| hash(all[*id as usize].tier, &all[*id as usize].key);
        *self.ids.insert_unique(hash(tier, &first.key), all.len() as u32 - 1, rehash).get()
    }

    /// Reads what deciding for these callers will read. In one tight loop the waits for memory overlap, where a
    /// decision at a time would sit through each.
    pub(super) fn warm(&self, ids: impl Iterator<Item = u32> + Clone) {
        let callers = ids.map(|id| &self.all[id as usize]);
        black_box(callers.clone().fold(0, |sum, it| sum + it.key.as_bytes().len() + it.tier + it.demand.len()));
        black_box(callers.flat_map(|it| &it.demand).fold(0, |sum, span| sum ^ span.ends()));
    }
}
