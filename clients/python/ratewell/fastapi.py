"""A FastAPI dependency, for the limits of one route or router."""

import functools
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from fastapi import FastAPI, HTTPException
from fastapi.requests import HTTPConnection

from ._arguments import Limits
from ._asgi import Receive, Send, closing_at_shutdown, sending_for
from ._gate import Chooser, Gate, Options
from ._head import Scope, asgi_head
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimit"]

_ADMISSIONS = "ratewell.admissions"


class RateLimit:
    """`Depends(RateLimit("5/min"))` answers 429, or gives the decision. Functions among
    the options get the Request or the WebSocket, and may be async.
    """

    def __init__(
        self,
        limit: Limits | Chooser[Limits] = None,
        **options: "Unpack[Options]",
    ) -> None:
        self._gate = Gate[HTTPConnection](limit, **options)

    async def __call__(self, request: HTTPConnection) -> AsyncIterator[Decision | None]:
        admission = await self._gate.admit_async(request, asgi_head(request.scope))
        if not admission.allowed:
            raise HTTPException(429, "Too Many Requests", admission.headers_over([]))
        request.scope.setdefault(_ADMISSIONS, []).append(admission)
        try:
            yield admission.decision
        finally:
            admission.release()


_call_fastapi = FastAPI.__call__


@functools.wraps(_call_fastapi)
async def _call_with_headers(
    self: FastAPI, scope: Scope, receive: Receive, send: Send
) -> None:
    if scope["type"] == "lifespan":
        send = closing_at_shutdown(send)
    elif _ADMISSIONS not in scope:
        send = sending_for(scope.setdefault(_ADMISSIONS, []), send)
    await _call_fastapi(self, scope, receive, send)


# FastAPI shows a dependency neither an error's response nor one that the route makes
# itself, and takes no middleware once it serves. So its ASGI entry is wrapped.
FastAPI.__call__ = _call_with_headers  # type: ignore[method-assign]
