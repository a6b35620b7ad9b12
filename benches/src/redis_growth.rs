//! The Redis store's memory, its latency under load, its longest call, and Cluster.

use std::time::{Duration, Instant};

use ratewell::{Algorithm, Limit};
use testkit::Cluster;

use crate::measure::{self, BOUNDED_STATE, interleaved, paced};
use crate::redis_rig::{Load, Rig, limit};
use crate::redis_store::USUAL_RATE;
use crate::report::{compare, comparisons, figure, figures, latencies, number};
use crate::traffic::Traffic;

/// Redis's `used_memory` for each key, after this many charges at different times.
fn bytes_a_key(rig: &Rig, limit: &Limit, key_count: usize, charges: usize) -> f64 {
    let (redis, keys) = (&rig.nodes[0], measure::keys(key_count));
    let used = || redis.info("used_memory").parse::<f64>().unwrap();
    redis.run("FLUSHALL");
    let before = used();
    for chunk in (0..charges).flat_map(|_| keys.chunks(500)) {
        let decisions = rig.runtime.block_on(futures_util::future::join_all(
            chunk.iter().map(|key| rig.store.check(limit, key)),
        ));
        assert!(decisions.into_iter().all(|it| it.unwrap().is_allowed()));
    }
    // Redis drops the smaller table of a resize in the background.
    std::thread::sleep(Duration::from_secs(1));
    (used() - before) / key_count as f64
}

/// The mean microseconds of a check on a large log and on one of 100, and the large one's entries.
/// They are asked in turn for two of its periods, so it grows as far as this machine's speed lets
/// it, and then sheds old entries.
fn large_and_small_log(rig: &Rig) -> [f64; 3] {
    const PERIOD: Duration = Duration::from_secs(15);
    let limits = [(100_000, PERIOD), (100, PERIOD / 1_000)]
        .map(|(count, period)| Limit::sliding_log(count, period).build().unwrap());
    let (started, mut spent, mut calls, mut entries) = (Instant::now(), [Duration::ZERO; 2], 0, 0);
    rig.runtime.block_on(async {
        while calls == 0 || started.elapsed() < 2 * PERIOD {
            let is_warm = started.elapsed() > PERIOD;
            for (limit, spent) in limits.iter().zip(&mut spent) {
                let sent = Instant::now();
                let decision = rig.store.check(limit, "log").await.unwrap();
                *spent += sent.elapsed() * u32::from(is_warm);
                assert!(
                    decision.is_allowed() || decision.remaining() == 0,
                    "wrong decisions"
                );
                entries = entries.max(limit.capacity() - decision.remaining());
            }
            calls += u32::from(is_warm);
        }
    });
    let [large, small] = spent.map(|spent| (spent / calls).as_secs_f64() * 1e6);
    [large, small, entries as f64]
}

pub(crate) fn run() {
    let (rig, usual, load) = (
        Rig::single(),
        limit(Algorithm::default(), USUAL_RATE),
        Load::of(Traffic::with_abusers(10_000)),
    );
    figures("Growth and latency on Redis");
    for algorithm in BOUNDED_STATE {
        let limit = limit(algorithm, "10/d");
        figure(
            &format!("{algorithm}, 100,000 keys"),
            "bytes a key",
            bytes_a_key(&rig, &limit, 100_000, 1),
        );
    }
    let log = bytes_a_key(&rig, &limit(Algorithm::SlidingLog, "100/d"), 2_000, 100);
    figure("sliding-log of 100 entries", "bytes a key", log);
    let quota = Limit::builder(Algorithm::FixedWindow, "10000/month".parse().unwrap());
    let quota = bytes_a_key(&rig, &quota.named("api").build().unwrap(), 100_000, 1);
    figure("A calendar quota, 100,000 keys", "bytes a key", quota);

    let (ours, keys, redis) = (
        rig.ours(usual.clone()),
        &*measure::keys(10_000).leak(),
        &rig.nodes[0],
    );
    redis.run("CONFIG SET latency-tracking-info-percentiles 100");
    let [[full_load, longest]] = interleaved(1, |_| {
        redis.run("CONFIG RESETSTAT");
        [
            rig.load(&ours, &load)[0],
            redis.info("latency_percentiles_usec_evalsha")["p100=".len()..]
                .parse()
                .unwrap(),
        ]
    })[..] else {
        return;
    };
    figure(
        "Longest script call in a second of full load",
        "µs",
        longest,
    );
    let full_load = full_load.median();
    let check = |nth: usize| {
        let (store, limit) = (rig.store.clone(), usual.clone());
        async move {
            assert!(
                !store
                    .check(&limit, &keys[nth % keys.len()])
                    .await
                    .unwrap()
                    .is_degraded()
            )
        }
    };
    latencies(
        "The library",
        full_load / 2.0,
        interleaved(1, |_| rig.runtime.block_on(paced(full_load / 2.0, check)))[0],
    );

    comparisons("Large logs and Cluster", "Beside");
    let [large, small, entries] = large_and_small_log(&rig);
    compare(
        &format!("A log of {} entries beside one of 100", number(entries)),
        "µs a check",
        large,
        small,
    );
    let cluster = Cluster::start();
    let rigs = [Rig::new(&cluster.url(), cluster.nodes), rig];
    for callers in [256, 16_384] {
        let load = Load {
            callers,
            ..load.clone()
        };
        let both = interleaved(2, |at| rigs[at].load(&rigs[at].ours(usual.clone()), &load));
        let case = format!("Three masters on one core beside one node, {callers} callers");
        compare(&case, "decisions/s", both[0][0], both[1][0]);
        compare(&case, "µs of Redis CPU", both[0][1], both[1][1]);
    }
}
