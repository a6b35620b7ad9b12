//! Three masters, through failovers and reshardings.

use std::time::Duration;

use futures_util::future::join_all;
use ratewell::{Algorithm, FailurePolicy, Limit, Operation, Reason, Store};
use testkit::{Cluster, FaultProxy, Redis, eventually};

use crate::traffic::{Load, PATIENT, a_lost_reply_charges_once, connect, daily, recovered};

fn locking(count: u64) -> Limit {
    Limit::fixed_window(count, Duration::from_secs(3_600))
        .lockout([Duration::from_secs(7_200)])
        .build()
        .unwrap()
}

/// Requests whose keys are in different slots must get what memory gives.
async fn agrees_with_memory(store: &Store) {
    let (memory, keys) = (Store::memory(), ["a}b", "{}", "{a}", "c", "d", "e", "f"]);
    let limits = [
        daily(3),
        crate::limit(Algorithm::SlidingLog, "4/d"),
        crate::limit(Algorithm::TokenBucket, "5/d"),
        crate::limit(Algorithm::FixedWindow, "4/year"),
        locking(2),
    ];
    let mut seed = 1u64;
    let mut below = |bound: usize| {
        seed = seed
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % bound
    };
    for round in 0..800 {
        let operations = [
            Operation::Peek,
            Operation::Record,
            Operation::Refund,
            Operation::Reset,
        ];
        let operation = operations
            .get(below(10))
            .copied()
            .unwrap_or(Operation::Check);
        let items: Vec<_> = (0..=below(4))
            .map(|_| {
                let item = limits[below(limits.len())]
                    .on(keys[below(7)])
                    .cost(below(3) as u64);
                [item, item, item.shadow(), item.any_of()][below(4)]
            })
            .collect();
        // An any-of item is charged after the others, so those on its own key may not show it.
        let shown: Vec<_> = items.iter().map(|item| format!("{item:?}")).collect();
        let is_on_key_of_any_of = |item: &String| {
            let usage = item.split("cost").next().unwrap();
            let alike = shown.iter().filter(|other| other.starts_with(usage));
            alike.clone().count() > 1 && alike.clone().any(|other| other.contains("AnyOf"))
        };
        let mut figures = Vec::new();
        for store in [store, &memory] {
            let answer = store.apply(operation, items.clone()).await.unwrap();
            let each: Vec<_> = answer
                .results()
                .iter()
                .zip(&shown)
                .map(|(it, item)| {
                    let usage = (!is_on_key_of_any_of(item)).then(|| (it.used(), it.remaining()));
                    (it.reason(), usage, it.is_degraded())
                })
                .collect();
            figures.push((answer.is_allowed(), each));
        }
        assert_eq!(
            figures[0], figures[1],
            "round {round}: {operation:?} {items:?}"
        );
    }
}

#[tokio::test]
async fn requests_across_slots_get_the_right_answers() {
    let cluster = Cluster::start();
    agrees_with_memory(&connect(&cluster.url()).await).await;
}

#[tokio::test]
async fn a_plain_url_to_a_cluster_node_works() {
    let cluster = Cluster::start();
    agrees_with_memory(&connect(&cluster.nodes[0].url()).await).await;
}

#[tokio::test]
async fn one_address_that_answers_crossslot_works() {
    let redis = Redis::cluster_node("");
    redis.add_slots(0..16_384);
    eventually("it serves", || {
        redis.query::<String>("CLUSTER INFO").contains("state:ok")
    });
    agrees_with_memory(&connect(&redis.url()).await).await;
}

#[tokio::test]
async fn a_lost_race_across_slots_is_refunded() {
    let (cluster, user, site) = (Cluster::start(), daily(5), daily(20));
    let store = connect(&cluster.url()).await;
    let users: Vec<_> = (0..200).map(|nth| format!("user{nth}")).collect();
    let answers = join_all(
        users
            .iter()
            .map(|name| store.check_all([user.on(name), site.on("site")])),
    )
    .await;
    let mut admitted = 0;
    for (name, answer) in users.iter().zip(answers) {
        let allowed = u64::from(answer.unwrap().is_allowed());
        assert_eq!(
            store.peek(&user, name, 1).await.unwrap().remaining(),
            5 - allowed
        );
        admitted += allowed;
    }
    assert_eq!(admitted, 20);
}

