"""The sparse gradients of embeddings, and what optimizers do with them, in terms of their rows and their values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from pyprof.nvtx import private
from pyprof.pretend.gpu.blocks import HOST
from pyprof.pretend.gpu.log import log

CONSTRUCTOR, BAG_BACKWARD = "aten::_sparse_coo_tensor_with_dims_and_tensors", "aten::_embedding_bag_backward"
_IS_SPARSE_ARGUMENT = 9
# These compute nothing, so torch can answer them itself.
_FACTS = ("_nnz", "is_coalesced", "_coalesced_", "sparse_dim", "dense_dim", "_dimI", "_dimV")
_OF_VALUES = ("clone", "neg", "sqrt", "pow", "mul", "div", "_to_copy")


def makes_one(name: str, args: Sequence[Any]) -> bool:
    return name == CONSTRUCTOR or (name == BAG_BACKWARD and args[_IS_SPARSE_ARGUMENT])


def _parts(tensor: Tensor) -> tuple[Tensor, Tensor]:
    values, indices = private.sparse_parts(tensor)
    return indices[0], values


def _sparse(rows: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool = False) -> Tensor:
    with private.DisableTorchDispatch():
        options = {
            "dtype": values.dtype,
            "layout": torch.sparse_coo,
            "device": HOST,
            "is_coalesced": is_coalesced,
        }
        return private.aten(CONSTRUCTOR)(1, len(shape) - 1, shape, rows[None], values, **options)


def _coalesce(tensor: Tensor) -> Tensor:
    log.note("A sparse gradient is taken to name no row twice, which is the most work for the optimizer.")
    rows, values = _parts(tensor)
    rows, order = rows.sort()
    return _sparse(rows, values.index_select(0, order), tensor.shape, True)


def _add(left: Tensor, right: Tensor, alpha: float = 1) -> Tensor:
    if not left.is_sparse:
        return _add_in_place(left.clone(), right, alpha)
    rows, values = map(torch.cat, zip(_parts(left), _parts(right), strict=True))
    return _sparse(rows, values, left.shape)


def _add_in_place(left: Tensor, right: Tensor, alpha: float = 1) -> Tensor:
    if not left.is_sparse:
        return left.index_add_(0, *_parts(right), alpha=alpha)
    left.data = _add(left, right)
    return left


def _masked(dense: Tensor, mask: Tensor) -> Tensor:
    rows, _ = _parts(mask)
    return _sparse(rows, dense.index_select(0, rows), dense.shape, mask.is_coalesced())


def _bag_backward(grad: Tensor, indices: Tensor, *rest: Any) -> Tensor:
    """Each index gets its bag's gradient."""
    values = grad.index_select(0, torch.zeros_like(indices))
    return _sparse(indices.long(), values, (rest[4], grad.size(1)))


_RULES: dict[str, Callable[..., Tensor]] = {
    "_coalesce": _coalesce,
    "add": _add,
    "add_": _add_in_place,
    "sparse_mask": _masked,
    "_embedding_bag_backward": _bag_backward,
}


def run_sparse(mode: Any, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The op's result, or NotImplemented for anything but a list of a matrix's rows."""
    full_name = private.schema_of(func).name
    name = full_name.removeprefix("aten::")
    if full_name == CONSTRUCTOR:
        return func(*args, **{**kwargs, "device": HOST}) if args[0] == 1 else NotImplemented
    tensors = [each for each in args if isinstance(each, Tensor)]
    if any(
        each.layout is not torch.strided and not (each.is_sparse and each.sparse_dim() == 1)
        for each in tensors
    ):
        return NotImplemented
    if name in _FACTS:
        return func(*args, **kwargs)
    with mode:
        if name in ("_foreach_add_", "_foreach_mul_"):  # A GPU takes sparse tensors one at a time too.
            others = args[1] if isinstance(args[1], list) else [args[1]] * len(args[0])
            for tensor, other in zip(args[0], others, strict=True):
                getattr(tensor, name.removeprefix("_foreach_"))(other, **kwargs)
            return None
        if name in _RULES and (name not in ("add", "add_") or getattr(args[1], "is_sparse", False)):
            return _RULES[name](*args, **kwargs)
        if name.removesuffix("_") in _OF_VALUES and not any(each.dim() for each in tensors[1:]):
            rows, values = _parts(args[0])
            options = {key: value for key, value in kwargs.items() if key not in ("layout", "memory_format")}
            values = func(values, *args[1:], **options)
            return (
                args[0]
                if name.endswith("_")
                else _sparse(rows, values, args[0].shape, args[0].is_coalesced())
            )
    return NotImplemented
