//! The keys that are denied most, in bounded memory. This is the Space-Saving algorithm, with its
//! evictions in batches.

use std::cmp::Reverse;
use std::time::SystemTime;

use foldhash::HashMap;
use ratewell::Limit;
use ratewell::http::Key;

/// When the table has twice this many keys, at most this many stay. Any key with more than 1/`KEPT`
/// of the denials is among them.
const KEPT: usize = 1_024;

#[derive(Default)]
pub(crate) struct MostDenied {
    keys: HashMap<Key, Count>,
    /// The most denials that a key can have had when it was dropped.
    most_forgotten: u64,
}

/// The denials of one key. The true number is from `seen` to `seen + maybe_before`.
#[derive(Clone)]
pub struct Count {
    /// Its denials since it last entered the table.
    pub seen: u64,
    /// The most that it can have had before that.
    pub maybe_before: u64,
    /// The plan that it was last denied under.
    pub plan: Option<String>,
    /// Its calendar quota then, which has any time zone and anchor that the call gave.
    pub quota: Option<Limit>,
    /// When that was.
    pub last_at: SystemTime,
}

/// The terms under which a key was denied.
#[derive(Clone, Copy)]
pub(crate) struct Denial<'a> {
    pub(crate) plan: Option<&'a str>,
    pub(crate) quota: Option<&'a Limit>,
    pub(crate) at: SystemTime,
}

impl MostDenied {
    pub(crate) fn add(&mut self, key: &Key, Denial { plan, quota, at }: Denial) {
        if let Some(count) = self.keys.get_mut(key) {
            count.seen += 1;
            count.last_at = at;
            if count.plan.as_deref() != plan {
                count.plan = plan.map(Into::into);
            }
            if count.quota.as_ref() != quota {
                count.quota = quota.cloned();
            }
            return;
        }
        if self.keys.len() == 2 * KEPT {
            let mut bounds: Vec<_> = self
                .keys
                .values()
                .map(|count| count.seen + count.maybe_before)
                .collect();
            let median = *bounds.select_nth_unstable(KEPT).1;
            self.keys
                .retain(|_, count| count.seen + count.maybe_before > median);
            self.most_forgotten = median;
        }
        self.keys.insert(
            key.clone(),
            Count {
                seen: 1,
                maybe_before: self.most_forgotten,
                plan: plan.map(Into::into),
                quota: quota.cloned(),
                last_at: at,
            },
        );
    }

    /// The most denied keys in falling order, and whether other keys were denied too.
    pub(crate) fn top(&self, most: usize) -> (Vec<(Key, Count)>, bool) {
        let mut all: Vec<_> = self.keys.iter().collect();
        all.sort_unstable_by_key(|(key, count)| (Reverse(count.seen), *key));
        let top = all
            .iter()
            .take(most)
            .map(|(key, count)| ((*key).clone(), (*count).clone()));
        (top.collect(), all.len() > most || self.most_forgotten > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_ten_of_100_000_skewed_keys_are_right() {
        // Key n has 20,000 / n denials, and at least one. A multiplier that is prime to their
        // number mixes them.
        let denials_of = |n: usize| (20_000 / n).max(1);
        let denials: Vec<_> = (1..=100_000)
            .flat_map(|n| std::iter::repeat_n(n, denials_of(n)))
            .collect();
        let key = |n: usize| Key::verbatim(n.to_string().as_bytes());
        let denial = Denial {
            plan: None,
            quota: None,
            at: SystemTime::UNIX_EPOCH,
        };
        let mut counted = MostDenied::default();
        (0..denials.len())
            .for_each(|nth| counted.add(&key(denials[nth * 1_000_003 % denials.len()]), denial));

        assert!(counted.keys.len() <= 2 * KEPT);
        for (n, (found, count)) in (1..).zip(counted.top(10).0) {
            assert!(found == key(n));
            assert_eq!((count.seen, count.maybe_before), (denials_of(n) as u64, 0));
        }
        for (found, count) in counted.top(KEPT).0 {
            let truth = denials_of(found.shown().parse().unwrap()) as u64;
            assert!((count.seen..=count.seen + count.maybe_before).contains(&truth));
        }
    }
}
