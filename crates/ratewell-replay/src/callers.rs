//! The callers of a replay. A caller is a key under one rule and one set of limits. Each is stored
//! once, so a queued request holds only its callers' ids.

use std::hash::BuildHasher;
use std::hint::black_box;

use anyhow::{Result, ensure};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use ratewell::Limit;
use ratewell::http::Key;
use ratewell_rules::check::Check;
use ratewell_rules::rule_set::RuleSet;
use smallvec::SmallVec;

use crate::span::Span;
use ratewell::text::grouped;

/// The most tiers of one rule that callers may share, which keeps searches short. Past it, a caller
/// with new limits gets a tier to itself.
const MAX_SHARED_TIERS: usize = 64;

pub(crate) type CallerIds = SmallVec<[u32; 4]>;

/// The limits that some of a rule's keys are under: its usual ones, a plan, an override, or those
/// for preflights.
pub(crate) struct Tier<'a> {
    pub(crate) rule: usize,
    pub(crate) is_usual: bool,
    /// The checks of the tier's first caller, which still hold that caller's key.
    pub(crate) checks: Vec<Check<'a>>,
}

/// A key's bytes, in half the memory of a `Key`. The key of an IPv4 address fits in `Short`.
enum KeyBytes {
    Short { length: u8, bytes: [u8; 22] },
    Long(Box<[u8]>),
}

impl KeyBytes {
    fn new(key: &[u8]) -> Self {
        let mut bytes = [0; 22];
        match bytes.get_mut(..key.len()) {
            Some(start) => start.copy_from_slice(key),
            None => return Self::Long(key.into()),
        }
        Self::Short {
            length: key.len() as u8,
            bytes,
        }
    }
}

/// A key under one rule and tier. The type is kept small, since there can be millions.
pub(crate) struct Caller {
    key: KeyBytes,
    tier: u32,
    /// Where its spans start in `Callers::demand`.
    first_span: u32,
    pub(crate) requests: u64,
}

impl Caller {
    pub(crate) fn key(&self) -> &[u8] {
        match &self.key {
            KeyBytes::Short { length, bytes } => &bytes[..usize::from(*length)],
            KeyBytes::Long(bytes) => bytes,
        }
    }

    pub(crate) fn shown(&self) -> String {
        Key::verbatim(self.key()).shown()
    }

    pub(crate) fn tier(&self) -> usize {
        self.tier as usize
    }

    pub(crate) fn first_span(&self) -> usize {
        self.first_span as usize
    }
}

pub(crate) struct Callers<'a> {
    pub(crate) all: Vec<Caller>,
    pub(crate) tiers: Vec<Tier<'a>>,
    /// The cost asked for in one period, whether or not it was allowed. A caller under its rule's
    /// usual limits has one span here for each limit.
    pub(crate) demand: Vec<Span>,
    rules: &'a RuleSet,
    most: usize,
    ids: HashTable<u32>,
    /// For each rule, the tiers that a new caller may join.
    shared_tiers: Vec<Vec<usize>>,
    hasher: RandomState,
}

fn limits<'c>(checks: &'c [Check]) -> impl Iterator<Item = &'c Limit> {
    checks.iter().map(|check| &*check.limit)
}

impl<'a> Callers<'a> {
    pub(crate) fn new(rules: &'a RuleSet, most: usize) -> Self {
        Self {
            all: Vec::new(),
            tiers: Vec::new(),
            demand: Vec::new(),
            rules,
            most,
            ids: HashTable::new(),
            shared_tiers: vec![Vec::new(); rules.rules.len()],
            hasher: RandomState::default(),
        }
    }

