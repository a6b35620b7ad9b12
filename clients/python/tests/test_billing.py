"""Overage, credits and past windows."""

import asyncio
import pickle
from datetime import datetime, timedelta, timezone

import pytest

from ratewell import AsyncStore, Limit, ManualClock, Window

QUOTA = Limit("10/year", name="api", overage=5)


def figures(decision):
    return decision.used, decision.remaining, decision.overage, decision.credits


def test_a_charge_takes_the_window_then_credits_then_overage(store):
    assert figures(store.grant(QUOTA, "acme", 4, 1042)) == (0, 14, 0, 4)
    assert store.grant(QUOTA, "acme", amount=4, id="1042").credits == 4
    assert figures(store.check(QUOTA, "acme", 16)) == (16, 0, 2, 0)
    assert figures(store.refund(QUOTA, "acme", 3)) == (13, 1, 0, 1)
    assert store.usage(QUOTA, "acme").history == []
    rate = store.usage("10/min", "acme")
    assert (rate.overage, rate.credits, rate.history) == (None, None, None)


@pytest.mark.parametrize(
    ("amount", "order", "cause"),
    [
        (0, "b", "amount must be"),
        (1.5, "b", "amount must be"),
        (True, "b", "amount must be"),
        (1, "", "id must be"),
        (1, None, "id must be"),
        (5, "a", "another amount"),
    ],
)
def test_a_bad_grant_changes_nothing(store, amount, order, cause):
    store.grant(QUOTA, "acme", 4, "a")
    with pytest.raises(ValueError, match=cause):
        store.grant(QUOTA, "acme", amount, order)
    assert store.usage(QUOTA, "acme").credits == 4


def test_a_closed_window_is_in_the_history_and_survives_pickle():
    start = datetime(2027, 1, 1, tzinfo=timezone.utc)
    clock = ManualClock(start)
    store = AsyncStore(clock=clock)
    meter = Limit("unlimited/d", timezone="UTC", keep=90)
    asyncio.run(store.check(meter, "acme", 7))
    clock.advance(timedelta(days=30))
    usage = pickle.loads(pickle.dumps(asyncio.run(store.usage(meter, "acme"))))
    day = Window(start.timestamp(), start.timestamp() + 86_400, 7, 0, 0)
    assert usage.history == usage.results[0].history == [day]
