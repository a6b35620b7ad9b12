//! Lock-outs.

use super::*;
use crate::Algorithm::*;
use crate::clock::DAY;
use crate::{Decision, Operation, Reason};

const HOUR: u64 = 3_600 * SECOND;

fn locking(builder: LimitBuilder) -> Limit {
    builder
        .lockout([1, 5].map(|hours| Duration::from_micros(hours * HOUR)))
        .build()
        .unwrap()
}

async fn offend(rig: &Rig, limit: &Limit) -> Decision {
    assert!(rig.store.check(limit, "k").await.unwrap().is_allowed());
    rig.store.check(limit, "k").await.unwrap()
}

async fn is_locked_out(rig: &Rig, limit: &Limit) -> bool {
    rig.store.peek(limit, "k", 0).await.unwrap().reason() == Some(Reason::Lockout)
}

#[tokio::test]
async fn each_offence_takes_the_next_step_until_a_day_passes() {
    for rig in Rig::both().await {
        for limit in Algorithm::ALL
            .iter()
            .map(|algorithm| locking(builder(*algorithm, "1/min")))
        {
            let mut now = 0;
            for (pause, hours) in [(0, 1), (0, 5), (DAY - 1, 5), (DAY, 1)] {
                now += pause;
                rig.go_to(now);
                let denial = offend(&rig, &limit).await;
                assert_eq!(
                    (denial.reason(), denial.retry_after),
                    (Some(Reason::Lockout), hours * HOUR),
                    "{limit}"
                );
                now += hours * HOUR;
                rig.go_to(now - 1);
                assert_eq!(
                    rig.store.check_n(&limit, "k", 0).await.unwrap().retry_after,
                    1
                );
            }
        }
    }
}

#[tokio::test]
async fn the_wait_is_the_limits_own_if_that_is_longer() {
    let limit = locking(builder(FixedWindow, "1/month"));
    for rig in Rig::both().await {
        assert_eq!(offend(&rig, &limit).await.retry_after, 31 * DAY);
    }
}

#[tokio::test]
async fn only_a_real_denial_by_the_limit_itself_is_an_offence() {
    let (limit, roomy, closed) = (
        locking(builder(SlidingLog, "1/min")),
        limit(SlidingLog, "9/min"),
        limit(SlidingLog, "0/s"),
    );
    for rig in Rig::both().await {
        let check = async |items: &[_]| {
            rig.store
                .check_all(items.iter().copied())
                .await
                .unwrap()
                .is_allowed()
        };
        assert!(!check(&[limit.on("k"), closed.on("k")]).await);
        assert!(!check(&[limit.on("k").cost(2)]).await);
        assert!(check(&[limit.on("k")]).await);
        assert!(!rig.store.peek(&limit, "k", 1).await.unwrap().is_allowed());
        assert!(
            !rig.store
                .wait(&limit, "k", 1, Duration::ZERO)
                .await
                .unwrap()
                .is_allowed()
        );
        assert!(check(&[limit.on("k").any_of(), roomy.on("k").any_of()]).await);
        assert!(
            !check(&[
                limit.on("k").any_of(),
                roomy.on("k").any_of(),
                closed.on("k")
            ])
            .await
        );
        assert!(!is_locked_out(&rig, &limit).await);

        assert!(!check(&[limit.on("k").any_of(), closed.on("k").any_of()]).await);
        assert!(is_locked_out(&rig, &limit).await);
    }
}

#[tokio::test]
async fn a_record_still_charges_and_only_a_reset_lifts_it() {
    let limit = locking(builder(FixedWindow, "1/min"));
    for rig in Rig::both().await {
        offend(&rig, &limit).await;
        assert_eq!(rig.store.record(&limit, "k", 4).await.unwrap().used(), 5);
        rig.store
            .apply(Operation::Refund, [limit.on("k").cost(5)])
            .await
            .unwrap();
        let denial = rig.store.check(&limit, "k").await.unwrap();
        assert_eq!(
            (denial.reason(), denial.used(), denial.remaining()),
            (Some(Reason::Lockout), 0, 0)
        );

        rig.store.reset(&limit, "k").await.unwrap();
        assert_eq!(rig.key_count(), 0);
        assert_eq!(offend(&rig, &limit).await.retry_after, HOUR);
    }
}

#[tokio::test]
async fn adding_a_lock_out_to_a_named_limit_keeps_its_usage() {
    let plain = builder(SlidingLog, "1/min").named("login");
    for rig in Rig::both().await {
        rig.store
            .check(&plain.clone().build().unwrap(), "k")
            .await
            .unwrap();
        assert_eq!(
            rig.store
                .check(&locking(plain.clone()), "k")
                .await
                .unwrap()
                .retry_after,
            HOUR
        );
    }
}
