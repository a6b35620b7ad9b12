//! Reservations and concurrent limits, through the server and behind the layer.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};
use testkit::{Client, FaultProxy, Redis, eventually};

use crate::ruled::Ruled;
use crate::{on_two_servers, race};

const RULES: &str = "rules:
  - name: model
    key: header:x-api-key
    limit: [{rate: 9000/366d, algorithm: fixed-window}, 3 concurrent]
    plans: {pro: [90000/366d, 30 concurrent], internal: unlimited}";

fn model(cost: u64) -> Value {
    json!({"rule": "model", "key": "sk-1", "cost": cost})
}

fn reserve(ruled: &Ruled, request: Value) -> Value {
    let reply = ruled.post("reserve", request);
    assert_eq!(reply.status, 200, "{}", reply.body);
    reply.json()["reservation"].clone()
}

/// The tokens and the slots.
fn usage(ruled: &Ruled) -> Value {
    let results = &ruled.post("peek", model(0)).json()["results"];
    json!([results[0]["used"], results[1]["used"]])
}

#[test]
fn sixty_four_racers_get_exactly_the_slots_and_the_denied_spend_nothing() {
    on_two_servers(RULES, |servers| {
        for (rate_key, slot_key) in [("one", "one"), ("user", "pool")] {
            let checks = json!([{"key": rate_key, "limit": "1000/366d", "cost": 10}, {"key": slot_key, "limit": "5 concurrent"}]);
            let answers = race(64, |number| {
                servers[number % 2]
                    .post("reserve", json!({"checks": checks}))
                    .json()
            });
            assert_eq!(
                answers
                    .iter()
                    .filter(|answer| answer["reservation"].is_string())
                    .count(),
                5
            );
            assert_eq!(
                answers
                    .iter()
                    .filter(|answer| answer["reason"] == "concurrent")
                    .count(),
                59
            );
            let results = &servers[0].post("peek", json!({"checks": checks})).json()["results"];
            assert_eq!(
                json!([results[0]["used"], results[1]["used"]]),
                json!([50, 5])
            );
        }
    });
}

