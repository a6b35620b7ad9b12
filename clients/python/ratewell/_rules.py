"""A rules file on a store. Its operations take a rule's name in place of a limit."""

from typing import Any

from ._arguments import RuleKey, key_text
from ._calls import call
from ._native import Handle
from ._operations import Async, Blocking


class RulesBase:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def reload(self) -> None:
        """Reads the file now. A change is also noticed by itself, within a second."""
        call(self._handle, "reload")

    def warnings(self) -> list[str]:
        """What is doubtful in the file."""
        return list(call(self._handle, "warnings").value())

    def _name(self, limit: str, key: RuleKey) -> dict[str, object]:
        parts: Any = key if isinstance(key, list | tuple) else [key]
        return {"rule": limit, "key": [key_text(part) for part in parts]}


class Rules(RulesBase, Blocking[str, RuleKey]):
    """Made by `Store.rules`. A key of several parts is a list, and `global` takes an
    empty one.
    """


class AsyncRules(RulesBase, Async[str, RuleKey]):
    """Made by `AsyncStore.rules`."""
