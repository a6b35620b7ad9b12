//! A process that is stalled or swamped, while Redis is well. The runtimes here have one thread, so
//! a blocking sleep stalls the store too.

use std::pin::pin;
use std::thread::sleep;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use ratewell::{Decisions, FailurePolicy, Limit, Store};
use testkit::{Cluster, FaultProxy, Redis};

use crate::traffic::{daily, monthly};

/// A busy test machine must not keep Redis itself from answering in this time.
const TIME_OUT: Duration = Duration::from_millis(500);
const STALL: Duration = Duration::from_millis(700);

async fn connect(url: &str) -> Store {
    let builder = Store::redis(url).timeout(TIME_OUT);
    builder
        .on_failure(FailurePolicy::Local)
        .connect()
        .await
        .unwrap()
}

async fn check_two_keys(store: &Store, limit: &Limit, times: usize) -> Vec<Decisions> {
    let check = async |_| {
        store
            .check_all([limit.on("alice"), limit.on("acme")])
            .await
            .unwrap()
    };
    join_all((0..times).map(check)).await
}

async fn assert_exactly_the_limit(store: &Store, limit: &Limit, answers: &[Decisions]) {
    let results = || answers.iter().flat_map(Decisions::results);
    assert_eq!(results().filter(|it| it.is_degraded()).count(), 0);
    let allowed = answers.iter().filter(|it| it.is_allowed()).count();
    assert_eq!(allowed as u64, limit.capacity());
    for key in ["alice", "acme"] {
        assert_eq!(
            store.peek(limit, key, 0).await.unwrap().used(),
            limit.capacity()
        );
    }
}

#[tokio::test]
async fn a_reply_is_used_however_long_it_lay_unread() {
    let redis = Redis::start();
    let network = FaultProxy::to(redis.port);
    let (store, limit) = (connect(&network.url()).await, daily(500));
    network.delay_replies(Duration::from_millis(30));
    // The stall comes before the call is queued, before it is written, and after.
    for turns in 0..4 {
        let mut check = pin!(store.check(&limit, "a"));
        assert!(check.as_mut().now_or_never().is_none());
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        sleep(STALL);
        let decision = check.await.unwrap();
        assert_eq!(
            (decision.is_degraded(), decision.used()),
            (false, turns + 1)
        );
    }
}

#[tokio::test]
async fn a_connection_that_was_closed_during_a_stall_is_opened_again_first() {
    let redis = Redis::start();
    let (store, limit) = (connect(&redis.url()).await, daily(500));
    for used in 1..=20 {
        redis.run("CLIENT KILL TYPE normal");
        sleep(Duration::from_millis(5));
        let decision = store.check(&limit, "a").await.unwrap();
        assert_eq!((decision.is_degraded(), decision.used()), (false, used));
    }
}

#[tokio::test]
async fn a_stall_between_the_steps_on_cluster_doubles_no_limit() {
    let cluster = Cluster::start();
    let (store, limit) = (connect(&cluster.url()).await, "100/h".parse().unwrap());
    let later = async {
        tokio::task::yield_now().await;
        sleep(STALL);
        check_two_keys(&store, &limit, 100).await
    };
    let (first, second) = join(check_two_keys(&store, &limit, 100), later).await;
    assert_exactly_the_limit(&store, &limit, &[first, second].concat()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_on_cluster_gets_exactly_the_limit_from_redis() {
    let cluster = Cluster::start();
    let store = connect(&cluster.url()).await;
    for limit in ["1000/h".parse().unwrap(), monthly(1_000)] {
        let answers = check_two_keys(&store, &limit, 5_000).await;
        assert_exactly_the_limit(&store, &limit, &answers).await;
    }
}

#[tokio::test]
async fn a_queue_that_takes_longer_than_the_time_out_hands_nothing_to_the_policy() {
    let redis = Redis::start();
    let network = FaultProxy::to(redis.port);
    let (store, limit) = (connect(&network.url()).await, daily(100_000));
    network.delay_replies(Duration::from_millis(50));
    let answers = join_all((0..30_000).map(|_| store.check(&limit, "a"))).await;
    assert!(answers.into_iter().all(|it| !it.unwrap().is_degraded()));
}

#[tokio::test]
async fn no_slot_stays_held_however_many_reservations_are_dropped_at_once() {
    let redis = Redis::start();
    let store = crate::traffic::connect(&redis.url()).await;
    let slots = Limit::concurrent(100_000).build().unwrap();
    let reserve = |_| store.reserve([slots.on("a")], Duration::from_secs(3_600));
    let reservations = join_all((0..25_000).map(reserve)).await;
    assert_eq!(store.peek(&slots, "a", 1).await.unwrap().used(), 25_000);
    drop(reservations);
    assert!(store.stats().backlog() > 0);
    assert!(store.close().await);
    assert_eq!(redis.keys(), [""; 0]);
}
