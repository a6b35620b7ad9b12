"""Limits on the calls of a function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ._arguments import Key, Limit, Seconds, is_concurrent
from ._errors import Denied
from ._native import Decision
from ._operations import Async, Blocking


def limited(
    blocking: Blocking[str | Limit, Key],
    asynchronous: Async[str | Limit, Key],
    limit: str | Limit,
    key: Key | Callable[..., Key] | None,
    cost: int | Callable[..., int],
    wait: Seconds | None,
) -> Callable[[Any], Any]:
    holds_slot = is_concurrent(limit)

    def decorate(function: Any) -> Any:
        if holds_slot and (
            inspect.isgeneratorfunction(function)
            or inspect.isasyncgenfunction(function)
        ):
            raise TypeError(
                "a generator returns before its work is done; "
                "reserve its slot inside it"
            )
        own_key = (
            f"{function.__module__}.{function.__qualname__}" if key is None else key
        )

        def check_of(args: Any, kwargs: Any) -> tuple[str | Limit, Key, int]:
            return (
                limit,
                own_key(*args, **kwargs) if callable(own_key) else own_key,
                cost(*args, **kwargs) if callable(cost) else cost,
            )

        def call(*args: Any, **kwargs: Any) -> Any:
            check = check_of(args, kwargs)
            if holds_slot:
                with blocking.reserve(*check, wait=wait):
                    return function(*args, **kwargs)
            _require(
                blocking.check(*check)
                if wait is None
                else blocking.wait(*check, timeout=wait)
            )
            return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            check = check_of(args, kwargs)
            if holds_slot:
                async with asynchronous.reserve(*check, wait=wait):
                    return await function(*args, **kwargs)
            _require(
                await (
                    asynchronous.check(*check)
                    if wait is None
                    else asynchronous.wait(*check, timeout=wait)
                )
            )
            return await function(*args, **kwargs)

        return functools.wraps(function)(
            call_async if inspect.iscoroutinefunction(function) else call
        )

    return decorate


def _require(decision: Decision) -> None:
    if not decision:
        raise Denied(decision)
