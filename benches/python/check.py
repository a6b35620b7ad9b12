"""Prints checks a second, on 10,000 keys at 100 a minute.

Usage: check.py ratewell|peer memory|thread|threads|tasks REDIS_URL
"""

import asyncio
import itertools
import random
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

import limits
import limits.aio.strategies
import ratewell

WHO, CASE, URL = sys.argv[1:]
KEYS = itertools.cycle(
    [f"user:{key}" for key in random.Random(1).choices(range(10_000), k=100_000)]
)
PEER_LIMIT = limits.parse("100/minute")
WARM_UP, ROUND = 0.3, 1.0


def on_threads(url: str | None, count: int) -> float:
    check: Callable[..., object]
    if WHO == "ratewell":
        check, limit = (
            ratewell.Store(url, timeout=10, on_failure="raise").check,
            "100/min",
        )
    else:
        storage = limits.storage.storage_from_string(url or "memory://")
        check, limit = limits.strategies.FixedWindowRateLimiter(storage).hit, PEER_LIMIT

    def rate(seconds: float) -> float:
        started, checks = time.perf_counter(), 0
        while time.perf_counter() < started + seconds:
            for key in itertools.islice(KEYS, 200):
                bool(check(limit, key))
            checks += 200
        return checks / (time.perf_counter() - started)

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(rate, [WARM_UP] * count))
        return sum(pool.map(rate, [ROUND] * count))


async def in_tasks() -> float:
    check: Callable[..., Awaitable[object]]
    if WHO == "ratewell":
        check, limit = (
            ratewell.AsyncStore(URL, timeout=10, on_failure="raise").check,
            "100/min",
        )
    else:
        storage = limits.storage.storage_from_string(f"async+{URL}")
        check, limit = (
            limits.aio.strategies.FixedWindowRateLimiter(storage).hit,
            PEER_LIMIT,
        )

    async def caller(until: float) -> int:
        checks = 0
        while time.perf_counter() < until:
            bool(await check(limit, next(KEYS)))
            checks += 1
        return checks

    async def rate(seconds: float) -> float:
        started = time.perf_counter()
        counts = await asyncio.gather(*(caller(started + seconds) for _ in range(256)))
        return sum(counts) / (time.perf_counter() - started)

    await rate(WARM_UP)
    return await rate(ROUND)


print(
    asyncio.run(in_tasks())
    if CASE == "tasks"
    else on_threads(None if CASE == "memory" else URL, 8 if CASE == "threads" else 1)
)
