//! The backlog of an outage in which a million keys were granted: its memory, and writing it back
//! beside live checks, and leaving it to another process.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ratewell::{FailurePolicy, Limit, Store};
use testkit::{Redis, backlogs_in, files_under, resident_bytes};

use crate::measure::{self, FIRST_CORE, Picker, SECOND_CORE, percentile, pin};
use crate::report::{figure, figures};

/// Each measurement of memory has a process to itself.
pub(crate) const CHILD: &str = "--backlog";

const KEYS: usize = 1_000_000;
const LIVE_CALLERS: usize = 16;

fn key(number: usize) -> String {
    format!("user:{number}")
}

/// Checks keys that have a backlog, and gives each one's latency in milliseconds.
async fn check_until(
    stop: Arc<AtomicBool>,
    store: Store,
    limit: Limit,
    mut picker: Picker,
) -> Vec<f64> {
    let mut latencies = Vec::new();
    while !stop.load(Relaxed) {
        let sent = Instant::now();
        let decision = store.check(&limit, key(picker.below(KEYS))).await.unwrap();
        latencies.push(sent.elapsed().as_secs_f64() * 1e3);
        assert!(!decision.is_degraded(), "a live check was degraded");
        assert!(
            decision.used() >= 2,
            "a live check overtook its key's backlog"
        );
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    latencies
}

pub(crate) fn child(rate: &str, policy: &str) {
    let (mut redis, limit): (_, Limit) = (Redis::start(), rate.parse().unwrap());
    let (case, policy) = (
        format!("`{rate}` under `{policy}`"),
        policy.parse::<FailurePolicy>().unwrap(),
    );
    redis.process.stop();
    pin(std::process::id(), SECOND_CORE);
    measure::runtime().block_on(async {
        let store = Store::redis(&redis.url())
            .on_failure(policy)
            .connect()
            .await
            .unwrap();
        let before = resident_bytes(std::process::id());
        for number in 0..KEYS {
            assert!(store.check(&limit, key(number)).await.unwrap().is_allowed());
        }
        assert_eq!(store.stats().backlog(), KEYS);
        let grown = resident_bytes(std::process::id()) - before;
        figure(
            &format!("{case}: the process grew by"),
            "MB",
            grown as f64 / 1e6,
        );

        redis.restart();
        pin(redis.process.id(), FIRST_CORE);
        let (back, stop) = (Instant::now(), Arc::new(AtomicBool::new(false)));
        while store.health().is_err() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let call = |nth| {
            tokio::spawn(check_until(
                stop.clone(),
                store.clone(),
                limit.clone(),
                Picker::new(nth),
            ))
        };
        let callers: Vec<_> = (0..LIVE_CALLERS).map(call).collect();
        while store.stats().backlog() > 0 {
            assert!(
                back.elapsed() < Duration::from_secs(300),
                "it does not drain"
            );
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        figure(
            &format!("{case}: written back in"),
            "s",
            back.elapsed().as_secs_f64(),
        );
        stop.store(true, Relaxed);
        let mut latencies = Vec::new();
        for caller in callers {
            latencies.extend(caller.await.unwrap());
        }
        figure(
            &format!("{case}: live checks meanwhile, p99"),
            "ms",
            percentile(&mut latencies, 0.99),
        );
    });
}

/// The store's process ends during the outage, and the next one sends what it left in the spool.
fn through_the_spool() {
    let (mut redis, limit): (_, Limit) = (Redis::start(), "1000/month".parse().unwrap());
    let spool = tempfile::tempdir().unwrap();
    let builder = Store::redis(&redis.url())
        .on_failure(FailurePolicy::Allow)
        .spool(spool.path());
    redis.process.stop();
    measure::runtime().block_on(async {
        let store = builder.clone().connect().await.unwrap();
        for number in 0..KEYS {
            assert!(store.check(&limit, key(number)).await.unwrap().is_allowed());
        }
        let started = Instant::now();
        assert!(store.save_backlog().await);
        figure(
            "saved in the spool in",
            "s",
            started.elapsed().as_secs_f64(),
        );
    });
    let files = files_under(spool.path());
    let bytes: u64 = files
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum();
    figure("its files take", "MB", bytes as f64 / 1e6);

    redis.restart();
    measure::runtime().block_on(async {
        let (started, store) = (Instant::now(), builder.connect().await.unwrap());
        while backlogs_in(spool.path()) > 0 {
            assert!(
                started.elapsed() < Duration::from_secs(300),
                "it is not sent"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        figure(
            "sent by the next process in",
            "s",
            started.elapsed().as_secs_f64(),
        );
        for number in (0..KEYS).step_by(997) {
            assert_eq!(store.peek(&limit, key(number), 0).await.unwrap().used(), 1);
        }
    });
}

pub(crate) fn run() {
    figures("A backlog of 1,000,000 keys");
    for (rate, policy) in [
        ("1000/month", "allow"),
        ("1000/month", "local"),
        ("1000/d", "local"),
    ] {
        let child = Command::new(std::env::current_exe().unwrap())
            .args([CHILD, rate, policy])
            .status();
        assert!(child.unwrap().success());
    }
    through_the_spool();
}
