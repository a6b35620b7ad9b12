//! Overage, credits and closed windows.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::for_all::for_all;
use super::*;
use crate::clock::{DAY, unix_micros};
use crate::{Decision, Grant, ListedAccount, QuotaWindow, Reservation};

const HOUR: u64 = 3_600 * SECOND;
const TTL: Duration = Duration::from_secs(86_400);

fn quota(rate: &str) -> LimitBuilder {
    builder(Algorithm::FixedWindow, rate)
        .timezone("UTC")
        .named("api")
        .namespace("rule")
}

async fn grant(rig: &Rig, limit: &Limit, amount: i64, id: &str) -> (bool, Option<u64>) {
    let grant = Grant::new(amount, id).unwrap();
    let (is_first, decision) = rig.store.grant(limit.on("k"), grant).await.unwrap();
    (is_first, decision.credits())
}

async fn accounts(rig: &Rig, limit: &Limit) -> Vec<ListedAccount> {
    let (mut all, mut cursor) = (Vec::new(), None);
    loop {
        let page = rig.store.list_accounts(limit, cursor.as_deref()).await;
        let page = page.unwrap();
        all.extend(page.accounts);
        cursor = page.cursor;
        if cursor.is_none() {
            return all;
        }
    }
}

/// A window's day, and its units used, of overage and of credits.
fn figures(window: &QuotaWindow) -> [u64; 4] {
    let day = (window.from - START) / DAY;
    assert_eq!(window.to, START + (day + 1) * DAY);
    [day, window.used, window.overage, window.credits_used]
}

async fn history(rig: &Rig, limit: &Limit) -> Vec<[u64; 4]> {
    let (_, windows) = rig.store.usage(limit.on("k")).await.unwrap();
    windows.iter().map(figures).collect()
}

/// The same rules as the stores have, with each unit in a pile of its own.
#[derive(Default)]
struct Ledger {
    balance: u64,
    days: BTreeMap<u64, Piles>,
}

#[derive(Default, Clone, Copy)]
struct Piles {
    window: u64,
    credits: u64,
    overage: u64,
}

impl Ledger {
    fn room(&self, day: u64, plan: &Limit) -> u64 {
        let piles = self.days.get(&day).copied().unwrap_or_default();
        plan.capacity().saturating_sub(piles.window)
            + self.balance
            + plan.overage().saturating_sub(piles.overage)
    }

    fn charge(&mut self, day: u64, plan: &Limit, units: u64) {
        let piles = self.days.entry(day).or_default();
        for _ in 0..units {
            if piles.window < plan.capacity() || self.balance + plan.overage() == 0 {
                piles.window += 1;
            } else if self.balance > 0 {
                self.balance -= 1;
                piles.credits += 1;
            } else {
                piles.overage += 1;
            }
        }
    }

    fn give_back(&mut self, day: u64, units: u64) {
        let piles = self.days.entry(day).or_default();
        for _ in 0..units {
            if piles.overage > 0 {
                piles.overage -= 1;
            } else if piles.credits > 0 {
                piles.credits -= 1;
                self.balance += 1;
            } else {
                piles.window -= 1;
            }
        }
    }

    fn figures(&self) -> Vec<[u64; 4]> {
        let of_day = |(day, it): (&u64, &Piles)| {
            let used = it.window + it.credits + it.overage;
            (used > 0).then_some([*day, used, it.overage, it.credits])
        };
        self.days.iter().rev().filter_map(of_day).collect()
    }
}

#[derive(Debug, Clone, Copy)]
enum Event {
    Check(u64),
    Record(u64),
    Reserve(u64),
    /// One of the earlier charges, and at most so many of its units.
    Refund(usize, u64),
    /// One of the open reservations, and its actual cost.
    Settle(usize, u64),
    /// The id's number gives the amount too.
    Grant(i64),
    ChangePlan,
    PassHours(u64),
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (1..8u64).prop_map(Event::Check),
        1 => (1..15u64).prop_map(Event::Record),
        3 => (1..8u64).prop_map(Event::Reserve),
        2 => (0..9usize, 1..8u64).prop_map(|(which, units)| Event::Refund(which, units)),
        3 => (0..9usize, 0..12u64).prop_map(|(which, cost)| Event::Settle(which, cost)),
        2 => (-4..12i64).prop_map(|amount| Event::Grant(if amount == 0 { 1 } else { amount })),
        1 => Just(Event::ChangePlan),
        2 => (0..20u64).prop_map(Event::PassHours),
    ]
}

