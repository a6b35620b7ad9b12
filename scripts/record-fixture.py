"""Records what a release stores in Redis, and how it answers after loading that again.

    PYTHONPATH=RELEASE/clients/python scripts/record-fixture.py RELEASE_BINARY > FIXTURE.json

It needs cc, redis-server, grpcurl and Python's redis package. Redis's clock stands
still, so every later release must give exactly the same answers. spec/README.md
describes the result.
"""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import redis
from ratewell import Store
from ratewell.wsgi import RateLimitMiddleware

Json = dict[str, Any]

WRITTEN_AT = 1_800_008_430  # This is 2027-01-15T10:20:30Z.
READ_AT = WRITTEN_AT + 90

RULES = """\
rules:
  - {name: address, match: {path: /address}, limit: 9/h}
  - {name: credential, match: {path: /credential}, key: header:authorization, limit: [9/h, 90/month]}
  - {name: parts, match: {path: '/parts/{id}'}, key: [ip, method, host, path, param:id], limit: 9/h}
  - {name: more, match: {path: /more}, key: [query:q, cookie:c, header:absent], limit: 9/h}
  - {name: joined, match: {path: /joined}, key: [header:a, header:b, header:c, header:d, header:e, header:f, ip], limit: 9/h}
  - {name: all, match: {path: /all}, key: global, limit: {rate: 9/h, algorithm: sliding-log}}
  - name: api
    match: {path: /api}
    key: header:x-api-key
    limit: [9/h, 90/month]
    plans: {pro: [50/h, 900/month]}
    overrides: {'a|b': 20/h}
  - {name: model, match: {path: /model}, key: header:authorization, limit: [9000/month, 3 concurrent]}
"""

ENVOY = """\
domain: api
descriptors:
  - {key: remote_address, rate_limit: {unit: hour, requests_per_unit: 9}}
  - {key: api_key, rate_limit: {rate: 9/h, algorithm: leaky-bucket}}
"""

ALGORITHMS = (
    "token-bucket leaky-bucket fixed-window sliding-log sliding-counter sliding-slices"
)

LIMITS: list[Any] = [
    "9/h",
    *({"rate": "9/2h", "algorithm": algorithm} for algorithm in ALGORITHMS.split()),
    *(
        {"rate": "9/90min", "algorithm": algorithm, "name": "a b"}
        for algorithm in ALGORITHMS.split()
    ),
    {"rate": "1.5/h", "burst": 7},
    {"rate": "9/d", "algorithm": "fixed-window", "align": "clock"},
    {"rate": "9/h", "algorithm": "sliding-slices", "slices": 4},
    "9/month",
    {"rate": "9/3months", "timezone": "Asia/Tokyo", "anchor": "2026-01-31T09:00"},
    {"rate": "9/year", "name": "yearly"},
    {"rate": "9/d", "timezone": "+05:30"},
]

VISITS = [
    ["/address", "X-Forwarded-For: 203.0.113.7"],
    ["/address", "X-Forwarded-For: 2001:db8::7"],
    [
        "/address",
        "X-Forwarded-Method: OPTIONS",
        "Origin: a",
        "Access-Control-Request-Method: PUT",
    ],
    ["/credential", "Authorization: Bearer a|b"],
    ["/credential", "Authorization: bearer  lower"],
    ["/credential", "Authorization: ApiKey mixed"],
    ["/credential", "Authorization: basic YTpiYw"],
    ["/credential", "Authorization: " + "x" * 300],
    ["/credential", "X-Forwarded-For: 203.0.113.8"],
    ["/parts/A%20b", "X-Forwarded-Host: A.test:80"],
    ["/more?q=a+b", 'Cookie: c="d%3D"'],
    ["/joined", *(f"{name}: {name * 190}" for name in "abcdef")],
    ["/all"],
    ["/api", "X-Api-Key: a|b"],
]

