import pytest
from rig import PATIENT, redis_server

from ratewell import Store


@pytest.fixture(autouse=True)
def own_spool(monkeypatch, tmp_path_factory):
    """An earlier test may have left a backlog for a Redis that had the same port."""
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("spool")))


@pytest.fixture
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture(params=["memory", "redis"])
def url(request):
    return None if request.param == "memory" else request.getfixturevalue("redis").url


@pytest.fixture
def store(url):
    return Store(url, **PATIENT)
