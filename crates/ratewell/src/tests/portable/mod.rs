//! The portable script, `spec/ratewell.lua`, called as `spec/README.md` says.

mod arguments;
mod properties;
#[cfg(feature = "serde")]
mod vectors;

use std::cell::RefCell;
use std::sync::LazyLock;

use redis::{RedisResult, Value, from_redis_value_ref};

use super::*;
use crate::clock::unix_micros;
use crate::decision::NEVER;
use crate::item::Mode;
use crate::store::redis::keys::{DEFAULT_SHARDS, KeyNames};
use crate::{Decision, Item, Operation, Reason};

const SOURCE: &str = include_str!("../../../../../spec/ratewell.lua");

/// One decision of a reply.
#[derive(Debug, Clone, Copy)]
pub(super) struct Row {
    pub(super) decision: Decision,
    detail: Option<u64>,
}

impl Row {
    fn read(fields: &[Value]) -> Self {
        let number = |index: usize| from_redis_value_ref::<i64>(&fields[index]).unwrap();
        let reason: String = from_redis_value_ref(&fields[8]).unwrap();
        let reason = [Reason::Limit, Reason::Concurrent, Reason::Lockout]
            .into_iter()
            .find(|it| it.name() == reason);
        assert_eq!(reason.is_none(), number(0) == 1);
        let decision = Decision {
            allowed: number(0) == 1,
            used: number(2) as u64,
            remaining: number(3) as u64,
            retry_after: if number(4) == -1 {
                NEVER
            } else {
                number(4) as u64
            },
            reset_after: number(5) as u64,
            reason: reason.unwrap_or(Reason::Limit),
            is_of_quota: fields.len() > 10,
            overage: fields.get(10).map_or(0, |_| number(10) as u64),
            credits: fields.get(11).map_or(0, |_| number(11) as u64),
            ..Decision::unused(number(1) as u64, number(6) as u64)
        };
        Self {
            decision,
            detail: (fields.len() > 9).then(|| number(9) as u64),
        }
    }
}

pub(super) struct Reply {
    pub(super) verdict: Row,
    results: Vec<Row>,
}

/// An item's argument, without what only some operations take.
fn item_text(item: &Item, now: u64) -> String {
    let limit = item.limit;
    let list = |numbers: &[u64]| {
        numbers
            .iter()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join(",")
    };
    let size = if limit.is_concurrent() {
        limit.capacity().to_string()
    } else {
        limit.0.rate.to_string()
    };
    let has_own_burst = limit.capacity() != limit.0.rate.thousandths.div_ceil(1_000);
    let options = [
        has_own_burst.then(|| format!("burst={}", limit.capacity())),
        limit.is_aligned_to_clock().then(|| "align=clock".into()),
        limit
            .slices()
            .filter(|_| !limit.has_default_slices())
            .map(|slices| format!("slices={slices}")),
        limit.keep().map(|keep| {
            format!("keep={keep} overage={}", limit.overage())
                .replace("=1000000000000", "=unlimited")
        }),
        limit.moves_window().then(|| "move=end".into()),
        limit
            .calendar()
            .map(|calendar| format!("edges={}", list(&calendar.edges_near(now)))),
        (!limit.lockout_steps().is_empty())
            .then(|| format!("lockout={}", list(limit.lockout_steps()))),
        (item.params.cost != 1).then(|| format!("cost={}", item.params.cost)),
        (item.params.mode == Mode::AnyOf).then(|| "mode=any-of".into()),
        (item.params.mode == Mode::Shadow).then(|| "mode=shadow".into()),
        item.params.charged_at.map(|at| format!("at={at}")),
    ];
    options
        .into_iter()
        .flatten()
        .fold(format!("{} {size}", limit.algorithm()), |text, option| {
            text + " " + &option
        })
}

/// An item with its hold and its other options, if the operation has any.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    item: Item<'a>,
    hold: Option<u128>,
    more: String,
}

impl<'a> From<Item<'a>> for Entry<'a> {
    fn from(item: Item<'a>) -> Self {
        Self {
            item,
            hold: None,
            more: String::new(),
        }
    }
}

pub(super) struct Caller<'a> {
    rig: &'a Rig,
    connection: RefCell<redis::Connection>,
    sha: String,
}

impl<'a> Caller<'a> {
    pub(super) fn new(rig: &'a Rig) -> Self {
        let mut connection = rig.redis.as_ref().unwrap().connection().unwrap();
        let sha = redis::cmd("SCRIPT")
            .arg("LOAD")
            .arg(SOURCE)
            .query(&mut connection)
            .unwrap();
        Self {
            rig,
            connection: connection.into(),
            sha,
        }
    }

