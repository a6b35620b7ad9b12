//! Grants credits, and reads accounts whole. These are rare, so they go round the queue of checks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::try_join_all;
use redis::cmd;

use super::keys::KeyShard;
use super::script::{GRANT, SCAN, stored_account};
use super::side_channel::SideChannel;
use super::topology::Topology;
use super::url::Layout;
use crate::algorithm::{Account, CalendarWindow, Scripted, Step};
use crate::billing::{AccountPage, Grant, GrantOutcome, ListedAccount, StoredKey, bad_cursor};
use crate::error::Error;
use crate::item::{AnyItem, Item};
use crate::limit::{Limit, Rate};
use crate::operation::Operation;
use crate::store::owned_item::KeyPlace;

/// The handle of a key of 300 bytes. A longer key is listed by its hash.
const MAX_HANDLE_BYTES: usize = 401;

/// The item's handle, if its name in Redis does not show the key.
pub(super) fn handle_to_store(item: &Item, place: &KeyPlace) -> Option<Box<str>> {
    let handle = place.ending.starts_with(b"#").then(|| item.handle())??;
    (handle.len() <= MAX_HANDLE_BYTES).then(|| handle.into())
}

pub(crate) struct RedisAccounts(pub(super) Arc<Topology>);

impl RedisAccounts {
    fn channel(&self, shard: KeyShard) -> SideChannel {
        SideChannel::to_shard(self.0.clone(), Some(shard))
    }

    /// `about` is a guess at Redis's time.
    pub(crate) async fn grant(
        &self,
        meter: &CalendarWindow,
        item: &Item<'_>,
        grant: Grant,
        about: u64,
    ) -> Result<bool, Error> {
        let settings = &self.0.settings;
        let place = settings.names.place(item);
        let name = settings.names.name(item.limit, &place);
        let own = [
            settings.injected_time() as f64,
            settings.names.shards() as f64,
            grant.amount as f64,
        ];
        let of_step = meter
            .arguments(Step::new(Operation::Peek, 0), about)
            .map(|it| it as f64);
        let numbers: Vec<u8> = own
            .iter()
            .chain(&of_step)
            .flat_map(|it| it.to_le_bytes())
            .collect();
        let mut call = GRANT.command(true);
        call.arg(2)
            .arg(name.as_slice())
            .arg(settings.names.grant_name(place.shard, &name, grant.id))
            .arg(numbers)
            .arg(handle_to_store(item, &place).as_deref());
        let outcome = match self.channel(place.shard).query(&call).await? {
            1 => GrantOutcome::Granted,
            0 => GrantOutcome::Repeated,
            -1 => GrantOutcome::OtherAmount,
            _ => GrantOutcome::TooMany,
        };
        outcome.into_result()
    }

    pub(crate) async fn account(&self, item: &Item<'_>) -> Result<Account, Error> {
        let names = &self.0.settings.names;
        let place = names.place(item);
        let mut read = cmd("MGET");
        read.arg(names.name(item.limit, &place).as_slice());
        let (state,): (Option<Vec<u8>>,) = self.channel(place.shard).query(&read).await?;
        Ok(state
            .and_then(|state| stored_account(&state, item.limit.calendar()))
            .unwrap_or_default())
    }

    /// The scans that together see every key once: each is sent to a shard's node, and may be for that
    /// shard alone. Behind one address, nothing says which shards are on the same node.
    fn scans(&self) -> Vec<(KeyShard, Option<KeyShard>)> {
        let settings = &self.0.settings;
        if settings.url.layout != Layout::Cluster && settings.by_slot.load(Relaxed) {
            let shards = 0..settings.names.shards() as KeyShard;
            return shards.map(|shard| (shard, Some(shard))).collect();
        }
        self.0
            .first_shards()
            .into_iter()
            .map(|shard| (shard, None))
            .collect()
    }

    /// The cursor has the number of the scan, how many there are, and Redis's own cursor.
    pub(crate) async fn list(
        &self,
        limit: &Limit,
        before_period: &str,
        cursor: Option<&str>,
    ) -> Result<AccountPage, Error> {
        self.0.health()?;
        let (names, scans) = (&self.0.settings.names, self.scans());
        let [number, count, position] = match cursor {
            None => [0, scans.len() as u64, 0],
            Some(text) => read_cursor(text).ok_or_else(bad_cursor)?,
        };
        let scan = scans
            .get(number as usize)
            .filter(|_| count == scans.len() as u64);
        let &(node, only) = scan.ok_or_else(bad_cursor)?;
        let mut call = SCAN.command(true);
        call.arg(1)
            .arg(names.other_key(Some(node), "never-written"))
            .arg(position)
            .arg(names.pattern(only, before_period));
        let (position, found, now): (u64, Vec<Vec<u8>>, u64) =
            self.channel(node).query(&call).await?;
        let now = Some(self.0.settings.injected_time())
            .filter(|it| *it > 0)
            .unwrap_or(now);

        let mut by_shard = BTreeMap::<KeyShard, Vec<&[u8]>>::new();
        for name in &found {
            by_shard
                .entry(names.split(name).map_or(node, |it| it.0))
                .or_default()
                .push(name);
        }
        let read = async |(shard, found): (KeyShard, Vec<&[u8]>)| {
            let states: Vec<Option<Vec<u8>>> =
                self.channel(shard).query(cmd("MGET").arg(&found)).await?;
            let list = |(name, state): (&[u8], Option<Vec<u8>>)| {
                let (shard, member) = names.split(name)?;
                listed(limit, shard, &member[before_period.len()..], &state?, now)
            };
            Ok::<Vec<_>, Error>(found.into_iter().zip(states).filter_map(list).collect())
        };
        let number = number + u64::from(position == 0);
        Ok(AccountPage {
            accounts: try_join_all(by_shard.into_iter().map(read)).await?.concat(),
            cursor: (number < count).then(|| format!("{number}.{count}.{position}")),
        })
    }
}

fn read_cursor(text: &str) -> Option<[u64; 3]> {
    let numbers: Option<Vec<u64>> = text.splitn(3, '.').map(|it| it.parse().ok()).collect();
    numbers?.try_into().ok()
}

/// `rest` is the end of the key's name, from its period on.
fn listed(
    limit: &Limit,
    shard: KeyShard,
    rest: &[u8],
    state: &[u8],
    now: u64,
) -> Option<ListedAccount> {
    let rest = std::str::from_utf8(rest).ok()?;
    let (period, ending) = rest.split_at(rest.find([':', '#'])?);
    let key = match ending.split_at(1) {
        (":", key) => StoredKey::Plain(key.into()),
        (_, hash) => StoredKey::Hashed {
            shard,
            hash: u128::from_str_radix(hash, 16).ok()?,
        },
    };
    let rate: Rate = format!("1/{period}").parse().ok()?;
    let calendar = limit
        .calendar()
        .filter(|_| limit.0.rate.period() == rate.period());
    stored_account(state, calendar)?.listed(key, period, rate.period, now)
}
