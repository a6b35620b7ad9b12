//! A quota with credits and history beside one without, and a list of a million accounts.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use ratewell::{Algorithm, Grant, Limit, LimitBuilder, MemoryStore, Store};
use testkit::resident_bytes;

use crate::measure::{self, SECOND_CORE, interleaved_finely, pin};
use crate::redis_rig::{Load, Rig};
use crate::report::{compare, comparisons, figure, figures};
use crate::traffic::Traffic;

const COUNT: u64 = 1_000_000_000;
const KEYS: usize = 10_000;
const CLOSED_WINDOWS: u64 = 12;
const ACCOUNTS: usize = 1_000_000;

fn quota(count: u64, name: &str) -> LimitBuilder {
    let rate = format!("{count}/month").parse().unwrap();
    Limit::builder(Algorithm::FixedWindow, rate).named(name)
}

/// The same usage in a window that ends in a moment, since Redis's clock cannot be set.
async fn close_a_window(store: &Store, keys: &[String]) {
    let end = Timestamp::now() + SignedDuration::from_millis(1_500);
    let ending = quota(1, "billed")
        .keep(CLOSED_WINDOWS)
        .anchor(end.to_string());
    let ending = ending.build().unwrap();
    join_all(keys.iter().map(|key| store.check(&ending, key))).await;
    tokio::time::sleep(
        Timestamp::now()
            .duration_until(end)
            .try_into()
            .unwrap_or_default(),
    )
    .await;
}

/// Gives each key closed windows and credits. It spends the open window, so that checks of the limit
/// that it returns take credits.
async fn billed(store: &Store, keys: &[String]) -> Limit {
    let limit = quota(COUNT, "billed").keep(CLOSED_WINDOWS).overage(1_000);
    let limit = limit.build().unwrap();
    let grant = Grant::new(1_000_000_000, "order").unwrap();
    for some in keys.chunks(100) {
        let grants = join_all(some.iter().map(|key| store.grant(limit.on(key), grant))).await;
        assert!(grants.iter().all(Result::is_ok));
    }
    for _ in 0..CLOSED_WINDOWS {
        close_a_window(store, keys).await;
    }
    let (_, history) = store.usage(limit.on(&keys[0])).await.unwrap();
    assert_eq!(history.len() as u64, CLOSED_WINDOWS);
    join_all(keys.iter().map(|key| store.record(&limit, key, COUNT))).await;
    limit
}

fn compare_checks() {
    comparisons("A quota with credits and 12 closed windows", "One without");
    let (rig, load) = (Rig::single(), Load::of(Traffic::even(KEYS)));
    let (plain, keys) = (quota(COUNT, "plain").build().unwrap(), &load.traffic.keys);

    let memory = MemoryStore::new();
    let limits = [
        plain.clone(),
        rig.runtime.block_on(billed(&memory.clone().into(), keys)),
    ];
    pin(std::process::id(), SECOND_CORE);
    let nanos = interleaved_finely(2, |at| {
        let (started, rounds) = (Instant::now(), 20);
        for key in keys.iter().cycle().take(rounds * KEYS) {
            assert!(memory.check_all([limits[at].on(key)]).unwrap().is_allowed());
        }
        [started.elapsed().as_nanos() as f64 / (rounds * KEYS) as f64]
    });
    compare("In memory", "ns a check", nanos[1][0], nanos[0][0]);

    let limits = [plain, rig.runtime.block_on(billed(&rig.store, keys))];
    for limit in &limits {
        let first_charges = keys.iter().map(|key| rig.store.check(limit, key));
        rig.runtime.block_on(join_all(first_charges));
    }
    for (case, callers) in [("On Redis, 256 callers", 256), ("On Redis, one caller", 1)] {
        let load = Load {
            callers,
            ..load.clone()
        };
        let loads =
            interleaved_finely(2, |at| rig.load_again(&rig.ours(limits[at].clone()), &load));
        compare(case, "µs of Redis CPU", loads[1][1], loads[0][1]);
    }
}

fn list_a_million() {
    figures("usage --all, 1,000,000 keys");
    let (rig, folder) = (Rig::single(), tempfile::tempdir().unwrap());
    let (redis, rules) = (&rig.nodes[0], folder.path().join("rules.yaml"));
    std::fs::write(&rules, "rules: [{name: api, match: none, limit: 9/month}]").unwrap();
    let limit = quota(9, "api").namespace("rule").build().unwrap();
    for first in (0..ACCOUNTS).step_by(1_000) {
        let keys: Vec<_> = (first..first + 1_000)
            .map(|it| format!("n:user-{it}"))
            .collect();
        rig.runtime.block_on(join_all(
            keys.iter().map(|key| rig.store.check(&limit, key)),
        ));
    }
    redis.run("CONFIG SET slowlog-log-slower-than 1 slowlog-max-len 100000");
    redis.run("SLOWLOG RESET");

    let started = Instant::now();
    let mut command = Command::new(measure::binary())
        .args([
            "usage",
            "api",
            "--all",
            "--csv",
            "--store",
            &redis.url(),
            "--rules",
        ])
        .arg(&rules)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut most_bytes, mut rows) = (0, 0);
    for _ in BufReader::new(command.stdout.take().unwrap())
        .lines()
        .skip(1)
    {
        // The command cannot have ended, since more rows are to come than a pipe holds.
        if rows % 10_000 == 0 {
            most_bytes = most_bytes.max(resident_bytes(command.id()));
        }
        rows += 1;
    }
    assert!(command.wait().unwrap().success() && rows == ACCOUNTS);
    let took = started.elapsed();

    let log: Vec<Vec<redis::Value>> = redis.query("SLOWLOG GET -1");
    let micros = log
        .iter()
        .map(|it| redis::from_redis_value_ref::<u64>(&it[2]).unwrap());
    figure("The whole list", "seconds", took.as_secs_f64());
    figure(
        "The command at its largest",
        "resident MB",
        most_bytes as f64 / 1e6,
    );
    figure(
        "The longest call in Redis",
        "ms",
        micros.max().unwrap() as f64 / 1e3,
    );
}

pub(crate) fn run() {
    compare_checks();
    list_a_million();
}
