"""Tensors that say they are on a GPU, and the calls that move them."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.blocks import HOST, has_block, is_gpu, is_on_gpu, record_stream, resizing
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.mode import transfer
from pyprof.pretend.gpu.results import mapped

GPU = torch.device("cuda", 0)
_to, _copy, _device, _type = Tensor.to, Tensor.copy_, Tensor.device, Tensor.type
_parse = getattr(*private.PARSE_TO_SLOT)
_FILLED = ("empty", "zeros", "ones", "full", "rand", "randn", "randint")
_LEGACY_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


def _transferring(to_gpu: bool, waits: bool, call: Callable[[], Tensor]) -> Tensor:
    log.run.uses_gpu = True
    transfer.to_gpu, transfer.waits = to_gpu, waits
    try:
        return call()
    finally:
        transfer.to_gpu = None


def _parse_with_numbers(*args: Any, **kwargs: Any) -> Any:
    """Torch takes a bare number for a device only if it has an accelerator."""
    if args and isinstance(args[0], int):
        args = (torch.device("cuda", args[0]), *args[1:])
    if isinstance(kwargs.get("device"), int):
        kwargs["device"] = torch.device("cuda", kwargs["device"])
    return _parse(*args, **kwargs)


def _move(tensor: Tensor, /, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
    if torch.nn.parameter.is_lazy(tensor):
        tensor.data = _move(tensor.data, *args, **kwargs)
        return tensor
    if "tensor" in kwargs:
        args = (kwargs.pop("tensor"),)
    if args and isinstance(args[0], Tensor):
        args = (args[0].device, args[0].dtype, *args[1:])
    if len(args) > 2 and isinstance(args[-1], bool) and isinstance(args[-2], bool):
        args, copy = args[:-1], args[-1]
    device, dtype, non_blocking, layout = _parse_with_numbers(*args, **kwargs)
    to_gpu = device is not None and is_gpu(device)
    options: dict[str, Any] = {
        "device": HOST if to_gpu else device,
        "dtype": dtype,
        "memory_format": layout or torch.preserve_format,
    }
    if device is None or device.type == "meta" or not has_block(tensor) or to_gpu == is_on_gpu(tensor):
        return _to(tensor, copy=copy, **options)
    return _transferring(to_gpu, not non_blocking, lambda: _to(tensor, copy=True, **options))


def _copy_between(target: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    if not isinstance(source, Tensor) or is_on_gpu(source) == is_on_gpu(target):
        return _copy(target, source)
    return _transferring(is_on_gpu(target), not non_blocking, lambda: _copy(target, source))


def _cuda(tensor: Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Tensor:
    return _move(tensor, GPU if device is None else device, non_blocking=non_blocking, **options)


def _typed(tensor: Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if dtype is None:
        return _type(tensor).replace("torch.", "torch.cuda.") if is_on_gpu(tensor) else _type(tensor)
    name = f"{dtype.__module__}.{dtype.__name__}" if isinstance(dtype, type) else dtype
    if isinstance(name, str) and ".cuda." in name:
        return _cuda(_type(tensor, name.replace(".cuda", "")))
    return _type(tensor, dtype, *args, **kwargs)


def _built_on_the_host(build: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """These copy data to its device beneath every mode."""

    @wraps(build)
    def built(*args: Any, device: Any = None, **kwargs: Any) -> Tensor:
        if device is None:
            follows = args and isinstance(args[0], Tensor)
            device = args[0].device if follows else torch.empty(0).device
        kwargs.pop("pin_memory", None)
        if not is_gpu(device):
            return build(*args, device=device, **kwargs)
        needs_gradient = kwargs.pop("requires_grad", False)
        tensor = _cuda(build(*args, device=HOST, **kwargs))
        return tensor.requires_grad_() if needs_gradient else tensor

    return built


def _heeding_the_device(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Beneath Python, a number is no device, and "on the CPU" can't be told from "where this tensor is"."""

    @wraps(make)
    def made(*args: Any, **kwargs: Any) -> Tensor:
        if isinstance(kwargs.get("device"), int):
            kwargs["device"] = torch.device("cuda", kwargs["device"])
        if str(kwargs.get("device")) == "cpu" and args and isinstance(args[0], Tensor) and is_on_gpu(args[0]):
            return _transferring(False, False, lambda: make(*args, **kwargs))
        return make(*args, **kwargs)

    return made


def _wrapping_on_the_host(wrap: Callable[..., Tensor]) -> Any:
    """A subclass such as DTensor copies its inner tensor's device, and autograd would then look for a driver."""

    def wrapped(*args: Any, **kwargs: Any) -> Tensor:
        if kwargs.get("device") is not None and is_gpu(kwargs["device"]):
            kwargs["device"] = HOST
        return wrap(*args, **kwargs)

    return staticmethod(wrapped)


def _legacy_type(name: str) -> type:
    def new(kind: type, *args: Any) -> Tensor:
        return _cuda(getattr(torch, name)(*args))

    return type(name, (), {"__new__": new, "__module__": "torch.cuda"})


def _on_one_gpu(parallel: Any, inputs: Any, kwargs: Any, device_ids: Any) -> Any:
    """DataParallel's scatter."""
    return [mapped(inputs, Tensor, _cuda)], [
        {name: mapped(each, Tensor, _cuda) for name, each in kwargs.items()}
    ]


def pretend_placement(patches: Patches) -> None:
    methods = {
        "to": _move,
        "cuda": _cuda,
        "cpu": lambda tensor, **options: _move(tensor, HOST, **options),
        "copy_": _copy_between,
        "type": _typed,
        "type_as": lambda tensor, other: _move(tensor, other),
        "pin_memory": lambda tensor, device=None: tensor,
        "record_stream": record_stream,
        "get_device": lambda tensor: 0 if is_on_gpu(tensor) else -1,
        "device": property(lambda tensor: GPU if is_on_gpu(tensor) else _device.__get__(tensor)),
        "is_cuda": property(is_on_gpu),
        "is_cpu": property(lambda tensor: tensor.device.type == "cpu"),
    }
    for name, method in methods.items():
        patches.replace(Tensor, name, method)
    for name in _LEGACY_TYPES:
        patches.replace(torch.cuda, f"{name}Tensor", _legacy_type(f"{name}Tensor"))
    patches.wrap(torch.UntypedStorage, "resize_", resizing)
    patches.wrap(*private.WRAPPER_SUBCLASS_SLOT, _wrapping_on_the_host)
    patches.replace(*private.PARSE_TO_SLOT, _parse_with_numbers)
    patches.replace(torch.nn.DataParallel, "scatter", _on_one_gpu)
    with HOST:  # Torch now lists, once and for all, the real functions that a default device applies to.
        torch.empty(0)
    for name in (*_FILLED, *(f"{name}_like" for name in _FILLED), "arange", "linspace", "eye", "randperm"):
        patches.wrap(torch, name, _heeding_the_device)
        private.script_as(getattr(torch, name), f"aten::{name}")
    for name in _FILLED[:4]:
        patches.wrap(Tensor, f"new_{name}", _heeding_the_device)
    patches.wrap(Tensor, "new_tensor", _built_on_the_host)
    for name in ("tensor", "as_tensor", "asarray"):
        patches.wrap(torch, name, _built_on_the_host)
        private.script_as(getattr(torch, name), f"aten::{name}")
