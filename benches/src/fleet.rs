//! 100,000 run-time overrides on Redis: what they cost a check, a start and a change.

use std::fs;
use std::time::Instant;

use serde_json::{Value, json};
use testkit::{Redis, Server};

use crate::measure::{FIRST_CORE, interleaved, percentile, pin};
use crate::php;
use crate::report::{compare, comparisons, figure, figures};
use crate::server::{serve, verified};
use crate::wrk::Requests;

const OVERRIDES: usize = 100_000;
const CHANGES: usize = 40;

fn set(server: &Server, body: Value) {
    let reply = server.client().post("/v1/overrides", body);
    assert_eq!(reply.status, 200, "{}", reply.body);
}

pub(crate) fn run() {
    let (redis, file) = (Redis::start(), tempfile::NamedTempFile::new().unwrap());
    pin(redis.process.id(), FIRST_CORE);
    fs::write(
        &file,
        "rules: [{name: api, key: 'header:k', limit: 1000000/s}]",
    )
    .unwrap();
    let start = |store: &str, prefix| {
        serve(&[
            "--rules",
            file.path().to_str().unwrap(),
            "--store",
            store,
            "--key-prefix",
            prefix,
        ])
    };
    let fill = |server: &Server| {
        for first in (1..=OVERRIDES).step_by(500) {
            let entry = |n| json!({"rule": "api", "key": format!("key{n}"), "limit": format!("{}/s", 1_000_000 + n % 50)});
            set(
                server,
                json!({"overrides": (first..first + 500).map(entry).collect::<Vec<_>>()}),
            );
        }
    };
    comparisons("Run-time overrides", "With none");
    let requests = Requests::new("'GET', '/v1/forward-auth', {k = 'key' .. n}");
    for (name, store) in [("in memory", "memory"), ("on Redis", &redis.url())] {
        let servers = [start(store, "many"), start(store, "none")];
        fill(&servers[0]);
        let rates = interleaved(2, |at| {
            verified(&servers[at], "api", || {
                requests.send_to(servers[at].gateway_port())
            })
        });
        let case =
            format!("Forward-auth {name}, with 100,000, and one for every key that is checked");
        compare(&case, "µs a request", 1e6 / rates[0][0], 1e6 / rates[1][0]);
    }

    let [with_many, with_none, first_request] = interleaved(1, |_| {
        let spool = tempfile::tempdir().unwrap();
        let [rules, spool] = [file.path(), spool.path()].map(|path| path.to_str().unwrap());
        php::figures_of("rules.php", &[&redis.port.to_string(), rules, spool])
    })[0];
    let case = "PHP on Redis, with 100,000: a new client, and a key that has none";
    compare(case, "µs a request", with_many, with_none);

    figures("A fleet with 100,000 overrides");
    figure("The first PHP request on a machine", "ms", first_request);
    let [ready, megabytes] = interleaved(1, |_| {
        let started = Instant::now();
        let server = start(&redis.url(), "many");
        let ready = started.elapsed().as_secs_f64() * 1e3;
        assert_eq!(server.metric("ratewell_overrides"), OVERRIDES as f64);
        [ready, server.process.memory() as f64 / 1e6]
    })[0];
    figure("From a server's start until it is ready", "ms", ready);
    figure("Its memory then", "MB", megabytes);
    figure(
        "Their memory in Redis",
        "MB",
        redis.query::<f64>("MEMORY USAGE many:1:{0}:overrides SAMPLES 0") / 1e6,
    );
    changes(&redis, &[(); 3].map(|()| start(&redis.url(), "many")));
}

fn changes(redis: &Redis, servers: &[Server; 3]) {
    let reads_before = redis.calls("eval");
    let until_obeyed = |nth: usize| {
        let started = Instant::now();
        set(
            &servers[nth % 3],
            json!({"rule": "api", "key": "key1", "limit": format!("{}/s", 7_000 + nth)}),
        );
        for mut client in servers.iter().map(Server::client) {
            while client
                .post("/v1/check", json!({"rule": "api", "key": "key1"}))
                .json()["limit"]
                != 7_000 + nth
            {
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        }
        started.elapsed().as_secs_f64() * 1e3
    };
    let mut millis: Vec<_> = (0..CHANGES).map(until_obeyed).collect();
    figure(
        "Until all of three servers obey a change, the slowest of 40",
        "ms",
        percentile(&mut millis, 1.0),
    );
    // One of each change's calls is its write.
    let reads = (redis.calls("eval") - reads_before) as f64 - CHANGES as f64;
    figure(
        "Reads that a change costs each server",
        "script calls",
        reads / (3 * CHANGES) as f64,
    );
}
