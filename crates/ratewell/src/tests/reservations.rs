//! Reservations and concurrent limits.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;
use crate::Algorithm::*;
use crate::digest::hex_digest;
use crate::{Item, Reason, Reservation};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: u64 = 3_600 * SECOND;

async fn reserve<'a>(rig: &'a Rig, items: impl IntoIterator<Item = Item<'a>>) -> String {
    rig.store
        .reserve(items, MINUTE)
        .await
        .unwrap()
        .1
        .map(Reservation::into_token)
        .unwrap()
}

/// Whether it settled, and the first limit's usage.
async fn settle(rig: &Rig, token: &str, costs: &[Option<u64>]) -> (bool, u64) {
    let settlement = rig
        .store
        .reservation(token)
        .unwrap()
        .settle_each(costs)
        .await
        .unwrap();
    (
        settlement.has_changed(),
        settlement.decisions().results()[0].used(),
    )
}

#[tokio::test]
async fn a_settlement_corrects_the_estimate_once() {
    for rig in Rig::both().await {
        for limit in each_algorithm("1000/h").chain([limit(FixedWindow, "1000/month")]) {
            let (over, short) = (
                reserve(&rig, [limit.on("k").cost(400)]).await,
                reserve(&rig, [limit.on("k").cost(0)]).await,
            );
            assert_eq!(
                settle(&rig, &over, &[Some(100)]).await,
                (true, 100),
                "{limit}"
            );
            assert_eq!(
                settle(&rig, &over, &[Some(0)]).await,
                (false, 100),
                "{limit}"
            );
            assert_eq!(
                settle(&rig, &short, &[Some(5_000)]).await,
                (true, 5_100),
                "{limit}"
            );
            assert_eq!(
                settle(&rig, &short, &[Some(5_000)]).await,
                (false, 5_100),
                "{limit}"
            );
        }
    }
}

#[tokio::test]
async fn a_late_settlement_takes_nothing_from_newer_charges() {
    for rig in Rig::both().await {
        for limit in each_algorithm("100/min") {
            rig.go_to(0);
            let old = reserve(&rig, [limit.on("k").cost(80)]).await;
            rig.go_to(180 * SECOND);
            rig.store.check_n(&limit, "k", 90).await.unwrap();
            assert_eq!(settle(&rig, &old, &[Some(0)]).await, (true, 90), "{limit}");
        }
    }
}

#[tokio::test]
async fn a_bucket_gives_back_only_what_has_not_drained() {
    for rig in Rig::both().await {
        for algorithm in [LeakyBucket, TokenBucket] {
            let limit = builder(algorithm, "100/min").burst(400).build().unwrap();
            rig.go_to(0);
            let old = reserve(&rig, [limit.on("k").cost(150)]).await;
            rig.go_to(60 * SECOND);
            rig.store.check_n(&limit, "k", 200).await.unwrap();
            assert_eq!(settle(&rig, &old, &[Some(0)]).await, (true, 200), "{limit}");
        }
    }
}

#[tokio::test]
async fn a_settlement_after_a_downgrade_leaves_the_bucket_at_its_new_rate() {
    for rig in Rig::both().await {
        let bucket = |rate| builder(LeakyBucket, rate).named("api").build().unwrap();
        let (fast, slow) = (bucket("100000/h"), bucket("50/h"));
        for (actual, delay, used) in [(5, 0, 50), (5, 10, 50), (11, 0, 51), (11, 10, 51)] {
            let key = format!("{actual} {delay}");
            rig.go_to(0);
            let old = reserve(&rig, [fast.on(&key).cost(10)]).await;
            assert!(
                rig.store
                    .check_n(&slow, &key, 40)
                    .await
                    .unwrap()
                    .is_allowed()
            );
            rig.go_to(delay * SECOND);
            assert!(settle(&rig, &old, &[Some(actual)]).await.0);
            rig.go_to(20 * SECOND);
            let denial = rig.store.check(&slow, &key).await.unwrap();
            assert_eq!((denial.is_allowed(), denial.used()), (false, used), "{key}");
        }
    }
}

