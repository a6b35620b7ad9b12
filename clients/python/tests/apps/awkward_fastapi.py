"""Routes that a dependency sees little of, and options that must be awaited."""

import asyncio

from apps.common import store
from fastapi import APIRouter, Depends, FastAPI, HTTPException, WebSocket
from fastapi.responses import PlainTextResponse

from ratewell import Limit
from ratewell.asgi import RateLimitMiddleware
from ratewell.fastapi import RateLimit


def later(value):
    async def look_up(*_):
        await asyncio.sleep(0.001)
        return value

    return look_up


def under(*limits, **options):
    return [Depends(RateLimit(list(limits), store=store, **options))]


async def greet(socket: WebSocket):
    await socket.accept()
    await socket.send_text("hello")
    await socket.receive()


app = FastAPI()
router = APIRouter(dependencies=under(Limit("2 concurrent", name="dependency")))
router.websocket("/dependency/socket")(greet)
app.include_router(router)


@app.get("/respond/{how}", dependencies=under("9/d"))
def respond(how: str, number: int = 0):
    if how == "401":
        raise HTTPException(401)
    return PlainTextResponse("own")


app.get("/async", dependencies=under("5/d", key=later("a"), cost=later(3)))(
    lambda: "ok"
)
app.get("/proxied", dependencies=under("1/h", trusted_proxies=["127.0.0.1"]))(
    lambda: "ok"
)
app.get("/search", dependencies=under("4/min"))(lambda: "ok")
app.get("/signup", dependencies=under("4/min"))(lambda: "ok")

sockets = FastAPI()
sockets.websocket("/socket")(greet)
app.mount("/middleware", RateLimitMiddleware(sockets, "2 concurrent", store=store))
app.mount(
    "/own-denial",
    RateLimitMiddleware(
        sockets,
        later("0/d"),
        store=store,
        on_denial=later(PlainTextResponse("pay", 402)),
    ),
)
