"""The ranges that users add themselves: `wrap`, `layer`, and those pushed through `torch.cuda.nvtx`."""

import inspect
import sys
import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from types import FunctionType
from typing import Any, TypeVar

import torch
from torch.compiler import is_dynamo_compiling

from pyprof.model.marker import LAYER_PREFIX
from pyprof.nvtx import private
from pyprof.nvtx.markers.calls import Op, calls
from pyprof.nvtx.markers.ranges import Close, Label, close_nothing, listeners, open_layer
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled, not_compiled_itself

Result = TypeVar("Result")
_CACHED_LABELS = 4096  # Names that never repeat, such as one with a step's number, must not fill the memory.
wrapped = Patches()


def wrap(mod: Any, fn_name: str) -> None:
    """Mark each call of `mod.fn_name` with its arguments, until `shutdown()`.

    `mod` is a class, an instance or a Python module: a custom Function, say, or a compiled extension.
    """
    function = getattr(mod, fn_name)
    if not callable(function):
        raise TypeError(f"pyprof.wrap: {fn_name!r} of {mod!r} is not callable")
    if fn_name in vars(mod) and hasattr(function, "_pyprof_original"):
        return
    owner = (
        mod.__name__.rpartition(".")[2]
        if inspect.isclass(mod) or inspect.ismodule(mod)
        else type(mod).__name__
    )
    binding: Callable[[Any], Any] | None = None
    if inspect.isclass(mod):
        stored = inspect.getattr_static(mod, fn_name)
        if isinstance(stored, classmethod):
            function, binding = stored.__func__, classmethod
        elif isinstance(stored, staticmethod) or not hasattr(type(stored), "__get__"):
            binding = staticmethod
    takes_receiver = inspect.isclass(mod) and binding is not staticmethod
    original = getattr(function, "_pyprof_original", function) if inspect.isfunction(function) else function
    is_function = inspect.isclass(mod) and issubclass(mod, torch.autograd.Function)
    op = Op(f"{owner}.{fn_name}", is_function_forward=is_function and fn_name == "forward")
    marked = _marked(op, original, takes_receiver)
    wrapped.replace(mod, fn_name, binding(marked) if binding else marked)


def _marked(op: Op, function: Callable[..., Result], takes_receiver: bool) -> Callable[..., Result]:
    """A wrapper that runs `function` inside a marker. `takes_receiver` says that it is a method."""
    _is_compiling, _function = is_dynamo_compiling, function
    _Exception, _note_exception = Exception, calls.note_exception

    @never_compiled
    def _open_marker(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Close:
        if not listeners.any or torch.jit.is_tracing():
            return close_nothing
        # `self` and `ctx` are left out, so that a formula sees the arguments as the caller gave them.
        if takes_receiver or (args and isinstance(args[0], torch.autograd.function.FunctionCtx)):
            args = args[1:]
        return calls.open(op, args, kwargs, sys._getframe(1).f_back)

    @not_compiled_itself
    def call(*args: Any, **kwargs: Any) -> Result:
        if _is_compiling():
            return _function(*args, **kwargs)
        close = _open_marker(args, kwargs)
        try:
            return _function(*args, **kwargs)
        except _Exception:
            _note_exception()
            raise
        finally:
            close()

    # TorchScript compiles the original's source with the wrapper's names. So `call` uses no global of
    # ours, is given the original's, and hides none of them behind a plain name.
    names = getattr(function, "__globals__", globals())
    marked = wraps(function)(FunctionType(call.__code__, names, closure=call.__closure__))
    vars(marked)["_pyprof_original"] = function
    return marked


@lru_cache(maxsize=_CACHED_LABELS)
def _label(text: str) -> Label:
    return Label(text)


class _OpenRanges(threading.local):
    def __init__(self) -> None:
        self.layers: list[tuple[layer, Close]] = []
        self.pushed: list[Close] = []


_open = _OpenRanges()


class layer:
    """Name the ops inside a `with` block or a decorated function, and their backward ops. Layers nest."""

    def __init__(self, name: str) -> None:
        self.name = name

    @never_compiled
    def __enter__(self) -> None:
        if not is_dynamo_compiling():
            _open.layers.append((self, open_layer(_label(f"{LAYER_PREFIX}{self.name}"))))

    @never_compiled
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if is_dynamo_compiling():
            return
        for index in reversed(range(len(_open.layers))):
            if _open.layers[index][0] is self:
                _open.layers.pop(index)[1]()
                return

    def __call__(self, function: Callable[..., Result]) -> Callable[..., Result]:
        @wraps(function)
        @not_compiled_itself
        def in_layer(*args: Any, **kwargs: Any) -> Result:
            if is_dynamo_compiling():
                return function(*args, **kwargs)
            with self:
                return function(*args, **kwargs)

        return in_layer


class TorchNvtx:
    """Replaces the bindings behind `torch.cuda.nvtx`, so its ranges reach torch.profiler and work without CUDA."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self._is_stub = not private.HAS_NVTX

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    @never_compiled
    def rangePushA(self, text: str) -> int:
        open_range = open_layer if text.startswith(LAYER_PREFIX) else Label.open_annotation
        _open.pushed.append(open_range(_label(text), self._is_stub))
        return len(_open.pushed) - 1 if self._is_stub else self._original.rangePushA(text)

    @never_compiled
    def rangePop(self) -> int:
        if _open.pushed:
            _open.pushed.pop()()
        return len(_open.pushed) if self._is_stub else self._original.rangePop()
