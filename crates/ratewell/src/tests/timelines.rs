//! Worked answers, to the microsecond.

use serde_json::Value;

use super::*;
use crate::{Decision, Item, Operation};

fn limit_of(spec: &Value) -> Limit {
    let mut builder = builder(
        spec["algorithm"].as_str().unwrap().parse().unwrap(),
        spec["rate"].as_str().unwrap(),
    );
    if let Some(burst) = spec["burst"].as_u64() {
        builder = builder.burst(burst);
    }
    if let Some(slices) = spec["slices"].as_u64() {
        builder = builder.slices(slices as u32);
    }
    if spec["align"] == "clock" {
        builder = builder.align_to_clock();
    }
    builder.build().unwrap()
}

/// `apply` gives the answer to one step.
pub(super) async fn play_by(rig: &Rig, apply: impl AsyncFn(Operation, Item) -> Decision) {
    let cases: Value =
        serde_json::from_str(include_str!("../../../../spec/timelines.json")).unwrap();
    assert_eq!(cases["start"], START);
    let mut played = 0;
    for (number, timeline) in cases["timelines"].as_array().unwrap().iter().enumerate() {
        let (limit, key) = (limit_of(&timeline["limit"]), format!("key-{number}"));
        for step in timeline["steps"].as_array().unwrap() {
            let t = step["t"].as_u64().unwrap();
            rig.go_to(t);
            let operation = match step["op"].as_str().unwrap() {
                "check" => Operation::Check,
                "peek" => Operation::Peek,
                "record" => Operation::Record,
                "refund" => Operation::Refund,
                "reset" => Operation::Reset,
                other => panic!("unknown operation {other}"),
            };
            let charged_at = step["at"].as_u64().map(|at| system_time(START + at));
            let item = limit.on(&key).cost(step["cost"].as_u64().unwrap_or(1));
            let item = charged_at.map_or(item, |at| item.charged_at(at));
            let got = apply(operation, item).await;
            assert_eq!(
                (
                    got.is_allowed(),
                    got.remaining(),
                    got.retry_after(),
                    got.reset_after(),
                    got.at(),
                    got.limit()
                ),
                (
                    step["allowed"].as_bool().unwrap(),
                    step["remaining"].as_u64().unwrap(),
                    step["retry_after_us"].as_u64().map(Duration::from_micros),
                    Duration::from_micros(step["reset_after_us"].as_u64().unwrap()),
                    system_time(START + t),
                    limit.capacity(),
                ),
                "{} under {limit}: {step}",
                timeline["name"]
            );
            played += 1;
        }
    }
    assert!(played > 500);
}

async fn play(rig: &Rig) {
    play_by(rig, async |operation, item| {
        rig.store.apply(operation, [item]).await.unwrap().summary()
    })
    .await;
}

#[tokio::test]
async fn in_memory() {
    play(&Rig::memory()).await;
}

#[tokio::test]
async fn on_redis() {
    play(&Rig::redis().await).await;
}

#[tokio::test]
async fn on_cluster() {
    let cluster = testkit::Cluster::start();
    play(&Rig::connect(&cluster.url()).await).await;
    assert!(cluster.nodes.iter().all(|node| node.calls("evalsha") > 0));
}
