"""Work in progress, whose estimate is charged and whose slots are held."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Generator, Sequence
from typing import Any, NoReturn

from ._arguments import Seconds, micros
from ._calls import Returned, call, call_async
from ._errors import Denied
from ._native import Decision, Handle

Cost = int | Sequence[int | None] | None


class _Reservation:
    # So that a misspelled `cost` is an error, and not a bill at the estimate.
    __slots__ = ("__weakref__", "_cost", "_decision", "_handle", "_ttl")

    def __init__(
        self,
        handle: Handle,
        decision: Decision | None = None,
        cost: Cost = None,
        ttl: int | None = None,
    ):
        self._handle = handle
        self._decision = decision
        self._cost = cost
        self._ttl = ttl

    @property
    def decision(self) -> Decision:
        """The decision that granted it or, once it is settled, the usage then."""
        if self._decision is None:
            raise ValueError(
                "a reservation from a token has no decision until it is settled"
            )
        return self._decision

    @property
    def cost(self) -> Cost:
        """What it will settle at. For several checks it has one for each, and None is
        as reserved.
        """
        return self._cost

    @cost.setter
    def cost(self, cost: Cost) -> None:
        costs = tuple(cost) if isinstance(cost, list | tuple) else None
        call(self._handle, "set_cost", {"cost": [cost] if costs is None else costs})
        self._cost = cost if costs is None else costs

    def into_token(self) -> str:
        """Text for `store.reservation()` in another process. This object then settles
        nothing.
        """
        return str(call(self._handle, "into_token").value())

    def _keep_alive(self) -> None:
        if self._ttl is not None:
            call(self._handle, "keep_alive", self._ttl)

    def _settled(self, returned: Returned) -> bool | None:
        if returned.decision is not None:
            self._decision = returned.decision
        return _answer(returned)


def _answer(returned: Returned) -> bool | None:
    answer = returned.value()
    return None if answer is None else bool(answer)


def granted(returned: Returned) -> Handle:
    if returned.handle is None:
        raise Denied(returned.decided())
    return returned.handle


class Reservation(_Reservation):
    """A `with` block renews it while it runs, and settles it at its end. So does
    collecting it as garbage.
    """

    __slots__ = ()

    def settle(self, cost: Cost = None) -> bool | None:
        """Whether this call settled it. While Redis is away, the settlement waits in
        the backlog.
        """
        if cost is not None:
            self.cost = cost
        return self._settled(call(self._handle, "settle"))

    def renew(self, ttl: Seconds = 60) -> bool | None:
        """Makes it last for `ttl` from now. False if it has expired, and None if Redis
        gave no answer.
        """
        return _answer(call(self._handle, "renew", micros("ttl", ttl)))

    def __enter__(self) -> Reservation:
        self._keep_alive()
        return self

    def __exit__(self, *error: object) -> None:
        self.settle()


class AsyncReservation(_Reservation):
    """A `Reservation` for asyncio."""

    __slots__ = ()

    async def settle(self, cost: Cost = None) -> bool | None:
        if cost is not None:
            self.cost = cost
        return self._settled(await call_async(self._handle, "settle"))

    async def renew(self, ttl: Seconds = 60) -> bool | None:
        return _answer(await call_async(self._handle, "renew", micros("ttl", ttl)))

    async def __aenter__(self) -> AsyncReservation:
        self._keep_alive()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.settle()


class Reserving(Coroutine[Any, Any, AsyncReservation]):
    """What `reserve` gives in asyncio: await it, or use it in `async with`."""

    def __init__(
        self, reserve: Callable[[], Coroutine[Any, Any, AsyncReservation]]
    ) -> None:
        self._coroutine = reserve()

    def __await__(self) -> Generator[Any, None, AsyncReservation]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __enter__(self) -> NoReturn:
        self.close()
        raise TypeError("with an AsyncStore, write async with")

    def __exit__(self, *error: object) -> None: ...

    async def __aenter__(self) -> AsyncReservation:
        self._reservation = await self._coroutine
        return await self._reservation.__aenter__()

    async def __aexit__(self, *error: object) -> None:
        await self._reservation.__aexit__(*error)
