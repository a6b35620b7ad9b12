"""What the ASGI middleware and the FastAPI dependency do to outgoing messages."""

from collections.abc import Awaitable, Callable

from ._calls import close_at_shutdown
from ._gate import Admission
from ._head import Scope

Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

_STARTS = ("http.response.start", "websocket.http.response.start", "websocket.accept")


def sending_for(admissions: list[Admission], send: Send) -> Send:
    """Adds the rate-limit headers to a response, and frees the slots at its end."""

    async def send_ours(message: Scope) -> None:
        for admission in admissions:
            if message["type"] in _STARTS:
                message = _with_headers(message, admission)
            elif message["type"] == "http.response.body" and not message.get(
                "more_body"
            ):
                # Before the client has its answer, and can ask again.
                admission.release()
        await send(message)

    return send_ours


def closing_at_shutdown(send: Send) -> Send:
    """For the lifespan's messages."""

    async def close_and_send(message: Scope) -> None:
        if message["type"].startswith("lifespan.shutdown."):
            await close_at_shutdown()
        await send(message)

    return close_and_send


def _with_headers(message: Scope, admission: Admission) -> Scope:
    inner = [
        (name.decode("latin-1"), value.decode("latin-1"))
        for name, value in message.get("headers") or []
    ]
    headers = [
        (name.lower().encode("latin-1"), value.encode("latin-1"))
        for name, value in admission.with_headers(inner)
    ]
    return {**message, "headers": headers}
