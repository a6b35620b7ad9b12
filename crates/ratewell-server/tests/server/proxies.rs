//! One address that spreads keys over several nodes. twemproxy also refuses a script with no key,
//! and `INFO`.

use serde_json::json;
use testkit::{Server, ShardingProxy};

/// 64 callers ask for 20 keys at 5 an hour, singly or with a second key that is on another node.
fn admitted(server: &Server, round: &str) -> usize {
    let caller = |nth: usize| {
        let mut client = server.client();
        let ask = |key: usize| {
            let mut checks =
                vec![json!({"key": format!("{round} {}", (key + nth) % 20), "limit": "5/h"})];
            if key.is_multiple_of(2) {
                checks.insert(
                    0,
                    json!({"key": format!("caller {nth}"), "limit": "1000/h"}),
                );
            }
            let answer = client.post("/v1/check", json!({"checks": checks})).json();
            assert_eq!(answer["degraded"], false);
            usize::from(answer["allowed"] == true)
        };
        (0..20).map(ask).sum::<usize>()
    };
    crate::race(64, caller).into_iter().sum()
}

fn admits_exactly_the_limit(proxy: &ShardingProxy) {
    for (query, is_warned) in [("?sharded=true", false), ("", true)] {
        let server = crate::serve(&["--store", &(proxy.url() + query)]);
        assert_eq!(admitted(&server, query), 100);
        let log = server.process.output();
        assert_eq!(log.contains("add ?sharded=true"), is_warned, "{log}");
        assert!(!log.contains("store is down"), "{log}");
    }
    assert!(proxy.nodes.iter().all(|node| !node.keys().is_empty()));
}

fn is_refused(proxy: &ShardingProxy) {
    let server = crate::serve(&["--store", &(proxy.url() + "?sharded=true")]);
    assert!(server.process.output().contains("turn on its hash tags"));
    assert_eq!(
        server
            .client()
            .post("/v1/check", json!({"key": "a", "limit": "5/h"}))
            .json()["degraded"],
        true
    );
}

#[test]
#[ignore = "needs twemproxy; scripts/test --full runs it"]
fn behind_twemproxy_limits_are_exact_or_the_log_says_why_not() {
    admits_exactly_the_limit(&ShardingProxy::twemproxy(true));
    is_refused(&ShardingProxy::twemproxy(false));
}

#[test]
#[ignore = "needs Envoy; scripts/test --full runs it"]
fn behind_envoys_redis_proxy_limits_are_exact_or_the_log_says_why_not() {
    admits_exactly_the_limit(&ShardingProxy::envoy(true));
    is_refused(&ShardingProxy::envoy(false));
}
