//! What a server keeps through an outage, its own end, and a Redis that forgets.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use testkit::{Cluster, Redis, backlogs_in, eventually, files_under};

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

fn with_spool(redis: &Redis, spool: &Path) -> Ruled {
    Ruled::with_flags(
        RULES,
        &["--store", &redis.url(), "--spool", spool.to_str().unwrap()],
    )
}

fn has_saved(spool: &Path, text: &str) -> bool {
    let has_text = |path| fs::read_to_string(path).is_ok_and(|it| it.contains(text));
    let is_draft = |path: &PathBuf| path.extension().is_some_and(|it| it == "draft");
    files_under(spool)
        .into_iter()
        .filter(|path| !is_draft(path))
        .any(has_text)
}

#[test]
fn a_server_that_ends_in_an_outage_leaves_its_usage_to_one_that_goes_on() {
    for signal in ["TERM", "KILL"] {
        let (mut redis, spool) = (
            Redis::with_config("appendonly yes"),
            TempDir::new().unwrap(),
        );
        let [mut ending, lasting] = [(); 2].map(|()| with_spool(&redis, spool.path()));
        ending.post("check", quota(100));
        stop(&mut redis, &ending);
        lasting.post("check", quota(20));
        ending.post("check", quota(700));
        if signal == "KILL" {
            eventually("it has saved", || has_saved(spool.path(), r#""units":700"#));
        }
        ending.server.process.signal(signal);
        ending.server.process.exit_status();

        redis.restart();
        eventually("all is sent", || {
            backlogs_in(spool.path()) == 0
                && lasting.server.metric("ratewell_backlog_entries") == 0.0
        });
        assert_eq!(
            on(&redis).post("peek", quota(0)).json()["used"],
            820,
            "{signal}"
        );
    }
}

#[test]
fn a_server_that_starts_in_an_outage_has_the_blocks_until_it_can_read_redis() {
    let (mut redis, spool) = (Redis::start(), TempDir::new().unwrap());
    let status = |server: &Ruled, key| {
        server
            .post("check", json!({"rule": "api", "key": key}))
            .status
    };
    let first = with_spool(&redis, spool.path());
    let pardoned = set(&first, "api", "pardoned", json!({"blocked": true}));
    remove(&first, &pardoned);
    set(
        &first,
        "api",
        "abuser",
        json!({"blocked": true, "note": "the last change"}),
    );
    eventually("it has saved", || {
        has_saved(spool.path(), "the last change")
    });
    drop(first);
    redis.process.stop();

    let second = with_spool(&redis, spool.path());
    assert_eq!(
        [status(&second, "abuser"), status(&second, "pardoned")],
        [429, 200]
    );

    // The copy may be old, so a Redis that has no overrides is believed.
    redis.restart();
    eventually("Redis is read", || status(&second, "abuser") == 200);
    eventually("the copy is replaced", || {
        !has_saved(spool.path(), "the last change")
    });
}

#[test]
fn a_spool_that_cannot_be_written_is_logged_and_costs_nothing_else() {
    let (mut redis, file) = (Redis::start(), NamedTempFile::new().unwrap());
    let mut server = with_spool(&redis, file.path());
    stop(&mut redis, &server);
    assert_eq!(server.post("check", quota(700)).status, 200);
    server.server.process.until("it says so", |it| {
        it.output().contains("cannot save the backlog in the spool")
    });
    redis.restart();
    eventually("it has caught up", || {
        server.server.metric("ratewell_backlog_entries") == 0.0
    });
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
