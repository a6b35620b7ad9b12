//! An override changes only what it names, and a customer's calendar has the say.

use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Redis, eventually};

use crate::overrides::{remove, set, usage};
use crate::ruled::Ruled;

/// Years, so that no test is likely to run across an edge.
const RULES: &str = "rules:
  - name: api
    match: none
    key: header:x-api-key
    limit: [20/366d, {rate: 100/year, anchor: 2026-07-19T03:17}, 3 concurrent]
    plans: {pro: [200/366d, 1000/year]}
    overrides: {partner: [unlimited/366d, 7/h]}
  - {name: login, match: {path: /login}, limit: {rate: 1/366d, lockout: 1h}, overrides: {10.0.0.1: 2/366d}}";

fn on_both_stores(test: impl Fn(&Ruled)) {
    let redis = Redis::start();
    test(&Ruled::start(RULES));
    test(&Ruled::with_flags(RULES, &["--store", &redis.url()]));
}

/// How many of `count` calls pass.
fn spend(server: &Ruled, key: &str, count: usize) -> usize {
    let passes = |_: &usize| {
        let answer = server
            .post("reserve", json!({"rule": "api", "key": key}))
            .json();
        server.post("settle", json!({"reservation": answer["reservation"]}));
        answer["allowed"] == true
    };
    (0..count).filter(passes).count()
}

/// `NAME USED/LIMIT` for each limit of a key.
fn figures(answer: &Value) -> Vec<String> {
    let results = answer["results"].as_array().unwrap().iter();
    let shown = |it: &Value| {
        format!(
            "{} {}/{}",
            it["name"].as_str().unwrap(),
            it["used"],
            it["limit"]
        )
    };
    results.map(shown).collect()
}

#[test]
fn a_raise_of_the_rate_leaves_the_quota_in_force() {
    on_both_stores(|server| {
        assert_eq!(spend(server, "acme", 10), 10);
        set(
            server,
            "api",
            "acme",
            json!({"limit": "500/366d", "ttl": "24h"}),
        );
        assert_eq!(spend(server, "acme", 120), 90);
        assert_eq!(
            figures(&usage(server, "api", "acme")),
            [
                "api-366d 100/500",
                "api-1year 100/100",
                "api-concurrent 0/3"
            ]
        );
    });
}

#[test]
fn a_fractional_override_holds_under_a_plan_with_a_window() {
    let server = Ruled::start(
        "rules: [{name: api, match: none, key: header:x-api-key, limit: 20/h, \
         overrides: {filed: 1.5/h}, plans: {pro: {rate: 100/h, algorithm: fixed-window}}}]",
    );
    set(&server, "api", "set", json!({"limit": "1.5/h"}));
    for key in ["filed", "set"] {
        let answer = server.post("check", json!({"rule": "api", "key": key, "plan": "pro"}));
        assert_eq!(answer.json()["limit"], 2, "{key}");
    }
}

#[test]
fn a_lifted_quota_is_still_counted() {
    on_both_stores(|server| {
        let lift = json!({"limit": ["Unlimited / year", "unlimited per 366 days"]});
        let lift = set(server, "api", "acme", lift);
        assert_eq!(spend(server, "acme", 110), 110);
        assert_eq!(usage(server, "api", "acme")["unlimited"], false);
        remove(server, &lift);
        assert_eq!(
            figures(&usage(server, "api", "acme"))[1],
            "api-1year 110/100"
        );

        let lift = set(server, "api", "other", json!({"limit": "unlimited"}));
        assert_eq!(spend(server, "other", 30), 30);
        assert_eq!(usage(server, "api", "other")["unlimited"], true);
        remove(server, &lift);
        assert_eq!(
            figures(&usage(server, "api", "other"))[1],
            "api-1year 30/100"
        );
    });
}

#[test]
fn an_override_in_the_file_is_laid_over_the_plan_of_the_call() {
    let server = Ruled::start(RULES);
    let answer = server.post(
        "usage",
        json!({"rule": "api", "key": "partner", "plan": "pro"}),
    );
    assert_eq!(figures(&answer.json()), ["api-1year 0/1000", "api-1h 0/7"]);
}

#[test]
fn an_override_in_the_file_keeps_the_lock_out() {
    on_both_stores(|server| {
        let check = || {
            server
                .post("check", json!({"rule": "login", "key": "10.0.0.1"}))
                .json()
        };
        let reasons = [(); 3].map(|()| check()["reason"].clone());
        assert_eq!(json!(reasons), json!([null, null, "lockout"]));
    });
}

#[test]
fn a_move_to_a_plan_and_a_raise_both_hold() {
    on_both_stores(|server| {
        set(server, "api", "acme", json!({"plan": "pro"}));
        set(server, "api", "acme", json!({"limit": "500/366d"}));
        set(
            server,
            "api",
            "acme",
            json!({"limit": "2000/year", "ttl": "1h"}),
        );
        let standing = usage(server, "api", "acme");
        assert_eq!(figures(&standing), ["api-366d 0/500", "api-1year 0/2000"]);
        assert_eq!(standing["plan"], "pro");
    });
}

