"""A FastAPI dependency, for the limits of one route or router."""

from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from fastapi import HTTPException, Request, Response

from ._calls import close_at_shutdown
from ._gate import Gate, Limits, Options, asgi_head
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimit"]


class RateLimit:
    """`Depends(RateLimit("5/min"))` answers 429, or gives the decision. Functions among
    the options get the Request.
    """

    def __init__(
        self,
        limit: Limits | Callable[[Request], Limits] = None,
        **options: "Unpack[Options]",
    ) -> None:
        self._gate = Gate[Request](limit, **options)

    async def __call__(
        self, request: Request, response: Response
    ) -> AsyncIterator[Decision | None]:
        hooks = request.app.router.on_shutdown
        if close_at_shutdown not in hooks:
            hooks.append(close_at_shutdown)
        admission = await self._gate.admit_async(request, asgi_head(request.scope))
        if not admission.allowed:
            raise HTTPException(429, "Too Many Requests", admission.headers_over([]))
        response.headers.update(admission.headers_over(response.headers.items()))
        try:
            yield admission.decision
        finally:
            admission.release()
