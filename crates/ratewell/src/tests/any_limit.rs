//! Random limits for the property tests. Each strategy gives kin: limits that, when named, share
//! their usage.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::SECOND;
use crate::clock::DAY;
use crate::limit::{MAX_COUNT, Rate};
use crate::{Algorithm, Limit, LimitBuilder};

fn count() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 0..12u64, 1 => 0..2_000u64, 2 => 0..=MAX_COUNT, 1 => Just(MAX_COUNT)]
}

/// They differ in count and burst.
fn rates() -> impl Strategy<Value = Vec<LimitBuilder>> {
    let period = prop_oneof![
        1_000..5_000u64,
        SECOND..100 * SECOND,
        1_000..=366 * DAY,
        Just(366 * DAY)
    ];
    let size = (
        count(),
        prop_oneof![Just(0), 0..1_000u64],
        proptest::option::of(count()),
    );
    let options = (any::<bool>(), prop_oneof![1..8u32, 1..=1_000u32]);
    (select(Algorithm::ALL), period, options, vec(size, 1..3)).prop_map(
        |(algorithm, period, (aligned, slices), sizes)| {
            let builder = |(count, fraction, burst): (u64, u64, Option<u64>)| {
                let count = if algorithm == Algorithm::SlidingLog {
                    count % 1_000_001
                } else {
                    count
                };
                let thousandths = (count * 1_000
                    + if algorithm.is_bucket() { fraction } else { 0 })
                .min(MAX_COUNT * 1_000);
                let builder = Limit::builder(
                    algorithm,
                    Rate {
                        thousandths,
                        period,
                        months: 0,
                    },
                );
                match (algorithm, burst) {
                    (Algorithm::TokenBucket | Algorithm::LeakyBucket, Some(burst)) => {
                        builder.burst(burst)
                    }
                    (Algorithm::FixedWindow, _) if aligned => builder.align_to_clock(),
                    (Algorithm::SlidingSlices, _) => builder.slices(slices),
                    _ => builder,
                }
            };
            sizes.into_iter().map(builder).collect()
        },
    )
}

/// They differ in count, zone, anchor, overage and the windows that they keep.
fn quotas() -> impl Strategy<Value = Vec<LimitBuilder>> {
    let period = select(&["d", "3d", "week", "month", "3months", "year"][..]);
    let zone = select(&["UTC", "America/New_York", "Australia/Lord_Howe", "-03:30"][..]);
    let anchor = select(
        &[
            "2001-01-01",
            "2026-01-31",
            "2024-02-29T02:30",
            "2031-11-02T01:30:00.000001",
        ][..],
    );
    let member = (
        count(),
        zone,
        anchor,
        prop_oneof![Just(0), count()],
        0..4u64,
    );
    (period, vec(member, 1..3)).prop_map(|(period, members)| {
        let builder = |(count, zone, anchor, overage, keep)| {
            super::builder(Algorithm::FixedWindow, &format!("{count}/{period}"))
                .timezone(zone)
                .anchor(anchor)
                .overage(overage)
                .keep(keep)
        };
        members.into_iter().map(builder).collect()
    })
}

/// Each step is in thousandths of the limit's period, so that lock-outs end both before and after
/// its own waits.
fn with_lockout(builder: LimitBuilder, steps: Option<Vec<u64>>) -> LimitBuilder {
    let (Some(steps), Ok(limit)) = (steps, builder.clone().build()) else {
        return builder;
    };
    let length = |step: u64| {
        Duration::from_micros((limit.0.rate.period * step / 1_000).clamp(1_000, 366 * DAY))
    };
    builder.lockout(steps.into_iter().map(length))
}

fn built(builders: impl Strategy<Value = Vec<LimitBuilder>>) -> impl Strategy<Value = Vec<Limit>> {
    (builders, any::<bool>()).prop_filter_map("out of bounds", |(builders, named)| {
        builders
            .into_iter()
            .map(|builder| {
                if named { builder.named("kin") } else { builder }
                    .build()
                    .ok()
            })
            .collect()
    })
}

pub(super) fn kin() -> impl Strategy<Value = Vec<Limit>> {
    built(rates())
}

pub(super) fn kin_with_no_lockout() -> impl Strategy<Value = Vec<Limit>> {
    built(prop_oneof![3 => rates(), 1 => quotas()])
}

pub(super) fn kin_of_any_kind() -> impl Strategy<Value = Vec<Limit>> {
    let lockouts = vec(proptest::option::weighted(0.4, vec(0..3_000u64, 1..4)), 2);
    built(
        (prop_oneof![3 => rates(), 1 => quotas()], lockouts).prop_map(|(builders, lockouts)| {
            builders
                .into_iter()
                .zip(lockouts)
                .map(|(builder, steps)| with_lockout(builder, steps))
                .collect()
        }),
    )
}

pub(super) fn concurrent_kin() -> impl Strategy<Value = Vec<Limit>> {
    built(vec((0..5u64).prop_map(Limit::concurrent), 1..3))
}