#[test]
fn a_shorter_block_never_replaces_a_longer_one() {
    on_both_stores(|server| {
        let block = |key, ttl: Value| set(server, "api", key, json!({"blocked": true, "ttl": ttl}));
        block("lasting", Value::Null);
        block("lasting", "1ms".into());
        block("day", "24h".into());
        assert_eq!(block("day", "1ms".into())["kept"], true);
        eventually("the short ones have ended", || {
            usage(server, "api", "lasting")["overrides"][1].is_null()
        });
        for key in ["lasting", "day"] {
            assert_eq!(usage(server, "api", key)["reason"], "blocked");
        }
    });
}

#[test]
fn a_blocked_key_is_shown_its_real_figures() {
    on_both_stores(|server| {
        spend(server, "acme", 4);
        set(server, "api", "acme", json!({"blocked": true}));
        for _ in 0..30 {
            let denial = server
                .post("reserve", json!({"rule": "api", "key": "acme"}))
                .json();
            assert_eq!(figures(&denial)[..2], ["api-366d 4/20", "api-1year 4/100"]);
        }
    });
}

#[test]
fn a_block_holds_over_lifted_limits_and_its_headers_leave_them_out() {
    let server = Ruled::start("rules: [{name: api, match: none, limit: [100/year, 20/h]}]");
    let deny = |key: &str, lift: &str| {
        set(&server, "api", key, json!({"limit": lift}));
        set(&server, "api", key, json!({"blocked": true}));
        let denial = server.post("check", json!({"rule": "api", "key": key}));
        assert_eq!(denial.status, 429);
        assert_eq!(denial.json()["reason"], "blocked");
        denial
    };
    let denial = deny("acme", "unlimited/year");
    assert_eq!(denial.header("x-ratelimit-limit"), Some("20"));
    assert_eq!(
        denial.header("ratelimit-policy"),
        Some(r#""api-1h";q=20;w=3600"#)
    );
    assert_eq!(deny("other", "unlimited").header("x-ratelimit-limit"), None);
    let rule = &server.server.client().get("/v1/rules").json()["rules"][0];
    assert_eq!(
        (&rule["denied"], &rule["shadow_denied"]),
        (&json!(2), &json!(0))
    );
}

#[test]
fn a_wait_allows_for_the_end_of_a_temporary_override() {
    let rules =
        "rules: [{name: api, match: none, key: ip, limit: {rate: 2/h, algorithm: sliding-log}}]";
    let throttle = |rate, ttl| json!({"limit": rate, "ttl": ttl});
    let block = |ttl| json!({"blocked": true, "ttl": ttl});
    // Each case has its overrides by prefix length, the units used, the cost, and the wait in minutes.
    let cases = [
        (vec![(32, throttle("1/d", "10min"))], 1, 1, Some(10)),
        (vec![(32, throttle("0/h", "10min"))], 0, 1, Some(10)),
        (vec![(32, throttle("1/h", "2h"))], 1, 1, Some(60)),
        (vec![(32, throttle("5/h", "10min"))], 5, 1, Some(60)),
        (vec![(32, throttle("5/h", "10min"))], 5, 3, None),
        (
            vec![(32, throttle("0/h", "10min")), (32, block("5min"))],
            0,
            1,
            Some(10),
        ),
        (
            vec![(32, throttle("0/h", "10min")), (32, block("20min"))],
            0,
            1,
            Some(20),
        ),
        (
            vec![
                (32, throttle("0/h", "10min")),
                (24, throttle("0/h", "30min")),
            ],
            0,
            1,
            Some(30),
        ),
    ];
    let redis = Redis::start();
    for store in ["memory", &redis.url()] {
        let server = Ruled::with_flags(rules, &["--store", store]);
        for (number, (entries, used, cost, minutes)) in cases.iter().enumerate() {
            let key = format!("10.0.{number}.1");
            for (prefix, entry) in entries {
                set(&server, "api", format!("{key}/{prefix}"), entry.clone());
            }
            server.post("record", json!({"rule": "api", "key": key, "cost": used}));
            let denial = server.post("check", json!({"rule": "api", "key": key, "cost": cost}));
            let wait = denial.header("retry-after");
            let wait = wait.map(|seconds| seconds.parse::<u64>().unwrap().div_ceil(60));
            assert_eq!((denial.status, wait), (429, *minutes), "case {number}");
            if let Some(minutes) = minutes {
                let reset: u64 = denial.header("x-ratelimit-reset").unwrap().parse().unwrap();
                let until_reset = reset - Timestamp::now().as_second() as u64;
                assert_eq!((until_reset + 30) / 60, *minutes, "case {number}");
            }
        }
    }
}

#[test]
fn a_limit_that_outlasts_an_override_keeps_its_own_reset() {
    let rules = "rules: [{name: api, match: none, key: ip, limit: {rate: 1/h, burst: 3}}]";
    let server = Ruled::with_flags(rules, &[]);
    set(
        &server,
        "api",
        "10.0.0.1",
        json!({"limit": "9/d", "ttl": "10min"}),
    );
    server.post(
        "record",
        json!({"rule": "api", "key": "10.0.0.1", "cost": 3}),
    );
    let denial = server
        .post("check", json!({"rule": "api", "key": "10.0.0.1"}))
        .json();
    let hours = |field: &str| denial[field].as_u64().unwrap().div_ceil(3_600_000);
    assert_eq!((hours("retry_after_ms"), hours("reset_after_ms")), (1, 3));
}

#[test]
fn a_flood_from_a_blocked_key_costs_redis_little() {
    let redis = Redis::start();
    let server = Ruled::with_flags(RULES, &["--store", &redis.url()]);
    set(&server, "login", "10.0.0.9", json!({"blocked": true}));
    let (mut client, started) = (server.server.client(), std::time::Instant::now());
    redis.run("CONFIG RESETSTAT");
    for _ in 0..1_000 {
        let denial = client.post("/v1/check", json!({"rule": "login", "key": "10.0.0.9"}));
        assert_eq!(denial.status, 429);
    }
    let calls = redis.info("cmdstat_evalsha");
    let calls: u64 = calls.split(['=', ',']).nth(1).unwrap().parse().unwrap();
    assert!(calls <= 12 * (started.elapsed().as_secs() + 2), "{calls}");
}

#[test]
fn a_customer_who_starts_to_pay_gets_one_allowance_until_the_next_billing_day() {
    let rules = "rules: [{name: api, match: none, limit: 10/month, plans: {pro: 1000/month}}]";
    let paying_since: Timestamp = "2027-01-20T10:00:00Z".parse().unwrap();
    let redis = Redis::frozen_at(paying_since.as_second() as u64);
    let server = Ruled::with_flags(rules, &["--store", &redis.url()]);
    let check = |mut request: Value| {
        (request["rule"], request["key"]) = ("api".into(), "acme".into());
        let answer = server.post("check", request).json();
        (
            answer["used"].as_u64().unwrap(),
            answer["reset_after_ms"].as_u64().unwrap() / 3_600_000,
        )
    };
    assert_eq!(check(json!({"cost": 10})), (10, 12 * 24 - 10));
    assert_eq!(
        check(json!({"plan": "pro", "anchor": "2027-01-20"})),
        (11, 31 * 24 - 10)
    );
    assert_eq!(check(json!({"plan": "pro"})), (12, 31 * 24 - 10));
    let in_tokyo = json!({"plan": "pro", "anchor": "2026-03-01T00:00:00+09:00"});
    assert_eq!(check(in_tokyo), (13, 12 * 24 - 10 - 9));
}

#[test]
fn a_rule_that_matches_none_is_left_out_for_a_gateway() {
    let server = Ruled::start(RULES);
    assert_eq!(server.left("GET /anything", &["X-Api-Key: acme"]), None);
    assert_eq!(server.left("GET /login", &["X-Api-Key: acme"]), Some(0));
    assert_eq!(usage(&server, "api", "acme")["used"], 0);
}

#[test]
fn visitors_through_nat64_are_counted_by_their_ipv4_addresses() {
    let server = Ruled::start(RULES);
    let status = |address| {
        server
            .visit("GET /login", &[&format!("X-Forwarded-For: {address}")])
            .status
    };
    let visitors = ["64:ff9b::192.0.2.1", "64:ff9b::192.0.2.2", "192.0.2.2"];
    assert_eq!(visitors.map(status), [204, 204, 429]);
}

#[test]
fn the_usage_of_an_override_in_the_file_carries_over_from_its_leaky_bucket() {
    let now: Timestamp = "2027-01-20T10:00:00Z".parse().unwrap();
    let redis = Redis::frozen_at(now.as_second() as u64);
    // Format 1 kept this key's 100/h in a bucket. 60 units take 36 minutes to drain.
    let numbers = [now.as_microsecond() as u64, 2_160_000_000, 0, 100_000];
    let state: Vec<u8> = numbers
        .iter()
        .flat_map(|it| it.to_be_bytes()[1..].to_vec())
        .collect();
    for algorithm in crate::ALGORITHMS {
        redis.run("FLUSHALL");
        let mut store = redis::cmd("SET");
        store
            .arg("rw:1:{8280}:rule@api=lb/1h:ip:203.0.113.7")
            .arg(&state);
        store.exec(&mut redis.connection().unwrap()).unwrap();
        let rules = format!(
            "rules: [{{name: api, limit: {{rate: 5/h, algorithm: {algorithm}}}, overrides: {{203.0.113.7: 100/h}}}}]"
        );
        let server = Ruled::with_flags(&rules, &["--store", &redis.url()]);
        for left in [39, 38] {
            let answer = server
                .post("check", json!({"rule": "api", "key": "203.0.113.7"}))
                .json();
            assert_eq!(answer["remaining"], left, "{algorithm}");
        }
    }
}
