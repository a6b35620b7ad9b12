"""What every middleware shares: its options, and the decision on a request."""

from __future__ import annotations

import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Generic, NoReturn, TypedDict, TypeVar

from ._arguments import (
    Anchor,
    Key,
    Limit,
    Limits,
    Zone,
    as_list,
    calendar,
    is_concurrent,
    key_field,
    limit_text,
)
from ._calls import Returned, call, call_async
from ._head import Head
from ._rules import RulesBase
from ._store import Path, StoreBase, store_of

Request = TypeVar("Request")
App = TypeVar("App")
T = TypeVar("T")
# Where the framework is async, a function of the request may be async too.
Chooser = Callable[[Any], T | Awaitable[T]]

PROBLEM_JSON = "application/problem+json"


class Options(TypedDict, total=False):
    rules: Path | RulesBase | None
    store: StoreBase | str | None
    key: str | Chooser[Key | None] | None
    cost: int | Chooser[int] | None
    plan: Chooser[str | None] | None
    timezone: Chooser[Zone | None] | None
    anchor: Chooser[Anchor | None] | None
    trusted_proxies: Sequence[str]
    client_ip_header: str | None


class Admission:
    """The answer to one request. Its slots are freed by `release`, or when it is
    collected as garbage.
    """

    def __init__(self, returned: Returned) -> None:
        self._returned = returned
        self.decision = returned.decision
        self.allowed = self.decision is None or self.decision.allowed
        self.holds_slots = returned.handle is not None

    def denial_body(self) -> bytes:
        return str(self._returned.value()).encode()

    def headers_over(self, inner: Iterable[tuple[str, str]]) -> dict[str, str]:
        """The headers to set on a response. Of nested limiters, the client hears from
        the closest to denying.
        """
        if self.decision is None:
            return {}
        known = {name.lower(): value for name, value in inner}
        remaining = known.get("x-ratelimit-remaining", "")
        if remaining.isdecimal() and (
            "retry-after" in known or int(remaining) <= self.decision.remaining
        ):
            return {}
        return self.decision.headers()

    def with_headers(self, inner: list[tuple[str, str]]) -> list[tuple[str, str]]:
        ours = self.headers_over(inner)
        replaced = {name.lower() for name in ours}
        return [header for header in inner if header[0].lower() not in replaced] + list(
            ours.items()
        )

    def release(self) -> None:
        if self._returned.handle is not None:
            call(self._returned.handle, "release")


class Gate(Generic[Request]):
    is_remade = False

    def __init__(
        self,
        limit: Limits | Chooser[Limits] = None,
        *,
        rules: Path | RulesBase | None = None,
        store: StoreBase | str | None = None,
        key: str | Chooser[Key | None] | None = None,
        cost: int | Chooser[int] | None = None,
        trusted_proxies: Sequence[str] = (),
        client_ip_header: str | None = None,
        plan: Chooser[str | None] | None = None,
        timezone: Chooser[Zone | None] | None = None,
        anchor: Chooser[Anchor | None] | None = None,
        **unknown: NoReturn,
    ) -> None:
        for name in unknown:
            raise TypeError(
                f"option {name!r} is unknown here; "
                f"the options are {', '.join(Options.__annotations__)}"
            )
        if bool(limit) == (rules is not None):
            raise TypeError("give either a limit or rules")
        for_rules = {"plan": plan, "timezone": timezone, "anchor": anchor}
        for name, option in for_rules.items():
            if option is not None and (rules is None or not callable(option)):
                raise TypeError(
                    f"{name} goes with rules, and is a function of the request"
                )
        self._limit = limit
        self._choosers: dict[str, Any] = (
            for_rules
            if rules is not None
            else {"key": key if callable(key) else None, "cost": cost}
        )
        if rules is not None:
            if key or cost or trusted_proxies or client_ip_header:
                raise TypeError(
                    "with rules, the file has the keys, "
                    "the costs and the trusted proxies"
                )
            if isinstance(rules, RulesBase) and store is not None:
                raise TypeError("these rules have their store already")
            self._handle = (
                rules
                if isinstance(rules, RulesBase)
                else store_of(store).rules(os.fspath(rules))
            )._handle
            return
        if not callable(limit):
            # A mistake shows now, and not at the first request.
            for each in as_list(limit):
                is_concurrent(each)
        options = {
            "key_header": _header_in(key),
            "trusted_proxies": [trusted_proxies]
            if isinstance(trusted_proxies, str)
            else list(trusted_proxies),
            "client_ip_header": client_ip_header,
            "is_remade": self.is_remade,
        }
        self._handle = call(store_of(store)._handle, "gate", options).made()

    def admit(self, request: Request, head: Head) -> Admission:
        limits = as_list(_choose(self._limit, request))
        chosen = {
            name: _choose(option, request) for name, option in self._to_ask(limits)
        }
        return Admission(
            call(self._handle, "admit_request", head | _fields(limits, **chosen))
        )

    async def admit_async(self, request: Request, head: Head) -> Admission:
        limits = as_list(await awaited(_choose(self._limit, request)))
        chosen = {
            name: await awaited(_choose(option, request))
            for name, option in self._to_ask(limits)
        }
        return Admission(
            await call_async(
                self._handle, "admit_request", head | _fields(limits, **chosen)
            )
        )

    def _to_ask(self, limits: Sequence[str | Limit]) -> Iterable[tuple[str, Any]]:
        """A request that the `limit` function leaves alone may have no key to find."""
        is_left_alone = callable(self._limit) and not limits
        return () if is_left_alone else self._choosers.items()


def _choose(option: Any, request: object) -> Any:
    return option(request) if callable(option) else option


async def awaited(result: Any) -> Any:
    """The result of a function that is plain or async."""
    return await result if inspect.isawaitable(result) else result


def _fields(
    limits: Sequence[str | Limit],
    key: Key | None = None,
    cost: int | None = None,
    plan: str | None = None,
    timezone: Zone | None = None,
    anchor: Anchor | None = None,
) -> dict[str, object]:
    return {
        "limits": [limit_text(limit) for limit in limits],
        "key": None if key is None else key_field(key),
        "cost": cost,
        "plan": plan,
    } | calendar(timezone, anchor)


def denial_app(response: App) -> App:
    if not callable(response):
        raise TypeError(
            f"on_denial must give a Response object, not {type(response).__name__}"
        )
    return response


def _header_in(key: object) -> str | None:
    if key is None or key == "ip" or callable(key):
        return None
    if isinstance(key, str) and key.startswith("header:"):
        return key.removeprefix("header:")
    raise ValueError(
        f'key must be "ip", "header:NAME" or a function of the request, not {key!r}'
    )
