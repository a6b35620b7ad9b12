//! A server under steady load while its Redis is killed, frozen, slowed, paused, flooded and
//! flushed in a seeded order.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::{Client, FaultProxy, Redis, Server, eventually};

use crate::measure::{BOTH_CORES, Picker, percentile, ratewell};
use crate::report::{figure, figures};
use crate::soak_work::{WORKERS, Work, charged_when_idle, work_until};
use crate::wrk::Requests;

const FAULTS: usize = 64;
const CALLERS: usize = 16;
const KEYS: usize = 500;
const COUNT: u64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Kill,
    Freeze,
    ShortPauses,
    /// Slower than the deadline.
    TooSlow,
    /// Slow, and still within the deadline.
    Slow,
    DeniedFlood,
    ForgetScript,
    Flush,
}

impl Fault {
    const ALL: [Self; 8] = [
        Self::Kill,
        Self::Freeze,
        Self::ShortPauses,
        Self::TooSlow,
        Self::Slow,
        Self::DeniedFlood,
        Self::ForgetScript,
        Self::Flush,
    ];

    fn leaves_redis_healthy(self) -> bool {
        matches!(
            self,
            Self::Slow | Self::DeniedFlood | Self::ForgetScript | Self::Flush
        )
    }
}

fn body(key: usize) -> Value {
    json!({"key": key, "limit": {"rate": format!("{COUNT}/d"), "algorithm": "fixed-window"}})
}

fn exhausted() -> Value {
    json!({"key": "exhausted", "limit": "1/d"})
}

#[derive(Default)]
struct Tally {
    /// Allowed by Redis.
    admitted: u64,
    degraded: u64,
    /// Of the exhausted key.
    denied: u64,
    slowest: Duration,
    work: Work,
}

struct Soak {
    redis: Redis,
    network: FaultProxy,
    server: Server,
    recoveries: Vec<f64>,
}

impl Soak {
    fn start() -> Self {
        // With its log written before each reply, a killed Redis forgets nothing, so the charges
        // can be counted.
        let redis = Redis::with_config("appendonly yes\nappendfsync no");
        let network = FaultProxy::to(redis.port);
        let server = Server::start(ratewell(BOTH_CORES).args(["serve", "--store", &network.url()]));
        Self {
            redis,
            network,
            server,
            recoveries: Vec::new(),
        }
    }

    /// Returns how many requests of a flood were denied.
    fn inflict(&mut self, fault: Fault, length: Duration) -> u64 {
        let mut denied = 0;
        match fault {
            Fault::Kill => {
                self.redis.process.stop();
                sleep(length);
                self.redis.restart();
            }
            Fault::Freeze => self.freeze_for(length),
            Fault::ShortPauses => {
                for pause in 0..3 {
                    sleep(Duration::from_millis(if pause == 0 { 0 } else { 850 }));
                    self.freeze_for(Duration::from_millis(150));
                }
            }
            Fault::TooSlow | Fault::Slow => {
                self.network
                    .delay_replies(Duration::from_millis(if fault == Fault::Slow {
                        60
                    } else {
                        150
                    }));
                sleep(length);
            }
            Fault::DeniedFlood => {
                self.network.delay_replies(Duration::from_millis(5));
                let requests =
                    Requests::new(&format!("'POST', '/v1/check', {{}}, '{}'", exhausted()));
                let flood = requests.flood(self.server.port, 1_000, 2);
                assert_eq!(flood.refused, flood.answered, "the flood got in");
                denied = flood.refused as u64;
            }
            Fault::ForgetScript => self.redis.run("SCRIPT FLUSH"),
            Fault::Flush => self.redis.run("FLUSHALL"),
        }
        self.network.delay_replies(Duration::ZERO);
        if !fault.leaves_redis_healthy() {
            eventually("Redis has loaded", || {
                self.redis.try_query::<String>("PING").is_ok()
            });
            let back = Instant::now();
            eventually("the store answers", || {
                self.server.client().post("/v1/peek", body(0)).status == 200
            });
            self.recoveries.push(back.elapsed().as_secs_f64() * 1e3);
        }
        denied
    }

    fn freeze_for(&self, length: Duration) {
        self.redis.process.signal("STOP");
        sleep(length);
        self.redis.process.signal("CONT");
    }

    fn under_load(&mut self, fault: Fault, length: Duration) -> Tally {
        self.server.client().post("/v1/check", exhausted());
        let (stop, tally) = (AtomicBool::new(false), Mutex::new(Tally::default()));
        std::thread::scope(|scope| {
            for caller in 0..CALLERS {
                let (stop, tally, client) = (&stop, &tally, self.server.client());
                // A flush rightly frees the exhausted key.
                scope.spawn(move || {
                    call_until(
                        stop,
                        client,
                        Picker::new(caller),
                        fault != Fault::Flush,
                        tally,
                    )
                });
            }
            let worker = |_| {
                let (stop, client) = (&stop, self.server.client());
                scope.spawn(move || work_until(stop, client))
            };
            let workers: Vec<_> = (0..WORKERS).map(worker).collect();
            sleep(Duration::from_millis(300));
            let denied = self.inflict(fault, length);
            tally.lock().unwrap().denied += denied;
            sleep(Duration::from_millis(300));
            stop.store(true, Relaxed);
            let work = workers
                .into_iter()
                .map(|worker| worker.join().unwrap())
                .fold(Work::default(), Work::plus);
            tally.lock().unwrap().work = work;
        });
        tally.into_inner().unwrap()
    }

