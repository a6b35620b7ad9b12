//! A server under steady load while its Redis is killed, frozen, slowed, cut off, flooded and
//! flushed in a seeded order, on one node and on Cluster. After each fault, Redis must have exactly
//! what the callers were granted.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use testkit::{Cluster, FaultProxy, Redis, Server, eventually};

use crate::measure::{BOTH_CORES, Picker, percentile, ratewell};
use crate::report::number;
use crate::soak_callers::{self as callers, KEYS, Ledger, exhausted};
use crate::wrk::Requests;

const EACH_FAULT: usize = 4;
const CALLERS: usize = 16;
const WORKERS: usize = 4;

/// With its log written before each reply, a killed Redis forgets nothing.
const PERSISTENT: &str = "appendonly yes\nappendfsync no";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Kill,
    Freeze,
    ShortPauses,
    /// Slower than the time-out.
    TooSlow,
    /// Slow, and still within the time-out.
    Slow,
    /// Connections are cut, each after Redis has run a call.
    LostReplies,
    /// The server is told to stop while Redis is down, and another takes its place.
    Terminate,
    DeniedFlood,
    ForgetScript,
    Flush,
}

impl Fault {
    const ALL: [Self; 10] = [
        Self::Kill,
        Self::Freeze,
        Self::ShortPauses,
        Self::TooSlow,
        Self::Slow,
        Self::LostReplies,
        Self::Terminate,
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

struct Soak {
    /// Each node, and the proxy through which the server reaches it.
    nodes: Vec<(Redis, FaultProxy)>,
    url: String,
    server: Server,
    /// What Redis should have, since it was last flushed.
    expected: Vec<u64>,
    total: Ledger,
    uncounted_checks: u64,
    recoveries: Vec<f64>,
}

fn serve(url: &str) -> Server {
    Server::start(ratewell(BOTH_CORES).args(["serve", "--store", url]))
}

impl Soak {
    fn on_one_node() -> Self {
        let redis = Redis::with_config(PERSISTENT);
        let network = FaultProxy::to(redis.port);
        Self::start(network.url(), vec![(redis, network)])
    }

    fn on_cluster() -> Self {
        let mut proxies = Vec::new();
        let cluster = Cluster::with_config(|| {
            let proxy = FaultProxy::to(0);
            let config = format!("{PERSISTENT}\ncluster-announce-port {}", proxy.port);
            proxies.push(proxy);
            config
        });
        let nodes: Vec<_> = cluster.nodes.into_iter().zip(proxies).collect();
        nodes
            .iter()
            .for_each(|(node, proxy)| proxy.point_at(node.port));
        Self::start(nodes[0].1.url().replace("redis:", "redis+cluster:"), nodes)
    }

    fn start(url: String, nodes: Vec<(Redis, FaultProxy)>) -> Self {
        Self {
            nodes,
            server: serve(&url),
            url,
            expected: vec![0; KEYS],
            total: Ledger::default(),
            uncounted_checks: 0,
            recoveries: Vec::new(),
        }
    }

    /// Returns how many requests of a flood were denied.
    fn inflict(&mut self, fault: Fault, node: usize, length: Duration) -> u64 {
        let (redis, network) = &mut self.nodes[node];
        let freeze_for = |redis: &Redis, length| {
            redis.process.signal("STOP");
            sleep(length);
            redis.process.signal("CONT");
        };
        let mut denied = 0;
        match fault {
            Fault::Kill | Fault::Terminate => {
                redis.process.stop();
                sleep(length);
                if fault == Fault::Kill {
                    redis.restart();
                }
            }
            Fault::Freeze => freeze_for(redis, length),
            Fault::ShortPauses => {
                for pause in 0..3 {
                    sleep(Duration::from_millis(if pause == 0 { 0 } else { 850 }));
                    freeze_for(redis, Duration::from_millis(150));
                }
            }
            Fault::TooSlow | Fault::Slow => {
                let delay = if fault == Fault::Slow { 60 } else { 150 };
                network.delay_replies(Duration::from_millis(delay));
                sleep(length);
            }
            Fault::LostReplies => {
                for _ in 0..10 {
                    network.lose_next_reply();
                    sleep(length / 10);
                }
            }
            Fault::DeniedFlood => {
                network.delay_replies(Duration::from_millis(5));
                let requests =
                    Requests::new(&format!("'POST', '/v1/check', {{}}, '{}'", exhausted()));
                let flood = requests.flood(self.server.port, 1_000, 2);
                assert_eq!(flood.refused, flood.answered, "the flood got in");
                denied = flood.refused as u64;
            }
            Fault::ForgetScript => redis.run("SCRIPT FLUSH"),
            Fault::Flush => redis.run("FLUSHALL"),
        }
        network.delay_replies(Duration::ZERO);
        if !fault.leaves_redis_healthy() && fault != Fault::Terminate {
            eventually("Redis has loaded", || {
                redis.try_query::<String>("PING").is_ok()
            });
            let back = Instant::now();
            self.until_caught_up();
            self.recoveries.push(back.elapsed().as_secs_f64() * 1e3);
        }
        denied
    }

    fn until_caught_up(&self) {
        eventually("the server has caught up", || {
            self.server.metric("ratewell_store_up") == 1.0
                && self.server.metric("ratewell_backlog_entries") == 0.0
        });
    }

    fn under_load(&mut self, fault: Fault, picker: &mut Picker) -> Ledger {
        self.server.client().post("/v1/check", exhausted());
        let (stop, mut ledger) = (&AtomicBool::new(false), Ledger::default());
        let (node, length) = (
            picker.below(self.nodes.len()),
            50 + picker.below(2_000) as u64,
        );
        std::thread::scope(|scope| {
            let call = |nth| {
                let (client, picker) = (self.server.client(), Picker::new(picker.below(1 << 20)));
                scope.spawn(move || match nth < CALLERS {
                    // A flush rightly frees the exhausted key.
                    true => callers::check_until(stop, client, picker, fault != Fault::Flush),
                    false => callers::work_until(stop, client, picker),
                })
            };
            let callers: Vec<_> = (0..CALLERS + WORKERS).map(call).collect();
            sleep(Duration::from_millis(300));
            ledger.denials += self.inflict(fault, node, Duration::from_millis(length));
            sleep(Duration::from_millis(300));
            stop.store(true, Relaxed);
            callers
                .into_iter()
                .for_each(|caller| ledger += caller.join().unwrap());
        });
        if fault == Fault::Terminate {
            self.server.process.signal("TERM");
            self.nodes[node].0.restart();
            assert!(self.server.process.exit_status().success());
            self.server = serve(&self.url);
        }
        self.until_caught_up();
        ledger
    }

    fn used(&self, checks: impl IntoIterator<Item = Value>) -> Vec<u64> {
        let mut client = self.server.client();
        let used = |check: Value| {
            let mut used = None;
            eventually("Redis answers", || {
                used = client.post("/v1/peek", check.clone()).json()["used"].as_u64();
                used.is_some()
            });
            used.unwrap()
        };
        checks.into_iter().map(used).collect()
    }

    fn go_through(&mut self, fault: Fault, picker: &mut Picker) {
        let rate_before = self.used([callers::rate(0)])[0];
        let ledger = self.under_load(fault, picker);
        let degraded = ledger.degraded_checks + ledger.degraded_reservations;
        assert!(
            degraded == 0 || !fault.leaves_redis_healthy(),
            "{fault:?}: {degraded} degraded"
        );

        let quotas = self.used((0..KEYS).map(|key| callers::quota(key, 0)));
        if fault != Fault::Flush {
            for (key, used) in quotas.iter().enumerate() {
                assert_eq!(
                    *used,
                    self.expected[key] + ledger.quotas[key],
                    "{fault:?}: the quota of key {key}"
                );
            }
            let charges = self.used([callers::rate(0)])[0] - rate_before;
            let surely = ledger.checks - ledger.degraded_checks;
            assert!(
                (surely..=ledger.checks).contains(&charges),
                "{fault:?}: {charges} charges to the rate"
            );
            self.uncounted_checks += ledger.checks - charges;
        }
        assert_eq!(
            self.used([callers::slots()]),
            [0],
            "{fault:?}: slots are held"
        );
        self.expected = quotas;
        self.total += ledger;
        for (redis, _) in &self.nodes {
            redis.run("BGREWRITEAOF");
            eventually("the log is short again", || {
                redis.info("aof_rewrite_in_progress") == "0"
            });
        }
    }

    fn figures(mut self) -> [f64; ROWS.len()] {
        let (mut faults, mut picker) = (Fault::ALL.repeat(EACH_FAULT), Picker::new(1));
        while !faults.is_empty() {
            let fault = faults.swap_remove(picker.below(faults.len()));
            self.go_through(fault, &mut picker);
        }
        [
            self.total.checks as f64,
            self.total.degraded_checks as f64,
            self.total.reservations as f64,
            self.total.degraded_reservations as f64,
            self.total.denials as f64,
            self.uncounted_checks as f64,
            self.total.slowest.as_secs_f64() * 1e3,
            percentile(&mut self.recoveries, 0.5),
            percentile(&mut self.recoveries, 1.0),
        ]
    }
}

const ROWS: [&str; 9] = [
    "Checks of a quota and a rate",
    "Of those, answered by the policy",
    "Reservations",
    "Of those, granted by the policy",
    "Denials of the exhausted key",
    "Checks in flight that the rate never counted",
    "Slowest check, in ms",
    "From Redis's return to an empty backlog: median, in ms",
    "The same: slowest, in ms",
];

pub(crate) fn run() {
    let [one_node, cluster] = [Soak::on_one_node, Soak::on_cluster].map(|start| start().figures());
    println!("\n| Case | One node | Cluster |\n| --- | --: | --: |");
    for (place, row) in ROWS.iter().enumerate() {
        println!(
            "| {row} | {} | {} |",
            number(one_node[place]),
            number(cluster[place])
        );
    }
}
