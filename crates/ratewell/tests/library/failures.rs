//! One Redis that is down, frozen, full, demoted or cut off.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use ratewell::{FailurePolicy, Store};
use testkit::{FaultProxy, Redis, free_port};

use crate::traffic::{PATIENT, a_lost_reply_charges_once, connect, daily, recovered};

#[tokio::test]
async fn each_policy_answers_until_redis_starts() {
    let (port, limit) = (free_port(), daily(2));
    let url = format!("redis://127.0.0.1:{port}");
    assert!(Store::connect(&url).await.unwrap_err().is_unavailable());
    let store = connect(&url).await;
    let cases = [
        (FailurePolicy::Allow, [true; 3]),
        (FailurePolicy::Local, [true, true, false]),
        (FailurePolicy::Deny, [false; 3]),
    ];
    for (policy, expected) in cases {
        for allowed in expected {
            let decision = store
                .with_failure_policy(policy)
                .check(&limit, "a")
                .await
                .unwrap();
            assert_eq!(
                (decision.is_allowed(), decision.is_degraded()),
                (allowed, true),
                "{policy}"
            );
        }
    }
    assert!(
        store
            .health()
            .unwrap_err()
            .to_string()
            .contains("cannot be reached")
    );
    let _redis = Redis::on_port(port, "");
    // Three were allowed, and two were counted locally.
    assert_eq!(recovered(&store, &limit, "a").await.used(), 5);
    assert!(store.health().is_ok());
}

#[tokio::test]
async fn a_frozen_redis_costs_one_deadline_and_its_late_reply_reaches_nobody() {
    let (redis, limit) = (Redis::start(), daily(5_000));
    let store = Store::redis(&redis.url())
        .timeout(Duration::from_millis(50))
        .connect()
        .await
        .unwrap();
    redis.process.signal("STOP");
    let errors = join_all((0..1_000).map(|_| store.check(&limit, "a"))).await;
    assert!(
        errors
            .iter()
            .all(|error| error.as_ref().unwrap_err().is_timeout())
    );
    while store.health().is_ok() {
        assert!(store.check(&limit, "a").await.is_err());
    }
    // With the breaker open, the answer is there on the first poll.
    assert!((0..1_000).all(|_| store.check(&limit, "a").now_or_never().unwrap().is_err()));

    redis.process.signal("CONT");
    let own = recovered(&store, &daily(7), "b").await;
    assert_eq!((own.limit(), own.remaining()), (7, 7));
    // What expired in the queue was never sent.
    assert!(recovered(&store, &limit, "a").await.remaining() > 4_000);
}

#[tokio::test]
async fn a_full_queue_refuses_at_once() {
    let (redis, limit) = (Redis::start(), daily(500));
    let store = Store::redis(&redis.url())
        .timeout(PATIENT)
        .max_queue(10)
        .connect()
        .await
        .unwrap();
    let answers = join_all((0..25).map(|_| store.check(&limit, "a"))).await;
    let refused: Vec<_> = answers.into_iter().filter_map(Result::err).collect();
    assert!(refused.len() == 15 && refused[0].to_string().contains("queue"));
    assert_eq!(store.stats().queue_timeouts(), 15);
    assert_eq!(recovered(&store, &limit, "a").await.remaining(), 490);
}

#[tokio::test]
async fn out_of_memory_writes_nothing_until_there_is_room() {
    let (redis, limits) = (
        Redis::start(),
        [
            daily(5),
            crate::limit(ratewell::Algorithm::SlidingLog, "9/h"),
        ],
    );
    let store = connect(&redis.url()).await;
    redis.run("CONFIG SET maxmemory 1");
    let answer = store
        .check_all(limits.iter().map(|limit| limit.on("a")))
        .await
        .unwrap();
    assert!(answer.summary().is_degraded() && redis.keys().is_empty());
    assert!(
        store
            .health()
            .unwrap_err()
            .to_string()
            .contains("out of memory")
    );
    redis.run("CONFIG SET maxmemory 0");
    assert_eq!(recovered(&store, &limits[0], "a").await.remaining(), 4);
}

/// A reset is the request whose first write is one that a full Redis takes.
#[tokio::test]
async fn a_full_redis_stays_down_and_takes_no_part_of_a_request() {
    let (redis, limit) = (Redis::start(), daily(5));
    let store = Store::redis(&redis.url()).timeout(PATIENT);
    let store = store.connect().await.unwrap();
    store.check(&limit, "a").await.unwrap();
    redis.run("CONFIG SET maxmemory 1");
    assert!(store.reset(&limit, "a").await.is_err());
    for _ in 0..30 {
        tokio::time::sleep(Duration::from_millis(20)).await;
        assert!(store.health().is_err());
    }
    redis.run("CONFIG SET maxmemory 0");
    assert_eq!(recovered(&store, &limit, "a").await.used(), 1);
}

#[tokio::test]
async fn a_demoted_master_denies_nothing_from_its_stale_data() {
    let (redis, limit) = (Redis::start(), daily(1));
    let store = Store::redis(&redis.url()).timeout(PATIENT);
    let store = store.connect().await.unwrap();
    store.check(&limit, "a").await.unwrap();
    redis.run(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
    let error = store.check(&limit, "a").await.unwrap_err();
    assert!(error.to_string().contains("is a replica"), "{error}");
}

#[tokio::test]
async fn a_server_that_cannot_run_the_scripts_is_named_as_such() {
    let refusal = async |url: String| {
        let error = Store::connect(&url).await.unwrap_err();
        assert!(error.is_unsupported(), "{error}");
        error.to_string()
    };
    for (command, cause) in [
        ("EVAL", "unknown command"),
        ("EVALSHA", "unknown command"),
        ("TIME", "lacks the commands time"),
    ] {
        let redis = Redis::with_config(&format!("rename-command {command} \"\""));
        let message = refusal(redis.url()).await;
        assert!(
            message.contains("cannot run Ratewell's scripts"),
            "{message}"
        );
        assert!(message.contains(cause) && message.len() < 250, "{message}");
    }
}

#[test]
fn a_server_with_another_lua_is_refused_before_anything_runs() {
    let redis = Redis::start();
    let script = std::fs::read_to_string(testkit::repository().join("spec/ratewell.lua")).unwrap();
    let refusal = redis::cmd("EVAL")
        .arg(format!("local _VERSION, struct = 'Lua 5.4', nil\n{script}"))
        .arg(&["1", "a", "check", "fixed-window 1/s"])
        .exec(&mut redis.connection().unwrap());
    assert_eq!(refusal.unwrap_err().code(), Some("UNSUPPORTED"));
}

#[tokio::test]
async fn an_address_that_moves_to_a_new_master_is_followed() {
    let (old, new, limit) = (Redis::start(), Redis::start(), daily(5));
    let address = FaultProxy::to(old.port);
    let store = connect(&address.url()).await;
    store.check(&limit, "a").await.unwrap();
    old.run(&format!("REPLICAOF 127.0.0.1 {}", new.port));
    address.point_at(new.port);
    let decision = store.check(&limit, "b").await.unwrap();
    assert_eq!(
        (
            decision.is_degraded(),
            decision.remaining(),
            new.keys().len()
        ),
        (false, 4, 1)
    );
}

#[tokio::test]
async fn a_reply_lost_on_one_node_charges_once() {
    let redis = Redis::start();
    let proxy = FaultProxy::to(redis.port);
    a_lost_reply_charges_once(&proxy.url(), &[proxy]).await;
}
