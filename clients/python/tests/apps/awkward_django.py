"""Django with a database, and DRF on its own throttles and on ours."""

import os
import time
from pathlib import Path

from apps.common import store
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpResponse
from django.urls import path

from ratewell import Limit


def from_database(value):
    with connection.cursor() as cursor:
        cursor.execute("select %s", [value])
        return cursor.fetchone()[0]


async def limit_of(request):
    return {"/once": "1/d", "/work": "2 concurrent"}.get(request.path)


RATES = {"anon": "3/daily", "user": "4/hour", "uploads": "2/minutely", "slow": "1/min"}
settings.configure(
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    MIDDLEWARE=["ratewell.django.RateLimitMiddleware"],
    RATEWELL={
        "limit": limit_of,
        "key": lambda request: from_database("acme"),
        "on_denial": lambda request, decision: HttpResponse(status=from_database(402)),
        "store": store,
    },
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "DEFAULT_THROTTLE_RATES": RATES,
        "UNAUTHENTICATED_USER": None,
    },
)
app, asgi_app = get_wsgi_application(), get_asgi_application()

from rest_framework import throttling  # noqa: E402 It reads the settings.
from rest_framework.response import Response  # noqa: E402
from rest_framework.views import APIView  # noqa: E402

from ratewell.drf import Throttle  # noqa: E402


class User:
    is_authenticated = True

    def __init__(self, pk):
        self.pk = pk


class View(APIView):
    throttle_scope = None

    def perform_authentication(self, request):
        name = request.query_params.get("user")
        request.user = name and User(name)

    def get(self, request):
        return Response("ok")


class Brief(Throttle):
    def get_limits(self, request, view):
        return Limit("1/20s", name="brief")


def work(request):
    folder = Path(os.environ["FOLDER"])
    (folder / f"started-{time.monotonic_ns()}").touch()
    while not (folder / "finish").exists():
        time.sleep(0.02)
    return HttpResponse("ok")


THROTTLES = {
    "theirs": [
        throttling.AnonRateThrottle,
        throttling.UserRateThrottle,
        throttling.ScopedRateThrottle,
    ],
    "ours": [Throttle],
}
urlpatterns = [
    path("once", lambda request: HttpResponse("ok")),
    path("work", work),
    path(
        "both",
        View.as_view(
            throttle_scope="slow",
            throttle_classes=[Brief, throttling.ScopedRateThrottle],
        ),
    ),
    *(
        path(
            f"{whose}/{scope or 'items'}",
            View.as_view(throttle_scope=scope, throttle_classes=classes),
        )
        for whose, classes in THROTTLES.items()
        for scope in (None, "uploads")
    ),
]
