"""Tries what differs between platforms, and prints the count of the limit they share.

Its argument is the store's URL.
"""

import asyncio
import gc
import sys
import tempfile
import time
import uuid
from pathlib import Path

from ratewell import AsyncStore, Limit, Store

URL, PATIENT = sys.argv[1], {"timeout": 30, "on_failure": "raise"}
store, key = Store(URL, **PATIENT), str(uuid.uuid4())


async def race_and_wait(key):
    store = AsyncStore(URL, **PATIENT)
    decisions = await asyncio.gather(*(store.check("20/d", key) for _ in range(50)))
    assert sum(decision.allowed for decision in decisions) == 20
    async with store.reserve("1 concurrent", key):
        waiter = asyncio.create_task(store.reserve("1 concurrent", key, wait=30))
        while store.stats()["waiters"] == 0:
            await asyncio.sleep(0.01)
    await (await waiter).settle()


for loop in range(3):
    asyncio.run(race_and_wait(f"{key} {loop}"))
    gc.collect()

in_tokyo = store.check(Limit("9/month", timezone="Asia/Tokyo"), key)
renewal = int(in_tokyo.headers()["X-RateLimit-Reset"])
assert time.gmtime(renewal + 9 * 3600)[2:5] == (1, 0, 0)

with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "rules.yaml")
    file.write_text("rules: [{name: api, limit: 5/d}]")
    rules = store.rules(file)
    assert rules.check("api", key).limit == 5
    file.write_text("rules: [{name: api, limit: 50/d}]")
    deadline = time.monotonic() + 30
    while rules.peek("api", key).limit != 50:
        assert time.monotonic() < deadline, "the file was not read again"
        time.sleep(0.05)

print(store.check("100/h", "everyone").used)
