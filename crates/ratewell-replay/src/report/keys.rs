//! What each rule did to its keys.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use smallvec::SmallVec;

use crate::callers::Callers;
use crate::instant::{SECOND, rfc_3339};
use crate::simulation::Denials;

const KEYS_LISTED: usize = 10;

#[derive(Serialize)]
pub(super) struct KeyReport {
    pub(super) key: String,
    pub(super) requests: u64,
    pub(super) denied: u64,
    pub(super) first_denied: String,
    pub(super) last_denied: String,
}

#[derive(Default)]
pub(super) struct RuleKeys {
    pub(super) count: u64,
    pub(super) denied: u64,
    /// How many keys were never under the rule's usual limits.
    pub(super) left_out: u64,
    pub(super) most_denied: Vec<KeyReport>,
    /// For each usual limit, each key's peak use.
    pub(super) peaks: Vec<Peaks>,
}

#[derive(Default, Clone)]
pub(super) struct Peaks {
    pub(super) of_each_key: Vec<u64>,
    pub(super) busiest_key: Option<String>,
    /// The highest peak, and the caller that had it.
    highest: Option<(u64, u32)>,
}

pub(super) fn by_rule(
    callers: &Callers,
    denials: &HashMap<u32, Denials>,
    rules: usize,
) -> Vec<RuleKeys> {
    let mut by_rule: Vec<_> = (0..rules).map(|_| RuleKeys::default()).collect();
    let mut worst = vec![Vec::new(); rules];
    for id in 0..callers.all.len() as u32 {
        let rule = callers.tier_of(id).rule;
        let keys = &mut by_rule[rule];
        let demand = callers.demand_of(id);
        keys.peaks
            .resize(keys.peaks.len().max(demand.len()), Peaks::default());
        for (peaks, span) in keys.peaks.iter_mut().zip(demand) {
            peaks.of_each_key.push(span.worst);
            // The key breaks a tie, so that the order of the lines does not matter.
            let rank = |(peak, id): (u64, u32)| (peak, Reverse(callers.all[id as usize].key()));
            if peaks.highest.map(rank) < Some(rank((span.worst, id))) {
                peaks.highest = Some((span.worst, id));
            }
        }

        // A key with several callers is counted once, at the first of them.
        let same: SmallVec<[u32; 4]> = callers.of_same_key(id).collect();
        if same.iter().any(|other| *other < id) {
            continue;
        }
        keys.count += 1;
        keys.left_out += u64::from(same.iter().all(|id| !callers.tier_of(*id).is_usual));
        if let Some(denials) = same
            .iter()
            .filter_map(|id| denials.get(id).copied())
            .reduce(Denials::and)
        {
            keys.denied += 1;
            let worst: &mut Vec<(u32, Denials)> = &mut worst[rule];
            worst.push((id, denials));
            worst.sort_by_key(|(id, denials)| {
                (Reverse(denials.count), callers.all[*id as usize].key())
            });
            worst.truncate(KEYS_LISTED);
        }
    }
    for (keys, worst) in by_rule.iter_mut().zip(worst) {
        for peaks in &mut keys.peaks {
            peaks.busiest_key = peaks
                .highest
                .map(|(_, id)| callers.all[id as usize].shown());
        }
        keys.most_denied = worst
            .into_iter()
            .map(|(id, denials)| KeyReport::new(callers, id, denials))
            .collect();
    }
    by_rule
}

impl KeyReport {
    fn new(callers: &Callers, id: u32, denials: Denials) -> Self {
        Self {
            key: callers.all[id as usize].shown(),
            requests: callers
                .of_same_key(id)
                .map(|id| callers.all[id as usize].requests)
                .sum(),
            denied: denials.count,
            first_denied: rfc_3339(u64::from(denials.first) * SECOND),
            last_denied: rfc_3339(u64::from(denials.last) * SECOND),
        }
    }
}