/// Plays the events on a store and on a ledger, and gives the usage after each.
async fn play(rig: &Rig, plans: &[Limit], events: &[Event]) -> Vec<Decision> {
    let (store, mut ledger, mut usages) = (&rig.store, Ledger::default(), Vec::new());
    let (mut plans, mut now, mut ids) = (plans.iter().cycle().peekable(), 0, Vec::new());
    let mut charges: Vec<(u64, u64)> = Vec::new();
    let mut holds: Vec<(Reservation, &Limit, u64, u64)> = Vec::new();
    for event in events {
        rig.go_to(now);
        let (plan, day) = (*plans.peek().unwrap(), now / DAY);
        match *event {
            Event::Check(cost) => {
                let is_allowed = store.check_n(plan, "k", cost).await.unwrap().is_allowed();
                assert_eq!(is_allowed, cost <= ledger.room(day, plan));
                if is_allowed {
                    ledger.charge(day, plan, cost);
                    charges.push((now, cost));
                }
            }
            Event::Record(cost) => {
                store.record(plan, "k", cost).await.unwrap();
                ledger.charge(day, plan, cost);
                charges.push((now, cost));
            }
            Event::Reserve(cost) => {
                let (_, held) = store.reserve([plan.on("k").cost(cost)], TTL).await.unwrap();
                assert_eq!(held.is_some(), cost <= ledger.room(day, plan));
                if let Some(held) = held {
                    ledger.charge(day, plan, cost);
                    holds.push((held, plan, now, cost));
                }
            }
            Event::Refund(which, units) if !charges.is_empty() => {
                let (at, cost) = charges.remove(which % charges.len());
                let charged_at = Some(system_time(START + at));
                store
                    .refund(plan, "k", units.min(cost), charged_at)
                    .await
                    .unwrap();
                ledger.give_back(at / DAY, units.min(cost));
            }
            Event::Settle(which, actual) if !holds.is_empty() => {
                let (held, plan, at, estimate) = holds.remove(which % holds.len());
                held.settle(actual).await.unwrap();
                if now < at + DAY + HOUR {
                    ledger.charge(at / DAY, plan, actual.saturating_sub(estimate));
                    ledger.give_back(at / DAY, estimate.saturating_sub(actual));
                }
            }
            Event::Grant(amount) => {
                let (is_first, _) = grant(rig, plan, amount, &amount.to_string()).await;
                assert_eq!(is_first, !ids.contains(&amount));
                if is_first {
                    ledger.balance = ledger.balance.saturating_add_signed(amount);
                    ids.push(amount);
                }
            }
            Event::ChangePlan => drop(plans.next()),
            Event::PassHours(hours) => now += hours * HOUR + 1,
            Event::Refund(..) | Event::Settle(..) => {}
        }
        rig.go_to(now);
        let listed = accounts(rig, plan).await.pop();
        let windows = listed
            .iter()
            .flat_map(|it| it.open.iter().chain(&it.history));
        assert_eq!(windows.map(figures).collect::<Vec<_>>(), ledger.figures());
        let (usage, _) = store.usage(plan.on("k")).await.unwrap();
        assert_eq!(usage.credits(), Some(ledger.balance));
        usages.push(usage);
    }
    // A reservation that was dropped would be settled during the next case.
    for (held, ..) in holds {
        held.into_token();
    }
    usages
}

#[test]
fn every_unit_is_in_one_of_a_window_credits_and_overage() {
    let plan = (0..12u64, prop_oneof![Just(0), 1..10u64]).prop_map(|(count, overage)| {
        let builder = quota(&format!("{count}/d")).overage(overage).keep(60);
        builder.build().unwrap()
    });
    let cases = (vec(plan, 1..4), vec(event(), 1..50));
    for_all(150, cases, async |[memory, redis], (plans, events)| {
        let in_memory = play(memory, &plans, &events).await;
        assert_eq!(in_memory, play(redis, &plans, &events).await);
    });
}

