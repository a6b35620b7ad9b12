//! Bad arguments get an error that names them, and write nothing.

use proptest::collection::vec;
use proptest::sample::select;

use super::*;
use crate::tests::for_all::for_all;

const HOLD: &str = "hold=000102030405060708090a0b0c0d0e0f";

fn keys(count: usize) -> Vec<Vec<u8>> {
    (0..count)
        .map(|number| format!("key-{number}").into_bytes())
        .collect()
}

#[track_caller]
fn assert_refused(script: &Caller, key_count: usize, arguments: &[&str], cause: &str) {
    let arguments: Vec<String> = arguments
        .iter()
        .map(|text| text.replace("HOLD", HOLD))
        .collect();
    let refusal = script.eval(&keys(key_count), &arguments).unwrap_err();
    let detail = refusal.detail().unwrap();
    assert!(
        detail.starts_with("ratewell: ") && detail.contains(cause),
        "{arguments:?} gave {refusal}"
    );
    assert_eq!(script.rig.key_count(), 0);
}

#[tokio::test]
async fn a_bad_item_is_named_and_the_good_one_before_it_is_not_charged() {
    let rig = Rig::redis().await;
    let script = Caller::new(&rig);
    let long = format!("leaky-bucket 1/s {}", "x".repeat(2_000));
    for (item, cause) in [
        ("", "an algorithm and a rate"),
        ("10/min", "\"10/min\" must be an algorithm and a rate"),
        ("leaky 1/s", "algorithm \"leaky\" is unknown"),
        (
            "leaky\u{1b}[2J%d 1/s",
            "algorithm \"leaky?[2J%d\" is unknown",
        ),
        (
            "leaky-bucket 10/minute",
            "rate \"10/minute\" must be in its shortest spelling",
        ),
        ("leaky-bucket -1/s", "rate"),
        ("leaky-bucket 1e3/s", "rate"),
        ("leaky-bucket 0.0001/s", "rate"),
        ("leaky-bucket 1/.s", "rate"),
        ("leaky-bucket 1000000000001/s", "count must be 0 to"),
        ("leaky-bucket 1/0s", "period must be 1ms to 366d"),
        ("leaky-bucket 1/367d", "period must be 1ms to 366d"),
        ("leaky-bucket 1/month", "a calendar quota is a fixed-window"),
        ("fixed-window 1/month", "with edges"),
        ("fixed-window 1/13months edges=1,2,3", "1 to 12 months"),
        ("fixed-window 1.5/s", "needs a whole count"),
        ("sliding-log 1000001/s", "use sliding-slices"),
        ("leaky-bucket 0/s burst=1", "burst needs a rate above 0"),
        ("leaky-bucket 1/d burst=36526", "within 100 years"),
        (
            "fixed-window 1/s burst=2",
            "burst is for token-bucket and leaky-bucket",
        ),
        ("leaky-bucket 1/s align=clock", "align is for fixed-window"),
        ("fixed-window 1/s align=1", "align must be clock"),
        (
            "sliding-slices 1/s slices=0",
            "slices must be a whole number from 1 to 1000",
        ),
        (
            "leaky-bucket 1/s cost=-1",
            "cost must be a whole number from 0 to 1000000000000, not \"-1\"",
        ),
        ("leaky-bucket 1/s cost=1.5", "cost must be"),
        ("leaky-bucket 1/s cost=nan", "cost must be"),
        ("leaky-bucket 1/s cost=0x10", "cost must be"),
        ("leaky-bucket 1/s cost=1,2", "cost must be"),
        ("leaky-bucket 1/s cost", "cost must be"),
        ("leaky-bucket 1/s cost=1 cost=2", "\"cost\" is given twice"),
        ("leaky-bucket 1/s cots=2", "option \"cots\" is unknown"),
        ("leaky-bucket 1/s =2", "is unknown"),
        (
            "leaky-bucket 1/s mode=soft",
            "mode must be any-of or shadow",
        ),
        ("leaky-bucket 1/s at=5", "at is for refund"),
        (
            "leaky-bucket 1/s lockout=999",
            "lockout must be 1 to 16 whole numbers",
        ),
        (
            "fixed-window 1/d edges=1,2",
            "edges must be 3 whole numbers",
        ),
        ("fixed-window 1/d edges=3,2,1", "edges must rise"),
        (
            "fixed-window 1/d edges=1,2,3",
            "edges must span Redis's time, which is 1",
        ),
        ("concurrent 3", "use reserve"),
        ("concurrent 100001", "concurrent must be"),
        (&long, "at most 1024 bytes"),
    ] {
        assert_refused(
            &script,
            2,
            &["check", "sliding-log 5/min", item],
            "item 2: ",
        );
        assert_refused(&script, 2, &["check", "sliding-log 5/min", item], cause);
    }
}