#[tokio::test]
async fn a_settlement_reports_the_usage_of_an_item_that_was_passed_over() {
    let [plan, top_up] = ["10/h", "10/d"].map(|rate| limit(FixedWindow, rate));
    let items = |cost| [&plan, &top_up].map(|limit| limit.on("k").cost(cost).any_of());
    for rig in Rig::both().await {
        rig.store.check_all(items(10)).await.unwrap();
        let (_, reservation) = rig.store.reserve(items(8), MINUTE).await.unwrap();
        let reservation = reservation.unwrap();
        let settlement = reservation.settle_each(&[Some(3); 2]).await.unwrap();
        let after = settlement.decisions();
        let used: Vec<_> = after.results().iter().map(|it| it.used()).collect();
        assert_eq!((after.summary().remaining(), used), (7, vec![10, 3]));
    }
}

#[tokio::test]
async fn after_its_ttl_the_slot_is_free_and_the_cost_can_be_corrected_for_an_hour() {
    let (tokens, jobs) = (
        limit(FixedWindow, "1000/d"),
        Limit::concurrent(2).build().unwrap(),
    );
    for rig in Rig::both().await {
        let items = [tokens.on("k").cost(300), jobs.on("k").cost(300)];
        let (first, second) = (reserve(&rig, items).await, reserve(&rig, items).await);
        let denial = rig.store.reserve(items, MINUTE).await.unwrap().0;
        assert_eq!(
            (denial.summary().reason(), denial.summary().retry_after),
            (Some(Reason::Concurrent), SECOND)
        );
        assert_eq!(denial.results()[0].used(), 600);

        rig.go_to(60 * SECOND - 7);
        assert_eq!(rig.store.peek(&jobs, "k", 1).await.unwrap().retry_after, 7);
        let renew = async |token| {
            rig.store
                .reservation(token)
                .unwrap()
                .renew(MINUTE)
                .await
                .unwrap()
        };
        assert!(renew(&second).await);
        rig.go_to(60 * SECOND);
        assert!(!renew(&first).await);
        assert_eq!(rig.store.peek(&jobs, "k", 1).await.unwrap().used(), 1);

        rig.go_to(60 * SECOND + HOUR);
        assert_eq!(settle(&rig, &first, &[Some(0), None]).await, (false, 600));
        assert_eq!(settle(&rig, &second, &[Some(0), None]).await, (true, 300));
    }
}

#[tokio::test]
async fn a_great_many_slots_can_expire_at_once() {
    let jobs = Limit::concurrent(200).build().unwrap();
    for rig in Rig::both().await {
        let mut tokens = Vec::new();
        for _ in 0..200 {
            tokens.push(reserve(&rig, [jobs.on("k")]).await);
        }
        rig.go_to(60 * SECOND);
        let newest = reserve(&rig, [jobs.on("k")]).await;
        for token in &tokens {
            assert_eq!(settle(&rig, token, &[None]).await, (false, 1));
        }
        assert_eq!(settle(&rig, &newest, &[None]).await, (true, 0));
        assert_eq!(rig.key_count(), 0);
    }
}

#[tokio::test]
async fn only_a_reservation_can_take_a_slot() {
    let jobs: Limit = "3 Concurrent".parse().unwrap();
    for rig in Rig::both().await {
        let store = &rig.store;
        for refused in [
            store.check(&jobs, "k").await,
            store.record(&jobs, "k", 1).await,
            store.refund(&jobs, "k", 1, None).await,
        ] {
            assert!(refused.is_err_and(|error| error.is_invalid() && error.to_string().contains("reserve")));
        }
        reserve(&rig, [jobs.on("k").cost(0)]).await;
        assert_eq!(store.peek(&jobs, "k", 50).await.unwrap().remaining(), 2);
        assert_eq!(store.reset(&jobs, "k").await.unwrap().remaining(), 3);
    }
}

fn text_of(token: &str) -> String {
    String::from_utf8(URL_SAFE_NO_PAD.decode(&token[4..]).unwrap()).unwrap()[8..].into()
}

fn token_of(text: &str) -> String {
    format!(
        "rw1_{}",
        URL_SAFE_NO_PAD.encode(hex_digest(text.as_bytes(), 4) + text)
    )
}

