//! Prefetching in real servers on one Redis.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use serde_json::json;
use testkit::{Redis, eventually};

use crate::ruled::Ruled;

fn rules(limit: &str) -> String {
    format!("rules: [{{name: api, key: 'header:k', limit: {limit}, plans: {{pro: 200000/d}}}}]")
}

/// Four servers take requests until `is_done` says so, given the number admitted and the latest
/// status. One is killed while it holds a lease. Gives the number admitted.
fn overload(limit: &str, is_done: impl Fn(u64, u16) -> bool + Sync) -> u64 {
    let redis = Redis::start();
    let servers = [(); 4].map(|()| Ruled::with_flags(&rules(limit), &["--store", &redis.url()]));
    let admitted = AtomicU64::new(0);
    crate::race(4, |nth| {
        let (server, mut own) = (&servers[nth].server, 0);
        let mut client = server.client();
        loop {
            let status = client
                .post("/v1/check", json!({"rule": "api", "key": "busy"}))
                .status;
            let total = admitted.fetch_add((status == 200).into(), SeqCst);
            own += 1;
            if nth == 0 && own % 100 == 0 && server.metric("ratewell_prefetched_checks_total") > 0.0
            {
                return server.process.signal("KILL");
            }
            if nth > 0 && is_done(total, status) {
                return;
            }
        }
    });
    assert!(
        servers[1..]
            .iter()
            .map(|it| it.server.metric("ratewell_prefetched_checks_total"))
            .sum::<f64>()
            > 0.0
    );
    admitted.into_inner()
}

#[test]
fn four_servers_with_one_killed_admit_nearly_all_of_a_window_and_never_more() {
    for limit in [
        "{rate: 6000/d, algorithm: fixed-window, prefetch: 60s}",
        "{rate: 1/d, burst: 6000, prefetch: 60s}",
    ] {
        let admitted = overload(limit, |_, status| status == 429);
        assert!((5_700..=6_000).contains(&admitted), "{limit}: {admitted}");
    }
}

#[test]
fn four_servers_with_one_killed_keep_to_a_buckets_bound() {
    let started = Instant::now();
    let admitted = overload(
        "{rate: 100/s, burst: 3000, prefetch: 500ms}",
        |admitted, status| status == 429 && admitted > 3_500 || admitted > 20_000,
    );
    assert!(
        admitted as f64 <= 3_000.0 + 100.0 * (started.elapsed().as_secs_f64() + 0.5),
        "{admitted}"
    );
}

#[test]
fn a_block_beats_a_lease_and_a_server_that_stops_gives_its_leases_back() {
    let redis = Redis::start();
    let rules = rules("{rate: 100000/d, algorithm: fixed-window, prefetch: 60s}");
    let [mut busy, other] = [(); 2].map(|()| Ruled::with_flags(&rules, &["--store", &redis.url()]));
    let request = json!({"rule": "api", "key": "acme", "plan": "pro"});
    let mut checks = 0;
    let used = || {
        other.post("peek", request.clone()).json()["used"]
            .as_u64()
            .unwrap()
    };
    while checks < 300 || used() < checks + 20 {
        assert_eq!(busy.post("check", request.clone()).status, 200);
        checks += 1;
    }
    let block = busy
        .post(
            "overrides",
            json!({"rule": "api", "key": "acme", "blocked": true}),
        )
        .json();
    assert_eq!(
        busy.post("check", request.clone()).json()["reason"],
        "blocked"
    );
    crate::overrides::remove(&busy, &block);
    assert_eq!(
        busy.server.client().get("/v1/rules").json()["rules"][0]["limits"][0]["prefetch"],
        "1min"
    );

    busy.server.process.signal("TERM");
    assert!(busy.server.process.exit_status().success());
    eventually("only what was used is charged", || used() == checks);
}
