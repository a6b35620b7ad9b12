"""Copies a Lua script, with each definition moved to the places that use it.

Redis runs a script from the top on every call. Lua then allocates each function that
is defined there, and a cell for each local that a function refers to. After this, a
call pays only for the functions that it reaches.

A definition is a `local` that starts a line: a function, or constants in capitals. No
name can be captured by the move, since luacheck allows no local to shadow another.
"""

import re
import sys

STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
CAPITALS = r"[A-Z][A-Z0-9_]+"
FUNCTION = r"^local function (?P<name>\w+)(?P<rest>\((?s:.*?)^end)\n"
CONSTANTS = rf"^local (?P<names>{CAPITALS}(?:, {CAPITALS})*) = (?P<values>[^{{\n]+)\n"


def replace(text: str, name: str, value: str) -> str:
    """A string, or a field with that name, stays as it is."""
    return re.sub(
        rf"{STRING}|(?P<use>(?<![.:\w]){name}\b(?! = ))",
        lambda token: value if token["use"] else token[0],
        text,
    )


def inline(script: str) -> str:
    done = ""
    while found := re.search(f"{FUNCTION}|{CONSTANTS}", script, re.MULTILINE):
        done, script = done + script[: found.start()], script[found.end() :]
        if found["names"]:
            values = re.findall(rf"(?:{STRING}|[^,])+", found["values"])
            for name, value in zip(found["names"].split(", "), values, strict=True):
                script = replace(script, name, f"({value.strip()})")
        elif re.search(rf"^{found['name']} = ", script, re.MULTILINE):
            # It is replaced later, so it has to stay a variable.
            done += found[0]
        else:
            # To Lua, a line that starts with a bracket would go on from the one before.
            function = f"assert(function{found['rest']})".replace("\n", "\n\t")
            script = replace(script, found["name"], function)
    return done + script


code = re.sub(rf"({STRING})|--.*", r"\1", sys.stdin.read())
print(inline(re.sub(r"\s*\n", "\n", code).lstrip()), end="")
