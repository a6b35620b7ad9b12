"""One application, on the storage and the strategy that the environment names."""

import os

import flask
import flask_limiter

import ratewell.limits  # noqa: F401 It registers itself.

app = flask.Flask(__name__)
uri = os.environ["URI"]
limiter = flask_limiter.Limiter(
    lambda: flask.request.args.get("user", "nobody"),
    app=app,
    default_limits=["2/hour"],
    headers_enabled=True,
    storage_uri=uri,
    storage_options={"timeout": 30} if uri.startswith("ratewell") else {},
    strategy=os.environ["STRATEGY"],
)


@app.get("/default")
def default():
    return "ok"


@app.get("/costly")
@limiter.limit("5/minute;7/day", cost=2)
def costly():
    return "ok"


@app.get("/login/<int:status>")
@limiter.limit("2/hour", deduct_when=lambda response: response.status_code == 401)
def login(status):
    return "", status


@app.get("/never")
@limiter.limit("0/minute")
def never():
    return "ok"


@app.get("/rare")
@limiter.limit("2 per 2 years")
def rare():
    return "ok"


@app.get("/reset")
@limiter.exempt
def reset():
    limiter.reset()
    return "ok"
