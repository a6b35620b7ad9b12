import os
from pathlib import Path
from urllib.parse import parse_qs

from fastapi import FastAPI, Response

from ratewell import Store
from ratewell.asgi import RateLimitMiddleware


def plan_of(scope):
    return parse_qs(scope["query_string"].decode()).get("plan", [None])[0]


store = Store(os.environ["STORE"], timeout=30)
rules = Path(__file__).with_suffix(".yaml")
app = FastAPI()
app.add_middleware(RateLimitMiddleware, rules=rules, plan=plan_of, store=store)
app.get("/rule/{name}")(lambda: "ok")
app.get("/stats")(store.stats)


@app.get("/metrics")
def metrics():
    return Response(store.metrics(), media_type="application/openmetrics-text")
