//! The PHP client on Redis, beside a pasted script. Redis has one core, and PHP the other.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

use testkit::{Process, Redis, free_port, repository};

use crate::measure::{FIRST_CORE, Picker, SECOND_CORE, interleaved, pin, pinned};
use crate::report::{compare, comparisons};

/// A title, and the arguments of `check.php`.
const CASES: [(&str, &str, &str); 6] = [
    ("A token bucket", "token-bucket", "phpredis"),
    ("A fixed window", "fixed-window", "phpredis"),
    ("A plain rate", "plain-rate", "phpredis"),
    ("A plain rate, on Predis", "plain-rate", "predis"),
    ("A bucket and a window", "two-limits", "phpredis"),
    ("A plain rate and a quota", "rate-and-quota", "phpredis"),
];

pub(crate) fn run() {
    let redis = Redis::start();
    pin(redis.process.id(), FIRST_CORE);
    comparisons("PHP on Redis", "A pasted token bucket");
    for (title, case, library) in CASES {
        redis.run("FLUSHALL");
        let arguments = [case, library, &redis.port.to_string()];
        let [in_redis, pasted_in_redis, in_all, pasted_in_all] =
            interleaved(1, |_| figures_of("check.php", &arguments))[0];
        compare(title, "µs inside Redis", in_redis, pasted_in_redis);
        compare(title, "µs a check", in_all, pasted_in_all);
    }
    whole_requests(&redis);
}

/// Runs a script in `benches/php`, which prints its figures.
pub(crate) fn figures_of<const N: usize>(script: &str, arguments: &[&str]) -> [f64; N] {
    let mut php = pinned(SECOND_CORE, testkit::program("php"));
    // As under FPM, where the opcode cache is on.
    php.args(["-d", "opcache.enable_cli=1"])
        .arg(repository().join("benches/php").join(script));
    let output = php.args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let figures: Vec<f64> = serde_json::from_slice(&output.stdout).unwrap();
    figures.try_into().unwrap()
}

/// Each request to PHP-FPM loads our classes and makes its client again.
fn whole_requests(redis: &Redis) {
    const REQUESTS: usize = 2000;
    let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
    let config = folder.path().join("fpm.conf");
    let pool = format!("listen = 127.0.0.1:{port}\npm = static\npm.max_children = 1");
    let settings = format!("[global]\nerror_log = /dev/null\n[www]\n{pool}\n");
    std::fs::write(&config, settings).unwrap();
    let mut command = pinned(SECOND_CORE, testkit::program(&fpm_name()));
    let mut fpm = Process::start(command.args(["-F", "-R", "-y"]).arg(config)).stopping_gently();
    fpm.until_listening(port);

    let sha = redis::Script::new(include_str!("baseline.lua"))
        .load(&mut redis.connection().unwrap())
        .unwrap();
    let mut picker = Picker::new(0);
    let micros = interleaved(2, |contender| {
        let page = repository().join("benches/php/pages");
        let page = page.join(["ratewell.php", "pasted.php"][contender]);
        let started = Instant::now();
        for _ in 0..REQUESTS {
            let response = fastcgi(
                port,
                &[
                    ("SCRIPT_FILENAME", page.to_str().unwrap()),
                    ("REQUEST_METHOD", "GET"),
                    ("REDIS_PORT", &redis.port.to_string()),
                    ("BASELINE_SHA", &sha),
                    ("USER_KEY", &format!("user:{}", picker.below(10_000))),
                ],
            );
            assert!(response.contains("allowed"), "{response}");
        }
        [started.elapsed().as_secs_f64() * 1e6 / REQUESTS as f64]
    });
    let title = "A whole request to PHP-FPM, with its headers";
    compare(title, "µs a request", micros[0][0], micros[1][0]);
}

/// Debian puts PHP's version in the name.
fn fpm_name() -> String {
    let mut php = Command::new(testkit::program("php"));
    php.args([
        "-r",
        "echo 'php-fpm', PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;",
    ]);
    String::from_utf8(php.output().unwrap().stdout).unwrap()
}

/// The least FastCGI that runs a script. The response keeps its framing.
fn fastcgi(port: u16, variables: &[(&str, &str)]) -> String {
    const BEGIN: u8 = 1;
    const PARAMS: u8 = 4;
    const STDIN: u8 = 5;
    let record = |kind: u8, content: &[u8]| {
        let [high, low] = (content.len() as u16).to_be_bytes();
        [&[1, kind, 0, 1, high, low, 0, 0], content].concat()
    };
    let mut params = Vec::new();
    for (name, value) in variables {
        params.push(name.len() as u8);
        params.extend((value.len() as u32 | 1 << 31).to_be_bytes());
        params.extend([*name, *value].concat().bytes());
    }
    let request = [
        record(BEGIN, &[0, 1, 0, 0, 0, 0, 0, 0]),
        record(PARAMS, &params),
        record(PARAMS, &[]),
        record(STDIN, &[]),
    ];
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(&request.concat()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    String::from_utf8_lossy(&response).into()
}
