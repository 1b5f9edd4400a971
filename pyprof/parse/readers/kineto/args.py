"""Turns the `args` of a torch.profiler op into a signature."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from pyprof.model.collectives import MESSAGE_SIZES
from pyprof.model.dtypes import torch_dtype
from pyprof.model.signature import Signature, Tensor, Unknown, Value
from pyprof.parse.dialects.literals import check_values

_FACTS = (
    "kernel_flop",
    "kernel_num_gb",
    "kernel_backend",
    "Collective name",
    *MESSAGE_SIZES,
    "Group size",
    "dtype",
    "Process Group Name",
    "Process Group Ranks",
)
_DECODED = {
    "seq": "Sequence number",
    "external": "External id",
    "old_external": "external id",
    "collective": "Collective name",
    "graph_id": "graph id",
    "graph_node": "graph node id",
    "event": "wait_on_cuda_event_id",
    "record": "wait_on_cuda_event_record_corr_id",
    "record_stream": "wait_on_stream",
    "memory_type": "Device Type",
    "memory_device": "Device Id",
    "address": "Addr",
    "change": "Bytes",
    "allocated": "Total Allocated",
    "reserved": "Total Reserved",
    "forward_thread": "Fwd thread id",
    **{key: key for key in ("correlation", "device", "stream", "bytes", "rank", "name")},
}
_DESCRIBING = (
    "Input Dims",
    "Input dims",
    "Input type",
    "Input Strides",
    "Concrete Inputs",
    "Call stack",
    "stack_trace",
    *_FACTS,
)
_UNDECODED = {"launched": "kernel", "grid": "grid", "block": "block"}
_UNDECODED |= {f"raw{number}": key for number, key in enumerate(_DESCRIBING) if key not in _DECODED.values()}
_FORWARD_THREAD = re.compile(rb'"Fwd thread id":(\d{1,9})\b')
_TRACEBACK_FRAME = re.compile(r'^\s*File "([^"\n]+)", line (\d+), in (\S+)', re.MULTILINE)
_UNSET = msgspec.Raw(b"null")

# The `args` that are read. What repeats stays JSON text, and is decoded once per distinct value.
Args = msgspec.defstruct(
    "Args",
    [*((name, Any, None) for name in _DECODED), *((name, msgspec.Raw, _UNSET) for name in _UNDECODED)],
    rename=_DECODED | _UNDECODED,
    omit_defaults=True,
    gc=False,
)

# Torch 1.x names a scalar's type with a capital, and a tensor's without.
_HINTS = dict.fromkeys(("Scalar", "Int", "Double", "Bool", "SymInt", "ComplexDouble"), "scalar")
_HINTS |= dict.fromkeys(("ScalarList", "GenericList", "Tuple"), "list") | {"TensorList": "tensors"}
_HINTS |= dict.fromkeys(("", "None", "String", "Device", "Generator", "Object", "Storage", "Stream"), "other")


def describe_op(name: str, description: bytes) -> tuple[Signature, tuple[str, ...]]:
    """The op's signature, and its call stack, outermost first. Raises ValueError for odd arguments."""
    check_values(description)
    try:
        args = msgspec.json.decode(description)
        extra = tuple(
            (key, args[key]) for key in _FACTS if key in args and isinstance(args[key], str | int | float)
        )
        return Signature(name, _arguments(args), source="kineto", extra=extra), _frames(args)
    except (msgspec.DecodeError, TypeError, OverflowError, AttributeError) as error:
        raise ValueError("odd arguments") from error


def _frames(args: dict[str, Any]) -> tuple[str, ...]:
    """Torch 1.x writes a `Call stack`. Ops of compiled code can have the traceback of their node in the graph."""
    stack, traceback = args.get("Call stack"), args.get("stack_trace")
    if stack and isinstance(stack, str):
        return tuple(reversed(stack.strip(";").split(";")))
    found = _TRACEBACK_FRAME.findall(traceback) if isinstance(traceback, str) else []
    return tuple(f"{file}({line}): {function}" for file, line, function in found)


def forward_thread(description: bytes) -> int:
    """torch's own number for the thread that created an autograd node, or 0."""
    found = _FORWARD_THREAD.search(description)
    return int(found[1]) if found else 0


def _arguments(args: dict[str, Any]) -> tuple[Value, ...] | None:
    shapes = args.get("Input Dims", args.get("Input dims"))
    if shapes is None:
        return None

    def column(key: str) -> list[Any]:
        given = args.get(key)
        return given if isinstance(given, list) and len(given) == len(shapes) else [None] * len(shapes)

    return tuple(
        map(_argument, shapes, column("Input type"), column("Input Strides"), column("Concrete Inputs"))
    )


def _argument(shape: list[Any], type_name: str | None, strides: list[Any] | None, text: str | None) -> Value:
    if shape and isinstance(shape[0], list) and all(isinstance(item, list) for item in shape):
        each = strides if strides and len(strides) == len(shape) else [None] * len(shape)
        return tuple(_tensor(item, None, steps) for item, steps in zip(shape, each, strict=True))
    if type_name is None:
        return _tensor(shape, None, strides) if shape else Unknown()
    if type_name in _HINTS and not shape:
        return _concrete(text, _HINTS[type_name])
    return _tensor(shape, torch_dtype(type_name), strides)


def _tensor(shape: list[Any], dtype: str | None, strides: list[Any] | None) -> Tensor:
    usable = strides is not None and len(strides) == len(shape)
    return _shared_tensor(tuple(shape), dtype, tuple(strides or ()) if usable else None)


@lru_cache(maxsize=1024)
def _shared_tensor(shape: tuple[Any, ...], dtype: str | None, strides: tuple[Any, ...] | None) -> Tensor:
    """Under dynamic shapes, most of a new signature's tensors are still those of earlier ones."""
    return Tensor(tuple(map(int, shape)), dtype, strides and tuple(map(int, strides)))


def _concrete(text: str | None, hint: str) -> Value:
    if not text:
        return Unknown(hint)
    if text.startswith("[") and text.endswith("]"):
        return tuple(_concrete(item.strip(), "scalar") for item in text[1:-1].split(",") if item.strip())
    if text in ("True", "False"):
        return text == "True"
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return Unknown(hint)
