//! Lock-outs, through the server.

use serde_json::{Value, json};
use testkit::{Redis, eventually};

use crate::ruled::Ruled;
use crate::{on_two_servers, race};

const RULES: &str = "rules:
  - {name: login, limit: {rate: 5/15min, algorithm: sliding-log, lockout: [1h, 5h]}}
  - {name: site, key: global, limit: 1000/366d}";

fn lockouts(ruled: &Ruled, rule: &str) -> f64 {
    ruled
        .server
        .metric(&format!(r#"ratewell_lockouts_total{{rule="{rule}"}}"#))
}

#[test]
fn fifty_parallel_denials_are_one_offence() {
    on_two_servers(RULES, |servers| {
        let alone = json!({"rule": "login", "key": "203.0.113.7"});
        let across_slots =
            json!({"checks": [{"rule": "login", "key": "203.0.113.8"}, {"rule": "site"}]});
        for (request, offences_so_far) in [(alone, 1.0), (across_slots, 2.0)] {
            let answers = race(55, |number| {
                servers[number % 2].post("check", request.clone()).json()
            });
            let denials: Vec<_> = answers
                .iter()
                .filter(|answer| answer["allowed"] == false)
                .collect();
            assert_eq!(denials.len(), 50);
            for denial in denials {
                assert_eq!(
                    (&denial["reason"], &denial["degraded"]),
                    (&json!("lockout"), &json!(false))
                );
                assert!(
                    (3_500_000..=3_600_000).contains(&denial["retry_after_ms"].as_u64().unwrap()),
                    "{denial}"
                );
            }
            assert_eq!(
                servers
                    .iter()
                    .map(|ruled| lockouts(ruled, "login"))
                    .sum::<f64>(),
                offences_so_far
            );
        }
        let denials = r#"ratewell_denials_total{rule="login",reason="lockout"}"#;
        assert_eq!(
            servers
                .iter()
                .map(|ruled| ruled.server.metric(denials))
                .sum::<f64>(),
            100.0
        );
        assert_eq!(
            servers[0].post("peek", json!({"rule": "site"})).json()["used"],
            5
        );
    });
}

#[test]
fn a_gateway_tells_the_client_when_the_lock_out_ends() {
    let ruled = Ruled::start(RULES);
    assert_eq!([(); 5].map(|()| ruled.visit("GET /", &[]).status), [204; 5]);
    let denial = ruled.visit("GET /", &[]);
    assert_eq!(
        (denial.status, denial.header("retry-after")),
        (429, Some("3600"))
    );
    ruled.post("reset", json!({"rule": "login", "key": "127.0.0.1"}));
    assert_eq!(ruled.left("GET /", &[]), Some(4));
}

#[test]
fn a_lock_out_holds_while_redis_is_down() {
    let mut redis = Redis::start();
    let ruled = Ruled::with_flags("rules: []", &["--store", &redis.url()]);
    let check = |key| {
        ruled
            .post(
                "check",
                json!({"key": key, "limit": {"rate": "1/50ms", "lockout": "1h"}}),
            )
            .json()
    };
    eventually("the key is locked out", || {
        check("a")["reason"] == "lockout"
    });
    redis.process.stop();
    // By now the limit itself has room again.
    std::thread::sleep(std::time::Duration::from_millis(60));
    eventually("the policy answers", || check("b")["degraded"] == true);
    let figures = |answer: Value| json!([answer["reason"], answer["degraded"]]);
    assert_eq!(figures(check("a")), json!(["lockout", true]));
}

#[test]
fn a_lock_out_from_one_outage_does_not_return_in_the_next_once_it_is_lifted() {
    let mut redis = Redis::start();
    let ruled = Ruled::with_flags("rules: []", &["--store", &redis.url()]);
    let ask = |cost| json!({"key": "a", "limit": {"rate": "9/h", "lockout": "1d"}, "cost": cost});
    redis.process.stop();
    eventually("the policy locks it out", || {
        ruled.post("check", ask(9)).json()["reason"] == "lockout"
    });
    redis.restart();
    eventually("Redis has the lock-out", || {
        let answer = ruled.post("check", ask(0)).json();
        answer["degraded"] == false && answer["reason"] == "lockout"
    });
    redis.run("FLUSHALL");
    assert_eq!(ruled.post("check", ask(0)).status, 200);
    redis.process.stop();
    let answer = ruled.post("check", ask(0)).json();
    assert_eq!(
        (&answer["allowed"], &answer["degraded"]),
        (&json!(true), &json!(true))
    );
}

#[test]
fn an_exempt_address_is_never_locked_out() {
    let ruled = Ruled::start(&format!("exempt: 2001:db8::1\n{RULES}"));
    let check = |address| {
        ruled
            .post("check", json!({"rule": "login", "key": address}))
            .status
    };
    assert_eq!([(); 6].map(|()| check("2001:db8::2"))[5], 429);
    assert_eq!(check("2001:db8::1"), 200);
}

#[test]
fn an_inline_request_picks_its_failure_policy() {
    let ruled = Ruled::with_flags(
        RULES,
        &[
            "--store",
            &format!("redis://127.0.0.1:{}", testkit::free_port()),
        ],
    );
    let check = |policy| {
        ruled.post(
            "check",
            json!({"key": "a", "limit": "1/h", "on_store_failure": policy}),
        )
    };
    assert_eq!(
        ["allow", "allow", "local", "local", "deny"].map(|it| check(it).status),
        [200, 200, 200, 429, 503]
    );
    assert_eq!(
        [check("local"), check("deny")].map(|reply| reply.json()["reason"].clone()),
        ["limit", "store"]
    );
    let listed = json!({"on_store_failure": "deny", "checks": [{"key": "b", "limit": "1/h"}]});
    assert_eq!(ruled.post("check", listed).status, 503);
    assert_eq!(
        ruled
            .server
            .metric(r#"ratewell_denials_total{rule="(inline)",reason="store"}"#),
        3.0
    );
}
