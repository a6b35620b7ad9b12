//! What one caller can cost the others: by a flood of denied requests, or by refunds deep in a
//! large log.

use std::time::{Duration, Instant, UNIX_EPOCH};

use futures_util::future::join_all;
use ratewell::{Algorithm, Operation};
use serde_json::json;
use testkit::{FaultProxy, Redis, Server};

use crate::measure::{FIRST_CORE, SECOND_CORE, interleaved, percentile, pin, ratewell};
use crate::redis_rig::{Rig, limit};
use crate::report::{figure, figures};
use crate::wrk::Requests;

const CONNECTIONS: usize = 2_000;
const BYSTANDERS: u32 = 20;
const VISITS_EACH: u32 = 30;
const BETWEEN_VISITS: Duration = Duration::from_millis(100);

pub(crate) fn run() {
    figures("Under pressure");
    denied_flood();
    deep_refunds();
}

/// The milliseconds that each visit of a bystander took from when it was due, and whether Redis
/// answered it.
fn visits(server: &Server, bystander: u32, start: Instant) -> Vec<(f64, bool)> {
    let mut client = server.client();
    client.get("/healthz");
    let visit = |nth: u32| {
        let due = start + nth * BETWEEN_VISITS + bystander * BETWEEN_VISITS / BYSTANDERS;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let reply = client.post(
            "/v1/check",
            json!({"key": format!("bystander {bystander}"), "limit": "1000/s"}),
        );
        (
            due.elapsed().as_secs_f64() * 1e3,
            reply.json()["degraded"] == false,
        )
    };
    (0..VISITS_EACH).map(visit).collect()
}

/// The server has one core and the default deadline. The flood, the bystanders and Redis share the
/// other.
fn denied_flood() {
    let redis = Redis::start();
    pin(redis.process.id(), FIRST_CORE);
    pin(std::process::id(), FIRST_CORE);
    let address = FaultProxy::to(redis.port);
    address.delay_replies(Duration::from_millis(5));
    let server = Server::start(ratewell(SECOND_CORE).args(["serve", "--store", &address.url()]));
    let body = json!({"key": "flooder", "limit": "1/d"});
    assert_eq!(server.client().post("/v1/check", body.clone()).status, 200);
    let requests = Requests::new(&format!("'POST', '/v1/check', {{}}, '{body}'"));

    let (mut admitted, mut degraded) = (0.0, 0);
    let [[median, slow, rate]] = interleaved(1, |_| {
        // The flood has a second to connect, and outlasts the bystanders.
        let start = Instant::now() + Duration::from_secs(1);
        let (flood, visits) = std::thread::scope(|scope| {
            let server = &server;
            let bystanders: Vec<_> = (0..BYSTANDERS)
                .map(|nth| scope.spawn(move || visits(server, nth, start)))
                .collect();
            let flood = requests.flood(server.port, CONNECTIONS, 5);
            (
                flood,
                bystanders
                    .into_iter()
                    .flat_map(|it| it.join().unwrap())
                    .collect::<Vec<_>>(),
            )
        });
        admitted += flood.answered - flood.refused;
        degraded += visits.iter().filter(|(_, is_exact)| !is_exact).count();
        let mut millis: Vec<_> = visits.iter().map(|(millis, _)| *millis).collect();
        [
            percentile(&mut millis, 0.5),
            percentile(&mut millis, 0.99),
            flood.rate,
        ]
    })[..] else {
        return;
    };
    figure(
        "2,000 connections flood one denied key, with Redis 5 ms away",
        "requests/s",
        rate,
    );
    figure(
        "The flood's requests that got in, over all rounds",
        "requests",
        admitted,
    );
    figure(
        "Bystanders' degraded answers, over all rounds",
        "requests",
        degraded as f64,
    );
    figure("A bystander's latency, median", "ms", median);
    figure("A bystander's latency, p99", "ms", slow);
}

fn deep_refunds() {
    const ENTRIES: u64 = 1_000_000;
    let (rig, log) = (
        Rig::single(),
        limit(Algorithm::SlidingLog, &format!("{ENTRIES}/d")),
    );
    let redis = &rig.nodes[0];
    let first = rig
        .runtime
        .block_on(rig.store.check(&log, "log"))
        .unwrap()
        .at();
    // Entries a microsecond apart, as docs/internals/stored-format.md gives them. Checks would take
    // minutes to write as many.
    let grow = "local time, total = struct.unpack('>I7I7', redis.call('LINDEX', KEYS[1], -1))
        for n = 1, ARGV[1] do redis.call('RPUSH', KEYS[1], struct.pack('>I7I7', time + n, total + \
                n)) end";
    let key = redis.keys().remove(0);
    redis::cmd("EVAL")
        .arg(grow)
        .arg(1)
        .arg(key)
        .arg(ENTRIES - 1)
        .exec(&mut redis.connection().unwrap())
        .unwrap();
    // A slow machine may not have reached the last entry's time.
    std::thread::sleep(Duration::from_micros(ENTRIES));
    let first = first.duration_since(UNIX_EPOCH).unwrap();
    redis.run("CONFIG SET latency-tracking-info-percentiles 100");

    for (case, entry, callers) in [
        ("the oldest entries", 1_000, 1),
        ("entries in the middle", ENTRIES / 2, 1),
        ("the 1,000th newest", ENTRIES - 1_000, 1),
        (
            "the 800th newest, from 16 callers at once",
            ENTRIES - 790,
            16,
        ),
    ] {
        let mut next = entry;
        let [[longest]] = interleaved(1, |_| {
            redis.run("CONFIG RESETSTAT");
            let before = rig
                .runtime
                .block_on(rig.store.peek(&log, "log", 1))
                .unwrap()
                .remaining();
            let refunds = (next - callers..next).map(|entry| {
                let item = log
                    .on("log")
                    .charged_at(UNIX_EPOCH + first + Duration::from_micros(entry));
                rig.store.apply(Operation::Refund, [item])
            });
            let answers = rig.runtime.block_on(join_all(refunds));
            let after = answers
                .into_iter()
                .map(|answer| answer.unwrap().summary().remaining())
                .max();
            assert_eq!(after, Some(before + callers), "wrong refunds");
            next -= 2 * callers;
            [
                redis.info("latency_percentiles_usec_evalsha")["p100=".len()..]
                    .parse::<f64>()
                    .unwrap()
                    / 1e3,
            ]
        })[..] else {
            return;
        };
        figure(
            &format!("Longest script call, refunding in a log of 1,000,000: {case}"),
            "ms",
            longest,
        );
    }
}
