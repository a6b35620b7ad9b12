"""A throttle for Django REST framework."""

import functools
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from rest_framework.request import Request
from rest_framework.settings import api_settings
from rest_framework.throttling import BaseThrottle

from ._arguments import Key, Limit
from ._gate import Gate, Limits
from ._native import Decision
from ._store import Store
from .django import _head, _store

__all__ = ["Throttle"]

_Choice = tuple[Limits, Key | None]


@functools.lru_cache(maxsize=1024)
def _scope_limit(scope: str, rate: str) -> Limit:
    """DRF's own throttles keep a log too."""
    return Limit(rate, "sliding-log", name=scope)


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
        return (
            str(request.user.pk)
            if request.user and request.user.is_authenticated
            else None
        )

    def allow_request(self, request: Request, view: Any) -> bool:
        head = _head(request._request)
        # Without that setting DRF would believe any X-Forwarded-For.
        if api_settings.NUM_PROXIES is not None:
            head["peer"] = self.get_ident(request)
        choice = (self.get_limits(request, view), self.get_key(request, view))
        admission = _gate(_store()).admit(choice, head)
        if admission.holds_slots:
            admission.release()
            raise ImproperlyConfigured(
                "a throttle is not told when work ends; "
                "put concurrent limits in the middleware"
            )
        view.headers.update(admission.headers_over(view.headers.items()))
        self.decision = admission.decision
        return admission.allowed

    def wait(self) -> float | None:
        return None if self.decision is None else self.decision.retry_after


def _gate(store: Store) -> Gate[_Choice]:
    options = getattr(settings, "RATEWELL", {})
    return Gate[_Choice](
        lambda choice: choice[0],
        key=lambda choice: choice[1],
        store=store,
        trusted_proxies=options.get("trusted_proxies", ()),
        client_ip_header=options.get("client_ip_header"),
    )
