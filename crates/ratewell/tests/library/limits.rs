//! Writing a limit.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratewell::{Algorithm, Limit, Rate};

#[test]
fn rates_are_read_as_people_write_them() {
    for (text, meaning) in [
        ("10/s", "10/s"),
        ("5/15min", "5/15min"),
        ("1.5/2s", "1.5/2s"),
        ("1/250ms", "1/250ms"),
        ("5000/d", "5000/d"),
        ("100 per minute", "100/min"),
        (" 100 / Hour ", "100/h"),
        ("10/sec", "10/s"),
        ("60/m", "60/min"),
        ("10r/s", "10/s"),
        ("10 requests per second", "10/s"),
        ("10_000/day", "10000/d"),
        ("2/week", "2/7d"),
        ("5 per 10 minutes", "5/10min"),
        ("10/1.5h", "10/90min"),
        ("0.001/1.5ms", "0.001/1.5ms"),
        ("0/60s", "0/min"),
    ] {
        assert_eq!(text.parse::<Rate>().unwrap().to_string(), meaning);
    }
}

#[test]
fn a_doubtful_rate_is_refused_with_what_to_write() {
    for (text, advice) in [
        ("1,5/s", "1.5/s"),
        ("1,000/s", "1000/s"),
        ("10/M", "write min"),
        ("10/1.5months", "whole months"),
        ("100", "100/min"),
        ("", "COUNT/PERIOD"),
        ("-1/s", "0 or more"),
        ("1e3/s", "COUNT/PERIOD"),
        ("10/0s", "1ms to 366d"),
        ("10/367d", "1ms to 366d"),
        ("10/60", "ms, s, min"),
        ("10/-1s", "positive"),
        ("0.0001/s", "three decimals"),
        ("1.2.3/s", "a number"),
        ("1/1.0001ms", "whole number of microseconds"),
        ("1000000000001/s", "0 to 1000000000000"),
        (&format!("{}/s", "9".repeat(99)), "0 to 1000000000000"),
    ] {
        let error = text.parse::<Rate>().unwrap_err();
        assert!(
            error.is_invalid() && error.to_string().contains(advice),
            "{text}: {error}"
        );
    }
}

#[test]
fn a_bad_option_is_refused_by_name() {
    let (second, year) = (Duration::from_secs(1), Duration::from_secs(365 * 86_400));
    for (builder, cause) in [
        (Limit::fixed_window(5, second).burst(2), "burst is for"),
        (Limit::token_bucket(5, second).slices(2), "slices is for"),
        (
            Limit::sliding_log(5, second).align_to_clock(),
            "align is for",
        ),
        (
            Limit::sliding_slices(5, second).slices(0),
            "slices must be 1 to 1000",
        ),
        (
            Limit::sliding_slices(5, second).slices(1_001),
            "slices must be 1 to 1000",
        ),
        (Limit::sliding_log(1_000_001, second), "0 to 1000000"),
        (
            Limit::leaky_bucket(0, second).burst(1),
            "burst needs a rate above 0",
        ),
        (
            Limit::leaky_bucket(1, second).burst(u64::MAX),
            "burst must be 0 to",
        ),
        (Limit::leaky_bucket(1, year).burst(101), "within 100 years"),
        (Limit::sliding_counter(1, Duration::ZERO), "1ms to 366d"),
        (Limit::sliding_counter(u64::MAX, Duration::MAX), "rate:"),
        (
            Limit::builder(Algorithm::FixedWindow, "1.5/s".parse().unwrap()),
            "whole count",
        ),
        (Limit::leaky_bucket(1, second).named(""), "name"),
        (Limit::leaky_bucket(1, second).named("a\r\nb"), "printable"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn algorithm_names_ignore_case_and_underscores() {
    assert_eq!(
        "Token_Bucket".parse::<Algorithm>().unwrap(),
        Algorithm::TokenBucket
    );
    assert_eq!("GCRA".parse::<Algorithm>().unwrap(), Algorithm::LeakyBucket);
    assert!(
        "bucket"
            .parse::<Algorithm>()
            .unwrap_err()
            .to_string()
            .contains("sliding-slices")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2_000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_is_refused_or_survives_printing(text in "[0-9._]{0,15}(r| |/|per|é){1,2}[0-9._]{0,9}(ms|s|m|h|d|w|é)|\\PC{0,12}") {
        match text.parse::<Rate>() {
            Ok(rate) => prop_assert_eq!(rate.to_string().parse::<Rate>().unwrap(), rate),
            Err(error) => prop_assert!(error.is_invalid()),
        }
    }
}
