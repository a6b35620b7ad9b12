"""Middleware for Django. The setting RATEWELL is a dict of its options."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from asgiref.sync import (
    async_to_sync,
    iscoroutinefunction,
    markcoroutinefunction,
    sync_to_async,
)
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse

from ._gate import PROBLEM_JSON, Admission, Gate
from ._head import django_head
from ._native import default_store
from ._store import Store, StoreBase, store_of

__all__ = ["RateLimitMiddleware"]

# Middleware and throttles that name one URL share its connection, or its memory.
_store_at = functools.cache(Store)


def _store(store: StoreBase | str | None) -> Store:
    if store is None or isinstance(store, str):
        return _store_at(store or default_store())
    return store_of(store)


def _adapted(option: Any, is_async: bool) -> Any:
    """A plain function may use the database, which Django forbids in an event loop."""
    if not callable(option) or iscoroutinefunction(option) == is_async:
        return option
    return sync_to_async(option) if is_async else async_to_sync(option)


class _DjangoGate(Gate[HttpRequest]):
    # Each handler and test client has its own copy of the one middleware, and they are
    # meant to share their usage.
    is_remade = True


class RateLimitMiddleware:
    """Functions among the options get the HttpRequest, and may be async. `on_denial`
    gets the decision too, and gives a response.
    """

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        is_async = iscoroutinefunction(get_response)
        options = {
            name: _adapted(option, is_async)
            for name, option in getattr(settings, "RATEWELL", {}).items()
        }
        self._on_denial = options.pop("on_denial", None)
        if not hasattr(options.get("rules"), "reload"):
            options["store"] = _store(options.get("store"))
        try:
            self._gate = _DjangoGate(**options)
        except (TypeError, ValueError) as error:
            raise ImproperlyConfigured(f"the setting RATEWELL: {error}") from error
        self._get_response = get_response
        if is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        if iscoroutinefunction(self):
            return self._call_async(request)
        admission = self._gate.admit(request, django_head(request))
        request.ratewell = admission.decision
        try:
            if admission.allowed:
                response = self._get_response(request)
            elif self._on_denial is not None:
                response = self._on_denial(request, admission.decision)
            else:
                response = _too_many_requests(admission)
        except BaseException:
            admission.release()
            raise
        return _finished(response, admission)

    async def _call_async(self, request: HttpRequest) -> Any:
        admission = await self._gate.admit_async(request, django_head(request))
        request.ratewell = admission.decision
        try:
            if admission.allowed:
                response = await self._respond(request, admission)
            elif self._on_denial is not None:
                response = await self._on_denial(request, admission.decision)
            else:
                response = _too_many_requests(admission)
        except BaseException:
            admission.release()
            raise
        return _finished(response, admission)

    async def _respond(self, request: HttpRequest, admission: Admission) -> Any:
        try:
            return await self._get_response(request)
        except asyncio.CancelledError:
            # The client has hung up, but a plain view works on in the request's thread.
            # This call queues behind it there.
            if admission.holds_slots:
                await sync_to_async(admission.release)()
            raise


def _too_many_requests(admission: Admission) -> Any:
    return HttpResponse(admission.denial_body(), status=429, content_type=PROBLEM_JSON)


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
