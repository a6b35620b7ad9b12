//! The soak's workers, who reserve and settle through each fault as a client of the HTTP API
//! should.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::{Client, eventually};

pub(crate) const WORKERS: usize = 4;
const ESTIMATE: u64 = 1_000;
const ACTUAL: u64 = 10;

fn request() -> Value {
    let tokens = json!({"key": "work", "limit": {"rate": "1000000000000/d", "algorithm": "fixed-window"}, "cost": ESTIMATE});
    // With so long a ttl, only a settlement can free a slot.
    json!({"checks": [tokens, {"key": "work", "limit": "1000 concurrent"}], "ttl": "1h"})
}

#[derive(Default, Clone, Copy)]
pub(crate) struct Work {
    pub(crate) by_redis: u64,
    pub(crate) by_policy: u64,
}

impl Work {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            by_redis: self.by_redis + other.by_redis,
            by_policy: self.by_policy + other.by_policy,
        }
    }

    /// The reserves whose replies were lost stay charged at the estimate. Each worker has one under
    /// way at a time.
    pub(crate) fn assert_charged(self, charged: u64) {
        let settled = self.by_redis * ACTUAL;
        let lost_replies = self.by_policy.min(4 * WORKERS as u64);
        assert!(
            (settled..=settled + lost_replies * ESTIMATE).contains(&charged),
            "{charged} charged for {settled}"
        );
    }
}

pub(crate) fn work_until(stop: &AtomicBool, mut client: Client) -> Work {
    let (started, mut work) = (Instant::now(), Work::default());
    while !stop.load(Relaxed) && started.elapsed().as_secs() < 90 {
        let granted = client.post("/v1/reserve", request()).json();
        assert_eq!(granted["allowed"], true, "{granted}");
        *if granted["degraded"] == true {
            &mut work.by_policy
        } else {
            &mut work.by_redis
        } += 1;
        sleep(Duration::from_millis(2));
        let settlement = json!({"reservation": granted["reservation"], "costs": [ACTUAL, null]});
        eventually("it is settled", || {
            client.post("/v1/settle", settlement.clone()).status == 200
        });
    }
    work
}

/// The tokens that are charged, once all the slots are free.
pub(crate) fn charged_when_idle(mut client: Client) -> u64 {
    let mut peek = request();
    peek["ttl"].take();
    let mut results = Value::Null;
    eventually("finished work has freed its slots", || {
        results = client.post("/v1/peek", peek.clone()).json()["results"].take();
        results[1]["used"] == 0
    });
    results[0]["used"].as_u64().unwrap()
}
