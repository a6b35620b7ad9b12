//! A server under steady load while its Redis is killed, frozen and flushed at random. The faults are seeded.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::{Client, Redis, Server, eventually};

use crate::measure::{BOTH_CORES, Picker, percentile, ratewell};
use crate::report::{Goal, figure, figures};

const FAULTS: usize = 60;
const CALLERS: usize = 16;
const KEYS: usize = 500;
const COUNT: u64 = 1_000_000_000;

fn body(key: usize) -> Value {
    json!({"key": key, "limit": {"rate": format!("{COUNT}/d"), "algorithm": "fixed-window"}})
}

#[derive(Default)]
struct Tally {
    /// Allowed by Redis.
    admitted: u64,
    degraded: u64,
    slowest: Duration,
}

/// Runs `fault` under load. Any request that gets no decision is a failure.
fn under_load(server: &Server, fault: impl FnOnce()) -> Tally {
    let (stop, tally) = (AtomicBool::new(false), Mutex::new(Tally::default()));
    std::thread::scope(|scope| {
        for caller in 0..CALLERS {
            let (stop, tally, mut client) = (&stop, &tally, server.client());
            scope.spawn(move || {
                let (mut picker, started) = (Picker::new(caller), Instant::now());
                while !stop.load(Relaxed) && started.elapsed().as_secs() < 90 {
                    let sent = Instant::now();
                    let reply = client.post("/v1/check", body(picker.below(KEYS)));
                    let (took, mut tally) = (sent.elapsed(), tally.lock().unwrap());
                    assert_eq!(reply.status, 200);
                    tally.slowest = tally.slowest.max(took);
                    *if reply.json()["degraded"] == true { &mut tally.degraded } else { &mut tally.admitted } += 1;
                }
            });
        }
        std::thread::sleep(Duration::from_millis(300));
        fault();
        std::thread::sleep(Duration::from_millis(300));
        stop.store(true, Relaxed);
    });
    tally.into_inner().unwrap()
}

fn charged(client: &mut Client) -> u64 {
    let mut remaining = |key| loop {
        if let Some(remaining) = client.post("/v1/peek", body(key)).json()["remaining"].as_u64() {
            break remaining;
        }
    };
    (0..KEYS).map(|key| COUNT - remaining(key)).sum()
}

pub(crate) fn run() {
    // With its log written before each reply, a killed Redis forgets nothing, so the charges can be counted.
    let mut redis = Redis::with_config("appendonly yes\nappendfsync no");
    let server = Server::start(ratewell(BOTH_CORES).args(["serve", "--store", &redis.url()]));
    let (mut picker, mut client, mut total) = (Picker::new(1), server.client(), Tally::default());
    let (mut recoveries, mut memory, mut counted) = (Vec::new(), Vec::new(), [0; 2]);
    for _ in 0..FAULTS {
        let (fault, outage) = (
            ["kill", "freeze", "forget script", "flush"][picker.below(4)],
            Duration::from_millis(50 + picker.below(2_000) as u64),
        );
        let before = charged(&mut client);
        let tally = under_load(&server, || {
            match fault {
                "forget script" => return redis.run("SCRIPT FLUSH"),
                "flush" => return redis.run("FLUSHALL"),
                "kill" => redis.process.stop(),
                _ => redis.process.signal("STOP"),
            }
            std::thread::sleep(outage);
            if fault == "kill" {
                redis.restart()
            } else {
                redis.process.signal("CONT")
            }
            eventually("Redis has loaded", || redis.try_query::<String>("PING").is_ok());
            let back = Instant::now();
            eventually("the store answers", || client.post("/v1/peek", body(0)).status == 200);
            recoveries.push(back.elapsed().as_secs_f64() * 1e3);
        });
        if fault != "flush" {
            let charges = charged(&mut client) - before;
            assert!(
                (tally.admitted..=tally.admitted + tally.degraded.min(4 * CALLERS as u64)).contains(&charges),
                "{fault}: {charges} charges"
            );
            counted = [counted[0] + tally.admitted, counted[1] + charges];
        }
        total = Tally {
            admitted: total.admitted + tally.admitted,
            degraded: total.degraded + tally.degraded,
            slowest: total.slowest.max(tally.slowest),
        };
        memory.push(server.process.memory() as f64 / 1e6);
        redis.run("BGREWRITEAOF");
        eventually("the log is short again", || redis.info("aof_rewrite_in_progress") == "0");
    }
    figures(&format!("{FAULTS} faults under {CALLERS} callers"));
    let rows = [
        ("Answered, of as many sent", "requests", (total.admitted + total.degraded) as f64),
        ("Answered by the local policy", "requests", total.degraded as f64),
        ("Admitted by Redis, outside flushes", "requests", counted[0] as f64),
        ("Charges beyond those: their replies were lost", "charges", (counted[1] - counted[0]) as f64),
        ("Slowest answer, at a 100 ms deadline", "ms", total.slowest.as_secs_f64() * 1e3),
        ("Recovery once Redis is back, median", "ms", percentile(&mut recoveries, 0.5)),
        ("Recovery, slowest", "ms", percentile(&mut recoveries, 1.0)),
        ("The server's memory after 10 faults", "MB", memory[9]),
        ("The server's memory at the end", "MB", memory[FAULTS - 1]),
    ];
    rows.into_iter().for_each(|(case, unit, value)| figure(case, unit, value, Goal::None));
}
