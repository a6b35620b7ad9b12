"""Where usage is kept."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from . import _native
from ._arguments import (
    Check,
    Key,
    Limit,
    Seconds,
    given,
    key_field,
    limit_field,
    micros,
)
from ._calls import call, call_async, finish
from ._decorator import limited
from ._native import Decision, ManualClock
from ._operations import Async, Blocking
from ._reservation import AsyncReservation, Reservation
from ._rules import AsyncRules, Rules

Function = TypeVar("Function", bound=Callable[..., object])
Path = str | os.PathLike[str]


class StoreBase:
    def __init__(
        self,
        url: str | None = None,
        *,
        on_failure: Literal["local", "allow", "deny", "raise"] = "local",
        timeout: Seconds = 0.1,
        key_prefix: str | None = None,
        key_shards: int | None = None,
        max_keys: int | None = None,
        max_queue: int | None = None,
        spool: Path | None = None,
        tls_ca: str | None = None,
        tls_cert: str | None = None,
        tls_key: str | None = None,
        clock: ManualClock | None = None,
    ) -> None:
        """With no URL, usage is kept in this process's memory. The TLS options are PEM
        text.
        """
        options = given(
            url=url,
            on_failure=on_failure,
            timeout=micros("timeout", timeout),
            key_prefix=key_prefix,
            key_shards=key_shards,
            max_keys=max_keys,
            max_queue=max_queue,
            spool=None if spool is None else os.fspath(spool),
            tls_ca=tls_ca,
            tls_cert=tls_cert,
            tls_key=tls_key,
        )
        self._native = _native.Store(json.dumps(options), clock)
        self._handle = self._native.handle()

    def stats(self) -> dict[str, Any]:
        """This process's counts. `rules` has the allowed, denied and degraded checks of
        each rule, and under `(inline)` those of the limits that are written in code.
        """
        return dict(call(self._handle, "stats").value())

    def metrics(self) -> str:
        """The server's page for Prometheus, for this process."""
        return str(call(self._handle, "metrics").value())

    def limited(
        self,
        limit: str | Limit,
        key: Key | Callable[..., Key] | None = None,
        *,
        cost: int | Callable[..., int] = 1,
        wait: Seconds | None = None,
    ) -> Callable[[Function], Function]:
        """A decorator, for a plain or an async function. A denied call raises `Denied`.

        A callable `key` or `cost` gets the call's arguments. By default the key is the
        function's name.
        """
        return limited(
            _view(Store, self), _view(AsyncStore, self), limit, key, cost, wait
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {call(self._handle, 'describe').value()}>"

    def __deepcopy__(self, memo: object) -> StoreBase:
        """Frameworks copy their settings, and a copy must count the same usage."""
        return self

    def _name(self, limit: str | Limit, key: Key) -> dict[str, object]:
        return {"limit": limit_field(limit), "key": key_field(key)}


View = TypeVar("View", bound=StoreBase)


def _view(kind: type[View], store: StoreBase) -> View:
    """The same usage and connection, with the other kind's methods."""
    view = kind.__new__(kind)
    view._native, view._handle = store._native, store._handle
    return view


class Store(StoreBase, Blocking[str | Limit, Key]):
    """Its calls block their thread. It is safe to share between threads, and to use
    after a fork.
    """

    def check(  # type: ignore[override]  # With no **options, which would double its time.
        self,
        limit: str | Limit,
        key: Key,
        cost: int | None = 1,
        *,
        secret: bool | None = None,
    ) -> Decision:
        """Charges the cost if it fits. A denial charges nothing."""
        if (
            secret is None
            and (decision := self._native.check(limit, key, cost)) is not None
        ):
            return decision
        return self.check_all([Check(limit, key, cost, secret=secret)])

    def rules(self, path: Path) -> Rules:
        return Rules(call(self._handle, "rules", os.fspath(path)).made())

    def reservation(self, token: str) -> Reservation:
        """Takes back what `into_token` gave. Collecting the result as garbage settles
        nothing.
        """
        return Reservation(call(self._handle, "reservation", token).made())

    def failure(self) -> str | None:
        """Why Redis cannot answer just now, or None if it can."""
        failure: str | None = call(self._handle, "health").value()
        return failure

    def return_prefetched(self) -> None:
        """Gives back the prefetched units that are unused."""
        call(self._handle, "return_prefetched")

    def close(self) -> bool:
        """Sends Redis all that it has yet to hear of, and says whether it took it.

        An orderly exit does this by itself. The store stays usable.
        """
        return bool(call(self._handle, "close").value())


class AsyncStore(StoreBase, Async[str | Limit, Key]):
    """A `Store` for asyncio. It belongs to no event loop, and serves any number of
    them.
    """

    async def check(  # type: ignore[override]  # As in Store.
        self,
        limit: str | Limit,
        key: Key,
        cost: int | None = 1,
        *,
        secret: bool | None = None,
    ) -> Decision:
        """Charges the cost if it fits. A denial charges nothing."""
        if (
            secret is None
            and (pending := self._native.start_check(limit, key, cost)) is not None
        ):
            return await finish(pending)
        return await self.check_all([Check(limit, key, cost, secret=secret)])

    def rules(self, path: Path) -> AsyncRules:
        return AsyncRules(call(self._handle, "rules", os.fspath(path)).made())

    def reservation(self, token: str) -> AsyncReservation:
        return AsyncReservation(call(self._handle, "reservation", token).made())

    async def failure(self) -> str | None:
        failure: str | None = (await call_async(self._handle, "health")).value()
        return failure

    async def return_prefetched(self) -> None:
        await call_async(self._handle, "return_prefetched")

    async def close(self) -> bool:
        return bool((await call_async(self._handle, "close")).value())


def store_of(store: StoreBase | str | None) -> Store:
    """A middleware's store: one of either kind, a URL, or None for the default."""
    if isinstance(store, StoreBase):
        return _view(Store, store)
    return Store(store or _native.default_store())
