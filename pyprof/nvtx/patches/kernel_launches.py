"""Marks the kernels that are launched without the dispatcher: Triton's, and those that Inductor generates."""

import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any

from pyprof.model.signature import Named
from pyprof.nvtx import private
from pyprof.nvtx.markers.calls import Op, calls
from pyprof.nvtx.markers.compiled_runs import graph_running
from pyprof.nvtx.markers.ranges import listeners
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled

_INDUCTOR_FACTS = ("kernel_flop", "kernel_num_gb")


def mark_kernels(patches: Patches) -> None:
    for module, patch in (
        ("triton.runtime.jit", partial(_mark_launches, "JITFunction", _triton_op)),
        ("triton.runtime.interpreter", partial(_mark_launches, "InterpretedFunction", _triton_op)),
        (private.AUTOTUNER_MODULE, partial(_mark_launches, "CachingAutotuner", _fused_op)),
        (private.CODE_CACHE_MODULE, _mark_cpp_kernels),
        (private.COMPILED_GRAPH_MODULE, partial(_mark_region, "CompiledFxGraph", "__call__")),
        (private.COMPILED_GRAPH_MODULE, _follow_compiled_graphs),
        ("torch.cuda.graphs", partial(_mark_region, "CUDAGraph", "replay")),
    ):
        patches.when_imported(module, partial(patch, patches))


@cache
def _op(name: str, facts: Named = ()) -> Op:
    return Op(name, facts=(lambda _: facts) if facts else None)


def _triton_op(kernel: Any) -> Op:
    return _op(getattr(getattr(kernel, "fn", None), "__name__", "triton_kernel"))


def _fused_op(kernel: Any) -> Op:
    meta = getattr(kernel, "inductor_meta", {})
    facts = tuple((name, meta[name]) for name in _INDUCTOR_FACTS if isinstance(meta.get(name), (int, float)))
    return _op(meta.get("kernel_name", "triton_kernel"), facts)


def _mark_launches(name: str, op_of: Callable[[Any], Op], patches: Patches, module: ModuleType) -> None:
    owner = getattr(module, name, None)
    launch = getattr(owner, "run", None)
    if launch is None:
        return

    @wraps(launch)
    @never_compiled
    def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        # torch.profiler names Inductor's launches by itself.
        if not (listeners.ops if op_of is _fused_op else listeners.any) or kwargs.get("warmup"):
            return launch(kernel, *args, **kwargs)
        given = {key: value for key, value in kwargs.items() if key not in ("grid", "warmup", "stream")}
        close = calls.open(op_of(kernel), args, given, sys._getframe().f_back)
        try:
            return launch(kernel, *args, **kwargs)
        finally:
            close()

    patches.replace(owner, "run", run)


def _mark_region(name: str, method: str, patches: Patches, module: ModuleType) -> None:
    """Give a module and a line to work that Python never sees launched: graph replays and C++ wrappers' kernels."""
    owner = getattr(module, name)
    patches.replace(owner, method, _marked(Op(name, is_scope=True), getattr(owner, method)))


def _follow_compiled_graphs(patches: Patches, module: ModuleType) -> None:
    call = module.CompiledFxGraph.__call__

    @wraps(call)
    @never_compiled
    def run(graph: Any, inputs: Any) -> Any:
        with graph_running(graph, inputs if listeners.ops else ()):
            return call(graph, inputs)

    patches.replace(module.CompiledFxGraph, "__call__", run)


def _mark_cpp_kernels(patches: Patches, codecache: ModuleType) -> None:
    """Mark Inductor's CPU kernels. Torch's own option for that would change the code that it generates."""
    loaded = codecache.PyCodeCache
    load = loaded.load_by_key_path.__func__

    def mark_kernels_of(generated: ModuleType) -> ModuleType:
        for name, kernel in list(vars(generated).items()):
            if name.startswith("cpp_") and callable(kernel) and not hasattr(kernel, "__wrapped__"):
                patches.replace(generated, name, _marked(_op(name), kernel))
        return generated

    @wraps(load)
    def load_and_mark(*args: Any, **kwargs: Any) -> ModuleType:
        return mark_kernels_of(load(*args, **kwargs))

    patches.replace(loaded, "load_by_key_path", classmethod(load_and_mark))
    for generated in loaded.modules:
        mark_kernels_of(generated)


def _marked(op: Op, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    @never_compiled
    def run(*args: Any, **kwargs: Any) -> Any:
        close = calls.open(op, () if op.is_scope else args, {}, sys._getframe().f_back)
        try:
            return function(*args, **kwargs)
        finally:
            close()

    return run
