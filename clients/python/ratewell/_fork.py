"""Hooks for a fork, on the systems that have one."""

import os
import sys
from collections.abc import Callable


def register_at_fork(**hooks: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(**hooks)
