"""An exact rate limiter, in memory or on your Redis."""

import atexit
import platform
import sys

try:
    from . import _native
except ImportError as error:
    # Such as after an install on one machine was copied to another kind.
    raise ImportError(
        f"Ratewell has no binary for {sys.platform} on {platform.machine()} here. "
        "Install the wheel for this platform. If your release has none, install Rust "
        "and a C compiler, and build from source: "
        "pip install /path/to/ratewell/clients/python"
    ) from error

from ._arguments import Check, Limit
from ._errors import Denied, Unavailable
from ._fork import register_at_fork
from ._native import Decision, ManualClock
from ._reservation import AsyncReservation, Reservation
from ._rules import AsyncRules, Rules
from ._store import AsyncStore, Store
from ._window import Window

__all__ = [
    "AsyncReservation",
    "AsyncRules",
    "AsyncStore",
    "Check",
    "Decision",
    "Denied",
    "Limit",
    "ManualClock",
    "Reservation",
    "Rules",
    "Store",
    "Unavailable",
    "Window",
]

atexit.register(_native.close_stores)
# Reservations that a module still has are released after the exit hooks have run. The
# interpreter clears `sys` after every other module, so this outlasts them all.
vars(sys)["_ratewell_last_close"] = _native.LastClose()
register_at_fork(
    before=_native.before_fork,
    after_in_parent=_native.after_fork_in_parent,
    after_in_child=_native.after_fork_in_child,
)
