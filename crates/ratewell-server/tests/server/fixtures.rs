//! What each release stored in Redis must open whole, and give the answers that the release gave.
//! `scripts/record-fixture.py` wrote the files in `spec/fixtures/`. Never edit them.

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http::header::AUTHORIZATION;
use ratewell::Store;
use ratewell::http::RateLimitLayer;
use serde_json::{Value, json};
use testkit::{Redis, repository};
use tower::ServiceExt;

use crate::envoy::{Rls, codes};
use crate::ruled::Ruled;

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// A plain rate was a leaky bucket. It has the same usage now, which takes longer to leave.
fn has_plain_rate(body: &Value) -> bool {
    body["rule"].is_string() || body["limit"] == "9/h"
}

fn without_waits(header: &str) -> Vec<&str> {
    header
        .split(", ")
        .filter_map(|limit| limit.split(";t=").next())
        .collect()
}

/// The fixture, and a Redis that holds its keys and stands at its time.
fn load() -> (Value, Redis) {
    let file = fs::read(repository().join("spec/fixtures/format-1.json")).unwrap();
    let fixture: Value = serde_json::from_slice(&file).unwrap();
    let redis = Redis::frozen_at(fixture["read_at"].as_u64().unwrap());
    let mut connection = redis.connection().unwrap();
    for key in list(&fixture["keys"]) {
        let values: Vec<_> = list(&key["hex"])
            .iter()
            .map(|value| hex::decode(text(value)).unwrap())
            .collect();
        redis::cmd(text(&key["command"]))
            .arg(text(&key["name"]))
            .arg(values)
            .exec(&mut connection)
            .unwrap();
        if let Some(expiry) = key["expires_at_ms"].as_u64() {
            redis::cmd("PEXPIREAT")
                .arg(text(&key["name"]))
                .arg(expiry)
                .exec(&mut connection)
                .unwrap();
        }
    }
    (fixture, redis)
}

#[test]
fn every_state_reservation_and_override_gives_the_answers_of_the_release() {
    let (fixture, redis) = load();
    let ruled = Ruled::with_flags(text(&fixture["rules"]), &["--store", &redis.url()]);
    assert!(list(&fixture["calls"]).len() > 80);
    for call in list(&fixture["calls"]) {
        let answer = ruled
            .post(text(&call["route"]), call["body"].clone())
            .json();
        let mut released = call["answer"].clone();
        // A blocked key was shown 0 of 0. This one has used all of its 9.
        if released["limit"] == 0 {
            (released["limit"], released["used"]) = (9.into(), 9.into());
        }
        for (field, expected) in released.as_object().unwrap() {
            let is_right = if field.ends_with("_ms") && has_plain_rate(&call["body"]) {
                answer[field].as_u64() >= expected.as_u64()
            } else if field.ends_with("_ms")
                && call["body"]["limit"]["algorithm"] == "sliding-slices"
            {
                // A new charge counted until its slice's end.
                answer[field].as_u64() <= expected.as_u64()
            } else {
                answer[field] == *expected
            };
            assert!(is_right, "{field} of {call}: {answer}");
        }
    }
    for visit in list(&fixture["visits"]) {
        let request: Vec<_> = list(&visit["request"]).iter().map(text).collect();
        let target = format!("X-Forwarded-Uri: {}", request[0]);
        let reply = ruled.gateway().send(
            "GET",
            "/v1/forward-auth",
            &[&[&*target], &request[1..]].concat(),
            "",
        );
        let mut released = visit["answer"].clone();
        // An override in the file took the place of all limits. Now the quota stays.
        if request[0] == "/api" {
            released["ratelimit"] = r#""api-1h";r=16, "api-1month";r=89"#.into();
        }
        assert_eq!(
            (
                json!(reply.status),
                without_waits(reply.header("ratelimit").unwrap())
            ),
            (
                released["status"].clone(),
                without_waits(text(&released["ratelimit"]))
            ),
            "{visit}"
        );
    }
}

#[test]
fn a_plain_rate_gets_what_an_old_reservation_used_past_its_estimate() {
    for is_checked_first in [false, true] {
        let (fixture, redis) = load();
        let ruled = Ruled::with_flags(text(&fixture["rules"]), &["--store", &redis.url()]);
        let check = json!({"key": "worker", "limit": "9/h"});
        let calls = list(&fixture["calls"]);
        let is_its_peek = |call: &Value| {
            call["body"]["key"] == check["key"] && call["body"]["limit"] == check["limit"]
        };
        let renewal = &calls[calls.iter().position(is_its_peek).unwrap() + 1];
        let used = |route| ruled.post(route, check.clone()).json()["used"].as_u64();

        let before = used(if is_checked_first { "check" } else { "peek" }).unwrap();
        let token = &renewal["body"]["reservation"];
        let settled = ruled.post("settle", json!({"reservation": token, "cost": 25}));
        assert_eq!(settled.json()["settled"], true);
        assert_eq!(used("peek"), Some(before + 20));
    }
}

#[test]
fn the_descriptors_of_envoy_keep_their_usage() {
    let (fixture, redis) = load();
    let service = Rls::with_config(text(&fixture["envoy"]), &["--store", &redis.url()]);
    for descriptor in list(&fixture["descriptors"]) {
        let (_, statuses) = codes(&service.ask(&[text(&descriptor["entry"])]));
        assert_eq!(statuses[0].1, descriptor["remaining"], "{descriptor}");
    }
}

#[tokio::test]
async fn middleware_with_limits_in_code_keeps_its_usage() {
    let (fixture, redis) = load();
    let store = Store::redis(&redis.url())
        .timeout(Duration::from_secs(30))
        .connect()
        .await
        .unwrap();
    let layer = RateLimitLayer::new(store, "9/h".parse().unwrap()).key_by_header(AUTHORIZATION);
    let app = Router::new().fallback(async || "hello").layer(layer);
    for visit in list(&fixture["middleware"]) {
        let mut request = http::Request::get("/").extension(SocketAddr::from(([127, 0, 0, 1], 1)));
        for (name, value) in list(&visit["headers"])
            .iter()
            .filter_map(|line| text(line).split_once(": "))
        {
            request = request.header(name, value);
        }
        let response = app
            .clone()
            .oneshot(request.body(Body::empty()).unwrap())
            .await
            .unwrap();
        assert_eq!(
            response.headers()["x-ratelimit-remaining"],
            visit["remaining"].to_string(),
            "{visit}"
        );
    }
}
