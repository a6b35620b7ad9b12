"""Middleware for FastAPI, Starlette and any other ASGI application on asyncio."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from ._calls import close_at_shutdown
from ._gate import (
    PROBLEM_JSON,
    Admission,
    Gate,
    Limits,
    Options,
    Scope,
    asgi_head,
    denial_app,
)
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimitMiddleware"]

_Receive = Callable[[], Awaitable[Scope]]
_Send = Callable[[Scope], Awaitable[None]]
_App = Callable[[Scope, _Receive, _Send], Awaitable[None]]


class RateLimitMiddleware:
    """Functions among the options get the ASGI scope. `on_denial` gives a response, or
    any other ASGI application.
    """

    def __init__(
        self,
        app: _App,
        limit: Limits | Callable[[Scope], Limits] = None,
        *,
        on_denial: Callable[[Scope, Decision], _App] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.app = app
        self._gate = Gate[Scope](limit, **options)
        self._on_denial = on_denial

    async def __call__(self, scope: Scope, receive: _Receive, send: _Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, partial(_close_and_send, send))
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        admission = await self._gate.admit_async(scope, asgi_head(scope))
        scope.setdefault("state", {})["ratewell"] = admission.decision

        async def send_with_headers(message: Scope) -> None:
            if message["type"] == "http.response.start":
                message = {
                    **message,
                    "headers": _with_ours(list(message.get("headers", [])), admission),
                }
            elif message["type"] == "http.response.body" and not message.get(
                "more_body"
            ):
                # Before the client has its answer, and can ask again.
                admission.release()
            await send(message)

        try:
            if admission.decision is None or admission.allowed:
                await self.app(scope, receive, send_with_headers)
            elif scope["type"] == "websocket":
                await send({"type": "websocket.close", "code": 1013})
            elif self._on_denial is not None:
                await denial_app(self._on_denial(scope, admission.decision))(
                    scope, receive, send_with_headers
                )
            else:
                body = admission.denial_body()
                headers = [
                    (b"content-type", PROBLEM_JSON.encode()),
                    (b"content-length", b"%d" % len(body)),
                ]
                await send_with_headers(
                    {"type": "http.response.start", "status": 429, "headers": headers}
                )
                await send({"type": "http.response.body", "body": body})
        finally:
            admission.release()


async def _close_and_send(send: _Send, message: Scope) -> None:
    if message["type"].startswith("lifespan.shutdown."):
        await close_at_shutdown()
    await send(message)


def _with_ours(
    headers: list[tuple[bytes, bytes]], admission: Admission
) -> list[tuple[bytes, bytes]]:
    all_headers = admission.with_headers(
        [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
    )
    return [
        (name.lower().encode("latin-1"), value.encode("latin-1"))
        for name, value in all_headers
    ]
