//! A job whose workers together keep to someone else's limit of 5 calls a second.
//!
//!     cargo run --example throttle

use std::time::{Duration, Instant};

use ratewell::{Limit, Limiter};

fn main() -> Result<(), ratewell::Error> {
    // A burst of 1 spaces the calls evenly.
    let limiter = Limiter::new(
        Limit::leaky_bucket(5, Duration::from_secs(1))
            .burst(1)
            .build()?,
    );
    let started = Instant::now();
    std::thread::scope(|scope| {
        for worker in 1..=3 {
            let limiter = &limiter;
            scope.spawn(move || {
                for call in 1..=3 {
                    let decision = limiter.wait("partner-api", 1, Duration::from_secs(10));
                    let outcome = if decision.is_allowed() {
                        "makes"
                    } else {
                        "gives up on"
                    };
                    println!(
                        "{:.1} s: worker {worker} {outcome} call {call}",
                        started.elapsed().as_secs_f64()
                    );
                }
            });
        }
    });
    Ok(())
}
