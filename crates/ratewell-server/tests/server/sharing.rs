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
fn a_server_refuses_a_redis_whose_others_have_another_number_of_key_shards() {
    let (redis, cluster) = (Redis::start(), testkit::Cluster::start());
    for url in [redis.url(), cluster.url()] {
        let first = serve(&["--store", &url]);
        let later = [
            "serve",
            "--store",
            &url,
            "--key-shards",
            "2",
            "--listen",
            "127.0.0.1:0",
        ];
        let refusal = crate::failure(&mut crate::ratewell(&later));
        assert!(
            refusal.contains("has 2 key shards") && refusal.contains("have 64"),
            "{refusal}"
        );
        let answer = first
            .client()
            .post("/v1/check", json!({"key": "a", "limit": "1/s"}));
        assert_eq!(answer.json()["degraded"], false);
    }
}
