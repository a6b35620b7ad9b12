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
        for (field, expected) in call["answer"].as_object().unwrap() {
            assert_eq!(&answer[field], expected, "{field} of {call}: {answer}");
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
        assert_eq!(
            json!({"status": reply.status, "ratelimit": reply.header("ratelimit")}),
            visit["answer"],
            "{visit}"
        );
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
