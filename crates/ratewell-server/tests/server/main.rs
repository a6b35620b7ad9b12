//! The `ratewell` binary, run as its users run it.

mod api;
mod billing;
mod clock;
mod connections;
mod deploy;
mod durability;
mod envoy;
mod fixtures;
mod fleet;
mod flood;
mod gateways;
mod lockouts;
mod manual;
mod operate;
mod outage;
mod override_limits;
mod override_log;
mod overrides;
mod plans;
mod prefetch;
mod proxies;
mod reload;
mod replay;
mod replay_formats;
mod reservations;
mod respelling;
mod roles;
mod ruled;
mod rules;
mod same_everywhere;
mod schema;
mod sharing;
mod sizes;
mod startup;
mod structure;
mod tls;
mod token_budgets;
mod validate;
mod waiting;

use std::process::Command;

use testkit::Server;

const ALGORITHMS: [&str; 6] = [
    "token-bucket",
    "leaky-bucket",
    "fixed-window",
    "sliding-log",
    "sliding-counter",
    "sliding-slices",
];

fn ratewell(args: &[&str]) -> Command {
    let mut command = Server::command(env!("CARGO_BIN_EXE_ratewell"));
    // A deadline that a busy test machine cannot miss, unless the test sets its own.
    command.args(args).env("RATEWELL_STORE_TIMEOUT", "30s");
    command
}

fn serve(args: &[&str]) -> Server {
    Server::start(ratewell(&["serve"]).args(args))
}

/// Runs `count` callers that all start together, and gives what each returned.
fn race<T: Send>(count: usize, caller: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, caller) = (&std::sync::Barrier::new(count), &caller);
    std::thread::scope(|scope| {
        let run = |number| {
            scope.spawn(move || {
                start.wait();
                caller(number)
            })
        };
        (0..count)
            .map(run)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|caller| caller.join().unwrap())
            .collect()
    })
}

/// Runs a test with two servers on one Redis, and then with two on a Cluster.
fn on_two_servers(rules: &str, test: impl Fn(&mut [ruled::Ruled; 2])) {
    let (redis, cluster) = (testkit::Redis::start(), testkit::Cluster::start());
    for url in [redis.url(), cluster.url()] {
        test(&mut [(); 2].map(|()| ruled::Ruled::with_flags(rules, &["--store", &url])));
    }
}

/// Runs a command that must fail, and gives its message.
#[track_caller]
fn failure(command: &mut Command) -> String {
    let mut process = testkit::Process::start(command);
    assert!(!process.exit_status().success());
    process.output()
}
