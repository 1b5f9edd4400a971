"""Runs an op from inside the dispatch mode as it would have run without a mode.

While a mode runs an op, torch switches off everything above the mode, such as autocast, lazy conjugation and vmap.
That changes the result if the op's kernel calls further ops, so for such ops we switch those back on.
"""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, reduce
from operator import is_not, or_
from types import FrameType
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet
from torch.overrides import enable_reentrant_dispatch

from pyprof.model.dispatch import MADE_OF_PRODUCTS
from pyprof.nvtx import private
from pyprof.nvtx.markers.arguments import tensors_in
from pyprof.nvtx.private import OpOverload


def _key_set(*names: str) -> Any:
    sets = (DispatchKeySet(getattr(DispatchKey, name)) for name in names)
    return reduce(or_, sets, DispatchKeySet(DispatchKey.Undefined))


# Each of these, where an op has a kernel for it, switches itself off for the ops inside.
_ONCE_KEYS = ("AutocastCPU", "AutocastCUDA", "AutocastXPU", "AutocastMPS", "ADInplaceOrView")
_AUTOCAST = _key_set(*_ONCE_KEYS[:-1])
_VIEW_TRACKING = _key_set("ADInplaceOrView")
_LAZY_VALUES = _key_set("Conjugate", "Negative", "ZeroTensor")
_TRANSFORMS = _key_set(
    "FuncTorchDynamicLayerFrontMode",
    "FuncTorchDynamicLayerBackMode",
    "FuncTorchBatched",
    "FuncTorchVmapMode",
    "FuncTorchGradWrapper",
)
_SNAPSHOT = _key_set("PythonTLSSnapshot")  # Older torch asserts that an op passed it on the way to a mode.
_BELOW_MODE = private.keys_after(DispatchKey.Python)
_NUMBER_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
_OWN_KERNELS = ("CPU", "CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")

# These ATen kernels call ops that autocast would convert. Each maps to the op whose autocast rule applies first.
_AUTOCAST_INSIDE = {
    "aten::_native_multi_head_attention": "aten::_native_multi_head_attention",
    "aten::_transformer_encoder_layer_fwd": "aten::_transformer_encoder_layer_fwd",
    "aten::_foreach_mm": "aten::_foreach_mm",
    "aten::_trilinear": "aten::bilinear",
    "aten::_euclidean_dist": "aten::cdist",
    "aten::_cdist_forward": "aten::cdist",
    "aten::linalg_pinv": "aten::pinverse",
}
# Given nested tensors, whose sizes no marker shows, these call dense products.
_UNPACK_NESTED = frozenset(
    f"aten::{name}"
    for name in ("_transformer_encoder_layer_fwd", "_native_multi_head_attention", "linear", "matmul")
)
_OTHER_ALGORITHM_UNDER_A_MODE = ("aten::linalg_svdvals", "aten::linalg_eigvalsh", "aten::linalg_eigvals")


def _has_kernel(name: str, key: str) -> bool:
    return private.has_kernel_for_key(name, getattr(DispatchKey, key))


def is_bookkeeping(func: OpOverload) -> bool:
    """Whether it only serves a profiler or TorchScript, and so does no work."""
    return func.namespace in ("profiler", "prim") or not private.has_any_kernel(func.name())


def is_composite(func: OpOverload) -> bool:
    """Whether it is defined only by other ops. Autograd splits it up before the mode, except in `inference_mode`."""
    has_own_kernel = any(_has_kernel(func.name(), key) for key in _OWN_KERNELS)
    return _has_kernel(func.name(), "CompositeImplicitAutograd") and not has_own_kernel


@cache
def calls_other_ops(func: OpOverload) -> bool:
    is_foreign = func.namespace not in ("aten", "c10d")
    is_listed = private.schema_of(func).name in (*_AUTOCAST_INSIDE, *MADE_OF_PRODUCTS)
    return is_foreign or is_listed or is_composite(func) or _leaves_tracking_to_parts(func)


@cache
def _leaves_tracking_to_parts(func: OpOverload) -> bool:
    """Whether it relies on the ops inside to bump versions and track views, as an in-place `foreach` op does."""
    schema = private.schema_of(func)
    aliases = any(argument.alias_info for argument in schema.arguments)
    tracked_by_torch = func.namespace == "aten" and bool(schema.returns)
    return aliases and not tracked_by_torch and not _has_kernel(func.name(), "ADInplaceOrView")


