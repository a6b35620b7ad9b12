"""A closed window of a calendar quota."""

from typing import NamedTuple


class Window(NamedTuple):
    """What a key used from `start` until `end`, which are Unix seconds. `used` counts
    every unit, with those of overage and those that credits paid for.
    """

    start: float
    end: float
    used: int
    overage: int
    credits_used: int