    pub(crate) fn tier_of(&self, id: u32) -> &Tier<'a> {
        &self.tiers[self.all[id as usize].tier()]
    }

    /// The caller's span for each usual limit, or none if the caller is under other limits.
    pub(crate) fn demand_of(&self, id: u32) -> &[Span] {
        let tier = self.tier_of(id);
        &self.demand[self.all[id as usize].first_span()..]
            [..if tier.is_usual { tier.checks.len() } else { 0 }]
    }

    /// All callers with this one's rule and key, including itself. A key can have several, since
    /// its plans, preflights and refusals are under different limits.
    pub(crate) fn of_same_key(&self, id: u32) -> impl Iterator<Item = u32> {
        self.with_key(self.tier_of(id).rule, self.all[id as usize].key())
    }

    #[inline]
    fn with_key(&self, rule: usize, key: &[u8]) -> impl Iterator<Item = u32> {
        let ids = self
            .ids
            .iter_hash(self.hasher.hash_one((rule, key)))
            .copied();
        ids.filter(move |id| self.all[*id as usize].key() == key && self.tier_of(*id).rule == rule)
    }

    /// Enforces `--max-keys`. A key counts once for each of its limits, since each keeps state.
    #[inline]
    pub(crate) fn check_count(&self) -> Result<()> {
        ensure!(
            self.all.len().max(self.demand.len()) <= self.most,
            "the logs have over {} keys, counting each once for each of its limits; replay a \
             shorter stretch, or raise --max-keys if there is memory for more",
            grouped(self.most as u64)
        );
        Ok(())
    }

    pub(crate) fn identify(&mut self, checks: &[Check<'a>]) -> CallerIds {
        let mut ids = CallerIds::new();
        for own in checks.chunk_by(|one, next| {
            one.source.position == next.source.position && one.key == next.key
        }) {
            ids.push(self.identify_one(own));
        }
        ids
    }

    /// `checks` are those of one rule on one key.
    fn identify_one(&mut self, checks: &[Check<'a>]) -> u32 {
        let (rule, key) = (
            checks[0].source.position.unwrap_or_default(),
            checks[0].key.as_bytes(),
        );
        if let Some(id) = self
            .with_key(rule, key)
            .find(|id| limits(&self.tier_of(*id).checks).eq(limits(checks)))
        {
            return id;
        }
        let (id, tier, first_span) = (
            self.all.len() as u32,
            self.tier_for(rule, checks),
            self.demand.len() as u32,
        );
        if self.tiers[tier].is_usual {
            self.demand.extend(checks.iter().map(|_| Span::default()));
        }
        self.all.push(Caller {
            key: KeyBytes::new(key),
            tier: tier as u32,
            first_span,
            requests: 0,
        });
        self.ids
            .insert_unique(self.hasher.hash_one((rule, key)), id, |id| {
                let caller = &self.all[*id as usize];
                self.hasher
                    .hash_one((self.tiers[caller.tier()].rule, caller.key()))
            });
        id
    }

    fn tier_for(&mut self, rule: usize, checks: &[Check<'a>]) -> usize {
        let has_these_limits =
            |tier: &&usize| limits(&self.tiers[**tier].checks).eq(limits(checks));
        if let Some(tier) = self.shared_tiers[rule].iter().find(has_these_limits) {
            return *tier;
        }
        let is_usual = self.rules.rules[rule]
            .limits
            .usual
            .rates()
            .map(|usual| &usual.limit)
            .eq(limits(checks));
        let tier = self.tiers.len();
        self.tiers.push(Tier {
            rule,
            is_usual,
            checks: checks.to_vec(),
        });
        if is_usual || self.shared_tiers[rule].len() < MAX_SHARED_TIERS {
            self.shared_tiers[rule].push(tier);
        }
        tier
    }

    /// Loads these callers' data into the processor's cache. The cache misses overlap in one tight
    /// loop, where each decision would wait for its own. With 10,000 clients, replay takes a
    /// seventh longer without this.
    pub(crate) fn warm(&self, ids: impl Iterator<Item = u32> + Clone) {
        let callers = ids.map(|id| &self.all[id as usize]);
        black_box(
            callers
                .clone()
                .fold(0, |sum, it| sum + it.key().len() + it.first_span()),
        );
        let spans = callers.filter_map(|it| self.demand.get(it.first_span()));
        black_box(spans.clone().fold(0, |sum, span| sum ^ span.worst));
        black_box(spans.fold(0, |sum, span| sum ^ span.ends()));
    }
}
