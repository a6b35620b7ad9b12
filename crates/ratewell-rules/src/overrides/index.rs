//! The overrides in memory: by rule and key for checks, and newest first for lists.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use ipnet::IpNet;
use ratewell::http::Key;
use ratewell::shared::{Index, Record};
use smallvec::SmallVec;

use super::entry::{Override, Target};

pub(crate) type Found = SmallVec<[Arc<Override>; 1]>;

/// An entry's place in a list: its time and its id.
pub type ListPosition = (u64, u128);

#[derive(Default)]
pub(super) struct OverrideIndex {
    pub(super) by_id: HashMap<u128, Arc<Override>>,
    pub(super) newest_first: BTreeMap<Reverse<ListPosition>, Arc<Override>>,
    by_rule: HashMap<String, OfRule>,
}

#[derive(Default)]
struct OfRule {
    /// By the key's digest.
    keys: HashMap<u128, Found>,
    /// By the prefix's length.
    networks: BTreeMap<u8, HashMap<IpNet, Found>>,
}

/// The addresses that count as this key, if it is a client's.
pub(crate) fn network_of(key: &Key) -> Option<IpNet> {
    let text = key.client()?;
    text.parse::<IpAddr>()
        .map(IpNet::from)
        .or_else(|_| text.parse())
        .ok()
}

impl OverrideIndex {
    /// The overrides that are for this very key or network.
    pub(super) fn of_target(&self, rule: &str, target: &Target) -> &[Arc<Override>] {
        let found = self.by_rule.get(rule).and_then(|of_rule| match target {
            Target::Keys(_) => of_rule.keys.get(&target.keys().next()?.digest()),
            Target::Network(network) => of_rule.networks.get(&network.prefix_len())?.get(network),
        });
        found.map_or(&[], |found| found)
    }

    /// The key's own overrides come first, and then those of ever wider networks.
    pub(super) fn of(&self, rule: &str, key: &Key) -> Found {
        let Some(OfRule { keys, networks }) = self.by_rule.get(rule) else {
            return Found::new();
        };
        let mut found = keys.get(&key.digest()).cloned().unwrap_or_default();
        if !networks.is_empty()
            && let Some(client) = network_of(key)
        {
            for (length, of_length) in networks.range(..=client.prefix_len()).rev() {
                let network = IpNet::new(client.addr(), *length).map(|network| network.trunc());
                found.extend(
                    network
                        .ok()
                        .and_then(|it| of_length.get(&it))
                        .into_iter()
                        .flatten()
                        .cloned(),
                );
            }
        }
        found
    }
}

/// Adds an entry, and keeps those with a ttl before those without.
fn add(entries: &mut Found, entry: &Arc<Override>) {
    entries.push(entry.clone());
    entries.sort_by_key(|entry| entry.expires_at.is_none());
}

fn take<K: Hash + Eq>(map: &mut HashMap<K, Found>, target: K, id: u128) {
    let Some(entries) = map.get_mut(&target) else {
        return;
    };
    entries.retain(|entry| entry.id != id);
    if entries.is_empty() {
        map.remove(&target);
    }
}

impl Index for OverrideIndex {
    fn insert(&mut self, record: Record) {
        let Some(entry) = Override::read(record).map(Arc::new) else {
            return;
        };
        let of_rule = self.by_rule.entry(entry.rule.clone()).or_default();
        for key in entry.target.keys() {
            add(of_rule.keys.entry(key.digest()).or_default(), &entry);
        }
        if let Target::Network(network) = entry.target {
            add(
                of_rule
                    .networks
                    .entry(network.prefix_len())
                    .or_default()
                    .entry(network)
                    .or_default(),
                &entry,
            );
        }
        self.newest_first
            .insert(Reverse((entry.written_at, entry.id)), entry.clone());
        self.by_id.insert(entry.id, entry);
    }

    fn remove(&mut self, id: u128) {
        let Some(entry) = self.by_id.remove(&id) else {
            return;
        };
        self.newest_first.remove(&Reverse((entry.written_at, id)));
        let Some(of_rule) = self.by_rule.get_mut(&entry.rule) else {
            return;
        };
        for key in entry.target.keys() {
            take(&mut of_rule.keys, key.digest(), id);
        }
        if let Target::Network(network) = entry.target {
            take(
                of_rule.networks.entry(network.prefix_len()).or_default(),
                network,
                id,
            );
            of_rule
                .networks
                .retain(|_, of_length| !of_length.is_empty());
        }
        if of_rule.keys.is_empty() && of_rule.networks.is_empty() {
            self.by_rule.remove(&entry.rule);
        }
    }
}
