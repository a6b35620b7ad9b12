"""What every middleware shares: its options, and the decision on a request."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, Generic, NoReturn, TypedDict, TypeVar
from urllib.parse import quote

from ._arguments import (
    Anchor,
    Key,
    Limit,
    Zone,
    calendar,
    is_concurrent,
    key_field,
    limit_text,
)
from ._calls import Returned, call, call_async
from ._rules import RulesBase
from ._store import Path, StoreBase, store_of

Request = TypeVar("Request")
App = TypeVar("App")
Limits = str | Limit | Sequence[str | Limit] | None
Scope = MutableMapping[str, Any]

PROBLEM_JSON = "application/problem+json"


class Options(TypedDict, total=False):
    rules: Path | RulesBase | None
    store: StoreBase | str | None
    key: str | Callable[[Any], Key | None] | None
    cost: int | Callable[[Any], int] | None
    plan: Callable[[Any], str | None] | None
    timezone: Callable[[Any], Zone | None] | None
    anchor: Callable[[Any], Anchor | None] | None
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
    def __init__(
        self,
        limit: Limits | Callable[[Request], Limits] = None,
        *,
        rules: Path | RulesBase | None = None,
        store: StoreBase | str | None = None,
        key: str | Callable[[Request], Key | None] | None = None,
        cost: int | Callable[[Request], int] | None = None,
        trusted_proxies: Sequence[str] = (),
        client_ip_header: str | None = None,
        plan: Callable[[Request], str | None] | None = None,
        timezone: Callable[[Request], Zone | None] | None = None,
        anchor: Callable[[Request], Anchor | None] | None = None,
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
        if any(
            inspect.iscoroutinefunction(option)
            for option in (limit, key, cost, *for_rules.values())
        ):
            raise TypeError("a function among the options must not be async")
        self._limit, self._key, self._cost = limit, key, cost
        self._plan, self._timezone, self._anchor = plan, timezone, anchor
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
        }
        self._handle = call(store_of(store)._handle, "gate", options).made()

    def admit(self, request: Request, head: dict[str, object]) -> Admission:
        return Admission(
            call(self._handle, "admit_request", head | self._choices(request))
        )

    async def admit_async(self, request: Request, head: dict[str, object]) -> Admission:
        return Admission(
            await call_async(
                self._handle, "admit_request", head | self._choices(request)
            )
        )

    def _choices(self, request: Request) -> dict[str, object]:
        limits = as_list(self._limit(request) if callable(self._limit) else self._limit)
        if not limits:
            timezone = self._timezone(request) if self._timezone else None
            anchor = self._anchor(request) if self._anchor else None
            plan = self._plan(request) if self._plan else None
            return {"plan": plan} | calendar(timezone, anchor)
        key = self._key(request) if callable(self._key) else None
        return {
            "limits": [limit_text(limit) for limit in limits],
            "key": None if key is None else key_field(key),
            "cost": self._cost(request) if callable(self._cost) else self._cost,
        }


def denial_app(response: App) -> App:
    if not callable(response):
        raise TypeError(
            f"on_denial must give a Response object, not {type(response).__name__}"
        )
    return response


def as_list(limits: Limits) -> Sequence[str | Limit]:
    if limits is None:
        return []
    return limits if isinstance(limits, list | tuple) else [limits]  # type: ignore[list-item]


def _header_in(key: object) -> str | None:
    if key is None or key == "ip" or callable(key):
        return None
    if isinstance(key, str) and key.startswith("header:"):
        return key.removeprefix("header:")
    raise ValueError(
        f'key must be "ip", "header:NAME" or a function of the request, not {key!r}'
    )


def _head(
    method: str,
    path: bytes,
    query: str,
    headers: Iterable[tuple[str, str]],
    peer: object,
) -> dict[str, object]:
    """The path is the decoded one, which the application routes by."""
    target = quote(path, safe="/:@!$&'()*+,;=") + ("?" + query if query else "")
    return {"method": method, "target": target, "headers": list(headers), "peer": peer}


def asgi_head(scope: Scope) -> dict[str, object]:
    return _head(
        scope.get("method", "GET"),
        scope["path"].encode(errors="replace"),
        scope.get("query_string", b"").decode("latin-1"),
        (
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, value in scope["headers"]
        ),
        (scope.get("client") or [None])[0],
    )


def wsgi_head(environ: Mapping[str, Any]) -> dict[str, object]:
    names = (
        name
        for name in environ
        if name.startswith("HTTP_") or name in ("CONTENT_TYPE", "CONTENT_LENGTH")
    )
    return _head(
        environ["REQUEST_METHOD"],
        (environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")).encode(
            "latin-1", errors="replace"
        ),
        environ.get("QUERY_STRING", ""),
        (
            (name.removeprefix("HTTP_").replace("_", "-"), str(environ[name]))
            for name in names
        ),
        environ.get("REMOTE_ADDR"),
    )
