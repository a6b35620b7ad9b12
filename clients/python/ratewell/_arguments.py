"""Limits, checks and times, and how the native module is told of them."""

import json
import math
from collections.abc import Sequence
from datetime import date, datetime, timedelta, tzinfo
from typing import Any, Generic, Literal, TypeVar

from ._native import read_limit

Seconds = float | timedelta
Key = str | int | bytes
RuleKey = str | int | Sequence[str | int]
Zone = str | tzinfo
Anchor = str | date

# Longer than any clock runs, and so as good as for ever.
_LONGEST_SECONDS = 5e9


def micros(name: str, time: Seconds) -> int:
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(
            f"{name} must be seconds or a timedelta, not {type(time).__name__}"
        )
    if math.isnan(seconds) or seconds < 0:
        raise ValueError(f"{name} must be 0 or more seconds, not {seconds}")
    return round(min(seconds, _LONGEST_SECONDS) * 1e6)


def given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def calendar(timezone: Zone | None, anchor: Anchor | None) -> dict[str, object]:
    """A time in a zone other than UTC brings that zone. Otherwise the 1st in Tokyo
    would be the 28th to the 31st.
    """
    if not isinstance(anchor, str | date | None):
        raise TypeError(
            "anchor must be a date on which a window starts, "
            f'such as "2026-01-31", not {anchor!r}'
        )
    if (
        timezone is None
        and isinstance(anchor, datetime)
        and anchor.tzinfo
        and _zone_name(anchor.tzinfo) != "UTC"
    ):
        timezone = anchor.tzinfo
    return given(
        timezone=_zone_name(timezone) if isinstance(timezone, tzinfo) else timezone,
        anchor=anchor.isoformat() if isinstance(anchor, date) else anchor,
    )


def _zone_name(zone: tzinfo) -> str:
    offset = zone.utcoffset(None)
    if offset is None:
        return str(zone)
    return datetime(2001, 1, 1, tzinfo=zone).strftime("%z") if offset else "UTC"


def seconds_text(name: str, time: Seconds) -> str:
    return f"{micros(name, time) / 1e6:f}s"


def time_text(name: str, time: str | Seconds) -> str:
    return time if isinstance(time, str) else seconds_text(name, time)


class Limit:
    """A rate such as "100/min", or "3 concurrent", with its options. A plain string
    serves where there are none.
    """

    __slots__ = ("_fields", "_text")

    def __init__(
        self,
        rate: str,
        algorithm: str | None = None,
        *,
        burst: int | None = None,
        name: str | None = None,
        align: Literal["clock"] | None = None,
        slices: int | None = None,
        timezone: Zone | None = None,
        anchor: Anchor | None = None,
        overage: int | Literal["unlimited"] | None = None,
        keep: int | None = None,
        lockout: str | Seconds | Sequence[str | Seconds] | None = None,
        prefetch: str | Seconds | None = None,
    ) -> None:
        fields = given(
            rate=rate,
            algorithm=algorithm,
            burst=burst,
            name=name,
            align=align,
            slices=slices,
            overage=overage,
            keep=keep,
        )
        if lockout is not None:
            steps = (
                [lockout]
                if isinstance(lockout, str) or not isinstance(lockout, Sequence)
                else lockout
            )
            fields["lockout"] = [time_text("lockout", step) for step in steps]
        if prefetch is not None:
            fields["prefetch"] = time_text("prefetch", prefetch)
        self._text = read_limit(json.dumps(fields | calendar(timezone, anchor)))[0]
        self._fields = json.loads(self._text)

    def __repr__(self) -> str:
        return f"<Limit {read_limit(self._text)[1]}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Limit) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


Limits = str | Limit | Sequence[str | Limit] | None


def as_list(limits: Limits) -> Sequence[str | Limit]:
    if limits is None:
        return []
    return limits if isinstance(limits, list | tuple) else [limits]  # type: ignore[list-item]


def limit_text(limit: str | Limit) -> str:
    if isinstance(limit, Limit):
        return limit._text
    if not isinstance(limit, str):
        hint = "; for several, use check_all" if isinstance(limit, list | tuple) else ""
        raise TypeError(
            'a limit must be a Limit or a string such as "100/min", '
            f"not {type(limit).__name__}{hint}"
        )
    return limit


def limit_field(limit: str | Limit) -> object:
    return limit._fields if isinstance(limit, Limit) else limit_text(limit)


def is_concurrent(limit: str | Limit) -> bool:
    """It also raises the error of a bad limit."""
    return read_limit(limit_text(limit))[2]


def key_text(key: str | int) -> str:
    # A bool is an int, but as a key it is a failed look-up.
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise TypeError(
            f"a key must be a string or a whole number, not {type(key).__name__}"
        )
    return key if isinstance(key, str) else str(key)


def key_field(key: Key) -> str | dict[str, str]:
    return {"hex": key.hex()} if isinstance(key, bytes) else key_text(key)


Subject = TypeVar("Subject", covariant=True)


class Check(Generic[Subject]):
    """One limit or rule on one key, among several. A tuple `(limit, key, cost)` serves
    where it has no options.

    `mode` and `secret` are for a limit, and `plan`, `timezone` and `anchor` for a rule.
    `at` is for a refund.
    """

    __slots__ = ("_options", "cost", "key", "limit")

    def __init__(
        self,
        limit: Subject,
        key: Key | RuleKey,
        cost: int | None = None,
        *,
        at: float | None = None,
        mode: Literal["any-of", "shadow"] | None = None,
        secret: bool | None = None,
        plan: str | None = None,
        timezone: Zone | None = None,
        anchor: Anchor | None = None,
    ) -> None:
        self.limit = limit
        self.key: Any = key
        self.cost = cost
        if not isinstance(at, int | float | None):
            raise TypeError(f"at must be a decision's at, not {type(at).__name__}")
        at_micros = None if at is None else micros("at", at)
        self._options = given(
            cost=cost, at=at_micros, mode=mode, secret=secret, plan=plan
        ) | calendar(timezone, anchor)
