//! The library as its users meet it: through the public API alone.

#[cfg(feature = "tower")]
mod addresses;
#[cfg(feature = "redis")]
mod cluster;
#[cfg(feature = "redis")]
mod eviction;
#[cfg(feature = "redis")]
mod failures;
#[cfg(feature = "redis")]
mod floods;
#[cfg(feature = "tower")]
mod layer;
mod limits;
#[cfg(feature = "redis")]
mod logins;
mod memory;
#[cfg(feature = "redis")]
mod outages;
#[cfg(feature = "redis")]
mod prefetch;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "redis")]
mod reservations;
#[cfg(feature = "redis")]
mod sentinel;
#[cfg(feature = "redis")]
mod simulation;
#[cfg(feature = "redis")]
mod stalls;
#[cfg(feature = "redis")]
mod traffic;
mod waiting;

use ratewell::{Algorithm, Limit};

fn limit(algorithm: Algorithm, rate: &str) -> Limit {
    Limit::builder(algorithm, rate.parse().unwrap())
        .build()
        .unwrap()
}
