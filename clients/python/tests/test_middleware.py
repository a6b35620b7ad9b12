"""The options of middleware, and the adapter for `limits`."""

import asyncio
import time

import flask
import pytest
import slowapi
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient
from rig import TESTS
from werkzeug.test import Client

import ratewell.limits  # noqa: F401 It registers itself.
from ratewell import Limit
from ratewell.wsgi import RateLimitMiddleware


def flask_app():
    app = flask.Flask(__name__)
    app.get("/")(lambda: "ok")
    return app


def client_under(*each_options):
    app = flask_app()
    for options in each_options:
        app.wsgi_app = RateLimitMiddleware(app.wsgi_app, **options)
    return app.test_client()


@pytest.mark.parametrize(("trusted", "second"), [([], 429), (["127.0.0.1"], 200)])
def test_only_a_trusted_proxy_names_the_client(trusted, second):
    client = client_under({"limit": "1/d", "trusted_proxies": trusted})
    statuses = [
        client.get("/", headers={"X-Forwarded-For": f"192.0.2.{nth}"}).status_code
        for nth in (1, 2)
    ]
    assert statuses == [200, second]


def test_an_unreadable_peer_is_no_trusted_proxy():
    client = client_under({"limit": "1/d", "trusted_proxies": ["127.0.0.1"]})
    client.environ_base["REMOTE_ADDR"] = "made up"
    statuses = [
        client.get("/", headers={"X-Forwarded-For": f"192.0.2.{nth}"}).status_code
        for nth in (1, 2)
    ]
    assert statuses == [200, 429]


def test_functions_choose_the_limit_the_key_the_cost_and_the_denial():
    options = {
        "limit": lambda environ: None if environ["QUERY_STRING"] == "staff" else "5/d",
        "key": lambda environ: environ["QUERY_STRING"],
        "cost": lambda environ: 3,
        "on_denial": lambda environ, decision: flask.Response(decision.reason, 402),
    }
    client = client_under(options)
    replies = [
        client.get(f"/?{user}") for user in ("alice", "bob", "staff", "staff", "alice")
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 402]
    assert (replies[-1].text, replies[-1].headers["X-RateLimit-Remaining"]) == (
        "limit",
        "2",
    )


@pytest.mark.parametrize("limits", [("2/d", "9/d"), ("9/d", "2/d")])
def test_the_closer_of_nested_limiters_is_told(limits):
    reply = client_under(*({"limit": limit} for limit in limits)).get("/")
    assert reply.headers.getlist("X-RateLimit-Remaining") == ["1"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either"),
        ({"limit": []}, "either"),
        ({"limit": "1/d", "keys": "ip"}, "the options are"),
        ({"limit": "many"}, "many"),
        ({"limit": "1/d", "key": asyncio.sleep}, "must not be async"),
        ({"limit": "1/d", "store": "rediss://host?ssl_cert_reqs=none"}, "tls_ca"),
        ({"limit": "1/d", "key": "x-api-key"}, "header:NAME"),
        ({"limit": "1/d", "trusted_proxies": ["proxy"]}, "proxy"),
        ({"rules": TESTS / "rules.yaml", "cost": 2}, "the file has"),
    ],
)
def test_a_mistake_shows_at_the_start(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        client_under(options)


def test_a_function_chooses_the_plan():
    client = client_under(
        {"rules": TESTS / "rules.yaml", "plan": lambda environ: environ["QUERY_STRING"]}
    )
    assert [
        client.get(f"/api/?{plan}").headers["X-RateLimit-Limit"]
        for plan in ("pro", "none")
    ] == ["100", "20"]


def test_functions_give_the_billing_day():
    calendar = {"anchor": lambda _: "2026-03-01", "timezone": lambda _: "Asia/Tokyo"}
    client = client_under({"rules": TESTS / "rules.yaml"} | calendar)
    renewal = int(client.get("/billed").headers["X-RateLimit-Reset"])
    assert time.gmtime(renewal + 9 * 3600)[1:5] == (3, 1, 0, 0)


def test_slowapi(redis):
    app = FastAPI()
    options = {
        "storage_uri": f"ratewell+{redis.url}",
        "storage_options": {"timeout": 30},
    }
    app.state.limiter = slowapi.Limiter(
        lambda: "alice", strategy="ratewell-sliding-log", **options
    )

    @app.get("/")
    @app.state.limiter.limit("2/hour")
    def page(request: Request):
        return "ok"

    assert [TestClient(app).get("/").status_code for _ in range(3)] == [200, 200, 429]
    assert redis.client.keys("rw:*sl/2/h*")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"limit": ["5/min", Limit("9/d", name="daily")]},
            [("5/min", 4), ("daily", 8)],
        ),
        (
            {"rules": "rules: [{name: api, limit: [5/min, 9/d]}]"},
            [("api-1min", 4), ("api-1d", 8)],
        ),
    ],
)
def test_the_decision_has_the_result_of_each_limit(options, expected, tmp_path):
    if "rules" in options:
        (tmp_path / "rules.yaml").write_text(options["rules"])
        options = {"rules": tmp_path / "rules.yaml"}
    seen = []

    def app(environ, start_response):
        seen.extend(
            (result.name, result.remaining) for result in environ["ratewell"].results
        )
        start_response("200 OK", [])
        return []

    Client(RateLimitMiddleware(app, **options)).get("/")
    assert seen == expected