#[tokio::test]
async fn a_bad_request_is_named() {
    let rig = Rig::redis().await;
    let script = Caller::new(&rig);
    let item = "leaky-bucket 1/s";
    for (key_count, arguments, cause) in [
        (0, &[][..], "operation \"\" is unknown"),
        (1, &["allow", item], "operation \"allow\" is unknown"),
        (1, &["check"], "1 to 64 items"),
        (65, &[&["check"][..], &[item; 65]].concat(), "1 to 64 items"),
        (
            66,
            &[&["check wait=0"][..], &[item; 33]].concat(),
            "at most 32 items",
        ),
        (0, &["check", item], "need 1 keys, not 0"),
        (1, &["reset", item], "need 2 keys, not 1"),
        (1, &["check now=0", item], "now must be"),
        (1, &["check cost=2", item], "cost is for an item"),
        (1, &["record wait=1", item], "wait is for"),
        (2, &["pause", item], "pause needs for"),
        (
            2,
            &["reserve", "leaky-bucket 1/s HOLD"],
            "reserve needs ttl",
        ),
        (
            2,
            &["reserve ttl=60", "leaky-bucket 1/s HOLD"],
            "ttl must be a whole number from 100000",
        ),
        (
            2,
            &["reserve ttl=100000", item],
            "needs a hold of 32 hex digits",
        ),
        (
            1,
            &["reserve ttl=100000", "concurrent 1 lockout=1000 HOLD"],
            "lockout is for rates and quotas",
        ),
        (1, &["unbook", item], "unbook needs booked"),
        (
            1,
            &["unbook", "token-bucket 1/s booked=1,1"],
            "unbook is for sliding-slices and leaky-bucket",
        ),
    ] {
        assert_refused(&script, key_count, arguments, cause);
    }
}

#[test]
fn any_words_give_an_answer_or_a_refusal_of_its_own() {
    let words = |text: &'static str| select(text.split(' ').collect::<Vec<_>>());
    let operation = vec(
        words("ttl=100000 wait=9000000 for=0 now=1 now=5000000000000000"),
        0..2,
    );
    let names = words("check peek record refund reset reserve settle renew pause unbook");
    let algorithms = words(
        "token-bucket leaky-bucket fixed-window sliding-log sliding-counter sliding-slices \
         concurrent",
    );
    let rates = words("0/s 1/ms 0.001/366d 1000000000000/ms 1000000000000/366d 5/year 0 3");
    let options = words(
        "cost=0 cost=1000000000000 burst=0 mode=shadow mode=any-of at=0 actual=9 lockout=1000 \
         booked=0,0 edges=0,1,2",
    );
    let item = (algorithms, rates, vec(options, 0..2));
    for_all(
        20,
        vec((names, operation, vec(item, 1..3)), 150),
        async |[_, rig], calls| {
            let script = Caller::new(rig);
            for (name, options, items) in calls {
                let hold = if ["reserve", "settle", "renew"].contains(&name) {
                    HOLD
                } else {
                    ""
                };
                let items = items.iter().map(|(algorithm, rate, options)| {
                    format!("{algorithm} {rate} {} {hold}", options.join(" "))
                });
                let arguments: Vec<_> = [format!("{name} {}", options.join(" "))]
                    .into_iter()
                    .chain(items)
                    .collect();
                // The same keys serve every algorithm, so each also meets what the others have
                // stored.
                for refusal in
                    (1..5).filter_map(|count| script.eval(&keys(count), &arguments).err())
                {
                    let detail = refusal.detail().unwrap();
                    assert!(
                        detail.starts_with("ratewell: ") && !detail.contains("user_script"),
                        "{arguments:?} gave {refusal}"
                    );
                }
            }
        },
    );
}

#[tokio::test]
async fn an_acl_without_sorted_sets_is_an_error_before_anything_is_charged() {
    let rig = Rig::redis().await;
    let script = Caller::new(&rig);
    rig.redis
        .as_ref()
        .unwrap()
        .run("ACL SETUSER default -@sortedset");
    let arguments = [
        "reserve ttl=100000".into(),
        format!("sliding-log 1/s {HOLD}"),
        format!("concurrent 1 {HOLD}"),
    ];
    let refusal = script.eval(&keys(3), &arguments).unwrap_err();
    assert!(refusal.to_string().contains("@user_script"), "{refusal}");
    assert_eq!(rig.key_count(), 0);
}
