"""An application that charges a quota for the tokens that each request used."""

import os

from fastapi import FastAPI

from ratewell import AsyncStore
from ratewell.asgi import RateLimitMiddleware

store = AsyncStore(os.environ["STORE"])
app = FastAPI()
app.add_middleware(
    RateLimitMiddleware, limit="100000/month", key=lambda _: "requests", store=store
)


@app.get("/")
async def work(tokens: int):
    async with store.reserve("10000000/month", "tokens", 4000) as reservation:
        reservation.cost = tokens
