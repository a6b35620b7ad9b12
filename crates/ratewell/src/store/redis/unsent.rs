//! All that one key shard has yet to tell Redis, as the JSON of a file in the spool. A later
//! release may be the one to read it, so a field may be added and none may change.

use std::io::{self, ErrorKind};
use std::time::Instant;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::keys::KeyShard;
use super::lost_calls::LostCall;
use super::receipts::Receipt;
use super::request::{Delivery, Queued, RedisItem, RedisItems, weight};
use super::script::{Call, CallTime};
use super::settings::Settings;
use super::write_back::WriteBack;
use crate::item::Params;
use crate::limit::{Limit, SavedLimit};
use crate::operation::Operation;
use crate::store::backlog::{Entry, Owed};
use crate::store::owned_item::KeyPlace;

/// What a file says, in the order in which Redis must hear it.
pub(crate) struct Unsent {
    pub(crate) lost_calls: Vec<LostCall>,
    /// A write-back that got no reply.
    pub(crate) unconfirmed: Option<WriteBack>,
    pub(crate) entries: Vec<Entry>,
}

/// Everything else names a limit by its place in `limits`.
#[derive(Serialize, Deserialize)]
struct SavedShard {
    limits: Vec<SavedLimit>,
    lost_calls: Vec<SavedCall>,
    unconfirmed: Option<(SavedReceipt, Vec<SavedEntry>)>,
    entries: Vec<SavedEntry>,
}

/// Its limit, the end of its key's name, and what is owed.
type SavedEntry = (usize, String, Owed);

/// Its name, its number and its shard.
type SavedReceipt = (String, u64, Option<KeyShard>);

#[derive(Serialize, Deserialize)]
struct SavedCall {
    receipt: SavedReceipt,
    requests: Vec<(Operation, Vec<SavedItem>)>,
}

#[derive(Serialize, Deserialize)]
struct SavedItem {
    limit: usize,
    shard: KeyShard,
    ending: String,
    params: Params,
    has_offences: bool,
}

pub(super) fn to_text(
    settings: &Settings,
    shard: KeyShard,
    unconfirmed: Option<&WriteBack>,
) -> io::Result<String> {
    let (lost_calls, entries) = settings.lost_calls.with_entries_of(shard);
    let mut writer = Writer {
        settings,
        limits: Vec::new(),
        places: HashMap::default(),
    };
    let saved = SavedShard {
        lost_calls: lost_calls.iter().map(|call| writer.call(call)).collect(),
        unconfirmed: unconfirmed
            .map(|it| (saved_receipt(&it.receipt), writer.entries(&it.entries))),
        entries: writer.entries(&entries),
        limits: writer.limits,
    };
    Ok(serde_json::to_string(&saved)?)
}

/// Text that this release cannot read gives [`ErrorKind::InvalidData`].
pub(super) fn from_text(settings: &Settings, shard: KeyShard, text: &str) -> io::Result<Unsent> {
    let read = || {
        let saved: SavedShard = serde_json::from_str(text).ok()?;
        let limits = saved.limits.iter().map(SavedLimit::limit);
        let reader = Reader {
            settings,
            limits: limits.collect::<Option<_>>()?,
        };
        let lost_calls = saved.lost_calls.into_iter().map(|call| reader.call(call));
        Some(Unsent {
            lost_calls: lost_calls.collect::<Option<_>>()?,
            unconfirmed: match saved.unconfirmed {
                Some((saved, entries)) => Some(WriteBack {
                    shard,
                    entries: reader.entries(entries)?,
                    receipt: receipt(saved),
                }),
                None => None,
            },
            entries: reader.entries(saved.entries)?,
        })
    };
    read().ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "a file has an unknown format"))
}

fn saved_receipt(receipt: &Receipt) -> SavedReceipt {
    (receipt.name.to_string(), receipt.number, receipt.shard)
}

fn receipt((name, number, shard): SavedReceipt) -> Receipt {
    Receipt {
        name: name.into(),
        number,
        shard,
    }
}

struct Writer<'a> {
    settings: &'a Settings,
    limits: Vec<SavedLimit>,
    /// The place in `limits` of each id, text and rule for the window's end.
    places: HashMap<(u128, &'a str, bool), usize>,
}

impl<'a> Writer<'a> {
    fn limit(&mut self, limit: &'a Limit) -> usize {
        let same = (limit.0.id, limit.spelled_out(), limit.moves_window());
        *self.places.entry(same).or_insert_with(|| {
            self.limits.push(SavedLimit::of(limit));
            self.limits.len() - 1
        })
    }

    fn entries(&mut self, entries: &'a [Entry]) -> Vec<SavedEntry> {
        let saved = |entry: &'a Entry| {
            let ending = String::from_utf8_lossy(&entry.ending).into();
            (self.limit(&entry.limit), ending, entry.owed)
        };
        entries.iter().map(saved).collect()
    }

    fn call(&mut self, call: &'a LostCall) -> SavedCall {
        let saved = |request: &'a Queued| {
            let items = request.items.iter().map(|item| self.item(item));
            (request.operation, items.collect())
        };
        SavedCall {
            receipt: saved_receipt(&call.receipt),
            requests: call.requests.iter().map(saved).collect(),
        }
    }

    fn item(&mut self, item: &'a RedisItem) -> SavedItem {
        SavedItem {
            limit: self.limit(&item.limit),
            shard: item.shard,
            ending: String::from_utf8_lossy(&item.place(&self.settings.names).ending).into(),
            params: item.params,
            has_offences: item.offences.is_some(),
        }
    }
}

struct Reader<'a> {
    settings: &'a Settings,
    limits: Vec<Limit>,
}

impl Reader<'_> {
    fn entries(&self, saved: Vec<SavedEntry>) -> Option<Vec<Entry>> {
        let entry = |(limit, ending, owed): SavedEntry| {
            Some(Entry {
                limit: self.limits.get(limit)?.clone(),
                ending: ending.into_bytes().into(),
                owed,
            })
        };
        saved.into_iter().map(entry).collect()
    }

    /// The call is made again only to read its reply, and for that its time does not matter.
    fn call(&self, saved: SavedCall) -> Option<LostCall> {
        let requests = saved.requests.into_iter().map(|it| self.request(it));
        let requests = requests.collect::<Option<Vec<_>>>()?;
        let time = CallTime {
            injected: 0,
            about: 0,
        };
        Some(LostCall {
            receipt: receipt(saved.receipt),
            call: Call::new(&requests, time, self.settings.names.shards()),
            requests,
        })
    }

    fn request(&self, (operation, saved): (Operation, Vec<SavedItem>)) -> Option<Queued> {
        let items = saved.into_iter().map(|item| self.item(operation, item));
        let items = items.collect::<Option<RedisItems>>()?;
        Some(Queued {
            operation,
            weight: weight(operation, &items),
            items,
            delivery: Delivery::Batched,
            queued_at: Instant::now(),
            caller: None,
        })
    }

    fn item(&self, operation: Operation, saved: SavedItem) -> Option<RedisItem> {
        let (names, limit) = (&self.settings.names, self.limits.get(saved.limit)?);
        let place = KeyPlace {
            shard: saved.shard,
            ending: saved.ending.as_bytes().into(),
        };
        let mut item = RedisItem::new(operation, limit, saved.params, &place, names);
        item.offences.take_if(|_| !saved.has_offences);
        Some(item)
    }
}
