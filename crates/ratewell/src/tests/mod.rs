//! The store suite: every test here runs on the memory store and on a real Redis. It lives inside
//! the crate because it sets Redis's time, which the public API cannot do.

mod any_limit;
mod billing;
mod bookings;
mod bounds;
mod calendars;
mod catching_up;
mod decisions;
mod for_all;
mod format;
mod groups;
mod lockouts;
mod plain_rate;
mod portable;
mod properties;
mod reservations;
mod spool;
mod stored;
mod timelines;
mod work_properties;

use std::sync::Arc;
use std::time::Duration;

use testkit::Redis;

use crate::clock::{Clock, system_time};
use crate::store::memory::Shards;
use crate::{Algorithm, Limit, LimitBuilder, ManualClock, MemoryStore, Store};

/// Midnight on 1 January 2027, in Unix microseconds.
const START: u64 = 1_798_761_600_000_000;
const SECOND: u64 = 1_000_000;

struct Rig {
    store: Store,
    clock: ManualClock,
    redis: Option<Redis>,
}

impl Rig {
    /// Without the janitor, whose timing would show when the clock steps back.
    fn memory() -> Self {
        let clock = ManualClock::new();
        let store =
            MemoryStore(Arc::new(Shards::new(Clock::Manual(clock.clone()), 100_000))).into();
        Self {
            store,
            clock,
            redis: None,
        }
        .at_start()
    }

    async fn redis() -> Self {
        let redis = Redis::start();
        let rig = Self::connect(&redis.url()).await;
        Self {
            redis: Some(redis),
            ..rig
        }
    }

    async fn connect(url: &str) -> Self {
        Self::on(Store::redis(url)).await
    }

    async fn on(builder: crate::RedisStoreBuilder) -> Self {
        let (clock, mut builder) = (ManualClock::new(), builder.timeout(Duration::from_secs(30)));
        builder.clock = Some(clock.clone());
        let builder =
            builder.local_store(MemoryStore::builder().clock(clock.clone()).build().unwrap());
        Self {
            store: builder.connect().await.unwrap(),
            clock,
            redis: None,
        }
        .at_start()
    }

    async fn both() -> [Self; 2] {
        [Self::memory(), Self::redis().await]
    }

    fn at_start(self) -> Self {
        self.go_to(0);
        self
    }

    /// Sets the clock, in microseconds after [`START`].
    fn go_to(&self, micros: u64) {
        self.clock.set(system_time(START + micros));
    }

    fn key_count(&self) -> usize {
        self.redis
            .as_ref()
            .map_or_else(|| self.store.memory.key_count(), |redis| redis.keys().len())
    }
}

fn builder(algorithm: Algorithm, rate: &str) -> LimitBuilder {
    Limit::builder(algorithm, rate.parse().unwrap())
}

fn limit(algorithm: Algorithm, rate: &str) -> Limit {
    builder(algorithm, rate).build().unwrap()
}

fn each_algorithm(rate: &str) -> impl Iterator<Item = Limit> {
    Algorithm::ALL
        .iter()
        .map(move |algorithm| limit(*algorithm, rate))
}
