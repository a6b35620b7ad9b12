"""The transports for httpx, against a vendor that answers as each query says."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from rig import eventually

from ratewell import Denied, ManualClock, Store
from ratewell.httpx import AsyncPacedTransport, PacedTransport

LIMITS = ["5/s", "1 concurrent"]


class Vendor(BaseHTTPRequestHandler):
    def answer(self):
        query = parse_qs(urlsplit(self.path).query)
        self.server.calls.append(
            self.rfile.read(int(self.headers["content-length"] or 0))
        )
        if "hang" in query:
            self.rfile.read()
            return
        self.send_response(429 if "after" in query else 200)
        for value in query.get("after", []):
            self.send_header("Retry-After", value)
        self.end_headers()
        self.wfile.write(b"whole")

    do_GET = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def vendor():
    with ThreadingHTTPServer(("127.0.0.1", 0), Vendor) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        clock, host = ManualClock(), f"127.0.0.1:{server.server_port}"
        store = Store(clock=clock)
        yield SimpleNamespace(
            calls=server.calls,
            clock=clock,
            store=store,
            url=f"http://{host}/",
            held=lambda: store.peek("1 concurrent", host).used,
        )
        server.shutdown()


@pytest.fixture(params=["plain", "async"])
def send(request, vendor):
    def plain(query, method="GET", pacing=None, **options):
        with httpx.Client(
            transport=PacedTransport(vendor.store, LIMITS, **pacing or {})
        ) as client:
            return client.request(method, f"{vendor.url}?{query}", **options)

    async def in_asyncio(query, method="GET", pacing=None, **options):
        transport = AsyncPacedTransport(vendor.store, LIMITS, **pacing or {})
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.request(method, f"{vendor.url}?{query}", **options)

    if request.param == "plain":
        return plain
    return lambda *given, **options: asyncio.run(in_asyncio(*given, **options))


def test_calls_wait_for_their_turn_with_a_margin(vendor, send):
    for _ in range(6):
        send("")
    assert vendor.clock.now == pytest.approx(1.1)


@pytest.mark.parametrize(
    ("method", "options", "attempts"),
    [
        ("PUT", {"content": b"a"}, 3),
        ("POST", {"content": b"a", "headers": {"Idempotency-Key": "1"}}, 3),
        ("POST", {"content": b"a"}, 1),
        ("PUT", {"files": {"a": b"a"}}, 1),
    ],
)
def test_a_refused_call_is_sent_again_only_where_safe(
    vendor, send, method, options, attempts
):
    response = send("after=7", method, **options)
    assert (response.status_code, response.text) == (429, "whole")
    assert vendor.calls == vendor.calls[:1] * attempts
    assert (vendor.clock.now, vendor.held()) == ((attempts - 1) * 7, 0)


@pytest.mark.parametrize(("value", "pause"), [("soon", 0), ("-1", 0), ("9" * 9, 60)])
def test_a_figure_is_capped_and_nonsense_is_ignored(vendor, send, value, pause):
    assert (send(f"after={value}").status_code, send("").status_code) == (429, 200)
    assert (len(vendor.calls), vendor.clock.now, vendor.held()) == (2, pause, 0)


def test_with_no_turn_a_retry_gives_the_refusal_and_a_new_call_raises(vendor, send):
    assert send("after=7", pacing={"wait": 1}).text == "whole"
    with pytest.raises(Denied):
        send("", pacing={"wait": 1})
    assert send(
        "", pacing={"wait": 1, "key": lambda request: request.method}
    ).is_success
    assert (len(vendor.calls), vendor.held()) == (2, 0)


def test_a_time_out_frees_the_slot(vendor, send):
    with pytest.raises(httpx.ReadTimeout):
        send("hang=1", timeout=0.1)
    assert vendor.held() == 0


def test_a_slot_is_held_until_the_body_is_read_or_closed(vendor):
    client = httpx.Client(transport=PacedTransport(vendor.store, LIMITS))
    for end in (httpx.Response.read, httpx.Response.close):
        with client.stream("GET", vendor.url) as response:
            assert vendor.held() == 1
            end(response)
            assert vendor.held() == 0


def test_a_cancelled_call_leaves_nothing_held(vendor):
    store = Store()

    async def cancel_a_call_and_a_waiter():
        transport = AsyncPacedTransport(store, LIMITS, "k")
        async with httpx.AsyncClient(transport=transport) as client:
            calls = [
                asyncio.create_task(client.get(f"{vendor.url}?hang=1")) for _ in "12"
            ]
            await asyncio.to_thread(eventually, lambda: vendor.calls)
            for call in reversed(calls):
                call.cancel()
            await asyncio.wait(calls)
            return store.peek("1 concurrent", "k").used, store.stats()["waiters"]

    assert asyncio.run(cancel_a_call_and_a_waiter()) == (0, 0)