#[tokio::test]
async fn a_quota_keeps_as_many_windows_as_it_is_asked_to() {
    let [usual, longer] = [1, 3].map(|keep| quota("10/d").keep(keep).build().unwrap());
    for rig in Rig::both().await {
        for day in [0, 1, 3, 4] {
            rig.go_to(day * DAY);
            rig.store.record(&longer, "k", day + 1).await.unwrap();
        }
        assert_eq!(history(&rig, &longer).await, [[3, 4, 0, 0], [1, 2, 0, 0]]);
        // A plan that keeps fewer shows fewer, and deletes none.
        rig.store.record(&usual, "k", 1).await.unwrap();
        assert_eq!(history(&rig, &usual).await, [[3, 4, 0, 0]]);
        assert_eq!(history(&rig, &longer).await.len(), 2);
        rig.go_to(8 * DAY - 1);
        assert_eq!(history(&rig, &longer).await, [[4, 6, 0, 0]]);
        rig.go_to(8 * DAY);
        assert!(history(&rig, &longer).await.is_empty());
    }
}

#[tokio::test]
async fn credits_outlive_a_reset_and_a_century_and_an_id_lasts_90_days() {
    let prepaid = quota("0/month").build().unwrap();
    for rig in Rig::both().await {
        let never = rig.store.check(&prepaid, "k").await.unwrap();
        assert_eq!((never.is_allowed(), never.retry_after()), (false, None));
        assert_eq!(grant(&rig, &prepaid, 50, "a").await, (true, Some(50)));
        assert_eq!(
            rig.store
                .check_n(&prepaid, "k", 20)
                .await
                .unwrap()
                .remaining(),
            30
        );
        rig.store.reset(&prepaid, "k").await.unwrap();
        rig.go_to(90 * DAY);
        assert_eq!(grant(&rig, &prepaid, 50, "a").await, (false, Some(30)));
        let other_amount = rig
            .store
            .grant(prepaid.on("k"), Grant::new(5, "a").unwrap());
        assert!(other_amount.await.unwrap_err().is_invalid());
        rig.go_to(36_000 * DAY);
        assert_eq!(grant(&rig, &prepaid, -10, "b").await, (true, Some(20)));
        assert_eq!(grant(&rig, &prepaid, -99, "c").await, (true, Some(0)));
    }
}

#[tokio::test]
async fn an_unlimited_quota_counts_and_never_denies() {
    let meter = quota("unlimited/d").keep(90).build().unwrap();
    for rig in Rig::both().await {
        for _ in 0..3 {
            let decision = rig
                .store
                .check_n(&meter, "k", crate::MAX_COUNT)
                .await
                .unwrap();
            assert!(decision.is_allowed() && unix_micros(decision.at()) == START);
        }
        rig.go_to(89 * DAY);
        assert_eq!(history(&rig, &meter).await[0][1], 3 * crate::MAX_COUNT);
    }
}

#[tokio::test]
async fn balances_and_closed_windows_have_no_expiry_for_redis_to_evict_them_by() {
    let (rig, limit) = (Rig::redis().await, quota("10/d").build().unwrap());
    rig.store.check(&limit, "spent").await.unwrap();
    grant(&rig, &limit, 5, "a").await;
    let redis = rig.redis.as_ref().unwrap();
    let names = redis.keys();
    let of_money: Vec<_> = names
        .iter()
        .filter(|it| it.contains("=cal/") || it.contains(":grant:"))
        .collect();
    assert_eq!(of_money.len(), 3, "{names:?}");
    for name in of_money {
        assert_eq!(redis.query::<i64>(&format!("PTTL {name}")), -1, "{name}");
    }
}

#[tokio::test]
async fn the_portable_script_keeps_the_same_account() {
    let (rig, limit) = (
        Rig::redis().await,
        quota("10/d").overage(5).build().unwrap(),
    );
    let script = portable::Caller::new(&rig);
    grant(&rig, &limit, 3, "a").await;
    let decision = script
        .call("check", [limit.on("k").cost(15)])
        .verdict
        .decision;
    assert_eq!(
        decision,
        Decision {
            allowed: true,
            ..rig.store.peek(&limit, "k", 0).await.unwrap()
        }
    );
    assert_eq!(
        (decision.used(), decision.overage(), decision.credits()),
        (15, Some(2), Some(0))
    );
    rig.go_to(DAY);
    script.call("refund", [limit.on("k").cost(3).charged_at(decision.at())]);
    assert_eq!(history(&rig, &limit).await, [[0, 12, 0, 2]]);
}
