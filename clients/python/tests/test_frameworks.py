"""Real applications under real servers, with four workers on one Redis."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from rig import GUNICORN, PATIENT, UVICORN, application, eventually, free_port, serving

from ratewell import Store

APPS = {
    "fastapi": f"{UVICORN} apps.on_fastapi:app",
    "flask": f"{GUNICORN} --preload apps.on_flask:app",
    "django": f"{GUNICORN} --preload apps.on_django:app",
    "django-asgi": f"{UVICORN} apps.on_django:asgi_app",
}


def client_of(name, redis):
    return application(f"{APPS[name]} --workers 4", STORE=redis.url)


def assert_admits_twenty(client, path):
    with ThreadPoolExecutor(12) as pool:
        replies = list(
            pool.map(
                lambda _: client.get(path, headers={"x-api-key": "acme"}), range(60)
            )
        )
    allowed = [reply for reply in replies if reply.status_code == 200]
    assert sorted(
        int(reply.headers["x-ratelimit-remaining"]) for reply in allowed
    ) == list(range(20))
    assert not any("retry-after" in reply.headers for reply in allowed)
    for reply in set(replies) - set(allowed):
        assert (reply.status_code, reply.headers["x-ratelimit-limit"]) == (429, "20")
        assert int(reply.headers["retry-after"]) == pytest.approx(366 * 86400, abs=120)
    assert client.get(path, headers={"x-api-key": "other"}).status_code == 200


def assert_a_hang_up_frees_the_slot(client, path):
    def status():
        with client.stream("GET", path) as reply:
            return reply.status_code

    with client.stream("GET", path) as reply:
        chunks = reply.iter_raw()
        next(chunks)
        assert (reply.status_code, status()) == (200, 429)
    eventually(lambda: status() == 200)


@pytest.mark.parametrize("name", APPS)
def test_middleware(name, redis):
    with client_of(name, redis) as client:
        assert_admits_twenty(client, "/api/items")
        denial = client.get("/api/%69tems", headers={"x-api-key": "acme"})
        assert (denial.headers["content-type"], denial.json()["status"]) == (
            "application/problem+json",
            429,
        )
        assert "ratelimit" not in client.get("/free").headers
        assert_a_hang_up_frees_the_slot(client, "/stream")


def test_the_fastapi_dependency(redis):
    with client_of("fastapi", redis) as client:
        assert_admits_twenty(client, "/own")
        assert_a_hang_up_frees_the_slot(client, "/own-stream")


def test_the_drf_throttle_charges_nothing_for_a_denial(redis):
    with client_of("django", redis) as client:
        uploads = [client.get("/drf/uploads") for _ in range(6)]
        assert [reply.status_code for reply in uploads] == [200] * 2 + [429] * 4
        assert int(uploads[-1].headers["retry-after"]) == pytest.approx(86400, abs=120)
        forged = [
            client.get("/drf", headers={"x-forwarded-for": f"192.0.2.{nth}"})
            for nth in range(4)
        ]
        assert [reply.status_code for reply in forged] == [200] * 3 + [429]


@pytest.mark.parametrize("seconds", [20, 0.5])
def test_fastapi_rides_out_an_outage(redis, seconds):
    """After the short one, the application is told to stop before Redis is back."""
    port, used = free_port(), []
    uvicorn = f"-m uvicorn apps.billed:app --port {port} --log-level warning".split()
    with (
        serving(port, sys.executable, *uvicorn, STORE=redis.url) as app,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):

        def call_for(length):
            end = time.monotonic() + length
            while time.monotonic() < end:
                used.append(len(used) % 700)
                assert client.get("/", params={"tokens": used[-1]}).status_code == 200
                time.sleep(0.01)

        call_for(0.5)
        with redis.frozen():
            call_for(seconds)
            if seconds < 1:
                os.kill(app.pid, signal.SIGTERM)
                time.sleep(0.5)
        if seconds > 1:
            call_for(1)
            os.kill(app.pid, signal.SIGTERM)
        app.wait(60)
    store = Store(redis.url, **PATIENT)
    assert store.peek("10000000/month", "tokens").used == sum(used)
    assert store.peek("100000/month", "s:requests", secret=True).used == len(used)
