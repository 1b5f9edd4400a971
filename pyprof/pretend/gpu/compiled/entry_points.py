"""What `torch.compile` and its kin give a script: functions that tell the recorder where compiled code runs."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from types import ModuleType
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.compiled.recording import recorder
from pyprof.pretend.gpu.log import log

_GRAPHED_MODES = ("reduce-overhead", "max-autotune")
_FSDP = "torch.distributed.fsdp"
_NOTE = (
    "torch.compile's fusion is modelled, with a graph break only where the script reads a value or disables it. "
    "The time to compile is left out."
)


@dataclass(frozen=True)
class _Compiler:
    is_graphed: bool

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def compiled(*args: Any, **kwargs: Any) -> Any:
            log.note(_NOTE)
            with recorder.compiled(self.is_graphed):
                return function(*args, **kwargs)

        return compiled


def _compile(model: Any = None, **options: Any) -> Any:
    if model is None:
        return partial(_compile, **options)
    backend = options.get("backend") or "inductor"
    if options.get("disable"):
        return model
    if backend != "inductor":
        log.note(f"Only Inductor's fusion is modelled, so what {backend!r} compiles is priced op by op.")
        return model
    asks_for_graphs = (options.get("options") or {}).get("triton.cudagraphs")
    compiler = _Compiler(options.get("mode") in _GRAPHED_MODES or bool(asks_for_graphs))
    if isinstance(model, torch.nn.Module):
        # Libraries know a compiled model by this class, and its weights' names get the prefix of a real one's.
        return importlib.import_module(private.DYNAMO_FRAMES_MODULE).OptimizedModule(model, compiler)
    return compiler(model)


def _never_compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def uncompiled(*args: Any, **kwargs: Any) -> Any:
        with recorder.paused():
            return function(*args, **kwargs)

    return uncompiled


def _is_torchs(module_name: Any) -> bool:
    return str(module_name).partition(".")[0] == "torch"


def _disabling(disable: Callable[..., Any]) -> Callable[..., Any]:
    """Torch disables much of itself, such as checkpoints and DTensor, that the compiler traces by other means."""

    @wraps(disable)
    def disabled(fn: Any = None, recursive: bool = True, **options: Any) -> Any:
        if fn is None:
            return partial(disabled, recursive=recursive, **options)
        if isinstance(fn, torch.nn.Module) or (isinstance(fn, type) and issubclass(fn, torch.nn.Module)):
            fn.forward = _never_compiled(fn.forward)
            return fn
        owner = getattr(fn, "__module__", None)
        if isinstance(fn, type) or not recursive or (_is_torchs(owner) and not str(owner).startswith(_FSDP)):
            return disable(fn, recursive, **options)
        return _never_compiled(fn)

    return disabled


def _true_when_compiled(is_compiling: Callable[[], bool]) -> Callable[[], bool]:
    """Libraries skip checks that read values when they are compiled. Torch's own code would start to trace."""

    @wraps(is_compiling)
    def answer() -> bool:
        if not recorder.is_inside:
            return False
        asker = str(sys._getframe(1).f_globals.get("__name__"))
        return asker.partition(".")[0] not in ("torch", "pyprof")

    return answer


def _with_uncompiled_hooks(register: Callable[..., Any]) -> Callable[..., Any]:
    """A tensor's hook runs as a part of the autograd node that made the tensor."""

    @wraps(register)
    def register_hook(tensor: torch.Tensor, hook: Callable[..., Any]) -> Any:
        return register(tensor, _never_compiled(hook) if recorder.is_on else hook)

    return register_hook


def model_compilation(patches: Patches) -> None:
    def patch_dynamo(dynamo: ModuleType) -> None:
        patches.wrap(dynamo, "disable", _disabling)
        patches.replace(dynamo, "graph_break", lambda *args, **kwargs: recorder.break_graph())

    def patch_first_fsdp(module: ModuleType) -> None:
        for name in private.FIRST_FSDP_HOOKS:
            patches.wrap(module, name, _never_compiled)

    patches.replace(torch, "compile", _compile)
    patches.when_imported(private.DYNAMO_MODULE, patch_dynamo)
    patches.when_imported(f"{_FSDP}.fully_sharded_data_parallel", patch_first_fsdp)
    patches.wrap(torch.Tensor, "register_hook", _with_uncompiled_hooks)
    for name in ("is_compiling", "is_dynamo_compiling"):
        patches.wrap(torch.compiler, name, _true_when_compiled)
