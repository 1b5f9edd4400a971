"""What a script gets when it reads a tensor that was never computed."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.blocks import is_made_up, is_on_gpu, stand_in_for
from pyprof.pretend.gpu.compiled.recording import recorder
from pyprof.pretend.gpu.deferred import value_of
from pyprof.pretend.gpu.log import log

_TESTS = ("lt", "le", "gt", "ge", "eq", "ne", "bool")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")


def _followed(number: Any) -> Any:
    kind = {float: MadeUpFloat, int: MadeUpInt}.get(type(number))
    return kind(number) if kind else number


def _follows_its_uses(kind: Any) -> Any:
    """Sums of it are made up too, and comparing it is a branch."""
    plain = kind.__base__

    def operation(name: str, is_test: bool) -> Callable[..., Any]:
        def apply(*operands: Any) -> Any:
            if is_test:
                log.made_up("branch")
            return _followed(getattr(plain, name)(*operands))

        return apply

    for name in (*_TESTS, *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "neg", "abs"):
        setattr(kind, f"__{name}__", operation(f"__{name}__", name in _TESTS))
    return kind


@_follows_its_uses
class MadeUpFloat(float):
    __slots__ = ()


@_follows_its_uses
class MadeUpInt(int):
    __slots__ = ()


def _reading_all(read: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(read)
    def reading(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        if tensor.is_meta:
            return read(tensor, *args, **kwargs)
        recorder.read_by_the_host([tensor])
        if is_on_gpu(tensor):
            log.copy(tensor, "DtoH", True)
        is_its_own = not is_made_up(tensor)
        if not is_its_own and (value := value_of(tensor)) is not None:
            tensor = value
        elif not is_its_own:
            log.made_up("value" if tensor.is_floating_point() else "count")
            tensor = stand_in_for(tensor)
        with private.DisableTorchDispatch():
            if read.__name__ == "numpy" and not is_its_own:  # The script may write into the array.
                tensor = tensor.clone(memory_format=torch.contiguous_format)
            return read(tensor, *args, **kwargs)

    return reading


def make_up_values(patches: Patches) -> None:
    item = Tensor.item

    def read_item(tensor: Tensor) -> Any:
        return _followed(item(tensor)) if is_made_up(tensor) and value_of(tensor) is None else item(tensor)

    def fill(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return torch.nn.init.normal_(tensor)

    patches.replace(torch.nn.init, "trunc_normal_", fill)  # It draws again until its values are in range.
    patches.replace(Tensor, "item", read_item)
    for name in ("tolist", "numpy", "__repr__"):
        patches.wrap(Tensor, name, _reading_all)
