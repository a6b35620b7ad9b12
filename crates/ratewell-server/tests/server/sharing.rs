//! Several servers on one Redis.

use serde_json::json;
use testkit::Redis;

use crate::{ALGORITHMS, serve};

#[test]
fn three_servers_and_64_callers_admit_exactly_the_limit() {
    let redis = Redis::start();
    let servers = [(); 3].map(|()| serve(&["--store", &redis.url()]));
    for algorithm in ALGORITHMS {
        // So long a period that nothing refills during the test.
        let ask = json!({"key": "shared", "limit": {"rate": "100/366d", "algorithm": algorithm}});
        let caller = |number: usize| {
            let mut client = servers[number % 3].client();
            [(); 10].map(|()| client.post("/v1/check", ask.clone()))
        };
        let replies: Vec<_> = crate::race(64, caller).into_iter().flatten().collect();
        assert!(
            replies.iter().all(
                |reply| reply.json()["degraded"] == false && [200, 429].contains(&reply.status)
            )
        );
        let allowed = replies.iter().filter(|reply| reply.status == 200);
        let mut remaining: Vec<_> = allowed
            .map(|reply| reply.json()["remaining"].as_u64().unwrap())
            .collect();
        remaining.sort_unstable();
        assert_eq!(remaining, (0..100).collect::<Vec<_>>(), "{algorithm}");
    }
}

#[test]
fn servers_that_disagree_on_key_shards_both_say_so() {
    let (redis, cluster) = (Redis::start(), testkit::Cluster::start());
    for url in [redis.url(), cluster.url()] {
        let servers = [
            crate::serve(&["--store", &url]),
            crate::serve(&["--store", &url, "--key-shards", "2"]),
        ];
        for (server, (ours, theirs)) in servers.iter().zip([(64, 2), (2, 64)]) {
            let warning = format!(
                "this process has {ours} key shards, and another on the same Redis has {theirs}"
            );
            testkit::eventually("it warns", || server.process.output().contains(&warning));
        }
    }
}
