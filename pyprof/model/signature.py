"""One op call with its arguments, whichever tool recorded it, and its stored JSON form."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias, get_args


@dataclass(frozen=True, slots=True)
class Tensor:
    """A tensor argument. `dtype` is torch's name without `torch.`; None is "not recorded"."""

    shape: tuple[int, ...]
    dtype: str | None = None
    strides: tuple[int, ...] | None = None

    @property
    def numel(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, slots=True)
class Unknown:
    """An argument whose value was not recorded.

    `hint` is what is known of it: `scalar`, `list`, `tensors` (a list of them), `other` (None, a
    string or an object, but no tensor or number), or `any` (even a tensor without dimensions).
    """

    hint: str = "any"


Value: TypeAlias = "Tensor | Unknown | bool | int | float | str | tuple[Value, ...] | None"
Named: TypeAlias = "tuple[tuple[str, Value], ...]"
Source: TypeAlias = Literal["marker", "kineto", "emit_nvtx", "pyprof", "onednn"]


@dataclass(frozen=True, slots=True)
class Signature:
    """An op and its arguments, as recorded. `source` says how to read them:

    - `marker`: our own. `args` and `kwargs` are what the dispatcher passed, so trailing defaults
      are absent. A dtype is a string such as `float16`.
    - `kineto`: every schema argument in order, keyword-only ones and `out` too. A dtype is torch's
      ScalarType number.
    - `emit_nvtx`: the same order, but shapes alone, with tensor lists flattened; the rest is `Unknown`.
    - `pyprof`: a Python-level call such as `conv2d` or `__iadd__`. `extra` has `mod`, and `repr`
      for a module's `extra_repr()`.
    - `onednn`: a primitive, described in `extra`.

    Except for `pyprof`, a dispatcher op has its namespace and no overload: `aten::add_`. `args` is
    None where no arguments were recorded. `extra` holds other facts under the recorder's own keys,
    such as `kernel_flop` or `In msg nelems`.
    """

    op: str
    args: "tuple[Value, ...] | None" = None
    kwargs: Named = ()
    source: Source = "marker"
    extra: Named = ()

    def fact(self, key: str) -> Value:
        return next((value for name, value in self.extra if name == key), None)


def value_to_json(value: Value) -> Any:
    if isinstance(value, Tensor):
        fields: dict[str, object] = {"t": value.shape}
        if value.dtype is not None:
            fields["d"] = value.dtype
        if value.strides is not None:
            fields["s"] = value.strides
        return fields
    if isinstance(value, Unknown):
        return {"u": value.hint}
    if isinstance(value, tuple):
        return [value_to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"f": str(value)}
    return value


def value_from_json(data: Any) -> Value:
    if isinstance(data, list):
        return tuple(map(value_from_json, data))
    if not isinstance(data, dict):
        return data
    if "t" in data:
        dtype, strides = data.get("d"), data.get("s")
        return Tensor(
            tuple(map(int, data["t"])),
            None if dtype is None else str(dtype),
            None if strides is None else tuple(map(int, strides)),
        )
    return float(data["f"]) if "f" in data else Unknown(str(data.get("u", "any")))


def signature_to_json(signature: Signature) -> dict[str, Any]:
    data: dict[str, Any] = {"op": signature.op}
    if signature.args is not None:
        data["args"] = value_to_json(signature.args)
    if signature.kwargs:
        data["kwargs"] = {name: value_to_json(value) for name, value in signature.kwargs}
    if signature.source != "marker":
        data["source"] = signature.source
    if signature.extra:
        data["extra"] = {name: value_to_json(value) for name, value in signature.extra}
    return data


def signature_from_json(data: dict[str, Any]) -> Signature:
    args = data.get("args")
    if data.get("source", "marker") not in get_args(Source):
        raise ValueError("unknown source")
    return Signature(
        op=str(data["op"]),
        args=None if args is None else tuple(map(value_from_json, args)),
        kwargs=tuple((name, value_from_json(value)) for name, value in data.get("kwargs", {}).items()),
        source=data.get("source", "marker"),
        extra=tuple((name, value_from_json(value)) for name, value in data.get("extra", {}).items()),
    )


_COMPACT = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def compact_json(data: Any) -> str:
    return _COMPACT.encode(data)


def encode_ops(ops: Iterable[Signature]) -> str:
    """Nested op calls, outermost first, as one table cell."""
    return compact_json([signature_to_json(op) for op in ops])


@lru_cache(maxsize=16384)
def decode_ops(cell: str | None) -> tuple[Signature, ...]:
    return tuple(map(signature_from_json, json.loads(cell))) if cell else ()
