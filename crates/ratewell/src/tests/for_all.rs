//! What the property tests share.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{Algorithm, Rig, limit};

/// An amount that is either small or a share of something, so that it suits limits of any size.
#[derive(Debug, Clone, Copy)]
pub(super) enum Amount {
    Exactly(u64),
    Thousandths(u64),
}

impl Amount {
    pub(super) fn of(self, whole: u64) -> u64 {
        match self {
            Self::Exactly(amount) => amount,
            Self::Thousandths(share) => whole * share / 1_000,
        }
    }
}

pub(super) fn amount() -> impl Strategy<Value = Amount> {
    prop_oneof![
        3 => (0..3u64).prop_map(Amount::Exactly),
        3 => (0..400u64).prop_map(Amount::Thousandths),
        1 => select(&[500, 999, 1_000, 1_001, 2_000][..]).prop_map(Amount::Thousandths),
    ]
}

/// Runs a property on both stores, which start each case empty. `PROPTEST_CASES` and `SEED` run
/// more, or others.
pub(super) fn for_all<S: Strategy>(
    cases: u32,
    strategy: S,
    property: impl AsyncFn([&Rig; 2], S::Value),
) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let redis = runtime.block_on(Rig::redis());
    // Loads the script, since a call that is sent again may overtake a later one.
    runtime
        .block_on(
            redis
                .store
                .peek(&limit(Algorithm::FixedWindow, "1/s"), "k", 1),
        )
        .unwrap();
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|value: String| value.parse::<u32>().unwrap())
    };
    let (cases, seed) = (
        setting("PROPTEST_CASES").unwrap_or(cases),
        setting("SEED").unwrap_or(1),
    );
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed.into()),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        redis.redis.as_ref().unwrap().run("FLUSHALL");
        runtime.block_on(property([&Rig::memory(), &redis], value));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
