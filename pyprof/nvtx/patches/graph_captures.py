"""Keeps our dispatch mode out of the capture of a CUDA graph.

Under a mode torch picks some different ops, and a graph would go on replaying those long after the recording. A
backward pass takes its modes from the thread that starts it, so it is captured without ours too.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from pyprof.nvtx.gpus import is_capturing_graph
from pyprof.nvtx.markers import mode_keys
from pyprof.nvtx.markers.dispatch import place_mode, set_aside, set_mode_on_this_thread
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled

_capturing: set[int] = set()  # The ids of the graphs that any thread is capturing.


def is_any_capture_open() -> bool:
    return bool(_capturing)


def watch_captures(patches: Patches) -> None:
    """Patch `CUDAGraph`, which `torch.cuda.graph`, `make_graphed_callables` and torch.compile all use."""
    patches.wrap(torch.cuda.graphs.CUDAGraph, "capture_begin", _beginning)
    patches.wrap(torch.cuda.graphs.CUDAGraph, "capture_end", _ending)
    patches.callback(_forget_captures)
    if is_capturing_graph():  # It began before we watched.
        set_aside.for_capture = False


def _beginning(begin: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(begin)
    @never_compiled
    def begin_without_mode(graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = begin(graph, *args, **kwargs)
        _capturing.add(id(graph))
        if set_aside.for_capture is None:
            set_aside.for_capture = place_mode(False)
            mode_keys.outlast_open_blocks()
        return result

    return begin_without_mode


def _ending(end: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(end)
    @never_compiled
    def end_and_restore_mode(graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return end(graph, *args, **kwargs)
        finally:
            _capturing.discard(id(graph))
            mode_returns, set_aside.for_capture = set_aside.for_capture, None
            if mode_returns:
                set_mode_on_this_thread(True)

    return end_and_restore_mode


def _forget_captures() -> None:
    """Forget the open captures, since without the patches we will not see them end."""
    _capturing.clear()
    set_aside.for_capture = None
