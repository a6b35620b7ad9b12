//! What is in Redis: expiries, key names, and keys that are not ours to read.

use futures_util::future::join_all;

use super::*;
use crate::Algorithm::*;
use crate::{Decision, Operation};

#[tokio::test]
async fn a_key_expires_when_it_equals_a_fresh_one() {
    const SPARE_LIFE: u64 = 3_600_000;
    let rig = Rig::redis().await;
    let redis = rig.redis.as_ref().unwrap();
    for limit in each_algorithm("5/h") {
        redis.run("FLUSHALL");
        let unix_millis = || {
            let (seconds, micros): (u64, u64) = redis.query("TIME");
            seconds * 1_000 + micros / 1_000
        };
        // Our clock jumps and Redis's does not, so a step that leaves the expiry as it was leaves
        // the old deadline.
        let mut latest = (0, 0..=0);
        for (time, operation, cost) in [
            (7, Operation::Check, 2),
            (100, Operation::Check, 1),
            (100, Operation::Refund, 1),
        ] {
            rig.go_to(time * SECOND);
            let before = unix_millis();
            let Decision {
                at, reset_after, ..
            } = rig
                .store
                .apply(operation, [limit.on("k").cost(cost)])
                .await
                .unwrap()
                .summary();
            // Sliding slices last as if the charge were at the end of its slice, here a minute.
            let reset_after = match limit.slices() {
                Some(_) => (at + reset_after + 1).next_multiple_of(60 * SECOND) - at,
                None => reset_after,
            };
            let life = SPARE_LIFE + reset_after.div_ceil(1_000);
            if latest.0 != at + reset_after {
                latest = (at + reset_after, before + life..=unix_millis() + life);
            }
            let deadline = redis.expiry(&redis.keys()[0]);
            assert!(
                latest.1.contains(&deadline)
                    || (before + life..=unix_millis() + life).contains(&deadline),
                "{limit} at {time}"
            );
        }
    }
}

#[tokio::test]
async fn a_bad_key_starts_afresh_and_spares_its_neighbours() {
    let rig = Rig::redis().await;
    let redis = rig.redis.as_ref().unwrap();
    let neighbour = limit(FixedWindow, "1000/min");
    let damages = [
        "HSET # f v",
        "SET # short",
        "SET # twenty-eight-bytes-of-rubbis",
        "RPUSH # a b c",
        "SADD # m",
    ];
    for limit in each_algorithm("5/min") {
        for damage in damages {
            redis.run("FLUSHALL");
            rig.store.check(&limit, "k").await.unwrap();
            let name = redis.keys().remove(0);
            redis.run("FLUSHALL");
            redis.run(&damage.replace('#', &name));
            let batch =
                [&neighbour, &limit, &limit, &neighbour].map(|limit| rig.store.check(limit, "k"));
            let remaining: Vec<_> = join_all(batch)
                .await
                .into_iter()
                .map(|it| it.unwrap().remaining())
                .collect();
            assert_eq!(remaining, [999, 4, 3, 998], "{limit} after {damage}");
            assert_eq!(rig.store.peek(&limit, "k", 1).await.unwrap().remaining(), 3);
            assert!(redis.query::<i64>(&format!("PTTL {name}")) > 0);
        }
    }
}
