//! What each rule has decided since this process started.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use ratewell::http::Key;
use ratewell::{Decision, Reason};

pub use crate::most_denied::Count;
use crate::most_denied::{Denial, MostDenied};

/// One rule's own verdict on a request, whatever the others said.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// All of its limits had room.
    Allowed,
    /// It denied the request.
    Denied,
    /// It would have denied the request, but is a shadow.
    ShadowDenied,
}

/// The counts of one rule. They outlast a reload.
#[derive(Default)]
pub struct Tally {
    /// The rule's name.
    pub name: String,
    /// The counts of all its checks.
    pub outcomes: OutcomeCounts,
    by_plan: RwLock<HashMap<String, OutcomeCounts>>,
    by_reason: [AtomicU64; Reason::ALL.len()],
    lockouts: AtomicU64,
    degraded: AtomicU64,
    denied_keys: Option<Mutex<MostDenied>>,
}

/// How often each outcome has come.
#[derive(Default)]
pub struct OutcomeCounts([AtomicU64; 3]);

impl OutcomeCounts {
    fn add(&self, outcome: Outcome) {
        self.0[outcome as usize].fetch_add(1, Relaxed);
    }

    /// The count of one outcome.
    pub fn get(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize].load(Relaxed)
    }
}

impl Tally {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            denied_keys: Some(Mutex::default()),
            ..Self::without_keys(name)
        }
    }

    /// A tally for keys that callers choose whole. Nothing says which are secrets, so none is
    /// remembered.
    pub(crate) fn without_keys(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Counts carry over for the plans that stay.
    pub(crate) fn set_plans<'a>(&self, names: impl Iterator<Item = &'a String>) {
        let mut by_plan = self.by_plan.write();
        let mut old = std::mem::take(&mut *by_plan);
        by_plan.extend(names.map(|name| (name.clone(), old.remove(name).unwrap_or_default())));
    }

    pub(crate) fn add(&self, plan: Option<&str>, result: &Decision, outcome: Outcome) {
        self.add_without_key(result, outcome);
        if let Some(plan) = plan
            && let Some(outcomes) = self.by_plan.read().get(plan)
        {
            outcomes.add(outcome);
        }
    }

    pub(crate) fn add_denied_key(&self, key: &Key, denial: Denial) {
        if let Some(keys) = &self.denied_keys {
            keys.lock().add(key, denial);
        }
    }

    pub(crate) fn add_without_key(&self, result: &Decision, outcome: Outcome) {
        self.outcomes.add(outcome);
        if let Some(reason) = result.reason().filter(|_| outcome == Outcome::Denied) {
            self.by_reason[reason as usize].fetch_add(1, Relaxed);
        }
        if result.is_degraded() {
            self.degraded.fetch_add(1, Relaxed);
        }
    }

    /// How many of its checks a failure policy answered.
    pub fn degraded(&self) -> u64 {
        self.degraded.load(Relaxed)
    }

    pub(crate) fn add_lockout(&self) {
        self.lockouts.fetch_add(1, Relaxed);
    }

    /// Calls `visit` with each plan's name and counts.
    pub fn for_each_plan(&self, mut visit: impl FnMut(&str, &OutcomeCounts)) {
        self.by_plan
            .read()
            .iter()
            .for_each(|(plan, counts)| visit(plan, counts));
    }

    /// The denials, by their reason.
    pub fn denials(&self) -> impl Iterator<Item = (Reason, u64)> {
        Reason::ALL
            .iter()
            .copied()
            .zip(self.by_reason.iter().map(|count| count.load(Relaxed)))
    }

    /// How many lock-outs began in this process.
    pub fn lockouts(&self) -> u64 {
        self.lockouts.load(Relaxed)
    }

    /// Up to `most` keys with the most denials, and whether other keys were denied too.
    pub fn most_denied(&self, most: usize) -> (Vec<(Key, Count)>, bool) {
        self.denied_keys
            .as_ref()
            .map(|keys| keys.lock().top(most))
            .unwrap_or_default()
    }
}