#[tokio::test]
async fn a_token_shows_no_secret_key_and_an_altered_one_settles_nothing() {
    let limit = limit(FixedWindow, "1000/d");
    for rig in Rig::both().await {
        rig.store.check_n(&limit, "other", 900).await.unwrap();
        let token = reserve(&rig, [limit.on("sk-secret").secret().cost(400)]).await;
        let text = text_of(&token);
        assert!(!text.contains("sk-secret") && token_of(&text) == token);
        for (at, own) in text.char_indices() {
            for other in ["1", "9", "\t", "\n", ""]
                .into_iter()
                .filter(|other| !other.starts_with(own))
            {
                let altered = token_of(&format!("{}{other}{}", &text[..at], &text[at + 1..]));
                let Ok(reservation) = rig.store.reservation(&altered) else {
                    continue;
                };
                // Renewing shows whether it is the same reservation, and settles nothing.
                let is_same = reservation.renew(MINUTE).await.unwrap();
                let asked_for = |text: &str| {
                    let fields = text.split('\t').enumerate().filter(|(at, _)| *at != 8);
                    fields
                        .map(|(_, field)| field.to_owned())
                        .filter(|field| !field.is_empty())
                        .take(8)
                        .collect::<Vec<_>>()
                };
                assert!(
                    !is_same || asked_for(&text_of(&altered)) == asked_for(&text),
                    "{:?}",
                    text_of(&altered)
                );
            }
        }
        for at in 0..token.len() {
            let other = if token.as_bytes()[at] == b'A' {
                'B'
            } else {
                'A'
            };
            assert!(
                rig.store
                    .reservation(&format!("{}{other}{}", &token[..at], &token[at + 1..]))
                    .unwrap_err()
                    .is_invalid()
            );
        }
        assert_eq!(settle(&rig, &token, &[Some(1)]).await, (true, 1));
    }
}

#[tokio::test]
async fn a_token_that_claims_another_home_settles_nothing() {
    let limits = [
        limit(FixedWindow, "1000/d"),
        Limit::concurrent(1).build().unwrap(),
    ];
    let rig = Rig::redis().await;
    let token = reserve(&rig, limits.iter().map(|it| it.on("k").cost(100))).await;
    let text = text_of(&token);
    for home in ["\tm\t", "\tn\t", "\t-\t"] {
        for forged in [text.replacen("\tr\t", home, 1), text.replace("\tr\t", home)] {
            if let Ok(reservation) = rig.store.reservation(&token_of(&forged)) {
                let _whatever_it_says = reservation.settle_each(&[Some(900), None]).await;
            }
            assert_eq!(rig.store.peek(&limits[1], "k", 1).await.unwrap().used(), 1);
        }
    }
    assert_eq!(settle(&rig, &token, &[Some(900), None]).await, (true, 900));
}

/// A token from before an upgrade must settle after it, so neither its form nor its holds' names
/// may change.
#[tokio::test]
async fn a_token_in_the_documented_form_settles_its_hold() {
    let rig = Rig::redis().await;
    let limit = builder(FixedWindow, "1000/d").named("api").build().unwrap();
    rig.store.check_n(&limit, "alice", 400).await.unwrap();
    let spelled_out = "fixed-window\t1000/d\t\t\t\t\t\t\tapi\t\t";
    let numbers = [0u64, 0, 400, 45].map(u64::to_le_bytes).concat();
    let hold = hex_digest(
        &[
            &[7; 16],
            &numbers[..],
            b"\n:alice\n",
            spelled_out.as_bytes(),
            b"\n",
        ]
        .concat(),
        16,
    );
    let value: Vec<u8> = [START, START + HOUR, 0, 0]
        .iter()
        .flat_map(|number| number.to_be_bytes()[1..].to_vec())
        .collect();
    let mut connection = rig.redis.as_ref().unwrap().connection().unwrap();
    redis::cmd("SET")
        .arg(format!("rw:1:{{931}}:held:{hold}"))
        .arg(value)
        .exec(&mut connection)
        .unwrap();

    let token = token_of(&format!(
        "{}\n0\t\tr\te\t400\t45\t:alice\t\t{spelled_out}",
        "07".repeat(16)
    ));
    assert_eq!(settle(&rig, &token, &[Some(150)]).await, (true, 150));
    assert_eq!(rig.key_count(), 1);
}
