"""Laravel, FastAPI and Express on one rules file and one Redis, with no server."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from rig import (
    REPOSITORY,
    TESTS,
    eventually,
    free_port,
    redis_cluster,
    redis_server,
    serving,
)

RULES = TESTS / "apps/company.yaml"


class Company:
    def __init__(self, stack, redis, folder):
        self.redis = redis
        self.http = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        self.ports = self.laravel, self.fastapi, self.express = [
            free_port() for _ in range(3)
        ]
        laravel = serving(
            self.laravel,
            *["php", "-S", f"127.0.0.1:{self.laravel}", "-q"],
            REPOSITORY / "clients/php/tests/apps/laravel/index.php",
            FOLDER=str(folder),
            REDIS_PORT=str(redis.port),
            REDIS_IS_CLUSTER="1" if "cluster" in redis.url else "",
            SETTINGS=json.dumps(
                {"rules": str(RULES), "spool": str(folder), "timeout": 30}
            ),
        )
        fastapi = serving(
            self.fastapi,
            *[sys.executable, "-m", "uvicorn", "apps.company:app"],
            *["--port", self.fastapi, "--log-level", "warning"],
            STORE=redis.url,
        )
        program = REPOSITORY / "clients/node/tests/programs/company.mjs"
        express = serving(self.express, "node", program, redis.url, RULES, self.express)
        for application in [laravel, fastapi, express]:
            stack.enter_context(application)

    def get(self, port, path, **options):
        return self.http.get(f"http://127.0.0.1:{port}{path}", **options)

    def call(self, port, key, **query):
        return self.get(port, "/rule/api", headers={"x-api-key": key}, params=query)

    def visit(self, port, address):
        headers, query = {"x-forwarded-for": address}, {"from": address}
        return self.get(port, "/rule/address", headers=headers, params=query)

    def command(self, *words):
        direct = ["--store", self.redis.url, "--rules", RULES]
        command = [os.environ["RATEWELL_BINARY"], *words, *direct]
        return subprocess.check_output(command, text=True)


@pytest.fixture(params=[redis_server, redis_cluster])
def company(request, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Company(stack, stack.enter_context(request.param()), tmp_path)


@pytest.mark.parametrize(("query", "quota"), [({}, 20), ({"plan": "pro"}, 45)])
def test_they_admit_one_quota_between_them(company, query, quota):
    def call(port):
        return company.call(port, "acme", **query)

    first = [call(port).headers["x-ratelimit-remaining"] for port in company.ports]
    assert first == [str(quota - used) for used in [1, 2, 3]]
    with ThreadPoolExecutor(9) as pool:
        statuses = [reply.status_code for reply in pool.map(call, company.ports * 30)]
    assert sorted(statuses) == [200] * (quota - 3) + [429] * (93 - quota)


def test_they_obey_the_command_line_within_a_second(company):
    def after(*words):
        company.command(*words)
        time.sleep(1)
        replies = [company.call(port, "acme") for port in company.ports]
        return {(it.status_code, it.headers["x-ratelimit-limit"]) for it in replies}

    assert after("usage", "api", "acme") == {(200, "20")}
    assert after("override", "api", "acme", "--plan", "pro") == {(200, "45")}
    assert after("override", "api", "acme", "--limit", "70/year") == {(200, "70")}
    assert {status for status, _ in after("block", "api", "acme")} == {429}
    assert after("unblock", "api", "acme") == {(200, "70")}
    assert re.search(r"\b12 of 70\b", company.command("usage", "api", "acme"))
    company.command("reset", "api", "acme")
    assert re.search(r"\b0 of 70\b", company.command("usage", "api", "acme"))

    after("block", "address", "203.0.113.0/24")
    for address, status in [("203.0.113.7", 429), ("203.0.114.7", 200)]:
        replies = [company.visit(port, address) for port in company.ports]
        assert [reply.status_code for reply in replies] == [status] * 3
    assert "203.0.113.0/24" in company.command("overrides")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["block", "api", "203.0.113.0/24"], "keyed by address"),
        (["block", "apii", "acme"], "apii"),
        (["override", "api", "acme", "--plan", "gold"], "gold"),
    ],
)
def test_a_mistaken_command_says_why_and_changes_nothing(redis, words, cause):
    direct = ["--store", redis.url, "--rules", RULES]
    command = [os.environ["RATEWELL_BINARY"], *words, *direct]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode != 0
    assert cause in ended.stderr
    assert not redis.client.keys("*overrides*")


def test_status_shows_what_the_programs_deny(company):
    company.command("block", "address", "203.0.113.7")
    time.sleep(1)
    for port in [company.fastapi, company.express]:
        for address in ["203.0.113.7"] * 3 + ["198.51.100.1"] * 2:
            company.visit(port, address)
        counts = company.get(port, "/stats").json()["rules"]["address"]
        assert (counts["allowed"], counts["denied"], counts["degraded"]) == (2, 3, 0)

    def shows(pattern):
        return re.search(pattern, company.command("status"), re.MULTILINE)

    eventually(lambda: shows(r"^address\b.* 4 +6 "))
    assert shows(r"203\.0\.113\.7.* 6\b|\b6 .*203\.0\.113\.7")


def test_the_shipped_alerts_fire_on_the_programs_metrics(tmp_path):
    alerts = (REPOSITORY / "deploy/prometheus/alerts.yml").read_text()
    # Only the waits are changed, since they are minutes.
    (tmp_path / "alerts.yml").write_text(re.sub(r"for: \w+", "for: 1s", alerts))
    with contextlib.ExitStack() as stack:
        company = Company(stack, stack.enter_context(redis_server()), tmp_path)
        programs, port = [company.fastapi, company.express], free_port()
        targets = [{"targets": [f"127.0.0.1:{it}" for it in programs]}]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{"job_name": "ratewell", "static_configs": targets}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        flags += ["--log.level=error", f"--web.listen-address=127.0.0.1:{port}"]
        stack.enter_context(serving(port, "prometheus", *flags, cwd=tmp_path))

        def count(query):
            for program in programs:
                company.call(program, str(time.time()))
            reply = company.get(port, "/api/v1/query", params={"query": query})
            return len(reply.json()["data"]["result"]) if reply.is_success else None

        eventually(lambda: count("ratewell_store_up == 1") == 2)
        for metric in re.findall(r"ratewell_\w+", alerts):
            assert count(f"count by (instance) ({metric})") == 2, metric
        assert count('ALERTS{alertstate="firing"}') == 0
        company.redis.process.kill()
        for alert in ["RatewellStoreDown", "RatewellDegraded", "RatewellBacklog"]:
            firing = f'ALERTS{{alertstate="firing", alertname="{alert}"}}'
            eventually(lambda firing=firing: count(firing) == 2)
