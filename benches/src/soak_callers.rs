//! The soak's callers, who keep their own ledger of what they were granted.

use std::ops::AddAssign;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::Client;

use crate::measure::Picker;

pub(crate) const KEYS: usize = 500;
const ESTIMATE: u64 = 1_000;

/// No run of callers outlasts this, even if nothing stops it.
const LONGEST: Duration = Duration::from_secs(90);

pub(crate) fn quota(key: usize, cost: u64) -> Value {
    json!({"key": key, "limit": "1000000000000/year", "cost": cost})
}

/// On Cluster, a request with this and a quota nearly always spans two slots.
pub(crate) fn rate(cost: u64) -> Value {
    json!({"key": "all", "limit": "1000000000000/d", "cost": cost})
}

pub(crate) fn slots() -> Value {
    json!({"key": "work", "limit": "1000 concurrent"})
}

pub(crate) fn exhausted() -> Value {
    json!({"key": "exhausted", "limit": "1/d"})
}

#[derive(Clone)]
pub(crate) struct Ledger {
    /// What each key's quota was granted and settled at.
    pub(crate) quotas: Vec<u64>,
    pub(crate) checks: u64,
    pub(crate) degraded_checks: u64,
    pub(crate) reservations: u64,
    pub(crate) degraded_reservations: u64,
    /// Of the exhausted key.
    pub(crate) denials: u64,
    pub(crate) slowest: Duration,
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            quotas: vec![0; KEYS],
            checks: 0,
            degraded_checks: 0,
            reservations: 0,
            degraded_reservations: 0,
            denials: 0,
            slowest: Duration::ZERO,
        }
    }
}

impl AddAssign for Ledger {
    fn add_assign(&mut self, other: Self) {
        for (own, more) in self.quotas.iter_mut().zip(other.quotas) {
            *own += more;
        }
        self.checks += other.checks;
        self.degraded_checks += other.degraded_checks;
        self.reservations += other.reservations;
        self.degraded_reservations += other.degraded_reservations;
        self.denials += other.denials;
        self.slowest = self.slowest.max(other.slowest);
    }
}

/// Any request that gets no decision is a failure, and so is one for the exhausted key that is
/// admitted.
pub(crate) fn check_until(
    stop: &AtomicBool,
    mut client: Client,
    mut picker: Picker,
    tries_exhausted: bool,
) -> Ledger {
    let (started, mut ledger) = (Instant::now(), Ledger::default());
    while !stop.load(Relaxed) && started.elapsed() < LONGEST {
        if tries_exhausted && picker.below(10) == 0 {
            let status = client.post("/v1/check", exhausted()).status;
            assert_eq!(status, 429, "the exhausted key was admitted");
            ledger.denials += 1;
        }
        let (key, cost, sent) = (
            picker.below(KEYS),
            1 + picker.below(9) as u64,
            Instant::now(),
        );
        let reply = client.post("/v1/check", json!({"checks": [quota(key, cost), rate(1)]}));
        ledger.slowest = ledger.slowest.max(sent.elapsed());
        assert_eq!(reply.status, 200);
        ledger.quotas[key] += cost;
        ledger.checks += 1;
        ledger.degraded_checks += u64::from(reply.json()["degraded"] == true);
    }
    ledger
}

/// Each settlement is sent once, and must succeed.
pub(crate) fn work_until(stop: &AtomicBool, mut client: Client, mut picker: Picker) -> Ledger {
    let (started, mut ledger) = (Instant::now(), Ledger::default());
    while !stop.load(Relaxed) && started.elapsed() < LONGEST {
        let (key, actual) = (
            picker.below(KEYS),
            picker.below(2 * ESTIMATE as usize) as u64,
        );
        // With so long a ttl, only a settlement can free a slot.
        let request = json!({"checks": [quota(key, ESTIMATE), slots()], "ttl": "1h"});
        let granted = client.post("/v1/reserve", request).json();
        assert_eq!(granted["allowed"], true, "{granted}");
        sleep(Duration::from_millis(2));
        let settlement = json!({"reservation": granted["reservation"], "costs": [actual, null]});
        assert_eq!(client.post("/v1/settle", settlement).status, 200);
        ledger.quotas[key] += actual;
        ledger.reservations += 1;
        ledger.degraded_reservations += u64::from(granted["degraded"] == true);
    }
    ledger
}
