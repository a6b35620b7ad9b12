//! What a server says while its Redis is away.

use std::time::Duration;

use serde_json::json;
use testkit::{Flood, Redis, eventually, free_port};

use crate::ruled::Ruled;

#[test]
fn an_outage_is_marked_counted_and_logged_once() {
    let mut redis = Redis::start();
    let rules = "rules:
  - {name: local, limit: 2/h}
  - {name: open, limit: 1/h, on_store_failure: allow}
  - {name: shut, limit: 9/h, on_store_failure: deny}
  - {name: trial, limit: 9/h, on_store_failure: deny, mode: shadow}";
    let ruled = Ruled::with_flags(rules, &["--store", &redis.url(), "--log-format", "json"]);
    let mut api = ruled.server.client();
    let store_is = |state: &str| {
        eventually("/readyz follows the store", || {
            ruled.server.client().get("/readyz").json()["store"] == state
        })
    };
    redis.process.stop();
    store_is("down");
    assert_eq!(
        (
            api.get("/readyz").status,
            ruled.server.metric("ratewell_store_up")
        ),
        (200, 0.0)
    );

    let mut statuses = |rules: &[&str]| {
        let checks: Vec<_> = rules
            .iter()
            .map(|rule| json!({"rule": rule, "key": "a"}))
            .collect();
        [(); 3].map(|()| {
            let reply = api.post("/v1/check", json!({"checks": checks}));
            assert_eq!(reply.json()["degraded"], true);
            reply.status
        })
    };
    assert_eq!(statuses(&["open", "trial"]), [200; 3]);
    assert_eq!(statuses(&["open", "shut"]), [503; 3]);
    assert_eq!(statuses(&["local"]), [200, 200, 429]);
    assert_eq!(
        api.post("/v1/reset", json!({"rule": "local", "key": "a"}))
            .status,
        503
    );
    assert_eq!(
        ruled.server.metric("ratewell_degraded_decisions_total"),
        10.0
    );

    redis.restart();
    store_is("up");
    assert_eq!(
        api.post("/v1/check", json!({"rule": "local", "key": "a"}))
            .json()["degraded"],
        false
    );
    let log = ruled.server.process.output();
    assert!(
        log.lines()
            .all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
    );
    assert_eq!(
        (
            log.matches("store is down").count(),
            log.matches("store is back").count()
        ),
        (1, 1)
    );
}

#[test]
fn a_wrong_password_is_named_and_not_shown() {
    let redis = Redis::with_config("requirepass right");
    let server = crate::serve(&["--store", &redis.url().replace("://", "://:hunter2@")]);
    let said = server.process.output() + &server.client().get("/v1/rules").body;
    assert!(
        said.matches("wrong password").count() == 3 && !said.contains("hunter2"),
        "{said}"
    );
}

#[test]
fn a_flat_refusal_needs_no_store() {
    let rules = "rules:
  - {name: banned, match: {path: /banned}, limit: 0/s}
  - {name: keyed, match: {path: /keyed}, key: 'header:x-key', on_missing_key: deny, limit: 5/s}
  - {name: all, limit: 100/s}";
    let nowhere = format!("redis://127.0.0.1:{}", free_port());
    for policy in ["allow", "local", "deny"] {
        let ruled = Ruled::with_flags(rules, &["--store", &nowhere, "--on-store-failure", policy]);
        assert_eq!(
            ["GET /banned", "GET /keyed"].map(|request| ruled.visit(request, &[]).status),
            [429; 2],
            "{policy}"
        );
        assert_eq!(
            ruled.visit("GET /keyed", &["X-Key: a"]).status,
            if policy == "deny" { 429 } else { 204 }
        );
    }
}

#[test]
fn a_redis_that_keeps_stopping_is_logged_once_in_a_while() {
    let redis = Redis::start();
    let server = crate::serve(&["--store", &redis.url(), "--store-timeout", "100ms"]);
    let load = Flood::start(server.port, 1, |client, _| {
        std::thread::sleep(Duration::from_millis(5));
        client.post("/v1/check", json!({"key": "a", "limit": "1000/s"}))
    });
    for _ in 0..20 {
        for (signal, millis) in [("STOP", 130), ("CONT", 70)] {
            redis.process.signal(signal);
            std::thread::sleep(Duration::from_millis(millis));
        }
    }
    assert_eq!(load.finish().into_keys().collect::<Vec<_>>(), [200]);
    let log = server.process.output();
    assert!(
        (1..=3).contains(&log.matches("store is down").count()),
        "{log}"
    );
    eventually("the store is back", || {
        server.metric("ratewell_store_up") == 1.0
    });
}
