"""Seeing a native call to its end, on this thread or in asyncio."""

from __future__ import annotations

import asyncio
import json
import select
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary, finalize

from ._fork import register_at_fork
from ._native import Decision, Handle, Pending, Wakeups, close_stores

T = TypeVar("T")

# In seconds.
_CLOSED_LOOP_CHECK = 0.25


class Returned(NamedTuple):
    decision: Decision | None
    json: str
    handle: Handle | None

    def value(self) -> Any:
        return json.loads(self.json)

    def decided(self) -> Decision:
        assert self.decision is not None
        return self.decision

    def made(self) -> Handle:
        assert self.handle is not None
        return self.handle


def call(handle: Handle, action: str, arguments: object = None) -> Returned:
    return Returned(*handle.call(action, json.dumps(arguments)).block())


async def call_async(handle: Handle, action: str, arguments: object = None) -> Returned:
    return Returned(*await finish(handle.call(action, json.dumps(arguments))))


async def close_at_shutdown() -> None:
    """Uvicorn ends by the signal that stopped it, so no exit hook runs after this."""
    await asyncio.to_thread(close_stores)


async def finish(pending: Pending[T]) -> T:
    loop = asyncio.get_running_loop()
    reactor = _reactors.get(id(loop)) or _Reactor(loop)
    number = reactor.last_number = (reactor.last_number + 1) & 0xFFFFFFFF
    reactor.calls[number] = pending
    try:
        while (result := pending.poll(reactor.wakeups, number)) is None:
            woken = reactor.sleeping[number] = loop.create_future()
            await woken
    except BaseException:
        # At once, since a traceback can keep the call alive, and with it a place in
        # line.
        pending.cancel()
        reactor.sleeping.pop(number, None)
        raise
    finally:
        reactor.calls.pop(number, None)
    return result


class _Reactor:
    """Wakes the calls of one event loop. The loop keeps it alive until it is closed."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        # While it holds the loop, no other has that id.
        self.loop = loop
        self.wakeups = Wakeups()
        self.sleeping: dict[int, asyncio.Future[None]] = {}
        self.calls: dict[int, Pending[Any]] = {}
        self.last_number = 0
        # Only the loop holds this object, and it lets go of it when it is closed. The
        # calls that are left would otherwise keep their places in line.
        reader = partial(self.wake)
        try:
            loop.add_reader(self.wakeups.fileno(), reader)
        except NotImplementedError:
            Thread(
                target=self._watch, args=(reader,), name="ratewell-wake", daemon=True
            ).start()
        on_close = finalize(reader, _cancel_all, self.calls)
        # The type stubs do not know that this is a property.
        on_close.atexit = False  # type: ignore[misc]
        _reactors[id(loop)] = self

    def _watch(self, reader: Callable[[list[int]], None]) -> None:
        """Watches the socket for a loop that cannot, as the default one on Windows."""
        while not self.loop.is_closed():
            if select.select([self.wakeups], [], [], _CLOSED_LOOP_CHECK)[0]:
                # The loop may have been closed just now.
                with suppress(RuntimeError):
                    self.loop.call_soon_threadsafe(reader, self.wakeups.take())

    def wake(self, numbers: list[int] | None = None) -> None:
        for number in self.wakeups.take() if numbers is None else numbers:
            woken = self.sleeping.pop(number, None)
            if woken is not None and not woken.done():
                woken.set_result(None)


def _cancel_all(calls: dict[int, Pending[Any]]) -> None:
    while calls:
        calls.popitem()[1].cancel()


_reactors: WeakValueDictionary[int, _Reactor] = WeakValueDictionary()
# A child would share each socket with its parent.
register_at_fork(after_in_child=_reactors.clear)