# The middleware for limits in code spells its keys in its own way.
MIDDLEWARE_VISITS = [
    [],
    ["Authorization: bearer a|b"],
    ["Authorization: " + "x" * 5000],
]
DESCRIPTORS = ["remote_address=203.0.113.7", "api_key=secret"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def running(
    command: list[str], port: int, env: dict[str, str] | None = None
) -> Iterator[None]:
    with subprocess.Popen(command, env=env, stdout=sys.stderr) as process:
        try:
            for _ in range(200):
                with (
                    contextlib.suppress(OSError),
                    socket.create_connection(("127.0.0.1", port)),
                ):
                    break
                time.sleep(0.05)
            yield
        finally:
            process.kill()


class Release:
    """The release's server and Python package, on one Redis."""

    def __init__(self, store: str, api: int, gateway: int) -> None:
        self.store, self.api, self.gateway = store, api, gateway

    def post(self, route: str, body: Json) -> Json:
        answer: Json = httpx.post(
            f"http://127.0.0.1:{self.api}/v1/{route}", json=body
        ).json()
        assert "detail" not in answer and not answer.get("degraded"), answer
        return answer

    def visit(self, visit: list[str]) -> Json:
        headers = dict(line.split(": ", 1) for line in visit[1:]) | {
            "X-Forwarded-Uri": visit[0]
        }
        reply = httpx.get(
            f"http://127.0.0.1:{self.gateway}/v1/forward-auth", headers=headers
        )
        return {
            "status": reply.status_code,
            "ratelimit": reply.headers.get("ratelimit"),
        }

    def visit_middleware(self, lines: list[str]) -> int:
        def app(_environ: Json, start_response: Any) -> list[bytes]:
            start_response("200 OK", [])
            return []

        store = Store(self.store, timeout=30)
        limited = RateLimitMiddleware(
            app, "9/h", store=store, key="header:authorization"
        )
        with httpx.Client(transport=httpx.WSGITransport(limited)) as client:
            reply = client.get(
                "http://app/", headers=dict(line.split(": ", 1) for line in lines)
            )
        return int(reply.headers["x-ratelimit-remaining"])

    def ask_as_envoy(self, descriptor: str) -> int:
        key, value = descriptor.split("=")
        request = {
            "domain": "api",
            "descriptors": [{"entries": [{"key": key, "value": value}]}],
        }
        method = "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
        command = [
            "grpcurl",
            "-plaintext",
            "-d",
            json.dumps(request),
            f"127.0.0.1:{self.gateway}",
            method,
        ]
        return int(
            json.loads(subprocess.check_output(command))["statuses"][0][
                "limitRemaining"
            ]
        )


@contextlib.contextmanager
def release_at(second: int, keys: list[Json]) -> Iterator[tuple[Release, Any]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        source = Path(__file__).parents[1] / "crates/testkit/src/frozen_clock.c"
        subprocess.check_call(
            ["cc", "-shared", "-fPIC", "-o", f"{folder}/clock.so", source]
        )
        Path(folder, "rules.yaml").write_text(RULES)
        Path(folder, "envoy.yaml").write_text(ENVOY)
        port, api, gateway = free_port(), free_port(), free_port()
        frozen = {
            "LD_PRELOAD": f"{folder}/clock.so",
            "FROZEN_AT": str(second),
            "PATH": "/usr/bin",
        }
        command = [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
            "--save",
            "",
        ]
        stack.enter_context(running(command, port, frozen))
        connection = redis.Redis("127.0.0.1", port)
        for key in keys:
            load(connection, key)
        store = f"redis://127.0.0.1:{port}"
        command = [sys.argv[1], "serve", "--store", store, "--store-timeout", "30s"]
        command += [
            "--listen",
            f"127.0.0.1:{api}",
            "--gateway-listen",
            f"127.0.0.1:{gateway}",
        ]
        command += [
            "--rules",
            f"{folder}/rules.yaml",
            "--envoy-config",
            f"{folder}/envoy.yaml",
        ]
        stack.enter_context(running(command, api))
        yield Release(store, api, gateway), connection


def dump(connection: Any, name: bytes) -> Json:
    kind = connection.type(name).decode()
    if kind == "string":
        command, values = "SET", [connection.get(name)]
    elif kind == "list":
        command, values = "RPUSH", connection.lrange(name, 0, -1)
    else:
        members = connection.zrange(name, 0, -1, withscores=True)
        command = "ZADD"
        values = [
            value for member, score in members for value in (b"%d" % score, member)
        ]
    return {
        "name": name.decode(),
        "command": command,
        "hex": [value.hex() for value in values],
        "expires_at_ms": max(connection.pexpiretime(name), 0) or None,
    }


def load(connection: Any, key: Json) -> None:
    connection.execute_command(
        key["command"], key["name"], *map(bytes.fromhex, key["hex"])
    )
    if key["expires_at_ms"]:
        connection.pexpireat(key["name"], key["expires_at_ms"])


def write(release: Release) -> list[tuple[str, Json]]:
    """Makes every kind of state, and gives the API calls that read each of them."""
    reads: list[tuple[str, Json]] = []

    def charge(body: Json, route: str = "check", read: str = "check") -> Json:
        reads.append((read, body))
        return release.post(route, body)

    for limit in LIMITS:
        charge({"key": "alice", "limit": limit, "cost": 3})
    for key in ["has a space", "é", "k" * 65]:
        charge({"key": key, "limit": "9/h", "cost": 3})
    charge({"key": "alice", "limit": "9/h", "preflight": True, "cost": 30})
    charge({"key": "in-debt", "limit": "9/h", "cost": 20}, "record", "peek")
    charge({"rule": "address", "key": "a-host-name", "cost": 3})
    charge(
        {
            "rule": "api",
            "key": "paying",
            "plan": "pro",
            "anchor": "2026-01-20",
            "cost": 30,
        }
    )

    for name in [{}, {"name": "login"}]:
        login = {
            "key": "mallory",
            "limit": {"rate": "1/min", "lockout": ["15min", "1h"]} | name,
        }
        release.post("check", login)
        charge(login)

    release.post("pause", {"key": "vendor", "limit": "9/h", "for": "1h"})
    reads.append(("check", {"key": "vendor", "limit": "9/h", "wait": "0s"}))

    held: list[Json] = [
        {"key": "worker", "limit": limit, "cost": 5} for limit in LIMITS[:7]
    ]
    held += [
        {"key": "worker", "limit": it}
        for it in ["2 concurrent", {"concurrent": 2, "name": "jobs"}]
    ]
    held += [
        {"rule": "model", "key": key, "cost": 4000}
        for key in ["Bearer m", "bearer odd"]
    ]
    for check in held:
        token = release.post("reserve", check | {"ttl": "1h"})["reservation"]
        reads.append(("peek", check))
        reads.append(("renew", {"reservation": token, "ttl": "1h"}))
        reads += [("settle", {"reservation": token, "cost": 2})] * 2

    overrides: list[Json] = [
        {
            "rule": "api",
            "key": "moved",
            "plan": "pro",
            "timezone": "Asia/Tokyo",
            "note": "ticket 41",
        },
        {"rule": "api", "key": "raised", "limit": ["70/h", "700/month"], "ttl": "24h"},
        {"rule": "api", "key": "free", "limit": "unlimited"},
        {"rule": "api", "key": "blocked", "blocked": True, "ttl": "1h"},
        {"rule": "credential", "key": "bearer blocked", "blocked": True},
        {"rule": "address", "key": "198.51.100.7", "blocked": True},
    ]
    for override in overrides:
        release.post("overrides", override)
        reads.append(("usage", {"rule": override["rule"], "key": override["key"]}))
    release.post("overrides", {"rule": "address", "key": "10.0.0.0/8", "blocked": True})
    reads.append(("usage", {"rule": "address", "key": "10.2.3.4"}))

    # An operator blocks a denied key by its handle, which is of the credential as it
    # was sent.
    for _ in range(10):
        release.visit(["/credential", "Authorization: ApiKey greedy"])
    rules = httpx.get(f"http://127.0.0.1:{release.api}/v1/rules").json()["rules"]
    denied = next(rule for rule in rules if rule["name"] == "credential")[
        "most_denied"
    ][0]
    release.post(
        "overrides",
        {"rule": "credential", "key": {"id": denied["id"]}, "blocked": True},
    )
    reads.append(("check", {"rule": "credential", "key": "ApiKey greedy"}))
    return reads


def figures(answer: Json) -> Json:
    """What depends on the stored data alone. A server keeps its own time for overrides."""
    kept = [
        "allowed",
        "reason",
        "limit",
        "used",
        "remaining",
        "settled",
        "renewed",
        "source",
        "plan",
    ]
    if answer.get("reason") != "blocked" and not answer.get("unlimited"):
        kept += ["retry_after_ms", "reset_after_ms"]
    return {name: answer[name] for name in kept if name in answer}


def main() -> None:
    with release_at(WRITTEN_AT, []) as (release, connection):
        reads = write(release)
        for _ in range(3):
            for visit in VISITS:
                release.visit(visit)
            for lines in MIDDLEWARE_VISITS:
                release.visit_middleware(lines)
            for descriptor in DESCRIPTORS:
                release.ask_as_envoy(descriptor)
        names = sorted(name for name in connection.keys() if b"{0}:server" not in name)
        keys = [dump(connection, name) for name in names]
    with release_at(READ_AT, keys) as (release, _):
        visits = [*VISITS, ["/credential", "Authorization: ApiKey greedy"]]
        fixture = {
            "read_at": READ_AT,
            "rules": RULES,
            "envoy": ENVOY,
            "keys": keys,
            "calls": [
                {
                    "route": route,
                    "body": body,
                    "answer": figures(release.post(route, body)),
                }
                for route, body in reads
            ],
            "visits": [{"request": it, "answer": release.visit(it)} for it in visits],
            "middleware": [
                {"headers": it, "remaining": release.visit_middleware(it)}
                for it in MIDDLEWARE_VISITS
            ],
            "descriptors": [
                {"entry": it, "remaining": release.ask_as_envoy(it)}
                for it in DESCRIPTORS
            ],
        }
    print("{")
    for number, (name, value) in enumerate(fixture.items()):
        if isinstance(value, list):
            text = (
                "[\n"
                + ",\n".join("    " + json.dumps(entry) for entry in value)
                + "\n  ]"
            )
        else:
            text = json.dumps(value)
        print(f'  "{name}": {text}' + ("," if number + 1 < len(fixture) else ""))
    print("}")


if __name__ == "__main__":
    main()
