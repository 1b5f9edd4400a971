"""Describes a call's arguments, without reading any tensor's data or keeping a tensor alive.

Each call makes a cheap, hashable key. Only a key that was not seen before is turned into a signature.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from pyprof.model.dispatch import SPARSE_PARTS
from pyprof.model.signature import Named, Tensor, Unknown, Value
from pyprof.nvtx import private

Key = tuple[Any, ...]
VARYING = Unknown("scalar")
_OTHER = Unknown("other")
_NOT_DENSE = Unknown("any")  # A sparse or nested tensor would be overpriced if it were described as dense.
_TENSOR, _PARAMETER = torch.Tensor, torch.nn.Parameter
_NAMED_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format, torch.device)
_AS_IS = frozenset({int, str, type(None), Unknown, *_NAMED_CONSTANTS})
# These keep a marker short, whatever a wrapped function is given. The longest real lists are an optimizer's.
_MOST_NESTING = 4
_LONGEST_TEXT = 200
_LONGEST_LIST = 20_000
_TENSOR_FIELDS = 4  # A tensor's key holds its shape, dtype, strides and device.
_STRIDED = torch.strided


@dataclass(frozen=True, slots=True)
class _Sparse:
    parts: Key  # These are the keys of its dense form, its values and its indices.
    type: str  # This is the type of its device.


def key_of(values: Iterable[Any], depth: int = 0) -> Key:
    """A hashable description of the values.

    A tensor becomes a tuple of four items. Floats, booleans and lists become (type, content), because 1, 1.0 and True
    would otherwise be equal.
    """
    key: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is _TENSOR or kind is _PARAMETER:
            dense = value.layout is _STRIDED and not value.is_nested
            key.append(
                (value.shape, value.dtype, value.stride(), value.device) if dense else _key_of_other(value)
            )
        elif kind in _AS_IS:
            key.append(value)
        elif kind is float:
            key.append((float, value if value == value else "nan"))
        elif kind is bool:
            key.append((bool, value))
        elif isinstance(value, (list, tuple)):
            small = depth < _MOST_NESTING and len(value) <= _LONGEST_LIST
            key.append((tuple, key_of(value, depth + 1)) if small else Unknown("list"))
        elif isinstance(value, torch.Tensor):
            key.append(_key_of_other(value))
        elif isinstance(value, (complex, int, float, torch.SymInt, torch.SymFloat, torch.SymBool)):
            key.append(VARYING)
        else:
            key.append(_OTHER)
    return tuple(key)


def _key_of_other(tensor: torch.Tensor) -> Any:
    """The key of a tensor that is not a plain dense one, such as a subclass's or a sparse one."""
    if tensor.is_mkldnn:  # It is dense, in an order that only oneDNN knows.
        return tensor.shape, tensor.dtype, None, tensor.device
    if type(tensor) in (_TENSOR, _PARAMETER) and (parts := private.sparse_parts(tensor)):
        return _Sparse(
            tuple((each.shape, each.dtype, None, None) for each in (tensor, *parts)), tensor.device.type
        )
    if tensor.layout is not _STRIDED or tensor.is_nested:
        return _NOT_DENSE
    shape = _TENSOR.size(tensor)  # A lazy module's parameter refuses to give its `shape`.
    if any(type(size) is not int for size in shape):
        return _NOT_DENSE
    return shape, tensor.dtype, tensor.stride(), tensor.device


def values_of(key: Key) -> tuple[Value, ...]:
    return tuple(map(_value, key))


def named_values(names: Iterable[str], key: Key) -> Named:
    return tuple(zip(names, values_of(key), strict=True))


def sparse_facts(key: Key) -> Named:
    """The parts of each sparse argument, named by its position."""
    sparse = ((position, item) for position, item in enumerate(key) if isinstance(item, _Sparse))
    return tuple((SPARSE_PARTS.format(position), values_of(item.parts)) for position, item in sparse)


def _value(item: Any) -> Value:
    if isinstance(item, _Sparse):
        return _NOT_DENSE
    if isinstance(item, _NAMED_CONSTANTS):
        return str(item).removeprefix("torch.")
    if isinstance(item, str):
        return item[:_LONGEST_TEXT]
    if not isinstance(item, tuple):
        return item
    if len(item) == _TENSOR_FIELDS:
        shape, dtype, strides, _ = item
        return Tensor(
            tuple(shape), str(dtype).removeprefix("torch."), None if strides is None else tuple(strides)
        )
    kind, content = item
    return values_of(content) if kind is tuple else kind(content)


def device_of(key: Key) -> str | None:
    """The type of the first device among the arguments that is not the CPU."""
    for item in key:
        if isinstance(item, tuple):
            item = item[-1]
        kind = device_of(item) if isinstance(item, tuple) else getattr(item, "type", None)
        if kind not in (None, "cpu"):
            return kind
    return None


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    """The tensors among the values, and in the lists and tuples among them."""
    tensors = []
    for value in values:
        if type(value) is _TENSOR or isinstance(value, _TENSOR):  # The first test is much the faster.
            tensors.append(value)
        elif type(value) is list or type(value) is tuple:
            tensors += [item for item in value if isinstance(item, torch.Tensor)]
    return tensors
