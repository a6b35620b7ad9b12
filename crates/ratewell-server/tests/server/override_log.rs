//! How overrides are kept in Redis: the format, compaction, the cap and the least ACL.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{Cluster, Redis, eventually};

use crate::overrides::{RULES, remove, set, usage};
use crate::ruled::Ruled;

const LOG: &str = "rw:1:{0}:overrides";

fn on(redis: &Redis) -> Ruled {
    Ruled::with_flags(RULES, &["--store", &redis.url()])
}

fn set_many(server: &Ruled, keys: std::ops::Range<usize>, note: &str) -> u16 {
    let entries: Vec<_> = keys
        .map(|key| json!({"rule": "api", "key": key, "plan": "pro", "note": note}))
        .collect();
    server
        .post("overrides", json!({"overrides": entries}))
        .status
}

fn every_page(server: &Ruled) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = server
            .server
            .client()
            .get(&format!("/v1/overrides?rule=api&limit=700{cursor}"))
            .json();
        all.extend(page["overrides"].as_array().unwrap().clone());
        let Some(next) = page["next"].as_str() else {
            return all;
        };
        cursor = format!("&cursor={next}");
    }
}

/// Never edit these records: they are what a release has stored.
#[test]
fn the_stored_format_is_fixed() {
    let stored = include_str!("overrides-format-1.txt");
    let redis = Redis::start();
    let server = on(&redis);
    set(
        &server,
        "api",
        "acme",
        json!({"plan": "pro", "timezone": "Asia/Tokyo", "note": "ticket 41"}),
    );
    set(&server, "address", "10.0.0.0/8", json!({"blocked": true}));
    set(
        &server,
        "address",
        "203.0.113.7",
        json!({"limit": ["9/s", {"rate": "70/h", "burst": 7}]}),
    );
    remove(
        &server,
        &set(&server, "api", "gone", json!({"blocked": true})),
    );
    // The ids are chosen in another way now, and nothing depends on them.
    let text_of = |record: &str| record.trim_end().split(' ').skip(4).collect::<String>();
    let written: Vec<String> = redis.query(&format!("LRANGE {LOG} 0 -1"));
    assert_eq!(
        written.iter().map(|it| text_of(it)).collect::<Vec<_>>(),
        stored.lines().map(text_of).collect::<Vec<_>>(),
        "{}",
        written.join("\n")
    );

    drop(server);
    redis.run("FLUSHALL");
    let mut connection = redis.connection().unwrap();
    let of_a_later_release = "6 1798761600000000 0 ff {\"new\": true}";
    for record in stored.lines().chain([of_a_later_release]) {
        redis::cmd("RPUSH")
            .arg(LOG)
            .arg(record)
            .exec(&mut connection)
            .unwrap();
    }
    let server = on(&redis);
    assert_eq!(server.server.metric("ratewell_overrides"), 4.0);
    assert_eq!(usage(&server, "api", "acme")["plan"], "pro");
    assert_eq!(usage(&server, "address", "10.2.3.4")["source"], "block");
}

#[test]
fn the_log_stays_short_and_whole_while_two_servers_write() {
    let redis = Redis::start();
    let servers = [on(&redis), on(&redis)];
    let asleep = on(&redis);
    set_many(&servers[0], 0..600, "old");
    let lifted = set(&servers[0], "api", "lifted", json!({"blocked": true}));
    eventually("it has the block", || {
        usage(&asleep, "api", "lifted")["source"] == "block"
    });
    asleep.server.process.signal("STOP");
    remove(&servers[1], &lifted);
    crate::race(2, |writer| {
        for round in 0..20 {
            let first = 1_000 * (writer + 1);
            assert_eq!(
                set_many(
                    &servers[writer],
                    first..first + 500,
                    &format!("round {round}")
                ),
                200
            );
        }
    });
    (0..3).for_each(|_| _ = set(&servers[0], "address", "10.0.0.1", json!({"blocked": true})));
    assert!(redis.query::<usize>(&format!("LLEN {LOG}")) <= 2 * 1_601 + 2_001);

    asleep.server.process.signal("CONT");
    for server in [&servers[1], &asleep, &on(&redis)] {
        eventually("it has caught up", || {
            usage(server, "address", "10.0.0.1")["source"] == "block"
        });
        let entries = every_page(server);
        let ids: BTreeSet<_> = entries.iter().map(|entry| entry["id"].as_str()).collect();
        let with_note = |note: &str| entries.iter().filter(|entry| entry["note"] == note).count();
        assert_eq!(
            (
                entries.len(),
                ids.len(),
                with_note("old"),
                with_note("round 19")
            ),
            (1_600, 1_600, 600, 1_000)
        );
    }
}

