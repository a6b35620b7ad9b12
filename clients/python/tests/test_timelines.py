import asyncio
import json

import pytest
from rig import REPOSITORY

from ratewell import AsyncStore, Limit, ManualClock, Store

SPEC = json.loads((REPOSITORY / "spec/timelines.json").read_text())


def micros(seconds):
    return None if seconds is None else round(seconds * 1e6)


@pytest.mark.parametrize("kind", [Store, AsyncStore])
@pytest.mark.parametrize(
    "timeline", SPEC["timelines"], ids=lambda timeline: timeline["name"]
)
def test_timeline(kind, timeline):
    clock = ManualClock()
    store, limit = kind(clock=clock), Limit(**timeline["limit"])
    for step in timeline["steps"]:
        clock.set((SPEC["start"] + step["t"]) / 1e6)
        options = {"cost": step["cost"]} if step["op"] != "reset" else {}
        if "at" in step:
            options["at"] = (SPEC["start"] + step["at"]) / 1e6
        decision = getattr(store, step["op"])(limit, "key", **options)
        if kind is AsyncStore:
            decision = asyncio.run(decision)
        found = {
            "allowed": decision.allowed,
            "remaining": decision.remaining,
            "retry_after_us": micros(decision.retry_after),
            "reset_after_us": micros(decision.reset_after),
        }
        assert (
            step | {name: value for name, value in found.items() if name in step}
            == step
        )
