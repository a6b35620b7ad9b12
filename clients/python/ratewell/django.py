"""Middleware for Django. The setting RATEWELL is a dict of its options."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction, sync_to_async
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse

from ._gate import PROBLEM_JSON, Admission, Gate, asgi_head, wsgi_head
from ._store import Store, store_of

__all__ = ["RateLimitMiddleware"]

# Middleware and throttles that name one URL share its connection, and those that name
# none share one memory.
_store_at = functools.cache(Store)


def _store() -> Store:
    store = getattr(settings, "RATEWELL", {}).get("store")
    return (
        _store_at(store) if store is None or isinstance(store, str) else store_of(store)
    )


def _head(request: HttpRequest) -> dict[str, object]:
    scope = getattr(request, "scope", None)
    return (
        asgi_head(scope)
        if scope
        else wsgi_head(getattr(request, "environ", request.META))
    )


class RateLimitMiddleware:
    """Functions among the options get the HttpRequest. `on_denial` gets the decision
    too, and gives a response.
    """

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        options = dict(getattr(settings, "RATEWELL", {}))
        self._on_denial = options.pop("on_denial", None)
        if not hasattr(options.get("rules"), "reload"):
            options["store"] = _store()
        try:
            self._gate = Gate[HttpRequest](**options)
        except (TypeError, ValueError) as error:
            raise ImproperlyConfigured(f"the setting RATEWELL: {error}") from error
        # Such a function may read request.user, and so the database, which Django
        # forbids in an event loop.
        self._has_functions = any(callable(option) for option in options.values())
        self._get_response = get_response
        if iscoroutinefunction(get_response):
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        if iscoroutinefunction(self):
            return self._call_async(request)
        admission = self._gate.admit(request, _head(request))
        request.ratewell = admission.decision
        try:
            response = (
                self._get_response(request)
                if admission.allowed
                else self._denial(request, admission)
            )
        except BaseException:
            admission.release()
            raise
        return _finished(response, admission)

    async def _call_async(self, request: HttpRequest) -> Any:
        admit = (
            sync_to_async(self._gate.admit)
            if self._has_functions
            else self._gate.admit_async
        )
        admission = await admit(request, _head(request))
        request.ratewell = admission.decision
        try:
            response = (
                await self._get_response(request)
                if admission.allowed
                else self._denial(request, admission)
            )
        except BaseException:
            admission.release()
            raise
        return _finished(response, admission)

    def _denial(self, request: HttpRequest, admission: Admission) -> Any:
        if self._on_denial is not None:
            return self._on_denial(request, admission.decision)
        return HttpResponse(
            admission.denial_body(), status=429, content_type=PROBLEM_JSON
        )


def _finished(response: Any, admission: Admission) -> Any:
    for name, value in admission.headers_over(response.items()).items():
        response[name] = value
    if admission.holds_slots and response.streaming:
        hold = _holding_async if getattr(response, "is_async", False) else _holding
        response.streaming_content = hold(response.streaming_content, admission)
    else:
        admission.release()
    return response


def _holding(chunks: Iterator[bytes], admission: Admission) -> Iterator[bytes]:
    try:
        yield from chunks
    finally:
        admission.release()


async def _holding_async(
    chunks: AsyncIterator[bytes], admission: Admission
) -> AsyncIterator[bytes]:
    try:
        async for chunk in chunks:
            yield chunk
    finally:
        admission.release()
