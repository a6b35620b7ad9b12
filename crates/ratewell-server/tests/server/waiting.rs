//! Waiting and pausing, through the server.

use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

use serde_json::{Value, json};
use testkit::{Redis, eventually};

use crate::ruled::Ruled;
use crate::{on_two_servers, race};

fn waiting(limit: &Value) -> Value {
    json!({"key": "vendor", "limit": limit, "wait": "60s"})
}

fn at(answer: &Value) -> u64 {
    answer["at"].as_u64().unwrap()
}

#[test]
fn eight_workers_on_two_servers_all_get_their_turns_within_both_bounds() {
    on_two_servers("rules: []", |servers| {
        let request = |cost| {
            let requests = json!({"key": "vendor", "limit": {"rate": "100/s", "burst": 5}});
            json!({"checks": [requests, {"key": "vendor", "limit": {"rate": "2000/s", "burst": 400}, "cost": cost}], "wait": "60s"})
        };
        let started = Instant::now();
        let turns = race(8, |worker| {
            let cost = if worker == 0 { 400 } else { 10 };
            let mut turns = 0;
            while started.elapsed().as_secs() < 2 {
                assert_eq!(servers[worker % 2].post("check", request(cost)).status, 200);
                turns += 1;
            }
            (turns, turns * cost)
        });
        let seconds = started.elapsed().as_secs_f64();
        assert!(turns.iter().all(|(turns, _)| *turns >= 3), "{turns:?}");
        assert!(turns.iter().map(|it| it.0).sum::<u64>() as f64 <= 5.0 + 100.0 * seconds);
        assert!(turns.iter().map(|it| it.1).sum::<u64>() as f64 <= 400.0 + 2_000.0 * seconds);
    });
}

#[test]
fn a_grant_takes_two_store_calls_however_many_wait() {
    let ruled = Ruled::start("rules: []");
    let redis = Redis::start();
    let on_redis = Ruled::with_flags("rules: []", &["--store", &redis.url()]);
    let limit = json!({"rate": "50/s", "burst": 1});
    for ruled in [&ruled, &on_redis] {
        assert_eq!(
            race(30, |_| ruled.post("check", waiting(&limit)).status),
            [200; 30]
        );
    }
    // Each call has the bucket and its pause.
    assert!(on_redis.server.metric("ratewell_batch_size_sum") <= 30.0 * 2.0 * 2.0);
    assert_eq!(
        on_redis
            .server
            .metric("ratewell_wait_duration_seconds_count"),
        30.0
    );
}

#[test]
fn a_pause_holds_back_those_already_asleep_on_every_server() {
    on_two_servers("rules: []", |servers| {
        let limit = json!({"rate": "1/2s", "burst": 10});
        let usage = json!({"key": "vendor", "limit": limit, "cost": 10});
        servers[0].post("check", usage);
        std::thread::scope(|scope| {
            let sleeper = scope.spawn(|| servers[0].post("check", waiting(&limit)).json());
            eventually("it has booked", || {
                servers[0].server.metric("ratewell_waiters") == 1.0
            });
            let pause = json!({"key": "vendor", "limit": limit, "for": "3s"});
            let pauses = race(8, |_| servers[1].post("pause", pause.clone()).json());
            let (first, last) = (
                pauses.iter().map(at).min().unwrap(),
                pauses.iter().map(at).max().unwrap(),
            );

            let hasty = servers[1]
                .post(
                    "check",
                    json!({"key": "vendor", "limit": limit, "cost": 0, "wait": "10ms"}),
                )
                .json();
            assert!(
                hasty["allowed"] == false && hasty["retry_after_ms"].as_u64().unwrap() <= 3_000,
                "{hasty}"
            );
            assert_eq!(
                servers[1]
                    .post("check", json!({"key": "vendor", "limit": limit, "cost": 0}))
                    .status,
                200
            );
            let answer = sleeper.join().unwrap();
            assert!(
                answer["allowed"] == true && at(&answer) >= last + 3_000_000,
                "{answer} after {first}"
            );
        });
    });
}

#[test]
fn a_waiter_that_hangs_up_gives_its_booking_back() {
    on_two_servers("rules: []", |servers| {
        let limit = json!({"rate": "1/50s", "burst": 1});
        let used = || {
            servers[1]
                .post("peek", json!({"key": "vendor", "limit": limit}))
                .json()["used"]
                .clone()
        };
        servers[0].post("check", waiting(&limit));
        let (body, mut stream) = (
            waiting(&limit).to_string(),
            TcpStream::connect(("127.0.0.1", servers[0].server.port)).unwrap(),
        );
        write!(
            stream,
            "POST /v1/check HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        eventually("it has booked", || used() == 2);
        assert_eq!(servers[1].post("check", waiting(&limit)).status, 429);
        drop(stream);
        eventually("the booking is back", || used() == 1);
    });
}

#[test]
fn a_reservation_can_wait_for_a_slot_or_for_its_turn() {
    on_two_servers("rules: []", |servers| {
        for limit in [json!("2 concurrent"), json!({"rate": "40/s", "burst": 2})] {
            let settled = race(8, |number| {
                let reservation =
                    servers[number % 2].post("reserve", waiting(&limit)).json()["reservation"]
                        .clone();
                servers[number % 2]
                    .post("settle", json!({"reservation": reservation}))
                    .json()["settled"]
                    .clone()
            });
            assert_eq!(settled, [true; 8], "{limit}");
        }
    });
}
