//! The five operations, with inline limits.

use serde_json::json;
use testkit::Redis;

use crate::serve;

#[test]
fn check_answers_200_then_429_with_headers() {
    let server = serve(&[]);
    let mut client = server.client();
    let ask = json!({"key": "user:1", "limit": {"rate": "1/h", "algorithm": "Token_Bucket", "burst": 2, "name": "a\"pi"}});
    let first = client.post("/v1/check", ask.clone());
    let at = first.json()["at"].as_u64().unwrap();
    let expected = json!({"allowed": true, "limit": 2, "used": 1, "remaining": 1, "retry_after_ms": 0,
                          "reset_after_ms": 3_600_000, "at": at, "degraded": false});
    assert_eq!((first.status, first.json()), (200, expected));
    let reset = (at.div_ceil(1_000_000) + 3_600).to_string();
    for (name, value) in [
        ("x-ratelimit-limit", Some("2")),
        ("x-ratelimit-remaining", Some("1")),
        ("x-ratelimit-reset", Some(&reset)),
        ("ratelimit-policy", Some(r#""a\"pi";q=2;w=7200"#)),
        ("ratelimit", Some(r#""a\"pi";r=1;t=3600"#)),
        ("retry-after", None),
    ] {
        assert_eq!(first.header(name), value);
    }

    client.post("/v1/check", ask.clone());
    let denial = client.post("/v1/check", ask);
    let wait = at + 3_600_000_000 - denial.json()["at"].as_u64().unwrap();
    assert_eq!(
        (denial.status, &denial.json()["retry_after_ms"]),
        (429, &json!(wait.div_ceil(1_000)))
    );
    let seconds = wait.div_ceil(1_000_000).to_string();
    assert_eq!(denial.header("retry-after").unwrap(), seconds);
    assert_eq!(
        denial.header("ratelimit").unwrap(),
        format!(r#""a\"pi";r=0;t={seconds}"#)
    );

    let never = client.post(
        "/v1/check",
        json!({"key": "k", "limit": "5/min", "cost": 6}),
    );
    assert_eq!(
        (
            never.status,
            never.header("retry-after"),
            &never.json()["retry_after_ms"]
        ),
        (429, None, &json!(null))
    );
}

#[test]
fn the_other_operations_work_on_both_stores() {
    let redis = Redis::start();
    for store in ["memory", &redis.url()] {
        let server = serve(&["--store", store]);
        let (mut client, limit) = (
            server.client(),
            json!({"rate": "10/h", "algorithm": "sliding-log"}),
        );
        let at = client
            .post("/v1/check", json!({"key": 42, "limit": limit, "cost": 4.0}))
            .json()["at"]
            .clone();
        for (route, cost, at, allowed, remaining) in [
            ("/v1/peek", 7, json!(null), false, 6),
            ("/v1/record", 8, json!(null), true, 0),
            ("/v1/refund", 9, at, true, 2),
            ("/v1/refund", 1, json!(null), true, 3),
            ("/v1/reset", 1, json!(null), true, 10),
        ] {
            let reply = client.post(
                route,
                json!({"key": "42", "limit": limit, "cost": cost, "at": at}),
            );
            let answer = reply.json();
            assert_eq!(
                (reply.status, &answer["allowed"], &answer["remaining"]),
                (200, &json!(allowed), &json!(remaining))
            );
        }
    }
}

#[test]
fn several_checks_are_all_or_none_and_each_has_a_result() {
    let server = serve(&[]);
    let ask = json!({"checks": [{"key": "u", "limit": {"rate": "1/h", "name": "user"}}, {"key": "o", "limit": "50/d", "cost": 5}]});
    let replies = [(); 2].map(|()| server.client().post("/v1/check", ask.clone()));
    assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 429]);
    assert_eq!(
        replies[1].header("ratelimit-policy").unwrap(),
        r#""user";q=1;w=3600, "50/d";q=50;w=86400"#
    );
    let results = replies[1].json()["results"].as_array().unwrap().clone();
    let brief: Vec<_> = results
        .iter()
        .map(|it| json!([it["name"], it["allowed"], it["remaining"]]))
        .collect();
    assert_eq!(
        brief,
        [json!(["user", false, 0]), json!(["50/d", true, 45])]
    );
}

#[test]
fn a_refund_whose_time_is_in_seconds_or_milliseconds_is_refused() {
    let redis = Redis::start();
    for store in ["memory", &redis.url()] {
        let server = serve(&["--store", store]);
        let charge = (server.client()).post("/v1/check", json!({"key": "k", "limit": "5/h"}));
        let at = charge.json()["at"].as_u64().unwrap();
        let refund = |at: u64| {
            let body = json!({"key": "k", "limit": "5/h", "at": at});
            server.client().post("/v1/refund", body).json()
        };
        for wrong in [at / 1_000, at / 1_000_000] {
            let detail = refund(wrong)["detail"].to_string();
            assert!(detail.contains("at is in the wrong unit"), "{detail}");
        }
        assert_eq!(refund(1)["used"], 1);
        assert_eq!(refund(at)["used"], 0);
    }
}

#[test]
fn bad_input_gets_a_4xx_that_names_the_cause_and_changes_nothing() {
    let redis = Redis::start();
    let server = serve(&["--store", &redis.url()]);
    let with = |extra: &str| format!(r#"{{"key": "k", "limit": "5/min", {extra}}}"#);
    let limit = |limit: &str| format!(r#"{{"key": "k", "limit": {limit}}}"#);
    let key = |key: &str| format!(r#"{{"key": {key}, "limit": "5/min"}}"#);
    let checks = |list: &str| format!(r#"{{"checks": [{list}]}}"#);
    for (body, status, cause) in [
        (r#"{"key": "k", "#.into(), 400, "malformed JSON"),
        (key("\"k\"") + "x", 400, "malformed JSON"),
        (String::new(), 400, "JSON object"),
        (r#"["k", "5/min"]"#.into(), 400, "JSON object"),
        (key(&"[".repeat(30_000)), 400, "malformed JSON"),
        (
            with(r#""cots": 1"#),
            400,
            r#"unknown field "cots"; did you mean "cost"?"#,
        ),
        (with(r#""key": "other""#), 400, "\"key\" is given twice"),
        (with(r#""cost": -1"#), 400, "cost must be a whole number"),
        (with(r#""cost": 1.5"#), 400, "cost must be a whole number"),
        (with(r#""cost": "1""#), 400, "cost must be a whole number"),
        (with(r#""cost": 1e400"#), 400, "cost must be a whole number"),
        (with(r#""cost": 1000000000001"#), 400, "0 to 1000000000000"),
        (with(r#""at": 5"#), 400, "at is only for a refund"),
        (with(r#""checks": []"#), 400, "inside each check"),
        (key("\"\""), 400, "key must be 1 to 4096 bytes"),
        (
            key(&format!("\"{}\"", "k".repeat(4_097))),
            400,
            "key must be 1 to 4096 bytes",
        ),
        (key("1.5"), 400, "key must be a string"),
        (key("null"), 400, "key is missing"),
        (limit("null"), 400, "limit is missing"),
        (limit("5"), 400, "limit: write a rate"),
        (limit("\"5/0s\""), 400, "period must be 1ms to 366d"),
        (limit(r#"{"burst": 1}"#), 400, "rate is missing"),
        (
            limit(r#"{"rate": "1/s", "brust": 1}"#),
            400,
            r#"did you mean "burst"?"#,
        ),
        (
            limit(r#"{"rate": "1/s", "algorithm": "x"}"#),
            400,
            "algorithm \"x\" is unknown",
        ),
        (
            limit(r#"{"rate": "1/s", "burst": 2, "slices": 3}"#),
            400,
            "slices is for sliding-slices",
        ),
        (
            limit(r#"{"rate": "1/s", "name": "a\r\nb"}"#),
            400,
            "printable",
        ),
        (checks(""), 400, "checks must have 1 to 64"),
        (
            checks(&vec![key("1"); 65].join(",")),
            400,
            "checks must have 1 to 64",
        ),
        (
            checks(&[key("1"), key("\"\"")].join(",")),
            400,
            "checks[1]: key must be",
        ),
        (key("1") + &" ".repeat(64 * 1024), 413, "64 KiB"),
    ] {
        let reply = server.client().send("POST", "/v1/check", &[], &body);
        assert_eq!(
            (reply.status, reply.header("content-type")),
            (status, Some("application/problem+json")),
            "{reply:?}"
        );
        assert!(
            reply.json()["detail"].as_str().unwrap().contains(cause),
            "{cause}: {reply:?}"
        );
    }
    let chunk = format!("8000\r\n{}\r\n", " ".repeat(0x8000));
    let head = "POST /v1/check HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n";
    assert_eq!(
        server
            .client()
            .send_raw(format!("{head}{}0\r\n\r\n", chunk.repeat(3)).as_bytes())
            .status,
        413
    );
    assert_eq!(
        server.client().get("/v1/check").header("allow"),
        Some("POST")
    );
    assert_eq!(server.client().get("/v2/check").status, 404);
    assert_eq!(redis.keys(), Vec::<String>::new());
}

#[test]
fn a_check_can_be_a_shadow_a_secret_or_any_bytes() {
    let redis = Redis::start();
    let server = serve(&["--store", &redis.url()]);
    let checks = json!([
        {"key": "hunter2", "limit": "5/h", "secret": true},
        {"key": {"hex": "616263"}, "limit": "1/h", "cost": 2, "mode": "shadow"},
    ]);
    let answer = server
        .client()
        .post("/v1/check", json!({"checks": checks}))
        .json();
    assert_eq!(
        (&answer["remaining"], &answer["results"][1]["shadow"]),
        (&json!(4), &json!(true))
    );
    assert!(redis.keys().len() == 1 && !redis.keys()[0].contains("hunter2"));
    server.client().post(
        "/v1/record",
        json!({"key": {"hex": "616263"}, "limit": "1/h"}),
    );
    assert_eq!(
        server
            .client()
            .post("/v1/peek", json!({"key": "abc", "limit": "1/h"}))
            .json()["used"],
        1
    );
}

#[test]
fn an_error_has_a_code_for_its_kind() {
    let server = serve(&[]);
    let nested = format!(
        "{}{{}}{}",
        r#"{"checks":["#.repeat(4_000),
        "]}".repeat(4_000)
    );
    for (body, code) in [
        (r#"{"key": "#, "malformed"),
        (r#"{"key": "k", "limit": "5/h", "cots": 1}"#, "wrong_field"),
        (
            r#"{"key": "k", "limit": "5/h", "cost": "1"}"#,
            "wrong_field",
        ),
        (r#"{"key": "k", "limit": "5/h", "cost": -1}"#, "invalid"),
        (r#"{"key": "k", "rule": "absent"}"#, "unknown_rule"),
        (&nested, "invalid"),
    ] {
        assert_eq!(
            server.client().send("POST", "/v1/check", &[], body).json()["code"],
            code,
            "{body:.60}"
        );
    }
}

#[test]
fn a_refusal_that_leaves_the_body_unread_says_that_the_connection_closes() {
    let server = serve(&["--app-token", "s3cret"]);
    let token = ["Authorization: Bearer s3cret"];
    for (path, headers, status, connection) in [
        ("/v1/check", &[][..], 401, Some("close")),
        ("/v1/reset", &token, 403, Some("close")),
        ("/v1/chek", &token, 404, Some("close")),
        ("/v1/check", &token, 400, None),
    ] {
        let reply = server.client().send("POST", path, headers, "{}");
        assert_eq!(
            (reply.status, reply.header("connection")),
            (status, connection)
        );
    }
}

#[test]
fn a_token_guards_everything_but_health() {
    let server = serve(&["--token", "s3cret", "--log-level", "trace"]);
    let ask = |headers: &[&str]| {
        server.client().send(
            "POST",
            "/v1/check",
            headers,
            r#"{"key": "k", "limit": "5/h"}"#,
        )
    };
    for headers in [
        &[][..],
        &["Authorization: Bearer s3cre"],
        &["Authorization: Basic s3cret"],
    ] {
        let reply = ask(headers);
        assert_eq!(
            (reply.status, reply.header("www-authenticate")),
            (401, Some("Bearer"))
        );
    }
    assert_eq!(
        ask(&["Authorization: bearer s3cret", "Host: limiter.example"]).json()["remaining"],
        4
    );
    assert_eq!(server.client().get("/healthz").status, 200);
    assert!(!server.process.output().contains("s3cre"));
}

#[test]
fn without_a_token_no_other_site_can_drive_the_api() {
    let server = serve(&[]);
    let status = |headers: &[&str]| {
        server
            .client()
            .send(
                "POST",
                "/v1/reset",
                headers,
                r#"{"key": 1, "limit": "5/h"}"#,
            )
            .status
    };
    assert_eq!(status(&["Origin: https://other.example"]), 403);
    assert_eq!(status(&["Origin: null"]), 403);
    assert_eq!(
        status(&["Host: localhost:1", "Origin: http://localhost:2"]),
        403
    );
    assert_eq!(
        status(&[
            "Host: localhost.other.example",
            "Origin: http://localhost.other.example"
        ]),
        403
    );
    assert_eq!(
        status(&["Host: localhost:1", "Origin: http://localhost:1"]),
        200
    );
    assert_eq!(status(&["Host: [::1]:1"]), 200);
    assert_eq!(
        server
            .client()
            .send("GET", "/healthz", &["Host: other.example"], "")
            .status,
        200
    );
}

#[test]
fn a_message_names_the_place_of_a_fault_at_any_depth() {
    let server = serve(&[]);
    for (body, detail) in [
        (
            r#"{"checks": [["k", "5/min"]]}"#,
            "checks[0]: it must be a JSON object, not a list",
        ),
        (r#"{"checks": {}}"#, "checks must be a list, not an object"),
        (
            r#"{"checks": [{"key": 1, "limit": "1/s"}, {"cost": -1}]}"#,
            "checks[1]: cost must be a whole number from 0 to 1000000000000, not -1",
        ),
        (
            r#"{"checks": [{"checks": []}]}"#,
            "checks[0]: checks cannot be nested",
        ),
        (r#"{"key": 1, "rule": 5}"#, "rule must be a string, not 5"),
        (
            r#"{"key": 1, "limit": {"rate": "1/s", "burst": "2"}}"#,
            r#"limit: burst must be a whole number from 0 to 1000000000000, not "2""#,
        ),
        (
            r#"{"key": 1, "limit": {"rate": "1/s", "align": "moon"}}"#,
            r#"limit: unknown align "moon"; write one of: clock"#,
        ),
        (
            r#"{"key": 1, "limit": "1/s", "burst": 2}"#,
            r#"unknown field "burst"; it goes inside limit, as in {"limit": {"rate": "1/s", "burst": ...}}"#,
        ),
        (
            r#"{"a`, expected `\u001b": 1}"#,
            r#"unknown field "a`, expected `\u{1b}"; write one of: key, limit, rule, plan, timezone, anchor, on_store_failure, cost, preflight, at, wait, ttl, for, mode, secret, amount, id, name, checks"#,
        ),
    ] {
        let reply = server.client().send("POST", "/v1/check", &[], body);
        assert_eq!(
            (reply.status, &reply.json()["detail"]),
            (400, &json!(detail))
        );
    }
    let nulls = json!({"key": 1, "rule": null, "checks": null, "limit": {"rate": "2/h", "algorithm": null, "burst": null}});
    assert_eq!(
        server.client().post("/v1/check", nulls).json()["remaining"],
        1
    );
}
