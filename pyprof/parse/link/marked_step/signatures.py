"""Compares what torch.profiler recorded of a call with what our marker says of it."""

import re
from enum import IntEnum

from pyprof.model.signature import Signature, Tensor, Unknown, Value
from pyprof.parse.dialects.labels import Label, Work

_DEVICE = re.compile(r"(cpu|cuda|meta|xpu|mps)(:\d+)?")
_RECORDED_AS_NUMBERS = ("dtype", "layout", "memory_format")


class Gain(IntEnum):
    """How much more a marker knows than torch recorded."""

    NOTHING = 0
    DETAILS = 1  # strings, a list's dtypes, a group's size, or that a tensor is sparse or on `meta`
    SHAPES = 2  # those of indices, or of a long list


def outline(signature: Signature | None) -> object:
    """What stays the same in a call when only the batch or the sequence grows."""
    args = signature.args if signature else None
    return tuple((len(arg.shape), arg.dtype) for arg in args or () if isinstance(arg, Tensor))


def sizes(signature: Signature | None) -> object:
    """The arguments without floats. A float such as a learning rate can change, but determines no size."""
    return _without_floats(signature.args if signature else None)


def described(signature: Signature | None) -> object:
    named = (*signature.kwargs, *signature.extra) if signature else ()
    return sizes(signature), _without_floats(named)


def _without_floats(value: Value) -> object:
    if isinstance(value, tuple):
        return tuple(map(_without_floats, value))
    return None if isinstance(value, float) else value


def gain(native: Label, marker: Label) -> Gain:
    if not (native.signature and marker.signature) or native.work == Work.NONE:
        return Gain.NOTHING
    recorded, known = native.signature, marker.signature
    if any(key not in dict(recorded.extra) for key, _ in known.extra) or marker.device == "meta":
        least = Gain.DETAILS
    else:
        least = Gain.NOTHING
    gains = [_gain(*pair) for pair in zip(recorded.args or (), known.args or (), strict=False)]
    gains += [
        Gain.DETAILS for name, value in known.kwargs if name not in _RECORDED_AS_NUMBERS and _is_word(value)
    ]
    return max([least, *gains])


def _is_word(value: Value) -> bool:
    return isinstance(value, str) and not _DEVICE.fullmatch(value)


def _gain(recorded: Value, known: Value) -> Gain:
    if isinstance(known, tuple) and any(isinstance(item, Tensor) for item in known):
        return Gain.DETAILS if isinstance(recorded, tuple) and len(recorded) == len(known) else Gain.SHAPES
    if isinstance(recorded, Unknown):
        return Gain.DETAILS if _is_word(known) or (isinstance(known, tuple) and known) else Gain.NOTHING
    return Gain.DETAILS if isinstance(recorded, Tensor) and known == Unknown("any") else Gain.NOTHING