#[tokio::test]
async fn a_race_that_is_lost_on_another_limit_is_no_offence() {
    let (cluster, user) = (Cluster::start(), locking(5));
    let store = connect(&cluster.url()).await;
    for (name, address) in [("alice", daily(1)), ("bob", locking(1))] {
        let answers =
            join_all((0..30).map(|_| store.check_all([user.on(name), address.on("10.0.0.1")])))
                .await;
        assert_eq!(
            answers
                .into_iter()
                .filter(|answer| answer.as_ref().unwrap().is_allowed())
                .count(),
            1
        );
        let own = store.peek(&user, name, 1).await.unwrap();
        assert_eq!((own.reason(), own.used()), (None, 1), "{name}");
    }
}

#[tokio::test]
async fn a_reply_lost_on_cluster_charges_once() {
    // Redis 6 announces only the port that it was started with.
    let mut proxies = Vec::new();
    let cluster = Cluster::with_config(|| {
        let proxy = FaultProxy::to(0);
        let config = format!("cluster-announce-port {}", proxy.port);
        proxies.push(proxy);
        config
    });
    for (node, proxy) in cluster.nodes.iter().zip(&proxies) {
        proxy.point_at(node.port);
    }
    let announces_all = |nodes: String| {
        proxies
            .iter()
            .all(|proxy| nodes.contains(&format!(":{}@", proxy.port)))
    };
    eventually("every node names the proxies", || {
        cluster
            .nodes
            .iter()
            .all(|node| announces_all(node.query("CLUSTER NODES")))
    });
    a_lost_reply_charges_once(&cluster.url(), &proxies).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_master_degrades_only_its_own_keys_until_its_replica_takes_over() {
    let (mut cluster, limit) = (Cluster::with_replicas(), daily(1_000_000));
    let only_seed = format!("redis+cluster://127.0.0.1:{}", cluster.nodes[0].port);
    let store = Store::redis(&only_seed)
        .timeout(PATIENT)
        .on_failure(FailurePolicy::Local)
        .connect()
        .await
        .unwrap();
    let load = Load::start(&store, std::slice::from_ref(&limit), 30);
    eventually("every key is replicated", || {
        cluster.nodes[3..]
            .iter()
            .map(|node| node.keys().len())
            .sum::<usize>()
            == 30
    });
    let doomed: Vec<usize> = cluster.nodes[0]
        .keys()
        .iter()
        .map(|key| key.rsplit(':').next().unwrap().parse().unwrap())
        .collect();

    cluster.nodes[0].process.stop();
    eventually("the replica serves", || {
        cluster.nodes[3].info("role") == "master" && cluster.nodes[3].calls("evalsha") > 20
    });
    assert!(
        recovered(&store, &limit, &doomed[0].to_string())
            .await
            .remaining()
            < 1_000_000
    );
    let degraded: Vec<_> = load
        .finish()
        .await
        .into_iter()
        .filter(|(_, it)| it.is_degraded())
        .map(|(key, _)| key)
        .collect();
    assert!(!degraded.is_empty() && degraded.iter().all(|key| doomed.contains(key)));
    assert!(store.health().is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn resharding_under_load_admits_exactly_the_limit() {
    const KEYS: usize = 60;
    let cluster = Cluster::start();
    let store = Store::redis(&cluster.url())
        .timeout(PATIENT)
        .key_shards(6)
        .connect()
        .await
        .unwrap();
    let limits = [daily(150), crate::limit(Algorithm::SlidingLog, "9000/d")];
    let load = Load::start(&store, &limits, KEYS);
    eventually("the load has begun", || {
        cluster.used_slots(0).len() == 2 && cluster.used_slots(1).len() == 2
    });
    for (from, to) in [(0, 2), (1, 0), (2, 1)] {
        for slot in cluster.used_slots(from) {
            cluster.move_slot(slot, from, to, || {
                std::thread::sleep(Duration::from_millis(5))
            });
        }
    }
    let answers = load.finish().await;
    for key in 0..KEYS {
        let mut admitted = answers
            .iter()
            .filter(|(own, it)| *own == key && it.is_allowed())
            .count() as u64;
        assert_eq!(
            store
                .peek(&limits[1], key.to_string(), 1)
                .await
                .unwrap()
                .remaining(),
            9_000 - admitted
        );
        admitted += store
            .peek(&limits[0], key.to_string(), 1)
            .await
            .unwrap()
            .remaining();
        assert_eq!(admitted, 150);
    }
    assert!(cluster.nodes.iter().any(|node| node.calls("asking") > 0));
}

/// Begins to move the one slot that is in use. Its keys stay where they are, and new ones go to the
/// target.
fn stall_a_migration(cluster: &Cluster) {
    let from = (0..3)
        .find(|node| !cluster.used_slots(*node).is_empty())
        .unwrap();
    let (source, target, slot) = (
        &cluster.nodes[from],
        &cluster.nodes[(from + 1) % 3],
        cluster.used_slots(from)[0],
    );
    target.run(&format!(
        "CLUSTER SETSLOT {slot} IMPORTING {}",
        source.query::<String>("CLUSTER MYID")
    ));
    source.run(&format!(
        "CLUSTER SETSLOT {slot} MIGRATING {}",
        target.query::<String>("CLUSTER MYID")
    ));
}

#[tokio::test]
async fn a_stalled_migration_stops_no_request() {
    let (cluster, limits) = (Cluster::start(), [daily(5), daily(6), daily(7)]);
    let store = connect(&cluster.url()).await;
    store.check(&limits[0], "a").await.unwrap();
    stall_a_migration(&cluster);
    let answer = store
        .check_all(limits.iter().map(|limit| limit.on("a")))
        .await
        .unwrap();
    let figures: Vec<_> = answer
        .results()
        .iter()
        .map(|it| (it.remaining(), it.is_degraded()))
        .collect();
    assert_eq!(figures, [(3, false), (5, false), (6, false)]);
}

#[tokio::test]
async fn a_lock_out_begins_and_holds_in_a_stalled_migration() {
    let (cluster, limit) = (Cluster::start(), locking(2));
    let store = connect(&cluster.url()).await;
    store.check(&limit, "a").await.unwrap();
    stall_a_migration(&cluster);
    assert_eq!(store.check(&limit, "a").await.unwrap().remaining(), 0);
    for _ in 0..2 {
        let denial = store.check(&limit, "a").await.unwrap();
        assert_eq!(
            (denial.reason(), denial.is_degraded()),
            (Some(Reason::Lockout), false)
        );
        store.refund(&limit, "a", 2, None).await.unwrap();
    }
    store.reset(&limit, "a").await.unwrap();
    assert_eq!(store.check(&limit, "a").await.unwrap().remaining(), 1);
}

#[tokio::test]
async fn a_shadow_item_on_a_dead_master_denies_nothing() {
    let (mut cluster, limit) = (Cluster::start(), daily(5));
    let store = connect(&cluster.url())
        .await
        .with_failure_policy(FailurePolicy::Deny);
    store.check(&limit, "live").await.unwrap();
    cluster.nodes.retain(|node| !node.keys().is_empty());
    let keys: Vec<_> = (0..20).map(|nth| nth.to_string()).collect();
    let answer = store
        .check_all(
            keys.iter()
                .map(|key| limit.on(key).shadow())
                .chain([limit.on("live")]),
        )
        .await
        .unwrap();
    let summary = answer.summary();
    assert_eq!(
        (
            summary.is_allowed(),
            summary.is_degraded(),
            summary.remaining()
        ),
        (true, false, 3)
    );
    assert!(answer.results().iter().any(|result| result.is_degraded()));
}