@cache
def _keys_of_caller(func: OpOverload) -> Any:
    """The dispatch keys that the ops inside must find in the state that this op's caller left them in."""
    if not calls_other_ops(func):
        return _key_set()
    keys = _AUTOCAST | _VIEW_TRACKING if is_composite(func) else _AUTOCAST
    ruled_by = _AUTOCAST_INSIDE.get(private.schema_of(func).name, func.name())
    return keys - _key_set(*(key for key in _ONCE_KEYS if _has_kernel(ruled_by, key)))


def run_restored(mode: Any, func: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Run an op whose kernel calls other ops. Those are marked too, if they say more than its arguments do."""
    tensors = tensors_in((*args, *kwargs.values()))
    if tensors and not private.mode_count() and _is_told_by_its_parts(func, tensors):
        keys = reduce(or_, map(private.keys_of, tensors)) & _BELOW_MODE
        return _run(mode, func, partial(func.redispatch, keys, *args, **kwargs), marks_inside=True)
    return _run(mode, func, partial(private.native_call_of(func), *args, **kwargs), marks_inside=False)


def _is_told_by_its_parts(func: OpOverload, tensors: Sequence[torch.Tensor]) -> bool:
    """Whether the ops inside it describe its cost better than its own arguments do."""
    name = private.schema_of(func).name
    unpacks = name in _UNPACK_NESTED and any(tensor.is_nested for tensor in tensors)
    return unpacks or name in MADE_OF_PRODUCTS or private.is_defined_in_python(func)


def with_numbers_as_tensors(func: OpOverload, args: Sequence[Any]) -> list[Any] | None:
    """The arguments with each number turned back into the tensor that it was, or None if there is no such number.

    Torch hands a mode a plain number in place of a tensor that was made from one, and most ops then refuse it.
    """
    if private.allows_numbers_as_tensors(private.schema_of(func).name.partition("::")[2]):
        return None
    repaired = [
        torch.scalar_tensor(value, dtype=_NUMBER_TYPES[type(value)])
        if type(value) in _NUMBER_TYPES and str(argument.type) in ("Tensor", "Optional[Tensor]")
        else value
        for argument, value in zip(private.schema_of(func).arguments, args, strict=False)
    ]
    return repaired if any(map(is_not, repaired, args)) else None


def can_run_parts(func: OpOverload, args: Sequence[Any]) -> bool:
    """Whether `run_parts` would give the same result as the whole composite op."""
    if private.schema_of(func).name in _OTHER_ALGORITHM_UNDER_A_MODE:
        return False
    if private.mode_count() or private.are_transforms_active():
        return False
    return all(tensor.layout is torch.strided and not tensor.is_nested for tensor in tensors_in(args))


def run_parts(mode: Any, func: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Run a composite op so that its parts reach the mode, as they do outside `inference_mode`."""
    parts = partial(private.keyed_call_of(func), DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
    return _run(mode, func, parts, marks_inside=True)


def _run(mode: Any, func: OpOverload, kernel: Callable[[], Any], marks_inside: bool) -> Any:
    """Call `kernel` with the dispatch keys that it would have had without our mode."""
    included, excluded = private.included_keys(), private.excluded_keys() - _SNAPSHOT
    with enable_reentrant_dispatch():
        if not _is_inside_subclass(type(mode)):
            keys = _keys_of_caller(func)
            if not torch.is_inference_mode_enabled():
                keys -= _VIEW_TRACKING
            if _leaves_tracking_to_parts(func):
                keys |= _VIEW_TRACKING
            excluded = (excluded - keys - _LAZY_VALUES) | (private.excluded_keys() & keys)
            if not private.are_transforms_active():
                excluded -= _TRANSFORMS
        with private.ForceDispatchKeys(included, excluded):
            if not marks_inside:
                return kernel()
            private.push_mode(mode)
            try:
                return kernel()
            finally:
                private.pop_mode()


def _is_inside_subclass(our_mode: Any) -> bool:
    """Whether a tensor subclass or another mode is running this op. The keys are then off without us too."""
    frame: FrameType | None = sys._getframe(1)
    ours = inspect.unwrap(our_mode.__torch_dispatch__).__code__
    while frame and (frame.f_code.co_name != "__torch_dispatch__" or frame.f_code is ours):
        frame = frame.f_back
    return frame is not None
