"""Middleware under real servers, when requests and set-ups are not the plain kind."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from rig import GUNICORN, UVICORN, application, eventually, redis_server, run_python
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect


@pytest.fixture(scope="module")
def fastapi():
    # This server believes every X-Forwarded-For.
    command = f"{UVICORN} --forwarded-allow-ips * apps.awkward_fastapi:app"
    with redis_server() as redis, application(command, STORE=redis.url) as client:
        yield client


def statuses(client, path, *forwarded):
    return [
        client.get(path, headers={"x-forwarded-for": it}).status_code
        for it in forwarded
    ]


def refusal_of(url):
    try:
        with connect(url, proxy=None):
            return None
    except InvalidStatus as error:
        return error.response


@pytest.mark.parametrize("limiter", ["dependency", "middleware"])
def test_a_websocket_holds_a_slot_and_one_more_gets_429(fastapi, limiter):
    url = f"ws://{fastapi.base_url.netloc.decode()}/{limiter}/socket"
    with connect(url, proxy=None) as first, connect(url, proxy=None) as second:
        assert (first.recv(), second.recv()) == ("hello", "hello")
        assert second.response.headers["x-ratelimit-remaining"] == "0"
        refusal = refusal_of(url)
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    eventually(lambda: refusal_of(url) is None)


def test_every_response_under_the_dependency_has_headers(fastapi):
    replies = [fastapi.get(f"/respond/{it}") for it in ("own", "401", "own?number=x")]
    assert [
        (it.status_code, it.headers.get_list("x-ratelimit-remaining")) for it in replies
    ] == [(200, ["8"]), (401, ["7"]), (422, ["6"])]


def test_functions_may_be_async(fastapi):
    assert statuses(fastapi, "/async", "192.0.2.1", "192.0.2.2") == [200, 429]
    assert fastapi.get("/own-denial/").status_code == 402
    url = f"ws://{fastapi.base_url.netloc.decode()}/own-denial/socket"
    assert refusal_of(url).status_code == 402


def test_our_trusted_proxies_narrow_the_servers(fastapi):
    forwarded = ["198.51.100.1, 192.0.2.1", "198.51.100.2, 192.0.2.1", "192.0.2.2"]
    assert statuses(fastapi, "/proxied", *forwarded) == [200, 429, 200]


def test_two_routes_that_share_a_limit_are_named_once(fastapi):
    for path in ["/search", "/signup"] * 2:
        fastapi.get(path)
    assert fastapi.log().count("`name`") == 1
    assert "trusted_proxies" not in fastapi.log()


@pytest.mark.parametrize("server", [f"{UVICORN} {{}}:asgi_app", f"{GUNICORN} {{}}:app"])
def test_djangos_functions_may_use_the_database(redis, server):
    command = "apps.awkward_django".join(server.rsplit("{}", 1))
    with application(command, STORE=redis.url) as client:
        assert [client.get("/once").status_code for _ in range(2)] == [200, 402]


def test_a_django_view_keeps_its_slot_after_a_hang_up(redis, tmp_path):
    command = f"{UVICORN} apps.awkward_django:asgi_app"
    with application(command, STORE=redis.url, FOLDER=str(tmp_path)) as client:
        for nth in (1, 2):
            with socket.create_connection(("127.0.0.1", client.base_url.port)) as peer:
                peer.sendall(b"GET /work HTTP/1.1\r\nHost: a\r\n\r\n")
                eventually(lambda nth=nth: len(list(tmp_path.iterdir())) == nth)
        assert [client.get("/work", timeout=10).status_code for _ in range(8)] == [
            402
        ] * 8
        (tmp_path / "finish").touch()
        eventually(lambda: client.get("/work").status_code == 200)


def test_djangos_test_clients_and_hand_built_requests(redis):
    printed = run_python(
        """
        import asyncio, os, sys
        os.environ["STORE"] = sys.argv[1]
        from apps.awkward_django import Throttle, View
        from django.http import HttpRequest
        from django.test import AsyncClient
        from rest_framework.request import Request
        from rest_framework.test import APIRequestFactory

        print([asyncio.run(AsyncClient().get("/once?a=1")).status_code for _ in "12"])
        plain = APIRequestFactory().get("/")
        built = [plain, Request(plain), Request(HttpRequest()), HttpRequest()]
        pairs = zip(built, [None, View()] * 2)
        print([Throttle().allow_request(*pair) for pair in pairs])
        """,
        redis.url,
    )
    assert printed == "[200, 402]\n[True, True, True, False]"


def test_drf_tells_the_longer_wait_and_names_the_setting_for_proxies(redis):
    with application(f"{GUNICORN} apps.awkward_django:app", STORE=redis.url) as client:
        assert statuses(client, "/both", "192.0.2.1", "192.0.2.1") == [200, 429]
        denial = client.get("/both", headers={"x-forwarded-for": "192.0.2.1"})
        assert int(denial.headers["retry-after"]) > 20
        assert f"in {denial.headers['retry-after']} seconds" in denial.text
        assert client.log().count("NUM_PROXIES") == 1


def test_with_no_store_workers_use_the_variable_or_say_that_they_count_alone(redis):
    command = f"{GUNICORN} --preload --workers 3 apps.with_no_store:app"
    with application(command, RATEWELL_STORE=redis.url) as client:
        assert [client.get("/").status_code for _ in range(12)].count(200) == 3
        assert "RATEWELL_STORE" not in client.log()
    with application(command, RATEWELL_STORE="") as client:
        assert statuses(client, "/", "192.0.2.1") == [200]
        assert client.log().count("RATEWELL_STORE") == 1
        assert client.log().count("trusted_proxies") == 1


def test_under_gevent_a_call_to_redis_lets_other_requests_run(redis):
    command = f"{GUNICORN} --worker-class gevent apps.on_gevent:app"
    with application(command, STORE=redis.url) as client, ThreadPoolExecutor() as pool:
        client.get("/limited")
        with redis.frozen():
            calls = [pool.submit(client.get, "/limited") for _ in range(3)]
            with contextlib.suppress(httpx.ReadTimeout):
                client.get("/limited", timeout=0.5)
            assert client.get("/", timeout=10).status_code == 200
            assert not any(call.done() for call in calls)
        assert [call.result().status_code for call in calls] == [200] * 3


def test_a_greenlet_that_is_killed_gives_up_its_turn():
    printed = run_python(
        """
        import gevent
        from ratewell import Store
        store = Store()
        store.check("1/30s", "a")
        waiter = gevent.spawn(store.wait, "1/30s", "a")
        gevent.sleep(0.05)
        before = store.peek("1/30s", "a").used
        waiter.kill()
        print(before, store.peek("1/30s", "a").used, gevent.wait())
        """
    )
    assert printed == "2 1 True"
