//! What /v1/rules says of the whole fleet, and acting on the keys that it lists.

use serde_json::{Value, json};
use testkit::{Redis, eventually};

use crate::overrides::{RULES, set, usage};
use crate::ruled::Ruled;

const SECRET: &str = "sk_live_0123456789abcdef";

fn status(server: &Ruled) -> Value {
    server.server.client().get("/v1/rules").json()
}

fn total(server: &Ruled, rule: &str) -> Value {
    let rules = status(server)["fleet"]["rules"].take();
    rules
        .as_array()
        .unwrap()
        .iter()
        .find(|total| total["name"] == rule)
        .cloned()
        .unwrap_or_default()
}

fn deny(server: &Ruled, key: impl Into<Value>, times: usize) {
    let (mut client, request) = (
        server.server.client(),
        json!({"rule": "api", "key": key.into(), "cost": 11}),
    );
    (0..times).for_each(|_| assert_eq!(client.post("/v1/check", request.clone()).status, 429));
}

#[test]
fn counts_and_most_denied_keys_are_added_up() {
    crate::on_two_servers(RULES, |servers| {
        for (server, counts) in servers.iter().zip([[100, 40, 0], [21, 46, 70]]) {
            (0..150).for_each(|other| deny(server, format!("{} {other}", server.server.port), 1));
            ["a", "b", "c"]
                .into_iter()
                .zip(counts)
                .for_each(|(key, count)| deny(server, key, count));
        }
        eventually("the other has reported", || {
            total(&servers[0], "api")["denied"] == 577
        });
        let api = total(&servers[0], "api");
        // The first server lists only some of its keys, and the third is not among them.
        let top = [0, 1, 2].map(|at| {
            (
                &api["most_denied"][at]["denials"],
                &api["most_denied"][at]["estimate"],
            )
        });
        assert_eq!(json!(top), json!([[121, false], [86, false], [70, true]]));
        let charted: u64 = api["history"]
            .as_array()
            .unwrap()
            .iter()
            .map(|point| point[2].as_u64().unwrap())
            .sum();
        assert_eq!(charted, 577);

        let fleet = status(&servers[0])["fleet"].take();
        assert_eq!(
            fleet["servers"][0]["rules_digest"],
            fleet["servers"][1]["rules_digest"]
        );
        servers[1].server.process.signal("KILL");
        eventually("the dead one has gone", || {
            status(&servers[0])["fleet"]["servers"][1].is_null()
        });
    });
}

#[test]
fn a_masked_key_can_be_acted_on_by_its_handle() {
    let act = |denier: &Ruled, operator: &Ruled| {
        for key in [json!(SECRET), json!({"ip": "203.0.113.7"})] {
            let check = || {
                denier
                    .post("check", json!({"rule": "api", "key": key, "cost": 10}))
                    .status
            };
            assert_eq!([check(), check()], [200, 429]);
            let handle = usage(denier, "api", key.clone())["key_id"].take();
            eventually("it is listed", || {
                total(operator, "api")["most_denied"]
                    .to_string()
                    .contains(handle.as_str().unwrap())
            });
            let by_handle = json!({"id": handle});
            assert_eq!(usage(operator, "api", by_handle.clone())["used"], 10);
            assert_eq!(
                operator
                    .post("check", json!({"rule": "api", "key": by_handle}))
                    .status,
                400
            );
            assert_eq!(
                operator
                    .post("reset", json!({"rule": "api", "key": by_handle}))
                    .status,
                200
            );
            assert_eq!(check(), 200);
            set(operator, "api", by_handle, json!({"blocked": true}));
            eventually("it is blocked", || {
                usage(denier, "api", key.clone())["source"] == "block"
            });
        }
        let partner = json!({"id": usage(denier, "api", "partner")["key_id"]});
        assert_eq!(usage(operator, "api", partner)["results"][2]["limit"], 20);
    };
    let alone = Ruled::start(RULES);
    act(&alone, &alone);
    crate::on_two_servers(RULES, |servers| act(&servers[0], &servers[1]));
}

#[test]
fn a_failed_reload_shows_on_every_server_until_it_is_mended() {
    let redis = Redis::start();
    let servers = [(); 2].map(|()| Ruled::with_flags(RULES, &["--store", &redis.url()]));
    std::fs::write(servers[0].file(), "rules: [{name: api, limt: 1/s}]").unwrap();
    eventually("the other tells", || {
        status(&servers[1])["fleet"]["servers"]
            .to_string()
            .contains("limt")
    });
    assert_eq!(status(&servers[0])["reload"]["outcome"], "failed");
    assert_eq!(servers[0].server.metric("ratewell_last_reload_failed"), 1.0);
    std::fs::write(servers[0].file(), RULES).unwrap();
    eventually("it is mended", || {
        status(&servers[0])["reload"]["outcome"] == "ok"
    });
}

#[test]
fn a_frozen_redis_shows_with_no_traffic() {
    let redis = Redis::start();
    let server = Ruled::with_flags(RULES, &["--store", &redis.url()]);
    redis.process.signal("STOP");
    let status = status(&server);
    assert!(
        status["store"]["error"].is_string() && status["fleet"]["error"].is_string(),
        "{status}"
    );
}

#[test]
fn denials_are_logged_masked_and_capped() {
    let server = Ruled::with_flags(RULES, &["--log-denials", "--log-format", "json"]);
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    set(
        &server,
        "api",
        SECRET,
        json!({"blocked": true, "ttl": "1h"}),
    );
    server.visit(
        "GET /api",
        &[
            &format!("X-Api-Key: {SECRET}"),
            &format!("traceparent: 00-{trace}-00f067aa0ba902b7-01"),
        ],
    );
    server.post("check", json!({"limit": "0/s", "key": SECRET}));
    let denials = || -> Vec<Value> {
        let lines = server.server.process.output();
        lines
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|it| it["message"] == "denied")
            .collect()
    };
    eventually("both are logged", || denials().len() == 2);
    let line = &denials()[0];
    assert_eq!(
        [&line["rule"], &line["reason"], &line["trace_id"]],
        ["api", "blocked", trace]
    );
    assert!(line["retry_after_ms"].as_u64() > Some(3_000_000));
    assert_eq!(
        usage(&server, "api", json!({"id": line["handle"]}))["key"],
        line["key"]
    );
    assert!(!server.server.process.output().contains(&SECRET[4..]));

    eventually("some are left out", || {
        deny(&server, "flood", 300);
        server
            .server
            .process
            .output()
            .contains("left out of the log")
    });
}
