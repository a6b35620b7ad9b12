"""One application on another limiter's own storage, and on ours."""

import time

import pytest
from rig import GUNICORN, application, eventually


def assert_same_answers(theirs, ours):
    assert (ours.status_code, "retry-after" in ours.headers) == (
        theirs.status_code,
        "retry-after" in theirs.headers,
    )
    # The two are asked at slightly different times.
    if theirs.status_code == 429:
        assert int(ours.headers["retry-after"]) == pytest.approx(
            int(theirs.headers["retry-after"]), abs=2
        )


def test_drf(redis):
    steps = ["items"] * 4 + ["items?user=a"] * 5 + ["uploads?user=b"] * 3
    statuses = []
    with application(f"{GUNICORN} apps.awkward_django:app", STORE=redis.url) as client:
        for step in steps:
            theirs, ours = client.get(f"/theirs/{step}"), client.get(f"/ours/{step}")
            assert_same_answers(theirs, ours)
            assert ours.text.split(" in ")[0] == theirs.text.split(" in ")[0]
            statuses.append(ours.status_code)
    assert statuses == [200] * 3 + [429] + [200] * 4 + [429] + [200] * 2 + [429]


def flask_limiter(uri, strategy):
    return application(
        f"{GUNICORN} apps.on_flask_limiter:app", URI=uri, STRATEGY=strategy
    )


@pytest.mark.parametrize(
    ("uri", "their_strategy", "our_strategy"),
    [
        ("ratewell+{}", "moving-window", "ratewell"),
        ("ratewell+{}", "fixed-window", "ratewell-fixed-window"),
        ("ratewell+memory://", "moving-window", "ratewell-sliding-log"),
        ("memory://", "moving-window", "ratewell"),
    ],
)
def test_flask_limiter(redis, uri, their_strategy, our_strategy):
    steps = (
        "default default default default?user=a costly costly costly "
        "login/200 login/401 login/401 login/200 reset default costly login/200 rare"
    )
    statuses = []
    with (
        flask_limiter(redis.url, their_strategy) as their_app,
        flask_limiter(uri.format(redis.url), our_strategy) as our_app,
    ):
        for step in steps.split():
            theirs, ours = their_app.get(f"/{step}"), our_app.get(f"/{step}")
            assert_same_answers(theirs, ours)
            assert ours.text == theirs.text
            for name in ("x-ratelimit-limit", "x-ratelimit-remaining") * (
                step != "costly" or ours.is_success
            ):
                assert ours.headers.get(name) == theirs.headers.get(name), step
            statuses.append(ours.status_code)
        assert int(our_app.get("/never").headers["retry-after"]) >= 59
    expected = [200, 200, 429, 200, 200, 200, 429, 200, 401, 401, 429]
    assert statuses == expected + [200] * 5


def test_a_reset_of_flask_limiter_reaches_every_process_and_is_not_lost(redis):
    uri = f"ratewell+{redis.url}"
    with (
        flask_limiter(uri, "ratewell") as first,
        flask_limiter(uri, "ratewell") as second,
    ):
        assert [second.get("/default").status_code for _ in range(3)] == [200, 200, 429]
        first.get("/reset")
        eventually(lambda: second.get("/default").status_code == 200)
        assert [first.get("/default").status_code for _ in range(2)] == [200, 429]

        [count_of_resets] = redis.client.keys("*limits-resets*")
        redis.client.delete(count_of_resets)
        time.sleep(0.6)
        assert first.get("/default").status_code == 429
        assert redis.client.exists(count_of_resets)
