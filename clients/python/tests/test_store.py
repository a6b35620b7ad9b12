import asyncio
import gc
import os
import pickle
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from rig import PATIENT, TESTS, eventually

from ratewell import AsyncStore, Check, Denied, Limit, ManualClock, Store


def test_a_denial_has_its_figures_and_headers():
    store = Store(clock=ManualClock(1000))
    assert store.check("2/min", "alice", cost=2)
    denial = store.check("2/min", "alice")
    assert (
        bool(denial),
        denial.reason,
        denial.used,
        denial.retry_after,
        denial.at,
    ) == (False, "limit", 2, 60, 1000)
    assert denial.headers()["Retry-After"] == "60"
    assert denial.headers() == store.check_all([("2/min", "alice")]).headers()
    assert (
        pickle.loads(pickle.dumps(Denied(denial))).decision.headers()
        == denial.headers()
    )
    assert store.check("2/min", "bob", 3).retry_after is None


def test_several_checks_are_all_or_none(store):
    checks = [
        ("20/d", "alice"),
        (Limit("300/month", timezone="Asia/Tokyo", name="quota"), "acme", 250),
    ]
    assert store.check_all(checks)
    denial = store.check_all(checks)
    assert [(it.allowed, it.used) for it in denial.results] == [(True, 1), (False, 250)]
    assert denial.results[1].name == "quota"
    assert (
        store.check_all(
            [Check("0/d", "alice", mode="shadow"), ("20/d", "alice")]
        ).remaining
        == 18
    )


def test_text_bytes_and_numbers_are_one_key(store):
    assert [store.check("9/d", key).used for key in ("7", b"7", 7)] == [1, 2, 3]


def test_a_secret_key_does_not_reach_redis(redis):
    Store(redis.url, **PATIENT).check("9/d", "hunter2", secret=True)
    assert [b"hunter2" in name for name in redis.client.keys("*9/d*")] == [False]


def test_a_quota_follows_its_anchor_and_zone():
    tokyo = ZoneInfo("Asia/Tokyo")
    clock = ManualClock(datetime(2027, 1, 20, tzinfo=UTC))
    decision = Store(clock=clock).check(
        Limit("5/month", anchor=datetime(2026, 3, 1, tzinfo=tokyo)), "acme"
    )
    assert (
        decision.at + decision.reset_after
        == datetime(2027, 2, 1, tzinfo=tokyo).timestamp()
    )


def test_a_lockout_grows():
    clock = ManualClock()
    store, limit = Store(clock=clock), Limit("1/s", lockout=["1min", 3600])
    for length in (60, 3600):
        assert store.check(limit, "alice")
        denial = store.check(limit, "alice")
        assert (denial.reason, denial.retry_after) == ("lockout", length)
        clock.advance(length)


def test_a_reservation_settles_at_the_end_of_its_block(store):
    checks = [("40000/month", "acme", 4000), ("1 concurrent", "acme")]
    with pytest.raises(ZeroDivisionError), store.reserve_all(checks) as reservation:
        with pytest.raises(Denied) as denied:
            store.reserve_all(checks)
        assert denied.value.decision.reason == "concurrent"
        reservation.cost = [700, None]
        raise ZeroDivisionError
    assert [it.used for it in store.apply("peek", checks).results] == [700, 0]
    assert reservation.settle() is False
    assert reservation.decision.headers()["X-RateLimit-Remaining"] == "39300"
    with pytest.raises(AttributeError):
        reservation.costs = [1, None]


def test_an_async_reservation(url):
    async def main():
        store = AsyncStore(url, **PATIENT)
        async with store.reserve("40000/month", "acme", cost=4000) as reservation:
            assert await reservation.renew(30)
            reservation.cost = 700
        token = (await store.reserve("40000/month", "acme", 50)).into_token()
        assert [await store.reservation(token).settle(1) for _ in range(2)] == [
            True,
            False,
        ]
        return await store.peek("40000/month", "acme")

    assert asyncio.run(main()).used == 701


def test_a_forgotten_reservation_frees_its_slot(store):
    store.reserve("1 concurrent", "acme", ttl=3600)
    gc.collect()
    eventually(lambda: store.peek("1 concurrent", "acme"))


def test_a_waiter_moves_a_manual_clock_and_obeys_a_pause():
    clock = ManualClock()
    store = Store(clock=clock)
    assert all(store.wait("1/10s", "vendor") for _ in range(3))
    assert clock.now == 20
    store.pause("1/10s", "vendor", 45)
    assert not store.wait("1/10s", "vendor", timeout=30)
    assert store.wait("1/10s", "vendor").at == 65


def test_a_waiter_gets_its_turn(store):
    first, second = (store.wait("1/50ms", "vendor") for _ in range(2))
    assert first and second and second.at - first.at > 0.049


def test_the_decorator(store):
    @store.limited("1/d", key=lambda user: user)
    def greet(user):
        return f"hello {user}"

    @store.limited("1 concurrent")
    async def nest(depth):
        return depth and await nest(depth - 1)

    assert (greet("alice"), greet("bob"), asyncio.run(nest(0))) == (
        "hello alice",
        "hello bob",
        0,
    )
    for denied in (lambda: greet("alice"), lambda: asyncio.run(nest(1))):
        with pytest.raises(Denied):
            denied()


