"""The text of the ranges that pyprof writes into a trace. `docs/formats.md` specifies it."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyprof.model.signature import Signature, compact_json, signature_from_json, signature_to_json

VERSION = 1
FAMILY = "pyprof/"
PREFIX = f"{FAMILY}{VERSION} "
LAYER_PREFIX = "layer:"
DEF_MARK = " (def)"  # follows a frame of a stack whose line is only where its function starts

# torch.profiler writes range names into JSON unescaped, so a marker holds no `"` and no backslash.
_ESCAPES = (("%", "%25"), ("'", "%27"), ("\\", "%5C"), ('"', "'"))
_NUMBER_LIMIT = 2**62  # A note's numbers go into 64-bit columns, where the sum of two must still fit.
_TEXT_FIELDS = ("path", "module", "node", "phase", "device")


class NewerMarkerError(ValueError):
    """The marker was written by a later release of pyprof, in a format that this one cannot read."""


class Note(NamedTuple):
    """A fact about the recording itself, such as a pause. `docs/formats.md` lists the kinds."""

    kind: str
    numbers: tuple[int, ...] = ()
    paths: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Marker:
    """What one range says. Every field is optional; the innermost range that gives one wins.

    A counter travels as the range's integer NVTX payload, never in the text. With `node` it is that
    node's autograd sequence number; with `step`, the step's number; otherwise the sequence number
    of the node that this range's op created, and absent if it created none.
    """

    signature: Signature | None = None
    path: str | None = None  # the module's attribute path; the root module's is its class name
    module: str | None = None  # that module's class
    stack: tuple[str, ...] = ()  # `file:line`, outermost first
    node: str | None = None  # the autograd node that is running, such as `AddmmBackward0`
    phase: str | None = None  # `forward`, `optimizer`, `data` or `recompute`
    device: str | None = None  # the type of the op's device, unless that is the CPU
    step: bool = False  # the range is one training step
    raised: bool = False  # the op round this range raised an exception
    note: Note | None = None


def encode_marker(marker: Marker) -> str:
    data: dict[str, Any] = signature_to_json(marker.signature) if marker.signature else {}
    for name in (*_TEXT_FIELDS, "stack", "step", "raised"):
        if value := getattr(marker, name):
            data[name] = value
    if note := marker.note:
        parts = {"note": note.kind, "numbers": note.numbers, "paths": note.paths}
        data |= {name: value for name, value in parts.items() if value}
    text = compact_json(data)
    for plain, escaped in _ESCAPES:
        text = text.replace(plain, escaped)
    return PREFIX + text


def decode_marker(text: str) -> Marker:
    """Read a marker's text. Raises ValueError if it is not a whole marker of a known version."""
    version, _, body = text.removeprefix(FAMILY).partition(" ")
    if int(version) > VERSION:
        raise NewerMarkerError(version)
    for plain, escaped in reversed(_ESCAPES):
        body = body.replace(escaped, plain)
    try:
        data = json.loads(body)
        return Marker(
            signature=signature_from_json(data) if "op" in data else None,
            stack=tuple(map(str, data.get("stack", ()))),
            step=bool(data.get("step")),
            raised=bool(data.get("raised")),
            note=_note(data) if "note" in data else None,
            **{name: str(data[name]) for name in _TEXT_FIELDS if name in data},
        )
    except (TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError("malformed marker") from error


def _note(data: dict[str, Any]) -> Note:
    numbers = tuple(map(int, data.get("numbers", ())))
    if not all(0 <= number < _NUMBER_LIMIT for number in numbers):
        raise ValueError("malformed marker")
    return Note(str(data["note"]), numbers, tuple(map(str, data.get("paths", ()))))
