//! `ratewell replay` on one core. It is also the plainest way to time the matcher, with no network
//! in the way.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use tempfile::TempDir;
use testkit::program;

use crate::measure::{Picker, SECOND_CORE, binary, interleaved, pinned};
use crate::report::{compare, comparisons};

const LINES_A_SECOND: usize = 500;

/// Clients taken at random, with one line in ten up to 30 seconds late.
fn write_log(folder: &TempDir, lines: usize, clients: usize, services: usize) -> PathBuf {
    let path = folder
        .path()
        .join(format!("{lines}-{clients}-{services}.log"));
    let (mut log, mut picker) = (BufWriter::new(File::create(&path).unwrap()), Picker::new(0));
    for line in 0..lines {
        let second = 30 + line / LINES_A_SECOND
            - if picker.below(10) == 0 {
                picker.below(30)
            } else {
                0
            };
        let (client, service, item) = (
            picker.below(clients),
            picker.below(services),
            picker.below(100_000),
        );
        let time = format!(
            "25/Dec/2026:{:02}:{:02}:{:02} +0000",
            second / 3_600,
            second / 60 % 60,
            second % 60
        );
        let agent = "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0";
        let request = format!("GET /api/service{service}/items/{item}?page=2 HTTP/1.1");
        writeln!(
            log,
            r#"198.18.{}.{} - - [{time}] "{request}" 200 5120 "https://example.com/" "{agent}""#,
            client / 256,
            client % 256
        )
        .unwrap();
    }
    log.flush().unwrap();
    path
}

pub(crate) fn write_rules(
    folder: &TempDir,
    name: &str,
    rules: impl Iterator<Item = String>,
) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(
        &path,
        format!("rules: [{}]", rules.collect::<Vec<_>>().join(",\n")),
    )
    .unwrap();
    path
}

fn replay(log: &Path, rules: &Path, matched: usize) -> [f64; 2] {
    replay_with(&[], log, rules, matched)
}

/// Seconds and peak megabytes, once the report shows that the rules saw `matched` requests.
pub(crate) fn replay_with(flags: &[&str], log: &Path, rules: &Path, matched: usize) -> [f64; 2] {
    let (mut command, started) = (pinned(SECOND_CORE, program("time")), Instant::now());
    let output = command
        .args(["-f", "%M"])
        .arg(binary())
        .args(["replay", "--json", "--rules"])
        .args([rules, log])
        .args(flags)
        .output()
        .unwrap();
    let seconds = started.elapsed().as_secs_f64();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let seen: u64 = report["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| rule["requests"].as_u64().unwrap())
        .sum();
    assert!(
        seen == matched as u64 && report["skipped"] == 0 && report["late"] == 0,
        "{report}"
    );
    [
        seconds,
        String::from_utf8_lossy(&output.stderr)
            .trim()
            .parse::<f64>()
            .unwrap()
            / 1e3,
    ]
}

pub(crate) fn run() {
    const LINES: usize = 300_000;
    let folder = TempDir::new().unwrap();
    let sizes = [
        (10 * LINES, 10_000, 10),
        (LINES, 10_000, 10),
        (LINES, 10_000, 1_000),
        (10 * LINES, 1_000, 10),
    ];
    let [long, short, wide, fewer_clients] =
        sizes.map(|(lines, clients, services)| write_log(&folder, lines, clients, services));
    let one = write_rules(
        &folder,
        "one",
        ["{name: api, match: {path: /api/**}, limit: 5/min}".into()].into_iter(),
    );
    let figures = interleaved(4, |at| match at {
        0 => replay(&long, &one, 10 * LINES),
        1 => replay(&short, &one, LINES),
        2 => replay(&fewer_clients, &one, 10 * LINES),
        _ => {
            let started = Instant::now();
            assert!(
                pinned(SECOND_CORE, "wc")
                    .arg("-l")
                    .arg(&long)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            [started.elapsed().as_secs_f64(), 0.0]
        }
    });
    let [
        [seconds, memory],
        [short_seconds, short_memory],
        [fewer_seconds, _],
        [wc, _],
    ] = figures[..]
    else {
        return;
    };
    comparisons("Replay and matching", "Beside");
    for (clients, seconds) in [("1,000", fewer_seconds), ("10,000", seconds)] {
        let case = format!("3,000,000 combined lines, one rule, {clients} clients, beside `wc -l`");
        compare(&case, "lines/s", 3e6 / seconds, 3e6 / wc);
    }
    compare(
        "3,000,000 lines beside 300,000",
        "seconds",
        seconds,
        short_seconds,
    );
    compare("The same", "MB at most", memory, short_memory);

    let rule = |n| {
        format!(
            "{{name: r{n}, match: {{path: '/api/service{n}/items/{{id}}'}}, key: global, limit: \
             9000/s}}"
        )
    };
    let [many, few, none] =
        [1_000, 10, 0].map(|count| write_rules(&folder, &count.to_string(), (0..count).map(rule)));
    let runs = [
        (&wide, &many, LINES),
        (&short, &few, LINES),
        (&short, &none, 0),
    ];
    let nanos = interleaved(3, |at| {
        [replay(runs[at].0, runs[at].1, runs[at].2)[0] * 1e9 / LINES as f64]
    });
    let beyond_reading = |at: usize| nanos[at][0] - nanos[2][0];
    compare(
        "Matching and deciding among 1,000 path rules beside 10",
        "ns a request",
        beyond_reading(0),
        beyond_reading(1),
    );
}
