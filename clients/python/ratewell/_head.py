"""A request's line, headers and sender, as the native gate takes them."""

from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any
from urllib.parse import quote

Head = dict[str, object]
Scope = MutableMapping[str, Any]


def _head(
    method: str,
    path: bytes,
    query: str,
    headers: Iterable[tuple[str, str]],
    peer: object,
    port: object = None,
) -> Head:
    """The path is the decoded one, which the application routes by."""
    target = quote(path, safe="/:@!$&'()*+,;=") + ("?" + query if query else "")
    return {
        "method": method,
        "target": target,
        "headers": list(headers),
        "peer": peer,
        # No socket has this port. An ASGI server gives it with an address that it took
        # from X-Forwarded-For.
        "is_peer_replaced": port == 0,
    }


def asgi_head(scope: Scope) -> Head:
    return _head(
        scope.get("method", "GET"),
        scope["path"].encode(errors="replace"),
        scope.get("query_string", b"").decode("latin-1"),
        (
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, value in scope["headers"]
        ),
        *(scope.get("client") or [None]),
    )


def wsgi_head(environ: Mapping[str, Any]) -> Head:
    path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    return _environ_head(environ, path.encode("latin-1", errors="replace"))


def django_head(request: Any) -> Head:
    """Django has the same `META` under WSGI, under ASGI and in its test clients."""
    return _environ_head(request.META, request.path.encode(errors="replace"))


def _environ_head(environ: Mapping[str, Any], path: bytes) -> Head:
    names = (
        name
        for name in environ
        if name.startswith("HTTP_") or name in ("CONTENT_TYPE", "CONTENT_LENGTH")
    )
    return _head(
        environ.get("REQUEST_METHOD", "GET"),
        path,
        environ.get("QUERY_STRING", ""),
        (
            (name.removeprefix("HTTP_").replace("_", "-"), str(environ[name]))
            for name in names
        ),
        environ.get("REMOTE_ADDR"),
        environ.get("REMOTE_PORT"),
    )
