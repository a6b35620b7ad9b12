from datetime import datetime, timedelta
from typing import Generic, Literal, TypeVar, final

from ._window import Window

_Result = TypeVar("_Result")

@final
class Decision:
    """Whether a request may go ahead, and what is left. It is true if it is allowed.
    Times are seconds.
    """

    @property
    def allowed(self) -> bool: ...
    @property
    def reason(
        self,
    ) -> Literal["limit", "concurrent", "lockout", "store", "blocked"] | None:
        """None if it is allowed."""
    @property
    def limit(self) -> int:
        """A bucket's burst, or else the count."""
    @property
    def used(self) -> int: ...
    @property
    def remaining(self) -> int: ...
    @property
    def retry_after(self) -> float | None:
        """Until the same request is allowed: 0 if it is, and None for never."""
    @property
    def reset_after(self) -> float:
        """Until the whole limit is free."""
    @property
    def at(self) -> float:
        """The store's Unix time of the decision. Pass it to a refund."""
    @property
    def degraded(self) -> bool:
        """Redis gave no answer, and the failure policy did."""
    @property
    def overage(self) -> int | None:
        """For a calendar quota: this window's units beyond the quota and credits."""
    @property
    def credits(self) -> int | None:
        """For a calendar quota: the balance, which `remaining` includes."""
    @property
    def history(self) -> list[Window] | None:
        """From `usage`, for a calendar quota: its closed windows, newest first."""
    @property
    def results(self) -> list[Decision]:
        """Each limit's own decision."""
    @property
    def name(self) -> str | None:
        """The limit's name, inside `results`."""
    def headers(self) -> dict[str, str]:
        """The rate-limit headers for a response, with Retry-After on a denial."""
    def __bool__(self) -> bool: ...

@final
class ManualClock:
    """A clock for tests, which stands still until it is moved. A waiter moves it in
    place of sleeping.
    """

    def __init__(self, now: float | datetime = 0.0) -> None: ...
    @property
    def now(self) -> float: ...
    def set(self, now: float | datetime) -> None: ...
    def advance(self, seconds: float | timedelta) -> None: ...

class Wakeups:
    def fileno(self) -> int: ...
    def take(self) -> list[int]: ...

class Pending(Generic[_Result]):
    def block(self) -> _Result: ...
    def poll(self, wakeups: Wakeups, id: int) -> _Result | None:
        """After None, `id` comes out of `wakeups` when it is time to poll again."""
    def cancel(self) -> None: ...

class Handle:
    def call(
        self, action: str, json: str
    ) -> Pending[tuple[Decision | None, str, Handle | None]]:
        """The result is a decision, a value as JSON, and what the action made."""

class Store:
    def __init__(self, options: str, clock: ManualClock | None) -> None: ...
    def handle(self) -> Handle: ...
    def check(self, limit: object, key: object, cost: object) -> Decision | None:
        """None if these arguments need `Handle.call`."""
    def start_check(
        self, limit: object, key: object, cost: object
    ) -> Pending[Decision] | None: ...

def read_limit(text: str) -> tuple[str, str, bool]:
    """Its text as requests must carry it, how it is shown, and whether it is
    concurrent.
    """

def default_store() -> str:
    """The URL in RATEWELL_STORE, or else "memory" with a warning."""

class LastClose: ...

def close_stores() -> None: ...
def before_fork() -> None: ...
def after_fork_in_parent() -> None: ...
def after_fork_in_child() -> None: ...
