"""What reaches Redis after an outage, and before an exit."""

import pytest
from rig import PATIENT, eventually, redis_server, run_python

from ratewell import Store


def test_close_writes_back_and_leaves_the_store_usable(tmp_path):
    with redis_server("--appendonly", "yes", cwd=tmp_path) as redis:
        store = Store(redis.url, timeout=30)
        store.check("1000/month", "acme", 100)
    eventually(store.failure)
    with store.reserve("1000/month", "acme", 400) as reservation:
        reservation.cost = 70
    assert store.record("1000/month", "acme", 5).degraded
    assert store.stats()["backlog"] == 1
    with redis_server("--appendonly", "yes", cwd=tmp_path, port=redis.port):
        eventually(store.close)
        assert Store(redis.url, **PATIENT).peek("1000/month", "acme").used == 175
        assert store.check("1000/month", "acme").used == 176


@pytest.mark.parametrize("ending", ["del reservations", "pass"])
def test_reservations_are_released_before_the_exit(redis, ending):
    run_python(f"""
        from ratewell import Store
        store = Store("{redis.url}", timeout=30)
        reserve = lambda: store.reserve("9000 concurrent", "jobs", ttl=3600)
        reservations = [reserve().__enter__() for _ in range(2000)]
        assert store.peek("9000 concurrent", "jobs").used == 2000
        {ending}
    """)
    assert Store(redis.url, **PATIENT).peek("9000 concurrent", "jobs").used == 0
