//! One healthy Redis, on its own clock.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::future::join_all;
use ratewell::{Algorithm, Limit, RedisStoreBuilder, Store};
use testkit::Redis;

use crate::limit;

/// A deadline that a busy test machine cannot miss.
pub(crate) fn patient(url: &str) -> RedisStoreBuilder {
    Store::redis(url).timeout(Duration::from_secs(30))
}

#[tokio::test]
async fn a_flushed_script_is_loaded_again_unseen() {
    let redis = Redis::start();
    let (store, limit) = (
        patient(&redis.url()).connect().await.unwrap(),
        limit(Algorithm::FixedWindow, "5/min"),
    );
    store.check(&limit, "k").await.unwrap();
    store.check(&limit, "k").await.unwrap();
    redis.run("SCRIPT FLUSH");
    let third = store.check(&limit, "k").await.unwrap();
    assert_eq!(
        (third.is_allowed(), third.remaining(), third.is_degraded()),
        (true, 2, false)
    );
}

#[tokio::test]
async fn waiting_requests_share_calls_and_each_gets_its_own_answer() {
    let redis = Redis::start();
    let store = patient(&redis.url()).connect().await.unwrap();
    for &algorithm in Algorithm::ALL {
        let limit = limit(algorithm, "300/366d");
        redis.run("CONFIG RESETSTAT");
        let answers = join_all((0..1_000).map(|_| store.check(&limit, "hot"))).await;
        let allowed = answers
            .into_iter()
            .map(Result::unwrap)
            .filter(|decision| decision.is_allowed());
        let mut remaining: Vec<_> = allowed.map(|decision| decision.remaining()).collect();
        remaining.sort_unstable();
        assert_eq!(remaining, (0..300).collect::<Vec<_>>());
        assert!(redis.calls("evalsha") <= 16, "{}", redis.calls("evalsha"));
    }
}

#[tokio::test]
async fn the_largest_requests_fit_in_a_call() {
    let redis = Redis::start();
    let store = patient(&redis.url()).connect().await.unwrap();
    let limits: Vec<_> = (0..256)
        .map(|n| limit(Algorithm::ALL[n % 6], &format!("{}/d", n + 1)))
        .collect();
    let requests = limits
        .chunks(64)
        .map(|limits| store.check_all(limits.iter().map(|limit| limit.on("k"))));
    let answers = join_all(requests)
        .await
        .into_iter()
        .flat_map(|answer| answer.unwrap().results().to_vec());
    assert_eq!(
        answers.map(|result| result.remaining()).collect::<Vec<_>>(),
        (0..256).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn keys_expire_by_themselves_and_wait_follows_the_clock_of_redis() {
    let redis = Redis::start();
    let store = patient(&redis.url()).connect().await.unwrap();
    for &algorithm in Algorithm::ALL {
        let limit = limit(algorithm, "1/20ms");
        for _ in 0..2 {
            assert!(
                store
                    .wait(&limit, "k", 1, Duration::from_secs(60))
                    .await
                    .unwrap()
                    .is_allowed()
            );
        }
    }
    testkit::eventually("every key has expired", || redis.keys().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_redis_closed_while_idle_costs_no_request() {
    let redis = Redis::start();
    let (store, limit) = (
        patient(&redis.url()).connect().await.unwrap(),
        limit(Algorithm::FixedWindow, "5/min"),
    );
    store.check(&limit, "k").await.unwrap();
    let probes = redis.calls("eval");
    redis.run("CLIENT KILL TYPE normal");
    testkit::eventually("the store has reconnected", || redis.calls("eval") > probes);
    assert_eq!(store.check(&limit, "k").await.unwrap().remaining(), 3);
}

#[test]
fn a_store_that_outlives_its_runtime_fails_and_does_not_hang() {
    let (redis, runtime) = (Redis::start(), || tokio::runtime::Runtime::new().unwrap());
    let store = runtime().block_on(patient(&redis.url()).connect()).unwrap();
    let error = runtime()
        .block_on(store.check(&limit(Algorithm::FixedWindow, "5/min"), "k"))
        .unwrap_err();
    assert!(error.is_unavailable(), "{error}");
}

#[tokio::test]
async fn bad_options_are_refused_before_connecting() {
    let options = || Store::redis(&format!("redis://127.0.0.1:{}", testkit::free_port()));
    for (builder, cause) in [
        (options().key_prefix("a{b}"), "key prefix"),
        (options().key_shards(0), "key shards"),
        (options().key_shards(16_385), "key shards"),
        (options().timeout(Duration::ZERO), "timeout"),
        (options().max_queue(0), "max queue"),
        (options().tls_ca("text"), "rediss://"),
    ] {
        let error = builder.connect().await.unwrap_err();
        assert!(
            error.is_invalid() && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert!(
        options()
            .connect()
            .await
            .unwrap_err()
            .to_string()
            .contains("cannot be reached")
    );
}

#[tokio::test]
async fn keys_that_are_written_together_never_expire_early() {
    let redis = Redis::start();
    let has_msetex = redis.query::<Vec<redis::Value>>("COMMAND INFO MSETEX") != [redis::Value::Nil];
    redis.run("ACL SETUSER without on >secret ~* +@all");
    if has_msetex {
        redis.run("ACL SETUSER without -msetex");
    }
    let limit = Limit::leaky_bucket(1, Duration::from_secs(1))
        .burst(1_000)
        .named("api")
        .build()
        .unwrap();
    for (login, uses_msetex) in [("://without:secret@", false), ("://", has_msetex)] {
        redis.run("FLUSHALL");
        let store = patient(&redis.url().replace("://", login))
            .connect()
            .await
            .unwrap();
        let answers =
            join_all((600..700).map(|cost| store.check_n(&limit, format!("k{cost}"), cost))).await;
        for (cost, answer) in (600..700).zip(answers) {
            let answer = answer.unwrap();
            let clear_at = (answer.at() + answer.reset_after())
                .duration_since(UNIX_EPOCH)
                .unwrap()
                .as_millis() as i64;
            let name = redis
                .query::<Vec<String>>(&format!("KEYS *:k{cost}"))
                .remove(0);
            // Redis reads its clock for an expiry a moment before or after the script does.
            let beyond = redis.expiry(&name) as i64 - clear_at;
            assert!((-100..11_000).contains(&beyond), "{name}: {beyond}");
            assert!(
                store
                    .peek(&limit, format!("k{cost}"), 1)
                    .await
                    .unwrap()
                    .used()
                    > cost - 100
            );
        }
        assert_eq!(redis.calls("msetex") > 0, uses_msetex);
    }
    assert!(redis.query::<Vec<redis::Value>>("ACL LOG").is_empty());
}