#[test]
fn there_can_be_100_000_and_one_change_is_a_small_read() {
    let redis = Redis::start();
    let writer = on(&redis);
    (0..100).for_each(|batch| {
        assert_eq!(
            set_many(&writer, batch * 1_000..(batch + 1) * 1_000, ""),
            200
        )
    });
    let refusal = writer.post(
        "overrides",
        json!({"rule": "api", "key": "one more", "blocked": true}),
    );
    assert!(
        refusal.status == 400 && refusal.body.contains("100000"),
        "{refusal:?}"
    );

    let reader = on(&redis);
    eventually("it has them all", || {
        reader.server.metric("ratewell_overrides") == 100_000.0
    });
    let sent = || redis.info("total_net_output_bytes").parse::<u64>().unwrap();
    let before = sent();
    set(&writer, "api", 7, json!({"plan": "staff"}));
    eventually("it obeys", || usage(&reader, "api", 7)["unlimited"] == true);
    assert!(sent() - before < 200_000);
}

#[test]
fn of_two_servers_that_race_for_the_last_places_one_is_refused() {
    let redis = Redis::start();
    let servers = [on(&redis), on(&redis)];
    for start in (0..99_500).step_by(1_000) {
        assert_eq!(
            set_many(&servers[0], start..99_500.min(start + 1_000), ""),
            200
        );
    }
    eventually("both have them", || {
        servers[1].server.metric("ratewell_overrides") == 99_500.0
    });
    let mut statuses = crate::race(2, |nth| {
        let start = 100_000 + nth * 500;
        set_many(&servers[nth], start..start + 500, "")
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 400]);
    assert_eq!(redis.query::<usize>(&format!("LLEN {LOG}")), 100_000);
}

#[test]
fn an_entry_of_format_1_is_replaced_by_one_of_its_kind_and_by_no_other() {
    let redis = Redis::start();
    let mut push = redis::cmd("RPUSH");
    push.arg(LOG)
        .arg(include_str!("overrides-format-1.txt").lines().next());
    push.exec(&mut redis.connection().unwrap()).unwrap();
    let server = on(&redis);
    assert!(set(&server, "api", "acme", json!({"limit": "7/d"}))["replaced"].is_null());
    let moved = set(&server, "api", "acme", json!({"plan": "staff"}));
    assert_eq!(moved["replaced"]["note"], "ticket 41");
    assert_eq!(every_page(&server).len(), 2);
}

#[test]
fn the_least_acl_is_enough() {
    let redis = Redis::start();
    redis.run(&testkit::documented_acl());
    let url = redis.url().replace("://", "://ratewell:PASSWORD@");
    let servers = [(); 2].map(|()| Ruled::with_flags(RULES, &["--store", &url]));
    (0..8).for_each(|_| assert_eq!(set_many(&servers[0], 0..500, ""), 200));
    eventually("the other has them", || {
        servers[1].server.metric("ratewell_overrides") == 500.0
    });
    eventually("it sees both", || {
        servers[1].server.client().get("/v1/rules").json()["fleet"]["servers"][1].is_object()
    });
    assert!(redis.query::<Vec<redis::Value>>("ACL LOG").is_empty());

    // With less, only overrides fail.
    redis.run("ACL SETUSER ratewell -rpush");
    let refusal = servers[0].post(
        "overrides",
        json!({"rule": "api", "key": "x", "blocked": true}),
    );
    assert!(
        refusal.status == 503 && refusal.body.contains("permission"),
        "{refusal:?}"
    );
    assert_eq!(
        servers[0]
            .post("check", json!({"rule": "address", "key": "::1"}))
            .json()["degraded"],
        false
    );
}

#[test]
fn they_follow_their_slot_to_another_node() {
    let cluster = Cluster::start();
    let servers = [(); 2].map(|()| Ruled::with_flags(RULES, &["--store", &cluster.url()]));
    let mut keys = 0..;
    let mut block_another = || {
        let key = keys.next().unwrap();
        set(&servers[0], "api", key, json!({"blocked": true}));
        eventually("the other obeys", || {
            servers[1]
                .post("check", json!({"rule": "api", "key": key}))
                .json()["reason"]
                == "blocked"
        });
    };
    block_another();
    let slot = cluster.nodes[0].query(&format!("CLUSTER KEYSLOT {LOG}"));
    cluster.move_slot(slot, 2, 0, &mut block_another);
    block_another();
}
