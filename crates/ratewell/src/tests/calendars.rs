//! Calendar quotas.

use std::io::Write;
use std::process::{Command, Stdio};

use super::*;
use crate::Algorithm::FixedWindow;
use crate::clock::DAY;

/// Each has something odd in these years: a skipped or repeated midnight, half an hour of summer
/// time, a lost day.
const ZONES: [(&str, u32); 8] = [
    ("UTC", 2027),
    ("America/New_York", 2027),
    ("Europe/London", 2023),
    ("America/Sao_Paulo", 2017),
    ("America/Havana", 2024),
    ("Australia/Lord_Howe", 2027),
    ("Pacific/Apia", 2011),
    ("Asia/Kathmandu", 2027),
];
const ANCHORS: [&str; 5] = [
    "2001-01-01T00:00",
    "2026-01-31T02:30",
    "2024-02-29T01:30",
    "2030-03-30T02:15",
    "2020-08-29T23:59:59",
];
const PERIODS: [(&str, u32, u32); 6] = [
    ("d", 1, 0),
    ("week", 7, 0),
    ("10d", 10, 0),
    ("month", 0, 1),
    ("5months", 0, 5),
    ("year", 0, 12),
];

fn quota(rate: &str, zone: &str, anchor: &str) -> LimitBuilder {
    builder(FixedWindow, rate).timezone(zone).anchor(anchor)
}

