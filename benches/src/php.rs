//! The PHP client on Redis, beside a pasted script on the same connection. Redis has one core, and
//! PHP the other.

use testkit::{Redis, repository};

use crate::measure::{FIRST_CORE, SECOND_CORE, interleaved, pin, pinned};
use crate::report::{compare, comparisons};

pub(crate) fn run() {
    let redis = Redis::start();
    pin(redis.process.id(), FIRST_CORE);
    comparisons("PHP on Redis", "A pasted script");
    for library in ["phpredis", "predis"] {
        let [ours, with_headers, pasted] = interleaved(1, |_| round(library, &redis))[0];
        compare(
            &format!("One caller, 10,000 keys, {library}"),
            "µs a check",
            ours,
            pasted,
        );
        compare(
            "The same, with its headers",
            "µs a check",
            with_headers,
            pasted,
        );
    }
}

fn round(library: &str, redis: &Redis) -> [f64; 3] {
    figures_of("check.php", &[library, &redis.port.to_string(), "2"])
}

/// Runs a script in `benches/php`, which prints three figures.
pub(crate) fn figures_of(script: &str, arguments: &[&str]) -> [f64; 3] {
    let mut php = pinned(SECOND_CORE, testkit::program("php"));
    // As under FPM, where the opcode cache is on.
    php.args(["-d", "opcache.enable_cli=1"])
        .arg(repository().join("benches/php").join(script));
    let output = php.args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}
