//! What a server keeps through an outage, its own end, and a Redis that forgets.

use serde_json::{Value, json};
use testkit::{Cluster, Redis, eventually};

use crate::overrides::{RULES, remove, set, usage};
use crate::ruled::Ruled;

fn on(redis: &Redis) -> Ruled {
    Ruled::with_flags(RULES, &["--store", &redis.url()])
}

fn quota(cost: u64) -> Value {
    json!({"key": "acme", "limit": "1000/month", "cost": cost})
}

fn stop(redis: &mut Redis, server: &Ruled) {
    redis.process.stop();
    eventually("the store is down", || {
        server.server.metric("ratewell_store_up") == 0.0
    });
}

#[test]
fn every_way_to_use_a_quota_succeeds_in_an_outage_and_is_written_back() {
    let mut redis = Redis::with_config("appendonly yes");
    let server = on(&redis);
    let early = server.post("check", quota(100)).json();
    stop(&mut redis, &server);

    let reservation = server.post("reserve", quota(400)).json()["reservation"].clone();
    let mut refund = quota(30);
    refund["at"] = early["at"].clone();
    let calls = [
        ("settle", json!({"reservation": reservation, "cost": 70})),
        ("check", quota(500)),
        ("record", quota(360)),
        ("refund", refund),
    ];
    for (operation, body) in calls {
        let reply = server.post(operation, body);
        assert_eq!(
            (reply.status, &reply.json()["degraded"]),
            (200, &json!(true)),
            "{operation}"
        );
    }
    assert_eq!(server.server.metric("ratewell_backlog_entries"), 1.0);

    redis.restart();
    eventually("it has caught up", || {
        server.server.metric("ratewell_backlog_entries") == 0.0
    });
    let denial = on(&redis).post("check", quota(1));
    assert_eq!(
        (denial.status, &denial.json()["used"]),
        (429, &json!(1_000))
    );
    assert_eq!(
        server.server.metric("ratewell_store_data_losses_total"),
        0.0
    );
}

#[test]
fn a_server_that_is_told_to_stop_first_writes_back() {
    let mut redis = Redis::with_config("appendonly yes");
    let mut server = on(&redis);
    stop(&mut redis, &server);
    server.post("check", quota(700));
    server.server.process.signal("TERM");
    let process = &mut server.server.process;
    process.until("it is shutting down", |it| {
        it.output().contains("shutting down")
    });
    redis.restart();
    assert!(process.exit_status().success());
    assert_eq!(on(&redis).post("peek", quota(0)).json()["used"], 700);
}

#[test]
fn a_server_that_is_told_to_stop_denies_its_waiters_and_gives_their_turns_back() {
    // Waiters book their turns on the first, and stand in line on the second.
    for algorithm in ["sliding-slices", "fixed-window"] {
        let redis = Redis::start();
        let server = on(&redis);
        let ask = json!({"key": "vendor", "limit": {"rate": "30/50s", "algorithm": algorithm}});
        let (mut fill, mut wait) = (ask.clone(), ask.clone());
        (fill["cost"], wait["wait"]) = (30.into(), "60s".into());
        server.post("check", fill);
        let statuses = crate::race(31, |caller| {
            if caller > 0 {
                return server.post("check", wait.clone()).status;
            }
            eventually("all wait", || {
                server.server.metric("ratewell_waiters") == 30.0
            });
            server.server.process.signal("TERM");
            429
        });
        assert_eq!(statuses, [429; 31]);
        let mut process = server.server.process;
        assert!(process.exit_status().success());
        assert_eq!(on(&redis).post("peek", ask).json()["used"], 30);
    }
}

#[test]
fn overrides_that_redis_has_lost_are_written_again_and_removed_ones_are_not() {
    let (redis, cluster) = (Redis::start(), Cluster::start());
    let single = std::slice::from_ref(&redis);
    for (url, nodes) in [(redis.url(), single), (cluster.url(), &cluster.nodes)] {
        let start = || Ruled::with_flags(RULES, &["--store", &url]);
        let (server, stale) = (start(), start());
        set(&server, "api", "abuser", json!({"blocked": true}));
        set(&server, "api", "acme", json!({"plan": "pro", "ttl": "1h"}));
        let pardoned = set(&server, "api", "pardoned", json!({"blocked": true}));
        eventually("both have them", || {
            stale.server.metric("ratewell_overrides") == 3.0
        });
        stale.server.process.signal("STOP");
        remove(&server, &pardoned);

        // The process that missed the removal is the first to restore.
        server.server.process.signal("STOP");
        nodes.iter().for_each(|node| node.run("FLUSHALL"));
        stale.server.process.signal("CONT");
        eventually("it has restored them", || {
            stale.server.process.output().contains("has restored")
        });
        server.server.process.signal("CONT");
        eventually("the removal holds", || {
            stale.server.metric("ratewell_overrides") == 2.0
        });

        for ruled in [&server, &stale, &start()] {
            assert_eq!(usage(ruled, "api", "abuser")["source"], "block");
            assert_eq!(usage(ruled, "api", "acme")["plan"], "pro");
            assert_eq!(usage(ruled, "api", "pardoned")["source"], "rule");
        }
        eventually("the loss is counted", || {
            server.server.metric("ratewell_store_data_losses_total") >= 1.0
        });
        assert!(
            server
                .server
                .process
                .output()
                .contains("Redis has lost data")
        );
    }
}

#[test]
fn a_full_cache_takes_no_override() {
    let redis = Redis::with_config("maxmemory 8mb\nmaxmemory-policy volatile-lru");
    set(
        &on(&redis),
        "api",
        "abuser",
        json!({"blocked": true, "ttl": "1h"}),
    );
    redis.fill_with_cache();
    assert_eq!(usage(&on(&redis), "api", "abuser")["source"], "block");
}
