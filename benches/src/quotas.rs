//! Calendar quotas and lock-outs, beside a fixed window.

use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use ratewell::{Algorithm, Limit, LimitBuilder, MemoryStore};
use testkit::resident_bytes;

use crate::in_memory::time_ours;
use crate::measure::{self, SECOND_CORE, interleaved_finely, pin};
use crate::redis_rig::{Contender, Load, Rig};
use crate::report::{compare, comparisons, figure, figures};
use crate::traffic::Traffic;

/// The measurement of memory has a process to itself.
pub(crate) const CHILD: &str = "--anchors";

const CUSTOMERS: usize = 1_000_000;

fn window(period: &str) -> LimitBuilder {
    Limit::builder(
        Algorithm::FixedWindow,
        format!("1000000/{period}").parse().unwrap(),
    )
}

/// Prints the bytes that the customers take, each with an anchor of its own.
pub(crate) fn child(naming: &str) {
    let (store, before) = (MemoryStore::new(), resident_bytes(std::process::id()));
    for number in 0..CUSTOMERS {
        let (day, second) = (1 + number / 86_400, number % 86_400);
        let anchor = format!(
            "2026-01-{day:02}T{:02}:{:02}:{:02}",
            second / 3_600,
            second / 60 % 60,
            second % 60
        );
        let quota = window("year").timezone("America/New_York").anchor(anchor);
        let quota = if naming == "named" {
            quota.named("api")
        } else {
            quota
        }
        .build()
        .unwrap();
        assert!(
            store
                .check_all([quota.on(&format!("user:{number}"))])
                .unwrap()
                .is_allowed()
        );
    }
    // In early January, one customer's window ends each second.
    assert!(store.key_count() > CUSTOMERS - 1_000);
    println!("{}", resident_bytes(std::process::id()) - before);
}

pub(crate) fn run() {
    let limits = [
        window("30d"),
        window("month").timezone("America/New_York"),
        window("30d").lockout([Duration::from_secs(900)]),
    ]
    .map(|builder| builder.named("api").build().unwrap());
    let cases = ["A calendar quota", "A lock-out"];
    comparisons("Quotas and lock-outs", "A fixed window");

    pin(std::process::id(), SECOND_CORE);
    let keys = measure::keys(10_000);
    let nanos = interleaved_finely(limits.len(), |at| time_ours(&keys, 1, limits[at].clone()));
    for (case, [own]) in cases.iter().zip(&nanos[1..]) {
        compare(
            &format!("{case} in memory, 10,000 keys"),
            "ns a check",
            *own,
            nanos[0][0],
        );
    }

    let (rig, load) = (Rig::single(), Load::of(Traffic::even(10_000)));
    let loads = interleaved_finely(limits.len(), |at| {
        rig.load(&rig.ours(limits[at].clone()), &load)
    });
    for (case, [rate, cpu, _]) in cases.iter().zip(&loads[1..]) {
        let case = format!("{case} on Redis, 256 callers, 10,000 keys");
        compare(&case, "decisions/s", *rate, loads[0][0]);
        compare(&case, "µs of Redis CPU", *cpu, loads[0][1]);
    }

    figures("A quota on Redis");
    let quota = || limits[1].clone();
    let lone = Load {
        callers: 1,
        ..load.clone()
    };
    let contenders = [
        rig.ours(quota()),
        rig.ours(quota()),
        Contender::Reserving(rig.store.clone(), quota()),
    ];
    let loads = interleaved_finely(contenders.len(), |at| {
        // A key's first charge in a window costs more, so each key has had one.
        rig.nodes[0].run("FLUSHALL");
        let charges = load
            .traffic
            .keys
            .iter()
            .map(|key| rig.store.check(&limits[1], key));
        rig.runtime.block_on(join_all(charges));
        rig.load_again(&contenders[at], if at == 1 { &lone } else { &load })
    });
    for (case, [_, cpu, _]) in [
        "256 callers",
        "One caller",
        "256 callers that reserve and settle",
    ]
    .iter()
    .zip(loads)
    {
        figure(case, "µs of Redis CPU", cpu);
    }
    let fresh = interleaved_finely(1, |_| {
        rig.nodes[0].run("FLUSHALL");
        let (before, keys) = (rig.redis_cpu(), &load.traffic.keys);
        rig.runtime.block_on(join_all(
            keys.iter().map(|key| rig.store.check(&limits[1], key)),
        ));
        [(rig.redis_cpu() - before) * 1e6 / keys.len() as f64]
    });
    figure(
        "A key's first charge in its window",
        "µs of Redis CPU",
        fresh[0][0],
    );

    figures("Customers with their own anchors");
    for naming in ["named", "unnamed"] {
        let output = Command::new(std::env::current_exe().unwrap())
            .args([CHILD, naming])
            .output()
            .unwrap();
        let bytes: f64 = String::from_utf8_lossy(&output.stdout)
            .trim()
            .parse()
            .unwrap_or_else(|_| panic!("{output:?}"));
        let case = format!("1,000,000 in memory, {naming} quotas");
        figure(&case, "resident bytes each", bytes / CUSTOMERS as f64);
    }
}
