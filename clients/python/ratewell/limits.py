"""Ratewell under the `limits` package, and so under Flask-Limiter and slowapi.
Importing this registers it.

Put `ratewell+` before the storage URI, and choose a strategy such as `ratewell` or
`ratewell-sliding-log`.
"""

import functools
import hashlib
import math
import sys
import time
from typing import Any, NoReturn

from limits import RateLimitItem, WindowStats
from limits.errors import ConfigurationError
from limits.storage import MemoryStorage, Storage
from limits.strategies import STRATEGIES, RateLimiter

from ._arguments import Limit
from ._errors import Unavailable
from ._store import Store

__all__ = ["RatewellStorage", "RatewellStrategy"]

_SCHEMES = [
    "memory",
    "redis",
    "rediss",
    "redis+sentinel",
    "rediss+sentinel",
    "redis+cluster",
    "rediss+cluster",
]
_ALGORITHMS = [
    "leaky-bucket",
    "token-bucket",
    "fixed-window",
    "sliding-log",
    "sliding-counter",
    "sliding-slices",
]

# A reset reaches the other processes within this time.
_SECONDS_BETWEEN_READS = 0.5
_LONGEST_PERIOD = 366 * 86400
_UNTIL_RESET = "ratewell/until-reset"


def _resets_limit(count: int) -> Limit:
    """Its usage is how often the storage has been reset."""
    return Limit(f"{count}/366d", "fixed-window", name="limits-resets")


class RatewellStorage(Storage):
    """Holds a `Store`, whose options are the storage's."""

    STORAGE_SCHEME = [f"ratewell+{scheme}" for scheme in [*_SCHEMES, "redis+unix"]]

    def __init__(
        self,
        uri: str = "ratewell+memory://",
        wrap_exceptions: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(uri, wrap_exceptions=wrap_exceptions)
        url = uri.removeprefix("ratewell+")
        self.store = Store(None if url.startswith("memory:") else url, **options)
        self._resets = 0
        self._resets_read_at = -math.inf

    @property
    def base_exceptions(self) -> type[Exception]:
        return Unavailable

    def check(self) -> bool:
        return self.store.failure() is None

    def reset(self) -> None:
        """Starts every key afresh. Their names have the count of resets in them, so the
        old usage is left to expire.
        """
        self._read_resets()
        self._resets = self.store.record(_resets_limit(1), "all").used

    def key_prefix(self) -> bytes:
        if time.monotonic() - self._resets_read_at > _SECONDS_BETWEEN_READS:
            self._read_resets()
        return b"reset-%d/" % self._resets if self._resets else b""

    def _read_resets(self) -> None:
        stored = self.store.peek(_resets_limit(1), "all")
        self._resets_read_at = time.monotonic()
        if stored.degraded:
            return
        if stored.used == 0 and self._resets > 0:
            # The count has expired or been lost. Only one process's check of it fits.
            self.store.check(_resets_limit(self._resets), "all", self._resets)
        else:
            self._resets = stored.used

    def _needs_our_strategy(self, *args: object, **kwargs: object) -> NoReturn:
        raise ConfigurationError(
            "a ratewell+ storage needs a strategy of its own, "
            'such as strategy="ratewell"'
        )

    incr = get = get_expiry = clear = _needs_our_strategy
    acquire_entry = get_moving_window = _needs_our_strategy
    acquire_sliding_window_entry = get_sliding_window = _needs_our_strategy


@functools.lru_cache(maxsize=1024)
def _limit(amount: int, seconds: int, algorithm: str) -> Limit:
    return Limit(f"{amount}/{min(seconds, _LONGEST_PERIOD)}s", algorithm)


class RatewellStrategy(RateLimiter):
    algorithm = "sliding-slices"

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        if not isinstance(storage, RatewellStorage | MemoryStorage):
            raise ConfigurationError(
                "a Ratewell strategy needs ratewell+ before the storage URI"
            )
        self._ours = (
            storage if isinstance(storage, RatewellStorage) else RatewellStorage()
        )
        self.store = self._ours.store

    def hit(self, item: RateLimitItem, *identifiers: str, cost: int = 1) -> bool:
        return self.store.check(*self._usage(item, identifiers), cost).allowed

    def test(self, item: RateLimitItem, *identifiers: str, cost: int = 1) -> bool:
        return self.store.peek(*self._usage(item, identifiers), cost).allowed

    def get_window_stats(self, item: RateLimitItem, *identifiers: str) -> WindowStats:
        """With nothing left, the reset time is that of the next request: callers make
        Retry-After from it.
        """
        decision = self.store.peek(*self._usage(item, identifiers))
        wait = decision.retry_after or decision.reset_after or item.get_expiry()
        return WindowStats(time.time() + wait, decision.remaining)

    def clear(self, item: RateLimitItem, *identifiers: str) -> None:
        self.store.reset(*self._usage(item, identifiers))

    def _usage(
        self, item: RateLimitItem, identifiers: tuple[str, ...]
    ) -> tuple[Limit, str]:
        # The memory storage of `limits` counts nothing for us, but it can be reset.
        if self.storage is not self._ours and not self.storage.get(_UNTIL_RESET):
            self.storage.incr(_UNTIL_RESET, sys.maxsize)
            self._ours.reset()
        key = self._ours.key_prefix()
        key += item.key_for(*identifiers).encode(errors="backslashreplace")
        # Identifiers often come from a request, and a key has a greatest length.
        text = key.decode() if len(key) <= 1024 else hashlib.sha256(key).hexdigest()
        return _limit(item.amount, item.get_expiry(), self.algorithm), text


_strategies: dict[str, Any] = STRATEGIES
_strategies["ratewell"] = RatewellStrategy
for _algorithm in _ALGORITHMS:
    _strategies[f"ratewell-{_algorithm}"] = type(
        "RatewellStrategy", (RatewellStrategy,), {"algorithm": _algorithm}
    )
