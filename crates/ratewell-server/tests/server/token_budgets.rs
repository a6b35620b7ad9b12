//! Envoy's descriptors with a cost of their own: ask at 0, and charge after the response.

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::RateLimitDescriptor as Descriptor;
use envoy_types::pb::google::protobuf::UInt64Value;
use testkit::{Cluster, Gateway, Redis, eventually, free_port, repository};

use crate::ALGORITHMS;
use crate::envoy::{OK, OVER, Rls, codes, descriptor};

const CONFIG: &str = "domain: api
descriptors:
  - {key: tokens, rate_limit: {unit: year, requests_per_unit: 1000}}
  - {key: calls, rate_limit: {unit: year, requests_per_unit: 9}}
  - {key: banned, rate_limit: {unit: year, requests_per_unit: 0}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: year, requests_per_unit: 1}}
  - {key: service, value: one, quota_mode: true, metadata: {use: one}, rate_limit: {unit: year, \
                      requests_per_unit: 1}}
  - {key: service, value: two, quota_mode: true, metadata: {use: two}, rate_limit: {unit: year, \
                      requests_per_unit: 2}}";

fn costing(entries: &str, value: u64) -> Descriptor {
    Descriptor {
        hits_addend: Some(UInt64Value { value }),
        ..descriptor(entries)
    }
}

fn send<const N: usize>(rls: &Rls, descriptors: [Descriptor; N]) -> (i32, Vec<(i32, u32)>) {
    codes(&rls.send("api", descriptors.into(), 0).unwrap())
}

/// How many of 30 requests pass, if each that does is charged `cost` afterwards.
fn passed(rls: &Rls, entries: &str, cost: u64) -> usize {
    let request = |_: &i32| {
        let is_allowed = send(rls, [costing(entries, 0)]).0 == OK;
        if is_allowed {
            send(rls, [costing(entries, cost)]);
        }
        is_allowed
    };
    (0..30).filter(request).count()
}

#[test]
fn a_budget_binds_under_every_algorithm() {
    let line =
        |name| format!("- {{key: {name}, rate_limit: {{rate: 1000/365d, algorithm: {name}}}}}\n");
    let config = format!(
        "domain: api\ndescriptors:\n{}",
        ALGORITHMS.map(line).concat()
    );
    let redis = Redis::start();
    for store in ["memory", &redis.url()] {
        let rls = Rls::with_config(&config, &["--store", store]);
        for name in ALGORITHMS {
            assert_eq!(passed(&rls, &format!("{name}=a"), 300), 4, "{name}");
            // At the limit is not above it.
            assert_eq!(passed(&rls, &format!("{name}=b"), 500), 3, "{name}");
            let denial = rls
                .send("api", vec![costing(&format!("{name}=a"), 0)], 0)
                .unwrap();
            let wait = &denial
                .response_headers_to_add
                .iter()
                .find(|it| it.key == "retry-after")
                .unwrap()
                .value;
            assert_eq!(
                *wait,
                denial.statuses[0]
                    .duration_until_reset
                    .unwrap()
                    .seconds
                    .to_string()
            );
        }
    }
}

#[test]
fn plain_descriptors_beside_a_budget_keep_their_free_denials() {
    let cluster = Cluster::start();
    for store in ["memory", &cluster.url()] {
        let rls = Rls::with_config(CONFIG, &["--store", store]);
        let ask = |cost| {
            send(
                &rls,
                [
                    descriptor("calls=a"),
                    costing("tokens=a", cost),
                    costing("trial=a", 5),
                ],
            )
        };
        assert_eq!(ask(600), (OK, vec![(OK, 8), (OK, 400), (OK, 0)]));
        assert_eq!(
            [ask(600), ask(0)],
            [(); 2].map(|()| (OVER, vec![(OK, 8), (OVER, 0), (OK, 0)]))
        );
        assert_eq!(send(&rls, [costing("banned=a", 0)]).0, OVER);
        assert_eq!(
            send(&rls, [descriptor("banned=a"), costing("tokens=b", 7)]),
            (OVER, vec![(OVER, 0), (OK, 993)])
        );

        // One quota with room is enough, whichever kind it is.
        assert_eq!(
            send(&rls, [costing("service=one", 2), descriptor("calls=b")]),
            (OVER, vec![(OVER, 0), (OK, 9)])
        );
        assert_eq!(
            send(&rls, [costing("service=one", 0), descriptor("service=two")]),
            (OK, vec![(OVER, 0), (OK, 1)])
        );
        let answer = send(
            &rls,
            [
                descriptor("service=one"),
                costing("service=two", 0),
                descriptor("calls=b"),
            ],
        );
        assert_eq!(answer, (OK, vec![(OVER, 0), (OK, 1), (OK, 8)]));
    }
}

