//! The library as its users meet it: through the public API alone.

#[cfg(feature = "tower")]
mod addresses;
#[cfg(feature = "tower")]
mod layer;
mod limits;
mod memory;
#[cfg(feature = "redis")]
mod redis;
mod waiting;

use ratewell::{Algorithm, Limit};

fn limit(algorithm: Algorithm, rate: &str) -> Limit {
    Limit::builder(algorithm, rate.parse().unwrap()).build().unwrap()
}
