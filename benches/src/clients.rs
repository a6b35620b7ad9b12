//! The Python and Node packages, each beside its language's usual limiter. Redis and the program
//! share two cores.

use std::path::Path;
use std::process::Command;

use testkit::{Redis, repository};

use crate::measure::{BOTH_CORES, interleaved, pin, pinned};
use crate::report::{compare, comparisons};

/// A title, and the script's name for the case.
type Case = (&'static str, &'static str);

pub(crate) fn python() {
    comparisons("Python", "`limits`, fixed window");
    let cases = [
        ("Memory", "memory"),
        ("Redis, one thread", "thread"),
        ("Redis, 8 threads", "threads"),
        ("Redis, asyncio, 256 tasks", "tasks"),
    ];
    run(
        &repository().join(".tools/python/bin/python"),
        "benches/python/check.py",
        &cases,
    );
}

pub(crate) fn node() {
    comparisons("Node", "`rate-limiter-flexible`");
    let cases = [("Memory", "memory"), ("Redis, 256 callers", "callers")];
    run(&testkit::program("node"), "benches/node/check.mjs", &cases);
}

fn run(interpreter: &Path, script: &str, cases: &[Case]) {
    let redis = Redis::start();
    pin(redis.process.id(), BOTH_CORES);
    for (title, case) in cases {
        let rates = interleaved(2, |contender| {
            redis.run("FLUSHALL");
            let mut command = pinned(BOTH_CORES, interpreter);
            command
                .current_dir(repository())
                .env("PYTHONPATH", "clients/python");
            [checks_a_second(command.args([
                script,
                ["ratewell", "peer"][contender],
                case,
                &redis.url(),
            ]))]
        });
        compare(title, "checks/s", rates[0][0], rates[1][0]);
    }
}

fn checks_a_second(command: &mut Command) -> f64 {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}
