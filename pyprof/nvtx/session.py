"""Switches marking on and off as profilers start and stop."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.markers import annotations
from pyprof.nvtx.markers.calls import calls
from pyprof.nvtx.markers.dispatch import set_mode_on_this_thread
from pyprof.nvtx.markers.ranges import listeners, nvtx_tool_attached
from pyprof.nvtx.patches import older_torch
from pyprof.nvtx.patches.graph_captures import is_any_capture_open, watch_captures
from pyprof.nvtx.patches.kernel_launches import mark_kernels
from pyprof.nvtx.patches.subclasses import allow_subclasses
from pyprof.nvtx.patches.without_mode import register_kernels
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import ProfilerType, never_compiled


class _Session:
    """The one object that decides whether ops are marked, and that owns the patches that marking needs."""

    def __init__(self) -> None:
        self._users: set[object] = set()  # These are `init` and each recorder that has joined.
        self._pauses = 0
        self._forced = False
        self._skips_ops = False
        self._is_held = False
        self._nvtx_tool = False
        self._profiler = ProfilerType.NONE
        self._while_used = Patches()
        self._while_marking = Patches()
        # These patches must stay for as long as any thread has our mode.
        self._mending: Patches | None = None
        self._threads_with_mode: set[threading.Thread] = set()
        self._lock = threading.RLock()

    def join(self, user: object, force: bool = False) -> None:
        """Mark on behalf of `user` whenever a profiler listens. With `force`, mark even if none seems to."""
        with self._lock:
            if not self._users:
                self._install()
            self._users.add(user)
            self._forced |= force
            self._refresh()

    def leave(self, user: object) -> None:
        with self._lock:
            self._users.discard(user)
            self._forced &= user is not init and bool(self._users)
            self._refresh()
            if not self._users:
                self._while_used.close()
                if self._mending and not self._threads_with_mode:
                    self._mending.close()
                    self._mending = None

    def end(self) -> None:
        for user in list(self._users):
            self.leave(user)

    def end_in_child(self) -> None:
        self._lock = threading.RLock()  # Another thread may have held it at the fork.
        self._threads_with_mode.clear()
        self.end()

    def is_idle(self) -> bool:
        """Whether no profiler is listening, and no recorder is about to start one."""
        return not listeners.any and self._users == {init} and not self._pauses

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self._refresh()
        try:
            yield
        finally:
            self._pauses -= 1
            self._refresh()

    @property
    def marks_every_op(self) -> bool:
        """Whether `init()` has asked for markers in every step, where a recorder would mark only one."""
        return init in self._users

    @contextmanager
    def without_op_markers(self) -> Iterator[None]:
        self._skips_ops = True
        self._refresh()
        try:
            yield
        finally:
            self._skips_ops = False
            self._refresh()

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Pause while the program's own profiler runs, since it would count each marked op twice."""
        with nullcontext() if self.marks_every_op else self.paused():
            yield

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep marking as it is while the profiler restarts, so that what it has learnt is not lost."""
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            self._refresh()

    def hear_of(self, profiler: ProfilerType) -> None:
        """Take note that a recorder has started or stopped a profiler that our patches do not notice."""
        self._profiler = profiler
        self._refresh()

    def _install(self) -> None:
        self._nvtx_tool = nvtx_tool_attached()
        self._profiler = _running_profiler()
        patches = self._while_used
        patches.wrap(*private.ENABLE_PROFILER_SLOT, partial(self._noticing, starts=True))
        patches.wrap(*private.DISABLE_PROFILER_SLOT, partial(self._noticing, starts=False))
        patches.wrap(*private.NVTX_SLOT, annotations.TorchNvtx)
        patches.around_threads(self._marking_thread)
        if self._mending is None:
            self._mending = Patches()
            older_torch.mend(self._mending)
            allow_subclasses(self._mending)
            watch_captures(self._mending)
            register_kernels()

    def _noticing(self, switch_profiler: Callable[..., Any], starts: bool) -> Callable[..., Any]:
        @wraps(switch_profiler)
        @never_compiled
        def switch(*args: Any, **kwargs: Any) -> Any:
            try:
                return switch_profiler(*args, **kwargs)
            finally:
                self._profiler = _running_profiler() if starts else ProfilerType.NONE
                self._refresh()

        return switch

    @contextmanager
    def _marking_thread(self, thread: threading.Thread) -> Iterator[None]:
        # A mode can be added to a thread only from inside it, and its start is our one chance to run there.
        if self._users and (listeners.ops or self._nvtx_tool) and not is_any_capture_open():
            self._threads_with_mode.add(thread)
            set_mode_on_this_thread(True)
        try:
            yield
        finally:
            set_mode_on_this_thread(False)  # Freeing it after Python has left the thread can deadlock.
            self._threads_with_mode.discard(thread)

    def _refresh(self) -> None:
        """Bring the listeners, the patches and this thread's mode in line with the current state."""
        with self._lock:
            if self._is_held:
                return
            wanted = bool(self._users) and not self._pauses
            was_marking = listeners.any
            listeners.emit_nvtx = self._profiler == ProfilerType.NVTX
            listeners.torch = wanted and self._profiler == ProfilerType.KINETO
            listeners.nvtx = wanted and (self._nvtx_tool or self._forced or listeners.emit_nvtx)
            listeners.any = listeners.torch or listeners.nvtx
            listeners.ops = listeners.any and (self.marks_every_op or not self._skips_ops)
            if listeners.any != was_marking:
                calls.reset()
                self._while_marking.close()
                if listeners.any:
                    mark_kernels(self._while_marking)
            set_mode_on_this_thread(listeners.ops)


def _running_profiler() -> ProfilerType:
    kind = private.profiler_of_this_thread()
    # A profiler that records all threads is not reported as any one thread's.
    if kind == ProfilerType.NONE and private.is_profiler_enabled():
        return ProfilerType.KINETO
    return kind


session = _Session()
_has_said_idle = False


def init(*ignored: Any, force: bool = False, **also_ignored: Any) -> None:
    """Run every op inside a marker whenever a profiler is attached, or always with `force=True`.

    PyProf's arguments are accepted and ignored: what they switched on is always recorded.
    """
    global _has_said_idle
    session.join(init, force)
    in_worker = torch.multiprocessing.current_process().name != "MainProcess"
    if session.is_idle() and not _has_said_idle and not in_worker:
        _has_said_idle = True
        print(
            "pyprof: no profiler is attached, so nothing is marked until one starts; "
            "init(force=True) marks anyway",
            file=sys.stderr,
        )


def shutdown() -> None:
    """Undo `init()` and every `wrap()`."""
    annotations.wrapped.close()
    session.leave(init)


atexit.register(session.end)
if hasattr(os, "register_at_fork"):
    # No tool collects a forked worker's ranges, and torch.profiler would pile them up in its memory.
    os.register_at_fork(after_in_child=session.end_in_child)
