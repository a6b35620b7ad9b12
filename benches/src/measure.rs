//! The method that every section shares: pinned cores, interleaved rounds, medians.

use std::ffi::OsStr;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ratewell::Algorithm;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::rounds::{ROUNDS, Rounds};

const ROUND_TIME: Duration = Duration::from_secs(1);

pub(crate) const FIRST_CORE: &str = "0";
pub(crate) const SECOND_CORE: &str = "1";
pub(crate) const BOTH_CORES: &str = "0,1";

pub(crate) const BOUNDED_STATE: [Algorithm; 5] = [
    Algorithm::SlidingSlices,
    Algorithm::LeakyBucket,
    Algorithm::TokenBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingCounter,
];

pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// The server, which `scripts/bench` builds beside this program.
pub(crate) fn binary() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("ratewell")
}

/// A program that sees only these cores from its start, and so sizes its threads for them.
pub(crate) fn pinned(cores: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = testkit::Server::command(testkit::program("taskset"));
    command.args(["-c", cores]).arg(program);
    command
}

pub(crate) fn ratewell(cores: &str) -> Command {
    pinned(cores, binary())
}

/// Pins every thread of a process, and those that it starts later.
pub(crate) fn pin(process: u32, cores: &str) {
    let mut taskset = Command::new(testkit::program("taskset"));
    taskset.args(["-acp", cores, &process.to_string()]);
    // It fails if a thread ends while it goes through them.
    let pinned = (0..3).any(|_| taskset.output().unwrap().status.success());
    assert!(
        pinned,
        "cannot pin to cores {cores}: the benchmark needs cores 0 and 1"
    );
}

/// The value below which this share of the values falls.
pub(crate) fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Under `scripts/bench-beside` two runs share the machine, and only the one that holds a lock
/// works. This lets the other have a turn, and waits for the next.
pub(crate) fn take_turns() {
    static LOCK: LazyLock<Option<File>> =
        LazyLock::new(|| std::env::var_os("BENCH_TURNS").map(|path| File::create(path).unwrap()));
    if let Some(lock) = &*LOCK {
        lock.unlock().unwrap();
        std::thread::sleep(Duration::from_millis(20));
        lock.lock().unwrap();
    }
}

/// Into how many slices to cut a round. Two builds may differ by far less than a shared machine's
/// speed does from one second to the next, so under `scripts/bench-beside` they take short turns.
pub(crate) fn slices() -> usize {
    if std::env::var_os("BENCH_TURNS").is_some() {
        5
    } else {
        1
    }
}

pub(crate) fn slice_time() -> Duration {
    ROUND_TIME / slices() as u32
}

/// Runs the contenders in turn, round after round, so that noise falls on all alike. After one
/// round of warming up, gives each contender's figures.
pub(crate) fn interleaved<const N: usize>(
    contenders: usize,
    round: impl FnMut(usize) -> [f64; N],
) -> Vec<[Rounds; N]> {
    in_slices(1, contenders, round)
}

/// The same for work that can be cut into [`slices`]. A round's figure is the mean of its slices'.
pub(crate) fn interleaved_finely<const N: usize>(
    contenders: usize,
    slice: impl FnMut(usize) -> [f64; N],
) -> Vec<[Rounds; N]> {
    in_slices(slices(), contenders, slice)
}

fn in_slices<const N: usize>(
    slices: usize,
    contenders: usize,
    mut slice: impl FnMut(usize) -> [f64; N],
) -> Vec<[Rounds; N]> {
    let mut in_turn = |contender| {
        take_turns();
        slice(contender)
    };
    let turns: Vec<Vec<_>> = (0..=ROUNDS * slices)
        .map(|_| (0..contenders).map(&mut in_turn).collect())
        .collect();
    let rounds = |contender: usize, figure: usize| {
        // Each round has slices from all through the run.
        let mean = |round: usize| {
            turns[1 + round..]
                .iter()
                .step_by(ROUNDS)
                .map(|turn| turn[contender][figure])
                .sum::<f64>()
                / slices as f64
        };
        Rounds(std::array::from_fn(mean))
    };
    (0..contenders)
        .map(|contender| std::array::from_fn(|figure| rounds(contender, figure)))
        .collect()
}

/// Starts requests at a steady rate for one round, and gives p50, p99 and p99.9 in microseconds.
/// Each is timed from when it was due, so a stall counts against every request that it holds up.
pub(crate) async fn paced<F: Future<Output = ()> + Send + 'static>(
    rate: f64,
    request: impl Fn(usize) -> F,
) -> [f64; 3] {
    let (started, mut running, mut micros) = (Instant::now(), JoinSet::new(), Vec::new());
    for nth in 0..(rate * ROUND_TIME.as_secs_f64()) as usize {
        let due = started + Duration::from_secs_f64(nth as f64 / rate);
        while Instant::now() < due {
            micros.extend(std::iter::from_fn(|| running.try_join_next()).map(Result::unwrap));
            tokio::task::yield_now().await;
        }
        let answer = request(nth);
        running.spawn(async move {
            answer.await;
            due.elapsed().as_secs_f64() * 1e6
        });
    }
    micros.extend(running.join_all().await);
    [0.5, 0.99, 0.999].map(|share| percentile(&mut micros, share))
}

pub(crate) fn keys(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("user:{number}")).collect()
}

/// A seeded stream of indexes (xorshift), so that every contender sees the same keys in the same
/// order.
pub(crate) struct Picker(u64);

impl Picker {
    pub(crate) fn new(seed: usize) -> Self {
        Self((seed as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    #[inline]
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (((self.0 >> 32) * bound as u64) >> 32) as usize
    }
}
