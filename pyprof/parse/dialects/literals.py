"""Reads Python literals as data, using memory in proportion to their size. Nothing is evaluated."""

import ast
import json
import re
import warnings
from functools import lru_cache
from typing import Any

MAX_VALUES = 1_000_000  # in a marker, or in one field of a record
_LONGEST_PARSED = 1 << 16  # Python's own parser takes up to 500 times a text's size in memory
_MAX_TOKENS = 2 * MAX_VALUES
_TOKEN = re.compile(r"""('[^']*'?|"[^"]*"?|None|True|False|\(|\)|, ?\)|, ?\]|, ?\})""")
_WORDS = {"None": "null", "True": "true", "False": "false", "(": "[", ")": "]", "]": "]", "}": "}"}


class TooManyValuesError(ValueError):
    """Decoding the text would take too much memory."""


def has_more_values(text: str | bytes, limit: int) -> bool:
    """Estimate from commas and brackets, without decoding, whether the text has more than `limit` values."""
    if len(text) <= limit:
        return False
    marks: Any = [mark.encode() if isinstance(text, bytes) else mark for mark in ",[({"]
    return sum(map(text.count, marks)) > limit


def check_values(text: str | bytes) -> None:
    if has_more_values(text, MAX_VALUES):
        raise TooManyValuesError(f"more than the limit of {MAX_VALUES:,} values")


def read_literal(text: str) -> Any:
    """Raise ValueError if the text is no literal or is nested too deeply. In a long text, tuples become lists."""
    try:
        return json.loads(as_json(text)) if len(text) > _LONGEST_PARSED else _parsed(text)
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def _parsed(text: str) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a bad escape in a file is not worth a Python warning
            return ast.literal_eval(text)
    except (SyntaxError, TypeError, MemoryError, RecursionError, OverflowError) as error:
        raise ValueError("not a Python literal") from error


def as_json(line: str) -> str:
    """Respell a Python literal as JSON. If the line is not a valid literal, the result is not valid JSON."""
    if "\\" in line:  # without escaped quotes, the pattern needs no memory for each escape
        line = line.replace("\\\\", "\\x5c").replace("\\'", "\\x27").replace('\\"', "\\x22")
    parts = _TOKEN.split(line, _MAX_TOKENS)
    if len(parts) > 2 * _MAX_TOKENS:
        raise TooManyValuesError(f"more than the limit of {_MAX_TOKENS:,} strings and brackets")
    parts[1::2] = map(_token_as_json, parts[1::2])
    return "".join(parts)


@lru_cache(maxsize=16384)
def _token_as_json(token: str) -> str:
    if token[0] not in "'\"":
        return _WORDS[token.lstrip(", ")]
    try:
        text = _parsed(token) if "\\" in token else token[1:-1]
    except ValueError:
        return "?"
    return json.dumps(text.encode(errors="replace").decode())
