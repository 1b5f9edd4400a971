"""Notices threads that may have run ops while torch.profiler was not recording them."""

import sys
import threading
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any

from pyprof.nvtx.collectors import native_threads
from pyprof.nvtx.collectors.safe_points import frames_of_other_threads
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import code_run_by, not_compiled_itself

_WAKING_NS = 20_000  # A thread that used less CPU time than this only woke up, and ran no op.
# A pool's worker may run torch, though its stack shows no sign of that while it is idle.
_RUN_ANY_CODE = (
    "concurrent.futures.thread",
    "concurrent.futures.process",
    "multiprocessing.pool",
)


class OtherThreads:
    """Python cannot see another thread's ops, so this goes by its CPU time and by whose code it runs."""

    def __init__(self) -> None:
        self._own = threading.current_thread()
        self._cpu_before = {thread: _cpu_time_ns(thread) for thread in self._using_torch()}
        self._started: list[str] = []
        self._patches = Patches()
        self._patches.wrap(threading.Thread, "start", self._noting)

    def _noting(self, start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
        @wraps(start)
        @not_compiled_itself
        def note_and_start(thread: threading.Thread) -> None:
            target = code_run_by(thread)
            if may_use_torch(getattr(target, "__globals__", None)):
                self._started.append(thread.name)
            start(thread)

        return note_and_start

    def close(self) -> tuple[str, ...]:
        """Stop watching, and return the names of the threads that have worked."""
        self._patches.close()
        worked = [
            thread.name
            for thread in {*self._cpu_before, *self._using_torch()}
            if not 0 <= _cpu_time_ns(thread) - self._cpu_before.get(thread, 0) < _WAKING_NS
        ]
        return tuple(sorted({*worked, *self._started}))

    def _using_torch(self) -> list[threading.Thread]:
        frames = frames_of_other_threads()
        frames[threading.get_ident()] = sys._getframe(1)  # This frame itself would make a reference cycle.
        others = [thread for thread in threading.enumerate() if thread is not self._own]
        return [thread for thread in others if _runs_torchs_users(frames.get(thread.ident or 0))]


def _cpu_time_ns(thread: threading.Thread) -> int:
    return native_threads.cpu_time_ns(thread.native_id or 0)


def _runs_torchs_users(frame: FrameType | None) -> bool:
    while frame:
        if may_use_torch(frame.f_globals):
            return True
        frame = frame.f_back
    return False


def may_use_torch(module: dict[str, Any] | None) -> bool:
    """Whether code with these globals may run ops. None stands for a callable that is no plain function."""
    if module is None:
        return True
    name = str(module.get("__name__"))
    if name.startswith("pyprof."):
        return False
    return name in ("__main__", *_RUN_ANY_CODE) or any(map(_is_from_torch, list(module.values())))


def _is_from_torch(value: Any) -> bool:
    is_module = type(value) is type(sys)
    name = vars(value).get("__name__") if is_module else type(value).__module__
    return isinstance(name, str) and name.partition(".")[0] == "torch"
