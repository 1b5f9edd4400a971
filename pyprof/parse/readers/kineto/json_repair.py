"""Repairs the invalid JSON that torch writes when it puts names into the file without escaping them."""

import json
import re

from pyprof.model.errors import Warnings

# An event's name can hold anything, so it is found by the key that follows it.
_NAME = re.compile(r'("name"\s*:\s*")(.*?)("\s*,\s*"(?:pid|tid|ts|dur|cat|ph|args)"\s*:)', re.DOTALL)
# Any other string ends at the first quote that is followed by what follows a string in JSON.
_TOKEN = re.compile(
    r'"(?P<string>(?:[^"\\]|\\.|"(?!\s*(?::|[}\]]|$|,\s*["\[{\d-])))*)"'
    r"|(?P<word>N/A|-?\b(?:nan|NaN|inf|Infinity)\b)"
    r"|(?P<gap>:(?=\s*[,}]))"
    r"|,(?=\s*[}\]])",
    re.DOTALL,
)
_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})')
_SURROGATE = re.compile("[\ud800-\udfff]")
# Tokenising is quadratic in the worst case, and a real event of this size has never needed it.
_MAX_REPAIRED = 1 << 20


def repaired(data: bytes, warnings: Warnings) -> bytes:
    """Repair each known fault, and count it in `warnings`. The result may still be invalid."""
    if len(data) > _MAX_REPAIRED:
        return data
    text = data.decode(errors="replace")
    if text.encode() != data:
        warnings.add("replaced bytes that are not UTF-8")

    def mend(token: re.Match[str]) -> str:
        if token["string"] is not None:
            return _as_json_string(token["string"], warnings)
        warnings.add("repaired a value that is not JSON")
        return "null" if token["word"] else ":null" if token["gap"] else ""

    if name := _NAME.search(text):
        before, after = text[: name.end(1) - 1], text[name.start(3) + 1 :]
        text = (
            _TOKEN.sub(mend, before + '""')[:-2]
            + _as_json_string(name[2], warnings)
            + _TOKEN.sub(mend, after)
        )
        return text.encode()
    return _TOKEN.sub(mend, text).encode()


def _as_json_string(content: str, warnings: Warnings) -> str:
    unescaped = _ESCAPE.sub("", content)
    if "\\" in unescaped:
        # One bad escape shows that no backslash here was meant as one, not even in `\new`.
        warnings.add("repaired unescaped backslashes in a string")
        return json.dumps(content)
    if '"' in unescaped:
        warnings.add("repaired unescaped quotes in a string")
        content = re.sub(r'(\\.)|"', lambda match: match[1] or '\\"', content, flags=re.DOTALL)
    if re.search("[\x00-\x1f]", unescaped):
        warnings.add("repaired control characters in a string")
    value, replaced = _SURROGATE.subn("\ufffd", json.loads(f'"{content}"', strict=False))
    warnings.add("replaced bytes that are not UTF-8", replaced)
    return json.dumps(value)
