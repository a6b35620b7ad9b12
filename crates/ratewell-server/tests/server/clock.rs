//! A machine whose clock is stepped, as libfaketime shows it to the server.

use std::fs;
use std::process::Command;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use testkit::{Cluster, Redis, Server, eventually, program};

/// A server whose clock is off by what the file says.
fn serve_with_offset(offset: &NamedTempFile, args: &[&str]) -> Server {
    let library = Command::new(program("faketime"))
        .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
        .output()
        .unwrap();
    Server::start(
        crate::ratewell(&["serve"])
            .args(args)
            .env(
                "LD_PRELOAD",
                String::from_utf8(library.stdout).unwrap().trim(),
            )
            .env("FAKETIME_TIMESTAMP_FILE", offset.path())
            .envs([
                ("FAKETIME_NO_CACHE", "1"),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ]),
    )
}

#[test]
fn a_calendar_quota_follows_the_clock_of_redis_however_wrong_the_servers_is() {
    const HOUR: u64 = 3_600_000_000;
    let (redis, cluster, offset) = (
        Redis::start(),
        Cluster::start(),
        NamedTempFile::new().unwrap(),
    );
    fs::write(&offset, "+0").unwrap();
    let servers =
        [redis.url(), cluster.url()].map(|url| serve_with_offset(&offset, &["--store", &url]));
    for wrong_by in ["+40d", "-3y", "+13h", "+0", "-1d"] {
        fs::write(&offset, wrong_by).unwrap();
        for server in &servers {
            let quota = json!({"rate": "5/d", "timezone": "Asia/Tokyo"});
            let checks =
                json!([{"key": wrong_by, "limit": quota}, {"key": "all", "limit": "9/366d"}]);
            let answer = server
                .client()
                .post("/v1/check", json!({"checks": checks}))
                .json();
            let own = &answer["results"][0];
            assert_eq!(
                (&own["used"], &answer["degraded"]),
                (&json!(1), &json!(false)),
                "{wrong_by}: {answer}"
            );
            let at = own["at"].as_u64().unwrap();
            let until_midnight_in_tokyo = 24 * HOUR - (at + 9 * HOUR) % (24 * HOUR);
            assert_eq!(
                own["reset_after_ms"],
                until_midnight_in_tokyo.div_ceil(1_000),
                "{wrong_by}"
            );
            assert!(at.abs_diff(UNIX_EPOCH.elapsed().unwrap().as_micros() as u64) < HOUR);
        }
    }
    for server in &servers {
        assert_eq!(
            server
                .client()
                .post("/v1/peek", json!({"key": "all", "limit": "9/366d"}))
                .json()["used"],
            5
        );
    }
}

#[test]
fn in_memory_only_limits_that_are_aligned_to_the_clock_follow_a_step() {
    let offset = NamedTempFile::new().unwrap();
    fs::write(&offset, "+0").unwrap();
    let server = serve_with_offset(&offset, &[]);
    let check = |limit: &Value| {
        server
            .client()
            .post("/v1/check", json!({"key": "a", "limit": limit, "cost": 5}))
    };
    let aligned = json!({"rate": "5/h", "algorithm": "fixed-window", "align": "clock"});
    let others = crate::ALGORITHMS.map(|algorithm| json!({"rate": "5/h", "algorithm": algorithm}));
    for limit in others.iter().chain([&aligned]) {
        assert_eq!(check(limit).status, 200);
    }

    fs::write(&offset, "+5h").unwrap();
    eventually("the aligned window has ended", || {
        check(&aligned).status == 200
    });
    for limit in &others {
        assert_eq!(check(limit).status, 429, "{limit}");
    }
}
