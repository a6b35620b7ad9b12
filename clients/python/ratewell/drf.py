"""A throttle for Django REST framework."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from rest_framework.request import Request
from rest_framework.settings import api_settings
from rest_framework.throttling import BaseThrottle

from ._arguments import Key, Limit, Limits
from ._gate import Gate
from ._head import Head, django_head
from ._native import Decision
from ._store import StoreBase
from .django import _store

__all__ = ["Throttle"]

_Choice = tuple[Limits, Key | None]

_PERIODS = {"s": "second", "m": "minute", "h": "hour", "d": "day"}
_LONGEST_LOG = 1_000_000


@functools.lru_cache(maxsize=1024)
def _scope_limit(scope: str, rate: str) -> Limit:
    """DRF's own throttles keep a log too, and read only a period's first letter."""
    count, _, period = rate.partition("/")
    if not count.strip().isdecimal() or period[:1] not in _PERIODS:
        return Limit(rate, "sliding-log", name=scope)
    if period.startswith("mo"):
        logging.getLogger("ratewell").warning(
            "DRF reads the rate %r as so many a minute, and so does this throttle. "
            "For a month, give a Limit from get_limits.",
            rate,
        )
    algorithm = "sliding-log" if int(count) <= _LONGEST_LOG else "sliding-slices"
    return Limit(f"{int(count)}/{_PERIODS[period[0]]}", algorithm, name=scope)


class Throttle(BaseThrottle):  # type: ignore[misc]  # DRF has no types.
    """Replaces AnonRateThrottle, UserRateThrottle and ScopedRateThrottle together.

    DRF runs every throttle even after one has denied. As one class, these charge
    all of their limits or none.
    """

    decision: Decision | None = None

    def get_limits(self, request: Request, view: Any) -> Limits:
        rates = api_settings.DEFAULT_THROTTLE_RATES
        scopes = (
            ["user"] if self.get_key(request, view) is not None else ["anon", "user"]
        )
        scope = getattr(view, "throttle_scope", None)
        if scope and scope not in scopes:
            if scope not in rates:
                raise ImproperlyConfigured(
                    f"DEFAULT_THROTTLE_RATES has no rate for the scope {scope!r}"
                )
            scopes.append(scope)
        return [
            _scope_limit(scope, rates[scope]) for scope in scopes if rates.get(scope)
        ]

    def get_key(self, request: Request, view: Any) -> Key | None:
        """None counts the request by its address."""
        user = getattr(request, "user", None)
        return str(user.pk) if user and user.is_authenticated else None

    def allow_request(self, request: Request, view: Any) -> bool:
        choice = (self.get_limits(request, view), self.get_key(request, view))
        admission = _gate().admit(choice, self._head(request))
        if admission.holds_slots:
            admission.release()
            raise ImproperlyConfigured(
                "a throttle is not told when work ends; "
                "put concurrent limits in the middleware"
            )
        # A view that a unit test has built has no headers.
        headers = getattr(view, "headers", {})
        ours = admission.headers_over(headers.items())
        # DRF sets this one, to the longest wait of all its throttles.
        ours.pop("Retry-After", None)
        headers.update(ours)
        self.decision = admission.decision
        return admission.allowed

    def wait(self) -> float | None:
        return None if self.decision is None else self.decision.retry_after

    def _head(self, request: Request) -> Head:
        head = django_head(request)
        # Without that setting DRF would believe any X-Forwarded-For.
        if api_settings.NUM_PROXIES and "HTTP_X_FORWARDED_FOR" in request.META:
            client = self.get_ident(request)
            head["followed"] = {"client": client, "hops": api_settings.NUM_PROXIES}
        return head


def _gate() -> Gate[_Choice]:
    options = getattr(settings, "RATEWELL", {})
    proxies = options.get("trusted_proxies", ())
    return _gate_with(
        options.get("store"),
        proxies if isinstance(proxies, str) else tuple(proxies),
        options.get("client_ip_header"),
    )


@functools.lru_cache(maxsize=1)
def _gate_with(
    store: StoreBase | str | None, proxies: Sequence[str], header: str | None
) -> Gate[_Choice]:
    """DRF makes a throttle for each request, and they can share a gate."""
    return Gate(
        lambda choice: choice[0],
        key=lambda choice: choice[1],
        store=_store(store),
        trusted_proxies=proxies,
        client_ip_header=header,
    )
