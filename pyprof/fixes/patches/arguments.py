"""Sets arguments in the text of a call."""

import ast
import re
from collections.abc import Mapping, Sequence

from pyprof.fixes.patches.syntax import passes_self
from pyprof.fixes.patches.text import Text


def set_arguments(text: Text, call: ast.Call, values: Mapping[str, str], parameters: Sequence[str]) -> None:
    given = dict(zip(parameters, _by_position(call), strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    for name in values.keys() & given.keys():
        text.replace(given[name], values[name])
    if not (added := {name: code for name, code in values.items() if name not in given}):
        return
    if unpacked := [keyword.value for keyword in call.keywords if keyword.arg is None]:
        # The mapping may hold the same key, and a keyword must not be given twice.
        mapping = text.current(unpacked[-1])
        if isinstance(unpacked[-1], (ast.IfExp, ast.BoolOp)):
            mapping = f"({mapping})"
        items = ", ".join(f'"{name}": {code}' for name, code in added.items())
        text.replace(unpacked[-1], f"{{**{mapping}, {items}}}")
    else:
        _append(text, call, [f"{name}={code}" for name, code in added.items()])


def _by_position(call: ast.Call) -> list[ast.expr]:
    arguments = call.args[1:] if passes_self(call) else call.args
    starred = (place for place, argument in enumerate(arguments) if isinstance(argument, ast.Starred))
    return arguments[: next(starred, None)]


def _append(text: Text, call: ast.Call, keywords: list[str]) -> None:
    closing, joined = text.end(call) - 1, ", ".join(keywords)
    last = max([*call.args, *call.keywords], key=text.end, default=None)
    if last is None:
        text.insert(closing, joined)
    elif text.end(last) > closing:  # A lone generator shares the call's brackets.
        text.replace(last, f"({text.current(last)}, {joined})")
    else:
        tail = re.sub("#.*", lambda comment: " " * len(comment[0]), text.source[text.end(last) : closing])
        after_last = text.end(last) + tail.rfind(")") + 1
        if "\n" in tail and text.starts_its_line(last):
            if "," not in tail:
                text.insert(after_last, ",")
            lines = "".join(f"\n{text.indentation(last)}{keyword}," for keyword in keywords)
            text.insert(text.source.rindex("\n", 0, closing), lines)
        else:
            text.insert(after_last, f", {joined}")
