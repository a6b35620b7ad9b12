"""The operations, written once for stores and rules, blocking and async."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar

from ._arguments import Anchor, Check, Key, RuleKey, Seconds, Zone, micros, seconds_text
from ._calls import call, call_async
from ._native import Decision, Handle
from ._reservation import AsyncReservation, Cost, Reservation, Reserving, granted

if TYPE_CHECKING:
    from typing_extensions import Unpack

Subject = TypeVar("Subject")  # a limit, or a rule's name
K = TypeVar("K", bound=Key | RuleKey)  # its key
Decided = TypeVar("Decided")
Reserved = TypeVar("Reserved")

Checks = Iterable[Check[Subject] | tuple[Subject, K] | tuple[Subject, K, int]]
AsyncDecision = Coroutine[Any, Any, Decision]


class Options(TypedDict, total=False):
    secret: bool
    plan: str | None
    timezone: Zone | None
    anchor: Anchor | None


class Operations(ABC, Generic[Subject, K, Decided, Reserved]):
    """A cost of None is 1, or the rule's own."""

    _handle: Handle

    def check(
        self,
        limit: Subject,
        key: K,
        cost: int | None = None,
        **options: Unpack[Options],
    ) -> Decided:
        """Charges the cost if it fits. A denial charges nothing."""
        return self.check_all([Check(limit, key, cost, **options)])

    def peek(
        self,
        limit: Subject,
        key: K,
        cost: int | None = None,
        **options: Unpack[Options],
    ) -> Decided:
        """Says whether `check` would pass, and changes nothing."""
        return self.apply("peek", [Check(limit, key, cost, **options)])

    def record(
        self,
        limit: Subject,
        key: K,
        cost: int | None = None,
        **options: Unpack[Options],
    ) -> Decided:
        """Charges even past the limit, for a cost known only afterwards."""
        return self.apply("record", [Check(limit, key, cost, **options)])

    def refund(
        self,
        limit: Subject,
        key: K,
        cost: int | None = None,
        *,
        at: float | None = None,
        **options: Unpack[Options],
    ) -> Decided:
        """Gives usage back: that of the decision whose `at` is given, or else the
        newest.
        """
        return self.apply("refund", [Check(limit, key, cost, at=at, **options)])

    def reset(self, limit: Subject, key: K, **options: Unpack[Options]) -> Decided:
        """Forgets the key."""
        return self.apply("reset", [Check(limit, key, **options)])

    def usage(self, limit: Subject, key: K, **options: Unpack[Options]) -> Decided:
        """A peek, in which a calendar quota's result has its `history`. If Redis gives
        no answer, it raises `Unavailable`.
        """
        return self._decide("usage", self._request([Check(limit, key, **options)]))

    def grant(
        self,
        limit: Subject,
        key: K,
        amount: int,
        id: str | int,
        *,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Decided:
        """Adds credits under a named calendar quota, or takes them back. An `id` has
        one effect, so after `Unavailable` it is safe to send it again. `name` chooses
        among a rule's quotas.
        """
        request = self._request([Check(limit, key, **options)])
        return self._decide(
            "grant", request | {"amount": amount, "id": id, "name": name}
        )

    def wait(
        self,
        limit: Subject,
        key: K,
        cost: int | None = None,
        *,
        timeout: Seconds = 60,
        **options: Unpack[Options],
    ) -> Decided:
        """A check that waits for its turn. If that would come too late, it denies as
        soon as that is known.
        """
        return self.wait_all([Check(limit, key, cost, **options)], timeout=timeout)

    def pause(
        self, limit: Subject, key: K, seconds: Seconds, **options: Unpack[Options]
    ) -> Decided:
        """Holds back the key's waiters, in every process."""
        checks = self._read([Check(limit, key, **options)])
        return self._decide(
            "pause", self._request(checks) | {"for": seconds_text("a pause", seconds)}
        )

    def reserve(
        self,
        limit: Subject,
        key: K,
        cost: int | None = None,
        *,
        ttl: Seconds = 60,
        wait: Seconds | None = None,
        **options: Unpack[Options],
    ) -> Reserved:
        """Charges an estimate, and takes a slot of a concurrent limit. A denial raises
        `Denied`.
        """
        return self._reserve_checks(
            [Check(limit, key, cost, **options)], cost, ttl, wait
        )

    def check_all(self, checks: Checks[Subject, K]) -> Decided:
        """Charges all of 1 to 64 checks, or none."""
        return self.apply("check", checks)

    def apply(
        self,
        operation: Literal["check", "peek", "record", "refund", "reset"],
        checks: Checks[Subject, K],
    ) -> Decided:
        """Any of those operations on several checks."""
        if operation not in ("check", "peek", "record", "refund", "reset"):
            raise ValueError(
                "operation must be check, peek, record, refund or reset, "
                f"not {operation!r}"
            )
        return self._decide(operation, self._request(self._read(checks)))

    def wait_all(self, checks: Checks[Subject, K], *, timeout: Seconds = 60) -> Decided:
        return self._decide(
            "check",
            self._request(self._read(checks))
            | {"wait": seconds_text("timeout", timeout)},
        )

    def reserve_all(
        self,
        checks: Checks[Subject, K],
        *,
        ttl: Seconds = 60,
        wait: Seconds | None = None,
    ) -> Reserved:
        each = self._read(checks)
        return self._reserve_checks(
            each, tuple(check.cost for check in each), ttl, wait
        )

    def _read(self, checks: Checks[Subject, K]) -> list[Check[Subject]]:
        each: list[Any] = list(checks)
        if not all(
            isinstance(it, Check)
            or (isinstance(it, tuple | list) and len(it) in (2, 3))
            for it in each
        ):
            raise TypeError(
                "each check must be (limit, key), (limit, key, cost) or a Check"
            )
        return [it if isinstance(it, Check) else Check(*it) for it in each]

    def _request(self, checks: list[Check[Subject]]) -> dict[str, Any]:
        """The body that the server's HTTP API would take."""
        bodies = [
            self._name(check.limit, check.key) | check._options for check in checks
        ]
        return bodies[0] if len(bodies) == 1 else {"checks": bodies}

    def _reserve_checks(
        self,
        checks: list[Check[Subject]],
        cost: Cost,
        ttl: Seconds,
        wait: Seconds | None,
    ) -> Reserved:
        times = {
            "ttl": seconds_text("ttl", ttl),
            "wait": None if wait is None else seconds_text("wait", wait),
        }
        return self._reserve(self._request(checks) | times, cost, micros("ttl", ttl))

    @abstractmethod
    def _name(self, limit: Subject, key: K) -> dict[str, object]: ...

    @abstractmethod
    def _decide(self, action: str, request: dict[str, Any]) -> Decided: ...

    @abstractmethod
    def _reserve(self, request: dict[str, Any], cost: Cost, ttl: int) -> Reserved: ...


class Blocking(Operations[Subject, K, Decision, Reservation]):
    def _decide(self, action: str, request: dict[str, Any]) -> Decision:
        return call(self._handle, action, request).decided()

    def _reserve(self, request: dict[str, Any], cost: Cost, ttl: int) -> Reservation:
        returned = call(self._handle, "reserve", request)
        return Reservation(granted(returned), returned.decision, cost, ttl)


class Async(Operations[Subject, K, AsyncDecision, Reserving]):
    async def _decide(self, action: str, request: dict[str, Any]) -> Decision:
        return (await call_async(self._handle, action, request)).decided()

    def _reserve(self, request: dict[str, Any], cost: Cost, ttl: int) -> Reserving:
        async def reserve() -> AsyncReservation:
            returned = await call_async(self._handle, "reserve", request)
            return AsyncReservation(granted(returned), returned.decision, cost, ttl)

        return Reserving(reserve)
