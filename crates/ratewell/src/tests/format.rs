//! Stored format 1. `format-1.txt` has what release 0.1.0 left in Redis after `charge`, and must
//! never change.

use super::*;
use crate::Algorithm::*;
use crate::Item;

/// A line for each key: its name, its type, and its string or its list's elements in hex.
const RELEASED: &str = include_str!("format-1.txt");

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

#[tokio::test]
async fn what_the_first_release_stored_is_read_whole() {
    let [memory, stored] = Rig::both().await;
    let mut connection = stored.redis.as_ref().unwrap().connection().unwrap();
    for line in RELEASED.lines() {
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
    charge(&memory).await;
    let limits = limits();
    for second in [3_701, 6_700, 7_200, 9_000] {
        [&memory, &stored]
            .iter()
            .for_each(|rig| rig.go_to(second * SECOND));
        for item in items(&limits) {
            let expected = memory.store.check_all([item.cost(2)]).await.unwrap();
            assert_eq!(
                stored.store.check_all([item.cost(2)]).await.unwrap(),
                expected,
                "{item:?} at {second}"
            );
            assert!(second > 3_701 || expected.summary().remaining() <= 3);
        }
    }
}

/// While old and new servers share one Redis, each must read what the other writes.
#[tokio::test]
async fn this_release_writes_the_same_bytes() {
    let rig = Rig::redis().await;
    charge(&rig).await;
    let written = dump(&rig);
    assert!(written == RELEASED, "this was written:\n{written}");
}

/// A change to these bytes would lose what was stored before it.
#[tokio::test]
async fn quotas_and_lock_outs_are_stored_as_the_docs_say() {
    let rig = Rig::redis().await;
    let quota = builder(FixedWindow, "1/month")
        .timezone("Asia/Tokyo")
        .anchor("2026-01-31T09:00");
    let steps = [Duration::from_secs(900), Duration::from_secs(86_400)];
    for limit in [quota.clone(), quota.named("api")].map(|it| it.lockout(steps).build().unwrap()) {
        rig.store.record(&limit, "alice", 3).await.unwrap();
        rig.store.check(&limit, "alice").await.unwrap();
    }
    let written = dump(&rig);
    assert!(
        written == include_str!("format-1-quotas.txt"),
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
