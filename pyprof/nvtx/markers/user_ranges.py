"""Tracks the long ranges that are open in torch.profiler, so that they can be carried into its next session.

A range that begins in one session and ends in another would make torch write to freed memory.
"""

import threading
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import not_compiled_itself

# Each open range's name, thread and handle in torch, outermost first.
_open: dict[object, tuple[str, int, Any]] = {}


def open_user_range(name: str) -> Callable[[], None]:
    """Open a range, and return the function that closes it."""
    key = object()
    _open[key] = name, threading.get_ident(), private.open_user_range(name)
    return partial(_close, key)


def _close(key: object) -> None:
    if entry := _open.pop(key, None):
        private.close_user_range(entry[2])


def end_all() -> None:
    """End every open range. Torch ignores a second end, so their owners can still close them."""
    for key in reversed(list(_open)):
        if entry := _open.get(key):  # Its owner, on another thread, may be ending it by now.
            private.close_user_range(entry[2])


def reopen_on_this_thread() -> None:
    for key, (name, thread, _) in list(_open.items()):
        if thread == threading.get_ident():
            _open[key] = name, thread, private.open_user_range(name)


def track_record_functions(patches: Patches) -> None:
    """Track the program's own `record_function` ranges as well."""
    kind = torch.autograd.profiler.record_function
    enter, leave = kind.__enter__, kind.__exit__

    @wraps(enter)
    @not_compiled_itself
    def enter_and_track(self: Any) -> Any:
        entered = enter(self)
        if not is_dynamo_compiling() and isinstance(self.record, torch.ScriptObject):
            _close(id(self))  # A recursive function enters its decorator's range again.
            _open[id(self)] = self.name, threading.get_ident(), self.record
        return entered

    @wraps(leave)
    @not_compiled_itself
    def leave_and_forget(self: Any, *error: Any, **named: Any) -> Any:
        entry = None if is_dynamo_compiling() else _open.pop(id(self), None)
        if entry and entry[2] is not self.record:
            private.close_user_range(entry[2])
        return leave(self, *error, **named)

    patches.replace(kind, "__enter__", enter_and_track)
    patches.replace(kind, "__exit__", leave_and_forget)
    patches.callback(_forget_record_functions)


def _forget_record_functions() -> None:
    for key in [key for key in _open if isinstance(key, int)]:
        _open.pop(key, None)