/// The case of envoyproxy/ratelimit's integration test of quotas over two services.
#[test]
fn metadata_names_the_first_service_that_has_quota() {
    let rls = Rls::with_config(CONFIG, &[]);
    let request = |()| {
        let answer = rls
            .send(
                "api",
                vec![costing("service=one", 0), costing("service=two", 0)],
                0,
            )
            .unwrap();
        let metadata = format!("{:?}", answer.dynamic_metadata);
        let chosen = ["one", "two"]
            .into_iter()
            .find(|name| metadata.contains(&format!("\"{name}\"")));
        assert_eq!(answer.overall_code == OK, chosen.is_some());
        chosen
            .inspect(|name| _ = send(&rls, [costing(&format!("service={name}"), 1)]))
            .unwrap_or("none")
    };
    assert_eq!(
        [(); 6].map(request),
        ["one", "one", "two", "two", "two", "none"]
    );
}

#[test]
fn a_budget_follows_the_failure_policy() {
    let nowhere = format!("redis://127.0.0.1:{}", free_port());
    for (policy, expected) in [("allow", 30), ("local", 4), ("deny", 0)] {
        let rls = Rls::with_config(CONFIG, &["--store", &nowhere, "--on-store-failure", policy]);
        assert_eq!(passed(&rls, "tokens=a", 300), expected, "{policy}");
    }
    let mut redis = Redis::start();
    let rls = Rls::with_config(CONFIG, &["--store", &redis.url()]);
    assert_eq!(passed(&rls, "tokens=a", 300), 4);
    redis.process.stop();
    assert_eq!(passed(&rls, "tokens=a", 300), 0);
}

#[test]
fn a_dead_master_frees_no_budget_on_a_live_one() {
    let mut cluster = Cluster::start();
    let rls = Rls::with_config(
        CONFIG,
        &["--store", &cluster.url(), "--on-store-failure", "allow"],
    );
    send(&rls, [costing("tokens=spent", 2_000)]);
    cluster
        .nodes
        .iter_mut()
        .find(|node| node.keys().is_empty())
        .unwrap()
        .process
        .stop();
    for nth in 0..30 {
        assert_eq!(
            send(
                &rls,
                [
                    costing("tokens=spent", 0),
                    costing(&format!("tokens={nth}"), 0)
                ]
            )
            .0,
            OVER
        );
    }
    assert!(rls.server.metric("ratewell_degraded_decisions_total") > 0.0);
}

#[test]
#[ignore = "needs Envoy; scripts/test --full runs it"]
fn the_example_budget_binds_behind_a_real_envoy() {
    let limits = repository().join("deploy/envoy-tokens/limits.yaml");
    let server = crate::serve(&[
        "--envoy-config",
        limits.to_str().unwrap(),
        "--gateway-listen",
        "127.0.0.1:0",
    ]);
    let envoy = Gateway::envoy(server.gateway_port(), "envoy-tokens");
    let chat = |key: &str| {
        envoy
            .client()
            .send("POST", "/v1/chat", &[&format!("x-api-key: {key}")], "")
    };
    for (nth, left) in [1_000, 700, 400, 100].into_iter().enumerate() {
        let reply = chat("a");
        assert_eq!(
            (reply.status, reply.header("x-ratelimit-remaining")),
            (200, Some(&*left.to_string()))
        );
        let calls = || server.metric("ratewell_decision_duration_seconds_count");
        eventually("Envoy has charged the response", || {
            calls() == 2.0 * (nth + 1) as f64
        });
    }
    for _ in 4..30 {
        let denied = chat("a");
        assert!(
            denied.status == 429
                && (3_500..=3_660)
                    .contains(&denied.header("retry-after").unwrap().parse().unwrap())
        );
    }
    assert_eq!(chat("b").status, 200);

    // The API sees only the key that was charged, and its response may be large.
    let reply = envoy.client().send(
        "POST",
        "/v1/echo-key",
        &["x-api-key: c", "x-api-key: a"],
        "",
    );
    assert_eq!(
        (
            reply.status,
            &reply.json()["keys"],
            reply.header("x-ratelimit-limit")
        ),
        (200, &serde_json::json!(["c"]), Some("1000"))
    );
}
