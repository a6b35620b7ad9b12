"""Middleware for FastAPI, Starlette and any other ASGI application on asyncio."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ._arguments import Limits
from ._asgi import App, Receive, Send, closing_at_shutdown, sending_for
from ._gate import PROBLEM_JSON, Admission, Chooser, Gate, Options, awaited, denial_app
from ._head import Scope, asgi_head
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimitMiddleware"]

_TRY_AGAIN_LATER = 1013


class RateLimitMiddleware:
    """Functions among the options get the ASGI scope, and may be async. `on_denial`
    gives a response, or any other ASGI application.
    """

    def __init__(
        self,
        app: App,
        limit: Limits | Chooser[Limits] = None,
        *,
        on_denial: Callable[[Scope, Decision], App | Awaitable[App]] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.app = app
        self._gate = Gate[Scope](limit, **options)
        self._on_denial = on_denial

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, closing_at_shutdown(send))
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        admission = await self._gate.admit_async(scope, asgi_head(scope))
        scope.setdefault("state", {})["ratewell"] = admission.decision
        send = sending_for([admission], send)
        try:
            if admission.allowed:
                await self.app(scope, receive, send)
            elif scope["type"] == "http":
                await self._deny(admission, scope, receive, send)
            elif "websocket.http.response" in (scope.get("extensions") or {}):
                await self._deny(admission, scope, receive, _for_handshake(send))
            else:
                await send({"type": "websocket.close", "code": _TRY_AGAIN_LATER})
        finally:
            admission.release()

    async def _deny(
        self, admission: Admission, scope: Scope, receive: Receive, send: Send
    ) -> None:
        if self._on_denial is not None and admission.decision is not None:
            response = await awaited(self._on_denial(scope, admission.decision))
            await denial_app(response)(scope, receive, send)
            return
        body = admission.denial_body()
        headers = [
            (b"content-type", PROBLEM_JSON.encode()),
            (b"content-length", b"%d" % len(body)),
        ]
        await send({"type": "http.response.start", "status": 429, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _for_handshake(send: Send) -> Send:
    """Sends an HTTP response as the refusal of a WebSocket's handshake."""

    async def send_refusal(message: Scope) -> None:
        kind = "websocket." + message["type"].removeprefix("websocket.")
        await send({**message, "type": kind})

    return send_refusal
