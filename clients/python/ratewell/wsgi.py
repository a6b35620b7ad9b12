"""Middleware for Flask and any other WSGI application."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ._arguments import Limits
from ._gate import PROBLEM_JSON, Admission, Gate, Options, denial_app
from ._head import wsgi_head
from ._native import Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimitMiddleware"]

_Environ = dict[str, Any]
_App = Callable[[_Environ, Any], Iterable[bytes]]


class RateLimitMiddleware:
    """Functions among the options get the WSGI environ. `on_denial` gives a response,
    or any other WSGI application.
    """

    def __init__(
        self,
        app: _App,
        limit: Limits | Callable[[_Environ], Limits] = None,
        *,
        on_denial: Callable[[_Environ, Decision], _App] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if any(map(inspect.iscoroutinefunction, [limit, on_denial, *options.values()])):
            raise TypeError("under WSGI, an option's function must not be async")
        self.app = app
        self._gate = Gate[_Environ](limit, **options)
        self._on_denial = on_denial

    def __call__(self, environ: _Environ, start_response: Any) -> Iterable[bytes]:
        admission = self._gate.admit(environ, wsgi_head(environ))
        environ["ratewell"] = admission.decision

        def start_with_headers(
            status: str, headers: list[tuple[str, str]], *error: Any
        ) -> Any:
            return start_response(status, admission.with_headers(headers), *error)

        if admission.decision is not None and not admission.allowed:
            if self._on_denial is not None:
                return denial_app(self._on_denial(environ, admission.decision))(
                    environ, start_with_headers
                )
            body = admission.denial_body()
            headers = [
                ("Content-Type", PROBLEM_JSON),
                ("Content-Length", str(len(body))),
            ]
            start_with_headers("429 Too Many Requests", headers)
            return [body]
        try:
            response = self.app(environ, start_with_headers)
        except BaseException:
            admission.release()
            raise
        return _Holding(response, admission) if admission.holds_slots else response


class _Holding:
    """A body that frees its slots when the server closes it, which it does too if the
    client hangs up.
    """

    def __init__(self, body: Iterable[bytes], admission: Admission) -> None:
        self._body = body
        self._admission = admission

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            self._admission.release()
