"""Transports for httpx that keep all of your workers under a vendor's limit."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Generic, TypeVar

import httpx

from ._arguments import Key, Limits, Seconds, as_list, key_field, limit_text, micros
from ._calls import Returned, call, call_async
from ._errors import Denied
from ._store import StoreBase, store_of

__all__ = ["AsyncPacedTransport", "PacedTransport"]

_Inner = TypeVar("_Inner")


class _Paced(Generic[_Inner]):
    _usual_transport: Callable[[], _Inner]

    def __init__(
        self,
        store: StoreBase | str | None,
        limit: Limits,
        key: Key | Callable[[httpx.Request], Key] | None = None,
        *,
        wait: Seconds = 60,
        retries: int = 2,
        max_pause: Seconds = 60,
        transport: _Inner | None = None,
    ) -> None:
        """A call that gets no turn within `wait` raises `Denied`. The key is by default
        the URL's host. `transport` sends the calls.
        """
        options = {
            "limits": [limit_text(each) for each in as_list(limit)],
            "wait": micros("wait", wait),
            "retries": retries,
            "max_pause": micros("max_pause", max_pause),
        }
        self._pacer = call(store_of(store)._handle, "pacer", options).made()
        self._key = key
        self._transport = transport or type(self)._usual_transport()

    def _key_of(self, request: httpx.Request) -> object:
        key = self._key(request) if callable(self._key) else self._key
        return request.url.netloc.decode() if key is None else key_field(key)


def _attempt(
    key: object, request: httpx.Request, response: httpx.Response, retries: int
) -> dict[str, object]:
    return {
        "key": key,
        "method": request.method,
        "has_idempotency_key": "idempotency-key" in request.headers,
        "can_resend_body": isinstance(request.stream, httpx.ByteStream),
        "retries_so_far": retries,
        "status": response.status_code,
        "headers": response.headers.multi_items(),
    }


def _release(turn: Returned) -> None:
    if turn.handle is not None:
        call(turn.handle, "release")


class PacedTransport(_Paced[httpx.BaseTransport], httpx.BaseTransport):
    """`httpx.Client(transport=PacedTransport(store, "5/s"))`"""

    _usual_transport = httpx.HTTPTransport

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        key = self._key_of(request)
        turn = call(self._pacer, "turn", key)
        if not turn.decided():
            raise Denied(turn.decided())
        response = None
        try:
            for retries in itertools.count():
                response = self._transport.handle_request(request)
                attempt = _attempt(key, request, response, retries)
                if not call(self._pacer, "hear", attempt).value():
                    break
                _release(turn)
                turn = call(self._pacer, "turn", key)
                if not turn.decided():
                    break
                response.close()
        except BaseException:
            _release(turn)
            if response is not None:
                response.close()
            raise
        assert response is not None
        return _holding(response, turn)

    def close(self) -> None:
        self._transport.close()


class AsyncPacedTransport(_Paced[httpx.AsyncBaseTransport], httpx.AsyncBaseTransport):
    """`httpx.AsyncClient(transport=AsyncPacedTransport(store, "5/s"))`"""

    _usual_transport = httpx.AsyncHTTPTransport

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        key = self._key_of(request)
        turn = await call_async(self._pacer, "turn", key)
        if not turn.decided():
            raise Denied(turn.decided())
        response = None
        try:
            for retries in itertools.count():
                response = await self._transport.handle_async_request(request)
                attempt = _attempt(key, request, response, retries)
                if not (await call_async(self._pacer, "hear", attempt)).value():
                    break
                _release(turn)
                turn = await call_async(self._pacer, "turn", key)
                if not turn.decided():
                    break
                await response.aclose()
        except BaseException:
            _release(turn)
            if response is not None:
                await response.aclose()
            raise
        assert response is not None
        return _holding(response, turn)

    async def aclose(self) -> None:
        await self._transport.aclose()


def _holding(response: httpx.Response, turn: Returned) -> httpx.Response:
    if response.is_closed:
        _release(turn)
    elif turn.handle is not None:
        response.stream = _HoldingStream(response.stream, turn)
    return response


class _HoldingStream(httpx.SyncByteStream, httpx.AsyncByteStream):
    """A body that frees its slots when it has been read, has failed or is closed."""

    def __init__(self, stream: Any, turn: Returned) -> None:
        self._stream = stream
        self._turn = turn

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._stream
        finally:
            _release(self._turn)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        finally:
            _release(self._turn)

    def close(self) -> None:
        _release(self._turn)
        self._stream.close()

    async def aclose(self) -> None:
        _release(self._turn)
        await self._stream.aclose()