def test_rules_by_name(store):
    rules = store.rules(TESTS / "rules.yaml")
    assert rules.check("api", "acme").remaining == 19
    assert rules.check("api", "acme", plan="pro").remaining == 98
    assert rules.wait("pair", ["192.0.2.1", 7]).used == 5
    with rules.reserve("stream", "192.0.2.1") as reservation:
        assert not rules.peek("stream", "192.0.2.1")
    assert [it.name for it in reservation.decision.results] == ["stream"]
    with pytest.raises(ValueError, match="gold"):
        rules.check("api", "acme", plan="gold")


def test_rules_reload_when_an_edit_keeps_the_length_and_the_time(tmp_path):
    file = tmp_path / "rules.yaml"
    file.write_text("rules: [{name: api, limit: 100/min}]")
    before = file.stat()
    rules = Store().rules(file)
    file.write_text("rules: [{name: api, limit: 200/min}]")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    eventually(lambda: rules.peek("api", "192.0.2.1").limit == 200)


def test_record_and_refund_reach_the_rates_of_a_rule_that_also_has_slots(
    store, tmp_path
):
    file = tmp_path / "rules.yaml"
    file.write_text("rules: [{name: model, limit: [900/month, 3 concurrent]}]")
    rules = store.rules(file)
    assert rules.record("model", "192.0.2.1", 700).used == 700
    assert rules.refund("model", "192.0.2.1", 200).used == 500


def test_rules_reload_and_keep_the_last_good_file(tmp_path, caplog):
    file = tmp_path / "rules.yaml"
    file.write_text("rules: [{name: api, limit: 5/d}]")
    rules = Store().rules(file)
    file.write_text("rules: [{name: api, limit: 50/d}]")
    eventually(lambda: rules.peek("api", "192.0.2.1").limit == 50)
    file.write_text("rules: [{name: api, limit: many}]")
    eventually(
        lambda: rules.peek("api", "192.0.2.1").limit == 50
        and "the old rules stay" in caplog.text
    )


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda store: store.check("many", "k"), ValueError, "many"),
        (lambda store: store.check(5, "k"), TypeError, "a limit must be"),
        (lambda store: store.check("5/d", None), TypeError, "a key must be"),
        (lambda store: store.check("5/d", ""), ValueError, "key"),
        (lambda store: store.check("5/d", "k" * 5000), ValueError, "key"),
        (lambda store: store.check("5/d", "\ud800"), ValueError, "Unicode"),
        (lambda store: store.check("5/d", "k", -1), ValueError, "cost"),
        (lambda store: store.check("5/d", "k", 1.5), (TypeError, ValueError), "cost"),
        (lambda store: store.check("5/d", "k", float("nan")), ValueError, "finite"),
        (
            lambda store: store.check("5/d", "k", 10**30),
            (TypeError, ValueError),
            "cost",
        ),
        (lambda store: store.check("1 concurrent", "k"), ValueError, "reserve"),
        (lambda store: store.peek("5/d", "k", plan="pro"), TypeError, "plan"),
        (lambda store: store.check_all([]), ValueError, "1"),
        (lambda store: store.check_all(["5/d", "k"]), TypeError, "each check"),
        (lambda store: store.wait("5/d", "k", timeout=-1), ValueError, "timeout"),
        (lambda store: store.reserve("5/d", "k", ttl=0), ValueError, "ttl"),
        (lambda store: store.reservation("made up"), ValueError, "reservation"),
        (lambda store: store.rules("/no/such.yaml"), ValueError, "such.yaml"),
        (lambda _: Limit("5/d", "lucky"), ValueError, "lucky"),
        (lambda _: Limit("5/month", timezone="Mars/Base"), ValueError, "Mars/Base"),
        (lambda _: Store("http://127.0.0.1"), ValueError, "redis"),
        (lambda _: Store(on_failure="shrug"), ValueError, "shrug"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(store, misuse, error, words):
    with pytest.raises(error, match=words):
        misuse(store)
    assert store.peek("5/d", "k").used == 0


def test_a_closed_loop_lets_go_of_its_waiters(url):
    store, limit = AsyncStore(url, **PATIENT), Limit("1/d", "fixed-window")
    loop = asyncio.new_event_loop()
    loop.run_until_complete(store.check(limit, "k"))
    waiter = loop.create_task(store.wait(limit, "k", timeout=100_000))
    loop.run_until_complete(asyncio.sleep(0.2))
    loop.close()

    async def wait_with_room():
        await store.reset(limit, "k")
        return await store.wait(limit, "k", timeout=5)

    assert asyncio.run(wait_with_room()).allowed
    assert not waiter.done()


def test_an_anchor_with_an_offset_is_in_that_offset_as_text_and_as_a_date():
    store, text = Store(), "2026-03-01T00:00:00+09:00"
    for used, anchor in enumerate([text, datetime.fromisoformat(text)], 1):
        decision = store.check(Limit("9/year", anchor=anchor), "k")
        renewal = int(decision.headers()["X-RateLimit-Reset"])
        assert decision.used == used
        assert time.gmtime(renewal + 9 * 3600)[1:5] == (3, 1, 0, 0)


def test_the_quota_of_a_raised_or_unlimited_key_is_among_the_results(tmp_path):
    file = tmp_path / "rules.yaml"
    file.write_text("""rules:
      - name: api
        limit: [20/s, {rate: 10/year, name: quota}]
        overrides: {raised: 500/s, free: unlimited}""")
    rules = Store().rules(file)
    for key, limit in [("raised", 10), ("free", 10**12)]:
        quota = rules.check("api", key).results[-1]
        assert (quota.name, quota.used, quota.limit) == ("quota", 1, limit)
