"""Small samples of a script's batches and outputs."""

import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeGuard

import torch

_VALUES = 509  # of each tensor; a prime, so that the sample does not keep to one column
_LEAVES, _DEPTH = 32, 4


def leaves(value: Any, depth: int = _DEPTH) -> Iterator[Any]:
    """The first tensors, arrays, texts and numbers in nested containers."""
    if isinstance(value, torch.Tensor | str | bytes | int | float) or hasattr(value, "__array_interface__"):
        yield value
    elif depth:
        parts: Iterable[Any]
        if isinstance(value, Mapping):
            parts = value.values()
        else:
            parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
        yield from islice((leaf for part in parts for leaf in leaves(part, depth - 1)), _LEAVES)


def is_plain(value: Any) -> TypeGuard[torch.Tensor]:
    """Whether it is a dense tensor with values that can be read without talking to other ranks."""
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout is torch.strided
        and not (value.is_meta or value.is_nested or value.is_quantized)
        and value.numel() > 0
    )


def sample(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of some evenly spaced values, whatever the tensor's layout. It does not wait for a GPU."""
    count = min(tensor.numel(), _VALUES)
    if tensor.is_contiguous():
        return tensor.detach().view(-1)[:: tensor.numel() // count][:count].clone()
    places = torch.arange(count, device=tensor.device) * (tensor.numel() // count)
    return tensor.detach().take(places)


def fingerprint(value: Any) -> int:
    """Equal data has equal fingerprints. It is 0 if nothing could be read without waiting for a GPU."""
    result = 0
    for leaf in leaves(value):
        if isinstance(leaf, torch.Tensor):
            if is_plain(leaf) and leaf.is_cpu:
                result = zlib.crc32(sample(leaf).view(torch.uint8).numpy().tobytes(), result)
        elif hasattr(leaf, "__array_interface__"):
            array = sys.modules["numpy"].asarray(leaf)
            if array.dtype != object:
                result = zlib.crc32(array.flat[:: max(array.size // _VALUES, 1)].tobytes(), result)
        else:
            result = zlib.crc32(repr(leaf).encode(errors="replace"), result)
    return result
