"""Notices when the program starts and stops a profiler of its own."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.autograd import profiler_legacy

from pyprof.nvtx import private
from pyprof.nvtx.collectors.torch_profiler import TorchCollector
from pyprof.nvtx.markers.ranges import nvtx_tool_attached
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled

_ITT_COLLECTOR = "INTEL_LIBITTNOTIFY64"  # VTune sets this variable.


def watch_profilers(patches: Patches, starting: Callable[[], None], stopped: Callable[[], None]) -> None:
    starts = [private.PREPARE_PROFILER_SLOT, (profiler_legacy.profile, "__enter__")]
    _announce(patches, starts, starting, stopped)


def handle_emitters(patches: Patches, starting: Callable[[], None], stopped: Callable[[], None]) -> None:
    """Torch counts `emit_nvtx` and `emit_itt` as profilers. Give way if a tool listens, or else disable them."""

    def disabled(make: Callable[..., None]) -> Callable[..., None]:
        return lambda emitter, *_, **__: make(emitter, enabled=False)

    is_heard = {
        torch.autograd.profiler.emit_nvtx: nvtx_tool_attached(),
        torch.autograd.profiler.emit_itt: _ITT_COLLECTOR in os.environ,
    }
    for emitter, has_tool in is_heard.items():
        if has_tool:
            _announce(patches, [(emitter, "__enter__")], starting, stopped)
        else:
            patches.wrap(emitter, "__init__", disabled)


def _announce(
    patches: Patches, starts: list[private.Slot], starting: Callable[[], None], stopped: Callable[[], None]
) -> None:
    def is_theirs(profiler: Any) -> bool:
        return profiler.enabled and not TorchCollector.is_switching

    def before(start: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(start)
        @never_compiled
        def announced(profiler: Any, *args: Any, **kwargs: Any) -> Any:
            if is_theirs(profiler):
                TorchCollector.drop_inherited_session()
                starting()
            return start(profiler, *args, **kwargs)

        return announced

    def after(stop: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(stop)
        @never_compiled
        def announced(profiler: Any, *args: Any, **kwargs: Any) -> Any:
            result = stop(profiler, *args, **kwargs)
            if is_theirs(profiler):
                stopped()
            return result

        return announced

    for kind, start in starts:
        patches.wrap(kind, start, before)
        patches.wrap(kind, "__exit__", after)
