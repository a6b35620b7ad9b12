//! The Redis store beside one EVALSHA a decision.

use ratewell::Algorithm;
use testkit::{Redis, program};

use crate::measure::{BOUNDED_STATE, interleaved_finely};
use crate::redis_rig::{Contender, Load, Rig, limit};
use crate::report::{compare, comparisons, number};
use crate::traffic::Traffic;

/// Ordinary keys stay under it for a round, and the abusers pass it.
pub(crate) const USUAL_RATE: &str = "100/min";

/// More than any round asks of one key.
pub(crate) const ROOMY_RATE: &str = "100000000/h";

fn many_keys(rig: &Rig, name: &str) {
    let mut contenders = vec![rig.baseline(limit(Algorithm::LeakyBucket, USUAL_RATE))];
    contenders.extend(BOUNDED_STATE.map(|algorithm| rig.ours(limit(algorithm, USUAL_RATE))));
    let load = Load::of(Traffic::with_abusers(10_000));
    let figures = interleaved_finely(contenders.len(), |at| rig.load(&contenders[at], &load));
    let [their_rate, their_cpu, _] = figures[0];
    for (algorithm, [rate, cpu, denied]) in BOUNDED_STATE.iter().zip(&figures[1..]) {
        compare(
            &format!("{name}, {algorithm}, {}% denied", number(denied.median())),
            "decisions/s",
            *rate,
            their_rate,
        );
        compare(
            &format!("{name}, {algorithm}"),
            "µs of Redis CPU",
            *cpu,
            their_cpu,
        );
    }
}

pub(crate) fn run() {
    let rig = Rig::single();
    comparisons("On Redis", "One EVALSHA each");
    many_keys(&rig, "Redis 7");

    let pair = |rate| {
        [
            rig.ours(limit(Algorithm::default(), rate)),
            rig.baseline(limit(Algorithm::LeakyBucket, rate)),
        ]
    };
    let one_key = Load::of(Traffic::even(1));
    for (outcome, rate) in [("allowed", ROOMY_RATE), ("denied", USUAL_RATE)] {
        let pair = pair(rate);
        let figures = interleaved_finely(2, |at| rig.load(&pair[at], &one_key));
        compare(
            &format!("One key, {outcome}"),
            "decisions/s",
            figures[0][0],
            figures[1][0],
        );
    }

    let pair = pair(USUAL_RATE);
    let figures = interleaved_finely(2, |at| rig.lone_latency(&pair[at]));
    compare("One caller", "µs, median", figures[0][0], figures[1][0]);
}

/// The servers that have MSETEX.
pub(crate) fn newer() {
    let rig_on = |name| {
        let redis = Redis::of_program(program(name));
        Rig::new(&redis.url(), vec![redis])
    };
    comparisons("On Redis 8 and Valkey", "One EVALSHA each");
    many_keys(&rig_on("valkey"), "Valkey");
    let rig = rig_on("redis-8");
    many_keys(&rig, "Redis 8");

    comparisons("Beside INCREX", "`INCREX`");
    let window = limit(Algorithm::FixedWindow, USUAL_RATE);
    let Contender::Baseline(baseline) = rig.baseline(window.clone()) else {
        return;
    };
    let (pair, load) = (
        [
            rig.ours(window),
            Contender::Baseline(baseline.with_increx()),
        ],
        Load::of(Traffic::with_abusers(10_000)),
    );
    let figures = interleaved_finely(2, |at| rig.load(&pair[at], &load));
    compare(
        "Redis 8, fixed-window",
        "decisions/s",
        figures[0][0],
        figures[1][0],
    );
    compare(
        "Redis 8, fixed-window",
        "µs of Redis CPU",
        figures[0][1],
        figures[1][1],
    );
}