fn edges_by_python(questions: &str) -> Vec<Vec<u64>> {
    let mut python = Command::new(testkit::program("python3"));
    python
        .args(["-c", include_str!("calendar_edges.py")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    python
        .stdin
        .take()
        .unwrap()
        .write_all(questions.as_bytes())
        .unwrap();
    let answers = String::from_utf8(python.wait_with_output().unwrap().stdout).unwrap();
    answers
        .lines()
        .map(|line| line.split(' ').map(|edge| edge.parse().unwrap()).collect())
        .collect()
}

#[tokio::test]
async fn the_edges_are_those_that_python_finds() {
    let (mut limits, mut questions) = (Vec::new(), String::new());
    for (zone, year) in ZONES {
        for anchor in ANCHORS {
            for (period, days, months) in PERIODS {
                limits.push(quota(&format!("1/{period}"), zone, anchor).build().unwrap());
                let last_year = if months > 0 { year + 5 } else { year + 1 };
                questions += &format!("{zone} {anchor} {days} {months} {year} {last_year}\n");
            }
        }
    }
    let edges = edges_by_python(&questions);
    assert_eq!(edges.len(), limits.len());
    let [memory, redis] = Rig::both().await;
    for (limit, edges) in limits.iter().zip(edges) {
        for (number, window) in edges.windows(2).enumerate() {
            let (start, end) = (window[0], window[1]);
            // Redis is told the edges, so the odd windows and a few others are enough for it.
            let rigs = if number < 3 || (end - start) % DAY != 0 {
                &[&memory, &redis][..]
            } else {
                &[&memory]
            };
            for rig in rigs {
                rig.clock.set(system_time(start));
                let first = rig.store.check(limit, "k").await.unwrap();
                assert_eq!(
                    (first.allowed, first.reset_after),
                    (true, end - start),
                    "{limit} at {start}"
                );
                rig.clock.set(system_time(end - 1));
                assert_eq!(
                    rig.store.check(limit, "k").await.unwrap().retry_after,
                    1,
                    "{limit} at {end}"
                );
                assert_eq!(
                    rig.store.check(limit, "late").await.unwrap().reset_after,
                    1,
                    "{limit} at {end}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_new_anchor_moves_the_end_of_a_named_quotas_window_and_keeps_its_usage() {
    let named = |rate| builder(Algorithm::FixedWindow, rate).named("api");
    let free = named("10/month").build().unwrap();
    let paid = named("1000/month").anchor("2027-01-20").build().unwrap();
    for rig in Rig::both().await {
        rig.store.record(&free, "k", 10).await.unwrap();
        rig.go_to(19 * DAY);
        let moved = rig.store.check(&paid, "k").await.unwrap();
        assert_eq!((moved.used, moved.reset_after), (11, 31 * DAY));

        // A limit that has no calendar of its own moves nothing.
        rig.go_to(35 * DAY);
        let later = rig.store.record(&free, "k", 1).await.unwrap();
        assert_eq!((later.used, later.reset_after), (12, 15 * DAY));
        rig.go_to(50 * DAY);
        assert_eq!(rig.store.check(&paid, "k").await.unwrap().used, 1);
    }
}

#[tokio::test]
async fn a_settlement_does_not_bring_back_an_earlier_anchor() {
    let named = |anchor| quota("9/month", "UTC", anchor).named("api");
    let [old, new] = ["2026-01-10", "2026-01-20"].map(|anchor| named(anchor).build().unwrap());
    for rig in Rig::both().await {
        let reserved = rig.store.reserve([old.on("k")], Duration::from_secs(60));
        let reservation = reserved.await.unwrap().1.unwrap();
        rig.store.check(&new, "k").await.unwrap();
        let settled = reservation.settle(3).await.unwrap();
        let after = settled.decisions().summary();
        assert_eq!((after.used, after.reset_after), (4, 19 * DAY));
    }
}

#[tokio::test]
async fn a_default_calendar_leaves_an_open_window_alone() {
    let named = |anchor| {
        let quota = quota("9/month", "UTC", anchor).named("api");
        quota.keep_open_window().build().unwrap()
    };
    let (old, new) = (named("2026-01-10"), named("2026-01-12"));
    for rig in Rig::both().await {
        rig.store.record(&old, "k", 7).await.unwrap();
        let kept = rig.store.check(&new, "k").await.unwrap();
        assert_eq!((kept.used, kept.reset_after), (8, 9 * DAY));
        rig.go_to(9 * DAY);
        let short = rig.store.check(&new, "k").await.unwrap();
        assert_eq!((short.remaining, short.reset_after), (8, 2 * DAY));
    }
}

#[tokio::test]
async fn an_anchor_with_an_offset_and_no_zone_is_in_that_offset() {
    let quota = builder(Algorithm::FixedWindow, "9/month").anchor("2026-03-01T00:00:00+09:00");
    let quota = quota.build().unwrap();
    for rig in Rig::both().await {
        let renews_after = rig.store.check(&quota, "k").await.unwrap().reset_after;
        assert_eq!(renews_after, 31 * DAY - 9 * 3_600 * SECOND);
    }
}

#[tokio::test]
async fn unnamed_quotas_with_other_anchors_keep_apart() {
    let quotas =
        ["2026-01-10", "2026-01-11"].map(|anchor| quota("1/month", "UTC", anchor).build().unwrap());
    for rig in Rig::both().await {
        for quota in &quotas {
            assert!(rig.store.check(quota, "k").await.unwrap().is_allowed());
        }
    }
}

#[test]
fn every_spelling_of_one_calendar_is_the_same_quota() {
    let usual = quota("5/month", "Asia/Tokyo", "2026-01-31")
        .build()
        .unwrap();
    let anchors = [
        " 2026-01-31 ",
        "2026-01-31T00:00",
        "2026-01-31 00:00:00.000",
        "2026-01-30T15:00:00Z",
        "2026-01-30T10:00-05:00",
        "2026-01-30 15:00:00 UTC",
        "2026-01-31 00:00:00 +0900",
        "2026/1/31",
        "31 Jan 2026",
        "January 31, 2026",
    ];
    for (anchor, zone) in anchors
        .iter()
        .zip(["Asia/Tokyo", "asia/tokyo", " ASIA/TOKYO "].iter().cycle())
    {
        let other = quota("5 per 1 Month", zone, anchor).build().unwrap();
        assert!(other == usual && other.shares_usage_with(&usual), "{other}");
    }
}
