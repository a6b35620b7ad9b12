import asyncio

from apps.common import RULES, endless, store
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

settings.configure(
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",
    MIDDLEWARE=["ratewell.django.RateLimitMiddleware"],
    RATEWELL={"rules": RULES, "store": store},
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "DEFAULT_THROTTLE_CLASSES": ["ratewell.drf.Throttle"],
        "DEFAULT_THROTTLE_RATES": {"anon": "5/day", "uploads": "2/day"},
        "UNAUTHENTICATED_USER": None,
    },
)
app, asgi_app = get_wsgi_application(), get_asgi_application()

from rest_framework.response import Response  # noqa: E402 It reads the settings.
from rest_framework.views import APIView  # noqa: E402


class Throttled(APIView):
    throttle_scope = None

    def get(self, request):
        return Response("ok")


async def endless_async():
    while True:
        yield b"chunk\n"
        await asyncio.sleep(0.02)


urlpatterns = [
    path("api/items", lambda request: HttpResponse("ok")),
    path("free", lambda request: HttpResponse("ok")),
    path(
        "stream",
        lambda request: StreamingHttpResponse(
            endless_async() if hasattr(request, "scope") else endless()
        ),
    ),
    path("drf", Throttled.as_view()),
    path("drf/uploads", Throttled.as_view(throttle_scope="uploads")),
]
