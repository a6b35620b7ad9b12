"""The two exceptions of our own. Bad input raises TypeError or ValueError."""

from ._native import Decision


class Unavailable(ConnectionError):
    """Redis gave no answer, and no failure policy answered in its place."""


class Denied(Exception):
    """A reservation or a limited function was denied."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision
