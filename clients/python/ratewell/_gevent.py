"""Seeing a native call to its end under gevent, while the other greenlets run."""

from __future__ import annotations

import itertools
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import gevent
from gevent.event import Event
from gevent.monkey import is_module_patched

from ._fork import register_at_fork
from ._native import Pending, Wakeups

T = TypeVar("T")

_READABLE = 1


class Reactor:
    """Wakes the calls of one hub."""

    def __init__(self, hub: Any) -> None:
        self._wakeups = Wakeups()
        self._watcher = hub.loop.io(self._wakeups.fileno(), _READABLE)
        self._sleeping: dict[int, Event] = {}
        self._numbers = itertools.count()

    def finish(self, pending: Pending[T]) -> T:
        number = next(self._numbers) & 0xFFFFFFFF
        # A watcher keeps its hub from ending, so it runs only while there are calls.
        if not self._sleeping:
            self._watcher.start(self._wake)
        woken = self._sleeping[number] = Event()
        try:
            while (result := pending.poll(self._wakeups, number)) is None:
                woken.wait()
                woken.clear()
            return result
        finally:
            pending.cancel()
            del self._sleeping[number]
            if not self._sleeping:
                self._watcher.stop()

    def _wake(self) -> None:
        for number in self._wakeups.take():
            if number in self._sleeping:
                self._sleeping[number].set()


def reactor() -> Reactor | None:
    """None if the caller is no greenlet that could yield."""
    current = gevent.getcurrent()
    if not isinstance(current, gevent.Greenlet) and not is_module_patched("socket"):
        return None
    hub = gevent.get_hub()
    if current is hub:
        return None
    if hub not in _reactors:
        _reactors[hub] = Reactor(hub)
    return _reactors[hub]


_reactors: WeakKeyDictionary[Any, Reactor] = WeakKeyDictionary()
# A child would share each socket with its parent.
register_at_fork(after_in_child=_reactors.clear)
