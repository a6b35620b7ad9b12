//! One denied client against everybody else.

use std::fs;
use std::time::Duration;

use serde_json::json;
use testkit::{Client, FaultProxy, Flood, Redis, Reply, eventually, repository};

use crate::ruled::Ruled;

fn visit(client: &mut Client, address: &str, method: &str, path: &str, api_key: usize) -> Reply {
    let headers = [
        format!("X-Forwarded-For: {address}"),
        format!("X-Forwarded-Method: {method}"),
        format!("X-Forwarded-Uri: {path}"),
        format!("X-Api-Key: key-{api_key}"),
    ];
    client.send(
        "GET",
        "/v1/forward-auth",
        &headers.each_ref().map(String::as_str),
        "",
    )
}

/// The distance and the deadline are 30 times those of a real network, to leave a busy test machine
/// some slack.
#[test]
fn a_denied_flood_gets_nothing_in_and_no_login_is_denied() {
    const FLOODER: &str = "203.0.113.7";
    let redis = Redis::start();
    let address = FaultProxy::to(redis.port);
    let rules = fs::read_to_string(repository().join("examples/rules.yaml")).unwrap();
    let rules = rules
        .replace("10.0.0.0/8", "127.0.0.1")
        .replace("600/min", "600/30d");
    let ruled = Ruled::with_flags(
        &rules,
        &["--store", &address.url(), "--store-timeout", "3s"],
    );
    let used_up = ruled.server.client().post(
        "/v1/record",
        json!({"rule": "address", "key": FLOODER, "cost": 600}),
    );
    assert_eq!(used_up.json()["remaining"], 0);
    address.delay_replies(Duration::from_millis(150));

    let flood = Flood::start(ruled.server.gateway_port(), 1_000, |client, nth| {
        visit(client, FLOODER, "GET", "/api/x", nth % 4)
    });
    eventually("the flood is shed", || {
        ruled.server.metric("ratewell_shed_requests_total") > 1_000.0
    });
    let logins = std::thread::scope(|scope| {
        let log_in = |nth| {
            let mut client = ruled.gateway();
            // Each login arrives while the flood goes on.
            let shed = || ruled.server.metric("ratewell_shed_requests_total");
            let before = shed();
            eventually("more of the flood is shed", || shed() > before);
            scope.spawn(move || {
                visit(
                    &mut client,
                    &format!("198.51.100.{nth}"),
                    "POST",
                    "/login",
                    0,
                )
                .status
            })
        };
        let logins: Vec<_> = (0..49).map(log_in).collect();
        logins
            .into_iter()
            .map(|login| login.join().unwrap())
            .collect::<Vec<_>>()
    });
    assert_eq!(flood.finish().into_keys().collect::<Vec<_>>(), [429]);
    assert_eq!(logins, [204; 49]);
    assert_eq!(
        ruled.server.metric("ratewell_degraded_decisions_total"),
        0.0
    );
    assert!(ruled.server.metric("ratewell_remembered_keys") >= 1.0);
}