#[test]
fn twenty_racing_settlements_have_one_effect() {
    on_two_servers(RULES, |servers| {
        servers[0].post(
            "record",
            json!({"key": "other", "limit": "9000/366d", "cost": 5_000}),
        );
        let checks = json!([model(3_000), {"key": "other", "limit": "9000/366d", "cost": 3_000}]);
        let settlement = json!({"reservation": reserve(&servers[0], json!({"checks": checks})), "costs": [1_000, 500]});
        let answers = race(20, |number| {
            servers[number % 2]
                .post("settle", settlement.clone())
                .json()
        });
        // On Cluster, each slot can be settled by another of them.
        assert!(
            (1..=2).contains(
                &answers
                    .iter()
                    .filter(|answer| answer["settled"] == true)
                    .count()
            )
        );
        let last = servers[1].post("settle", settlement).json();
        let used: Vec<_> = last["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["name"], it["used"]]))
            .collect();
        assert_eq!(
            json!([last["settled"], used]),
            json!([
                false,
                [
                    ["model-366d", 1_000],
                    ["model-concurrent", 0],
                    ["9000/366d", 5_500]
                ]
            ])
        );
    });
}

#[test]
fn a_holder_that_is_killed_frees_its_slot_at_the_ttl_and_can_still_be_settled() {
    on_two_servers(RULES, |servers| {
        let mut request = model(3_000);
        request["ttl"] = "2s".into();
        let reservation = reserve(&servers[0], request);
        assert_eq!(usage(&servers[1]), json!([3_000, 1]));
        servers[0].server.process.signal("KILL");
        eventually("the slot is free", || {
            usage(&servers[1]) == json!([3_000, 0])
        });
        assert_eq!(
            servers[1]
                .post("renew", json!({"reservation": reservation}))
                .json(),
            json!({"renewed": false})
        );
        assert_eq!(
            servers[1]
                .post("settle", json!({"reservation": reservation, "cost": 40}))
                .json()["used"],
            40
        );
    });
}

#[test]
fn a_settlement_that_is_retried_after_a_lost_reply_has_one_effect() {
    let redis = Redis::start();
    let network = FaultProxy::to(redis.port);
    let ruled = Ruled::with_flags(RULES, &["--store", &network.url()]);
    reserve(&ruled, model(5_000));
    let settlement = json!({"reservation": reserve(&ruled, model(3_000)), "cost": 0});
    network.lose_next_reply();
    assert_eq!(
        ruled.post("settle", settlement.clone()).json()["degraded"],
        true
    );
    eventually("the retry is answered", || {
        let answer = ruled.post("settle", settlement.clone()).json();
        answer["settled"] == false && answer["degraded"] == false
    });
    assert_eq!(usage(&ruled), json!([5_000, 1]));
    let settlements = |outcome| {
        ruled.server.metric(&format!(
            r#"ratewell_settlements_total{{outcome="{outcome}"}}"#
        ))
    };
    assert!(settlements("deferred") >= 1.0 && settlements("unchanged") == 1.0);
}

#[test]
fn a_reservation_outlives_a_reload_and_a_change_of_plan() {
    let ruled = Ruled::start(RULES);
    let reservation = reserve(&ruled, model(3_000));
    let mut upgraded = model(100);
    upgraded["plan"] = "pro".into();
    reserve(&ruled, upgraded);
    fs::write(ruled.file(), RULES.replace("9000/", "8000/")).unwrap();
    eventually("it reloads", || {
        ruled.post("peek", model(0)).json()["limit"] == 8_000
    });
    assert_eq!(
        ruled
            .post("renew", json!({"reservation": reservation, "ttl": "5min"}))
            .json()["renewed"],
        true
    );
    assert_eq!(
        ruled
            .post("settle", json!({"reservation": reservation, "cost": 1}))
            .json()["settled"],
        true
    );
    assert_eq!(usage(&ruled), json!([101, 1]));
}

#[test]
fn an_unlimited_or_exempt_key_holds_nothing() {
    let ruled = Ruled::start(&format!(
        "exempt: 192.0.2.1\n{RULES}\n  - {{name: jobs, limit: [5/h, 1 concurrent]}}"
    ));
    for request in [
        json!({"rule": "model", "key": "a", "plan": "internal"}),
        json!({"rule": "jobs", "key": "192.0.2.1"}),
    ] {
        for reservation in [(); 3].map(|()| reserve(&ruled, request.clone())) {
            assert_eq!(
                ruled
                    .post("renew", json!({"reservation": reservation}))
                    .json()["renewed"],
                true
            );
            assert_eq!(
                ruled
                    .post("settle", json!({"reservation": reservation, "cost": 99}))
                    .json()["used"],
                0
            );
        }
    }
    assert_eq!(ruled.server.metric("ratewell_keys"), 0.0);
}

#[test]
fn headers_describe_a_concurrent_limit_only_when_it_denies_or_stands_alone() {
    let ruled = Ruled::start(RULES);
    let first = ruled.post("reserve", model(1));
    let policy =
        r#""model-366d";q=9000;w=31622400, "model-concurrent";q=3;qu="concurrent-requests""#;
    assert_eq!(
        (
            first.header("ratelimit-policy"),
            first.header("x-ratelimit-limit")
        ),
        (Some(policy), Some("9000"))
    );
    let denial = [(); 3]
        .map(|()| ruled.post("reserve", model(1)))
        .into_iter()
        .last()
        .unwrap();
    assert_eq!(
        (
            denial.status,
            denial.header("x-ratelimit-limit"),
            denial.header("retry-after")
        ),
        (429, Some("3"), Some("1"))
    );
    let alone = ruled.post(
        "reserve",
        json!({"key": "a", "limit": {"concurrent": 2, "name": "jobs"}}),
    );
    assert_eq!(
        (
            alone.header("x-ratelimit-remaining"),
            alone.header("ratelimit")
        ),
        (Some("1"), Some(r#""jobs";r=1"#))
    );
    assert_eq!(
        ruled
            .server
            .metric(r#"ratewell_denials_total{rule="model",reason="concurrent"}"#),
        1.0
    );
}

#[test]
fn forward_auth_and_replay_skip_concurrent_limits_and_warn_once() {
    let ruled = Ruled::start(
        "rules: [{name: a, limit: [1 concurrent, 9/h]}, {name: b, limit: 0 concurrent}]",
    );
    assert_eq!(
        [(); 3].map(|()| ruled.left("GET /", &[])),
        [Some(8), Some(7), Some(6)]
    );
    assert_eq!(
        ruled
            .server
            .process
            .output()
            .matches("skips concurrent limits")
            .count(),
        1
    );
    let log = testkit::repository().join("examples/access.log");
    let output = crate::ratewell(&["replay", "--compare", "--rules"])
        .args([ruled.file(), log])
        .output()
        .unwrap();
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stdout).contains("9/h alone under"),
        "{output:?}"
    );
    assert_eq!(
        String::from_utf8_lossy(&output.stderr)
            .matches("concurrent limits are skipped")
            .count(),
        1
    );
}

#[test]
fn record_and_refund_reach_the_rates_of_a_rule_that_also_has_slots() {
    let ruled = Ruled::start(RULES);
    assert_eq!(ruled.post("record", model(700)).json()["used"], 700);
    assert_eq!(ruled.post("refund", model(200)).json()["used"], 500);
    assert_eq!(ruled.post("peek", model(1)).json()["results"][1]["used"], 0);
}

#[test]
fn admit_reserves_only_under_a_concurrent_limit() {
    let ruled = Ruled::start(RULES);
    let checked = ruled
        .post("admit", json!({"key": "a", "limit": "5/h", "ttl": "5s"}))
        .json();
    assert_eq!(
        (&checked["used"], checked.get("reservation")),
        (&json!(1), None)
    );
    let reserved = ruled.post("admit", model(700)).json();
    assert_eq!(reserved["results"][1]["used"], 1);
    let settled = ruled
        .post(
            "settle",
            json!({"reservation": reserved["reservation"], "cost": 50}),
        )
        .json();
    assert_eq!(
        (&settled["used"], &settled["results"][1]["used"]),
        (&json!(50), &json!(0))
    );
}

#[test]
fn a_failure_policy_beside_a_rule_is_refused_in_both_forms() {
    let ruled = Ruled::start(RULES);
    let one = json!({"rule": "model", "key": "a", "on_store_failure": "deny"});
    let list = json!({"checks": [{"rule": "model", "key": "a"}], "on_store_failure": "deny"});
    let [one, list] = [one, list].map(|body| ruled.post("peek", body).json());
    assert_eq!((&one["status"], &one), (&json!(400), &list));
}

#[test]
fn a_bad_request_says_what_to_write_and_changes_nothing() {
    let ruled = Ruled::start(RULES);
    let two = reserve(
        &ruled,
        json!({"checks": [model(7), {"key": "a", "limit": "1/h"}]}),
    );
    let limit = |limit: Value| json!({"key": "a", "limit": limit});
    let with = |field: &str, value: Value| json!({"rule": "model", "key": "sk-1", field: value});
    let cases = [
        ("check", model(1), "use reserve"),
        ("record", limit(json!("3 concurrent")), "use reserve"),
        ("refund", limit(json!("3 concurrent")), "use reserve"),
        ("reserve", with("ttl", json!("50ms")), "100ms to 24h"),
        ("reserve", with("ttl", json!("2d")), "100ms to 24h"),
        ("reserve", with("ttl", json!(60)), "such as \"30s\""),
        ("reserve", with("ttl", json!("60")), "such as 30s"),
        ("reserve", with("wait", json!("61s")), "at most 60s"),
        (
            "reserve",
            json!({"checks": [with("ttl", json!("1s"))]}),
            "beside checks",
        ),
        ("peek", with("wait", json!("1s")), "only for /v1/check"),
        ("check", with("ttl", json!("1s")), "only for /v1/reserve"),
        ("pause", model(1), "for is missing"),
        ("pause", with("for", json!("25h")), "at most 24h"),
        ("reserve", limit(json!("100001 concurrent")), "0 to 100000"),
        (
            "reserve",
            limit(json!("concurrent: 3")),
            "as in \"3 concurrent\"",
        ),
        (
            "reserve",
            limit(json!({"concurrent": 3, "rate": "1/s"})),
            "only a name",
        ),
        (
            "reserve",
            limit(json!({"concurrent": 3, "lockout": "1h"})),
            "only a name",
        ),
        ("settle", json!({"reservation": "abc"}), "no reservation"),
        ("renew", json!({"reservation": ""}), "no reservation"),
        ("settle", json!({"cost": 1}), "reservation is missing"),
        (
            "settle",
            json!({"reservation": two, "cost": 1}),
            "has 2 checks",
        ),
        (
            "settle",
            json!({"reservation": two, "costs": [1]}),
            "which is 2, not 1",
        ),
        (
            "settle",
            json!({"reservation": two, "costs": [1, -1]}),
            "whole number",
        ),
    ];
    for (route, request, hint) in cases {
        let reply = ruled.post(route, request);
        assert!(
            reply.status == 400 && reply.json()["detail"].as_str().unwrap().contains(hint),
            "{hint}: {}",
            reply.body
        );
    }
    assert_eq!(usage(&ruled), json!([7, 1]));
}

#[test]
fn behind_the_layer_a_slot_is_held_until_the_last_byte_or_until_the_client_goes() {
    let redis = Redis::start();
    let ruled = Ruled::with_flags(RULES, &["--store", &redis.url()]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let store = ratewell::Store::redis(&redis.url()).timeout(std::time::Duration::from_secs(30));
    let rules =
        ratewell_rules::Rules::load(ruled.file(), runtime.block_on(store.connect()).unwrap())
            .unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let address = listener.local_addr().unwrap();
    // Far more than the sockets' buffers hold, so its last byte waits for the client.
    let long = || async {
        let pieces = std::iter::repeat_n(bytes::Bytes::from(vec![0; 1 << 20]), 1_000);
        axum::body::Body::from_stream(futures_util::stream::iter(
            pieces.map(Ok::<_, std::io::Error>),
        ))
    };
    let router = axum::Router::new()
        .route("/long", axum::routing::get(long))
        .fallback(|| async {})
        .layer(rules.layer());
    runtime.spawn(async {
        axum::serve(
            listener,
            router.into_make_service_with_connect_info::<SocketAddr>(),
        )
        .await
    });

    let streams = [(); 3].map(|()| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream
            .write_all(b"GET /long HTTP/1.1\r\nHost: a\r\nX-Api-Key: sk-1\r\n\r\n")
            .unwrap();
        stream.read_exact(&mut [0; 4_096]).unwrap();
        stream
    });
    let mut client = Client::new(address.port());
    assert_eq!(
        client.send("GET", "/", &["X-Api-Key: sk-1"], "").status,
        429
    );
    drop(streams);
    eventually("the slots are free", || usage(&ruled) == json!([3, 0]));
    assert_eq!(
        client.send("GET", "/", &["X-Api-Key: sk-1"], "").status,
        200
    );
    eventually("the answered request has freed its slot", || {
        usage(&ruled) == json!([4, 0])
    });
}