    fn eval(&self, keys: &[Vec<u8>], arguments: &[String]) -> RedisResult<Vec<Vec<Value>>> {
        redis::cmd("EVALSHA")
            .arg(&self.sha)
            .arg(keys.len())
            .arg(keys)
            .arg(arguments)
            .query(&mut self.connection.borrow_mut())
    }

    /// At the time of the rig's clock.
    fn try_call<'b>(
        &self,
        operation: &str,
        entries: impl IntoIterator<Item: Into<Entry<'b>>>,
    ) -> RedisResult<Reply> {
        static NAMES: LazyLock<KeyNames> =
            LazyLock::new(|| KeyNames::new("rw", DEFAULT_SHARDS).unwrap());
        let now = unix_micros(self.rig.clock.now());
        let has_pauses = ["reset", "pause", "wait="]
            .iter()
            .any(|word| operation.contains(word));
        let (mut keys, mut arguments) = (Vec::new(), vec![format!("{operation} now={now}")]);
        for entry in entries {
            let Entry { item, hold, more } = entry.into();
            let place = NAMES.place(&item);
            let limits = [
                Some(item.limit),
                item.limit.offences(Operation::Reset),
                has_pauses.then(|| item.limit.pauses()),
            ];
            keys.extend(
                limits
                    .into_iter()
                    .flatten()
                    .map(|limit| NAMES.name(limit, &place).to_vec()),
            );
            let hold_key = hold.filter(|_| !item.limit.is_concurrent());
            keys.extend(
                hold_key.map(|hold| NAMES.hold_name(place.shard, &hold.to_be_bytes()).to_vec()),
            );
            let hold = hold
                .map(|hold| format!("hold={hold:032x}"))
                .unwrap_or_default();
            arguments.push(format!("{} {hold} {more}", item_text(&item, now)));
        }
        let rows: Vec<_> = self
            .eval(&keys, &arguments)?
            .iter()
            .map(|fields| Row::read(fields))
            .collect();
        Ok(Reply {
            verdict: rows[0],
            results: rows[usize::from(rows.len() > 1)..].to_vec(),
        })
    }

    #[track_caller]
    pub(super) fn call<'b>(
        &self,
        operation: &str,
        entries: impl IntoIterator<Item: Into<Entry<'b>>>,
    ) -> Reply {
        self.try_call(operation, entries).unwrap()
    }
}

fn name_of(operation: Operation) -> String {
    format!("{operation:?}").to_lowercase()
}

#[tokio::test]
async fn it_passes_the_timelines() {
    let rig = Rig::redis().await;
    let script = Caller::new(&rig);
    timelines::play_by(&rig, async |operation, item| {
        script.call(&name_of(operation), [item]).verdict.decision
    })
    .await;
}

#[tokio::test]
async fn sixty_four_items_are_charged_all_or_none() {
    let rig = Rig::redis().await;
    let script = Caller::new(&rig);
    let limit = builder(Algorithm::SlidingLog, "1/h")
        .lockout([Duration::from_secs(1)])
        .build()
        .unwrap();
    let keys: Vec<_> = (0..65).map(|number| number.to_string()).collect();
    let reserve = |keys: &[String]| {
        let entries = keys.iter().zip(0..).map(|(key, hold)| Entry {
            hold: Some(hold),
            ..limit.on(key).into()
        });
        script.call("reserve ttl=1000000", entries)
    };
    let first = reserve(&keys[1..]);
    assert_eq!(
        (first.verdict.decision.allowed, first.results.len()),
        (true, 64)
    );
    assert!(!reserve(&keys[..64]).verdict.decision.allowed);
    assert_eq!(rig.store.peek(&limit, "0", 1).await.unwrap().used(), 0);
}

#[tokio::test]
async fn a_decision_has_the_window_of_the_policy_header() {
    let rig = Rig::redis().await;
    let script = Caller::new(&rig);
    let january = format!(
        "fixed-window 5/month edges={},{START},{}",
        START - SECOND,
        START + 31 * 86_400 * SECOND
    );
    let windows = [
        ("token-bucket 0.5/100s burst=3", 600),
        ("leaky-bucket 10/min burst=5", 30),
        ("leaky-bucket 0/min", 60),
        ("sliding-slices 5/h", 3_600),
        (&january, 31 * 86_400),
        ("concurrent 3", 0),
    ];
    for (item, seconds) in windows {
        let reply = script
            .eval(&[b"k".into()], &[format!("peek now={START}"), item.into()])
            .unwrap();
        assert_eq!(reply[0][7], Value::Int(seconds * 1_000_000), "{item}");
    }
}