    fn charged(&self) -> u64 {
        let mut client = self.server.client();
        let mut remaining = |key| loop {
            if let Some(remaining) = client.post("/v1/peek", body(key)).json()["remaining"].as_u64()
            {
                break remaining;
            }
        };
        (0..KEYS).map(|key| COUNT - remaining(key)).sum()
    }
}

/// Any request that gets no decision is a failure, and so is one for the exhausted key that is
/// admitted.
fn call_until(
    stop: &AtomicBool,
    mut client: Client,
    mut picker: Picker,
    tries_exhausted: bool,
    tally: &Mutex<Tally>,
) {
    let started = Instant::now();
    while !stop.load(Relaxed) && started.elapsed().as_secs() < 90 {
        if tries_exhausted && picker.below(10) == 0 {
            assert_eq!(
                client.post("/v1/check", exhausted()).status,
                429,
                "the exhausted key was admitted"
            );
            tally.lock().unwrap().denied += 1;
        }
        let sent = Instant::now();
        let reply = client.post("/v1/check", body(picker.below(KEYS)));
        let took = sent.elapsed();
        assert_eq!(reply.status, 200);
        let is_degraded = reply.json()["degraded"] == true;
        let mut tally = tally.lock().unwrap();
        tally.slowest = tally.slowest.max(took);
        tally.degraded += u64::from(is_degraded);
        tally.admitted += u64::from(!is_degraded);
    }
}

pub(crate) fn run() {
    let (mut soak, mut picker, mut total) = (Soak::start(), Picker::new(1), Tally::default());
    let mut faults = Fault::ALL.repeat(FAULTS / Fault::ALL.len());
    let (mut memory, mut counted_admissions, mut counted_charges) = (Vec::new(), 0, 0);
    while !faults.is_empty() {
        let fault = faults.swap_remove(picker.below(faults.len()));
        let (before, work_before) = (soak.charged(), charged_when_idle(soak.server.client()));
        let tally = soak.under_load(
            fault,
            Duration::from_millis(50 + picker.below(2_000) as u64),
        );
        assert!(
            tally.degraded == 0 || !fault.leaves_redis_healthy(),
            "{fault:?}: {} degraded",
            tally.degraded
        );
        if fault != Fault::Flush {
            let charges = soak.charged() - before;
            let lost_replies = tally.degraded.min(4 * CALLERS as u64);
            assert!(
                (tally.admitted..=tally.admitted + lost_replies).contains(&charges),
                "{fault:?}: {charges} charges"
            );
            tally
                .work
                .assert_charged(charged_when_idle(soak.server.client()) - work_before);
            counted_admissions += tally.admitted;
            counted_charges += charges;
        }
        total = Tally {
            admitted: total.admitted + tally.admitted,
            degraded: total.degraded + tally.degraded,
            denied: total.denied + tally.denied,
            slowest: total.slowest.max(tally.slowest),
            work: total.work.plus(tally.work),
        };
        memory.push(soak.server.process.memory() as f64 / 1e6);
        soak.redis.run("BGREWRITEAOF");
        eventually("the log is short again", || {
            soak.redis.info("aof_rewrite_in_progress") == "0"
        });
    }
    figures(&format!("{FAULTS} faults under {CALLERS} callers"));
    let rows = [
        (
            "Bystanders answered, of as many sent",
            "requests",
            (total.admitted + total.degraded) as f64,
        ),
        (
            "Of those, answered by the local policy",
            "requests",
            total.degraded as f64,
        ),
        (
            "The exhausted key denied, of as many sent",
            "requests",
            total.denied as f64,
        ),
        (
            "Admitted by Redis, outside flushes",
            "requests",
            counted_admissions as f64,
        ),
        (
            "Charges beyond those: their replies were lost",
            "charges",
            (counted_charges - counted_admissions) as f64,
        ),
        (
            "Reservations that Redis granted, all settled",
            "reservations",
            total.work.by_redis as f64,
        ),
        (
            "Reservations that the local policy granted",
            "reservations",
            total.work.by_policy as f64,
        ),
        (
            "Slowest answer, at a 100 ms deadline",
            "ms",
            total.slowest.as_secs_f64() * 1e3,
        ),
        (
            "Recovery once Redis is back, median",
            "ms",
            percentile(&mut soak.recoveries, 0.5),
        ),
        (
            "Recovery, slowest",
            "ms",
            percentile(&mut soak.recoveries, 1.0),
        ),
        ("The server's memory halfway", "MB", memory[FAULTS / 2]),
        ("The server's memory at the end", "MB", memory[FAULTS - 1]),
    ];
    rows.into_iter()
        .for_each(|(case, unit, value)| figure(case, unit, value));
}
