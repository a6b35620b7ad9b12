//! The stored formats. Each `format-*.txt` has what Redis holds in that format after the charges
//! below, and must never change.

use super::*;
use crate::Algorithm::*;
use crate::Item;

/// A line for each key: its name, its type, and its string or its list's elements in hex.
const FORMAT_1: &str = include_str!("format-1.txt");

fn limits() -> Vec<Limit> {
    let named = Algorithm::ALL
        .iter()
        .map(|algorithm| builder(*algorithm, "9/90min").named("a b").namespace("ns"));
    let options = [
        builder(LeakyBucket, "1.5/h").burst(7),
        builder(FixedWindow, "9/d").align_to_clock(),
        builder(SlidingSlices, "9/h").slices(4),
    ];
    each_algorithm("9/h")
        .chain(named.chain(options).map(|it| it.build().unwrap()))
        .collect()
}

fn items(limits: &[Limit]) -> Vec<Item<'_>> {
    let hashed = [limits[0].on("token").secret(), limits[0].on("has a space")];
    limits
        .iter()
        .map(|limit| limit.on("alice"))
        .chain(hashed)
        .collect()
}

async fn charge(rig: &Rig) {
    for (second, cost) in [(3_000, 1), (3_500, 2), (3_700, 3)] {
        rig.go_to(second * SECOND + 7);
        assert!(
            rig.store
                .check_all(items(&limits()).into_iter().map(|item| item.cost(cost)))
                .await
                .unwrap()
                .is_allowed()
        );
    }
}

fn load(rig: &Rig, dump: &str) {
    let mut connection = rig.redis.as_ref().unwrap().connection().unwrap();
    for line in dump.lines() {
        let [name, kind, values @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let bytes = |hex: &&str| {
            (0..hex.len())
                .step_by(2)
                .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
                .collect::<Vec<_>>()
        };
        let values: Vec<_> = values.iter().map(bytes).collect();
        redis::cmd(if *kind == "list" { "RPUSH" } else { "SET" })
            .arg(name)
            .arg(values)
            .exec(&mut connection)
            .unwrap();
    }
}

#[tokio::test]
async fn what_format_1_stored_is_read_whole() {
    let [memory, stored] = Rig::both().await;
    load(&stored, FORMAT_1);
    charge(&memory).await;
    let limits = limits();
    for second in [3_701, 7_200, 9_000] {
        [&memory, &stored]
            .iter()
            .for_each(|rig| rig.go_to(second * SECOND));
        for item in items(&limits) {
            let expected = memory
                .store
                .check_all([item.cost(2)])
                .await
                .unwrap()
                .summary();
            let mut read = stored
                .store
                .check_all([item.cost(2)])
                .await
                .unwrap()
                .summary();
            // Format 1 does not say when in its slice a charge came, so it counts from the end.
            if let Some(slices) = item.limit.slices() {
                let slice = item.limit.0.rate.period / u64::from(slices);
                assert!(read.reset_after - expected.reset_after < slice);
                assert!(read.retry_after - expected.retry_after < slice);
                (read.reset_after, read.retry_after) = (expected.reset_after, expected.retry_after);
            }
            assert_eq!(read, expected, "{item:?} at {second}");
            assert!(second > 3_701 || expected.remaining() <= 3);
        }
    }
}

/// A change to these bytes needs a new format, and a way to read this one.
#[tokio::test]
async fn rates_are_stored_as_the_docs_say() {
    let rig = Rig::redis().await;
    charge(&rig).await;
    let written = dump(&rig);
    assert!(
        written == include_str!("format-2.txt"),
        "this was written:\n{written}"
    );
}

fn quotas() -> [Limit; 2] {
    let quota = builder(FixedWindow, "1/month")
        .timezone("Asia/Tokyo")
        .anchor("2026-01-31T09:00");
    let steps = [Duration::from_secs(900), Duration::from_secs(86_400)];
    [quota.clone(), quota.named("api")].map(|it| it.lockout(steps).build().unwrap())
}

#[tokio::test]
async fn the_quotas_and_lock_outs_of_format_1_are_read_whole() {
    let rig = Rig::redis().await;
    load(&rig, include_str!("format-1-quotas.txt"));
    for limit in quotas() {
        let read = rig.store.peek(&limit, "alice", 1).await.unwrap();
        assert_eq!((read.used, read.locked_for), (3, 900 * SECOND));
    }
}

#[tokio::test]
async fn quotas_and_lock_outs_are_stored_as_the_docs_say() {
    let rig = Rig::redis().await;
    for limit in quotas() {
        rig.store.record(&limit, "alice", 3).await.unwrap();
        rig.store.check(&limit, "alice").await.unwrap();
    }
    let written = dump(&rig);
    assert!(
        written == include_str!("format-2-quotas.txt"),
        "this was written:\n{written}"
    );
}

fn dump(rig: &Rig) -> String {
    let redis = rig.redis.as_ref().unwrap();
    let line = |name: &String| {
        let kind: String = redis.query(&format!("TYPE {name}"));
        let values: Vec<Vec<u8>> = redis.query(&if kind == "list" {
            format!("LRANGE {name} 0 -1")
        } else {
            format!("MGET {name}")
        });
        let hex: Vec<String> = values
            .iter()
            .map(|value| value.iter().map(|byte| format!("{byte:02x}")).collect())
            .collect();
        format!("{name} {kind} {}\n", hex.join(" "))
    };
    redis.keys().iter().map(line).collect()
}
