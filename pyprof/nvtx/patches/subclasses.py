"""Lets a program construct its tensor subclasses while ops are marked.

A tensor that has passed through a dispatch mode already has a Python object of the plain class, and cannot be given
one of a subclass. So the constructors run without our mode.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.markers.dispatch import MODE, is_only_mode
from pyprof.nvtx.patching import Patches


def allow_subclasses(patches: Patches) -> None:
    def allow(kind: type) -> None:
        patches.wrap(kind, "__new__", lambda construct: staticmethod(_unmarked(construct)))

    def allow_once_defined(kind: Any, /, **options: Any) -> None:
        super(torch.Tensor, kind).__init_subclass__(**options)
        if _bypasses_tensor(kind):
            allow(kind)

    allow(torch.Tensor)
    for kind in set(filter(_bypasses_tensor, _descendants(torch.Tensor))):
        allow(kind)
    patches.replace(torch.Tensor, "__init_subclass__", classmethod(allow_once_defined))


def _descendants(kind: type[torch.Tensor]) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def _bypasses_tensor(kind: type) -> bool:
    """Whether its `__new__` calls the C class behind `torch.Tensor` directly, which cannot be patched."""
    code = getattr(kind.__new__, "__code__", None) if "__new__" in vars(kind) else None
    return code is not None and not private.TENSOR_BASE_NAMES.isdisjoint(code.co_names)


def _unmarked(construct: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(construct)
    @private.never_compiled
    def new(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        if cls is torch.Tensor or not is_only_mode():
            return construct(cls, *args, **kwargs)
        private.pop_mode()
        try:
            return construct(cls, *args, **kwargs)
        finally:
            private.push_mode(MODE)

    return new
