"""Topologies and failures."""

import asyncio
import subprocess

import pytest
from rig import PATIENT, eventually, free_port, redis_cluster, redis_server

from ratewell import AsyncStore, Store, Unavailable


def assert_shared(url, **options):
    stores = [Store(url, **PATIENT, **options) for _ in range(2)]
    for key in map(str, range(20)):
        assert [store.check("1/d", key).allowed for store in stores] == [True, False]


def test_cluster():
    with redis_cluster() as cluster:
        assert_shared(cluster.url)
        assert all(node.client.keys("*1/d*") for node in cluster.nodes)


def test_sentinel(redis, tmp_path):
    config = tmp_path / "sentinel.conf"
    config.write_text(f"sentinel monitor main 127.0.0.1 {redis.port} 1")
    with redis_server(config, "--sentinel") as sentinel:
        assert_shared(f"redis+sentinel://127.0.0.1:{sentinel.port}/main")


def test_tls_with_a_client_certificate(tmp_path):
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem "
        "-out cert.pem -subj /CN=test"
    )
    extensions = (
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    subprocess.run(
        (make + extensions).split(), cwd=tmp_path, check=True, capture_output=True
    )
    certificate, key, port = (
        (tmp_path / "cert.pem").read_text(),
        (tmp_path / "key.pem").read_text(),
        free_port(),
    )
    options = (
        f"--tls-port {port} --tls-cert-file cert.pem "
        "--tls-key-file key.pem --tls-ca-cert-file cert.pem"
    )
    with redis_server(*options.split(), cwd=tmp_path):
        assert_shared(
            f"rediss://127.0.0.1:{port}",
            tls_ca=certificate,
            tls_cert=certificate,
            tls_key=key,
        )


@pytest.mark.parametrize(
    ("policy", "answers"),
    [("local", [True, False]), ("allow", [True, True]), ("deny", [False, False])],
)
def test_the_policy_answers_for_a_dead_redis(policy, answers, caplog):
    store = Store(f"redis://:hunter2@127.0.0.1:{free_port()}", on_failure=policy)
    decisions = [store.check("1/d", "alice") for _ in answers]
    assert [(it.allowed, it.degraded) for it in decisions] == [
        (answer, True) for answer in answers
    ]
    assert "refused" in store.failure() and "refused" in caplog.text
    assert "hunter2" not in store.failure() + caplog.text + repr(store)


def test_raise_raises():
    with pytest.raises(Unavailable, match="refused"):
        Store(f"redis://127.0.0.1:{free_port()}", on_failure="raise").check(
            "1/d", "alice"
        )


def test_a_frozen_redis_costs_a_deadline_and_is_used_again(redis):
    store = Store(redis.url)
    eventually(lambda: not store.peek("9/d", "alice").degraded)
    with redis.frozen():
        assert store.check("9/d", "alice").degraded
    eventually(lambda: not store.peek("9/d", "alice").degraded)


def test_a_frozen_redis_does_not_hold_up_the_event_loop(redis):
    async def main():
        store = AsyncStore(redis.url, **PATIENT)
        await store.check("9/d", "alice")
        with redis.frozen():
            check = asyncio.create_task(store.check("9/d", "alice"))
            await asyncio.sleep(0.05)
            assert not check.done()
        return await check

    assert asyncio.run(main()).used == 2
