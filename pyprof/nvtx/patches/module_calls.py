"""Notes which modules a step calls, and from which lines.

A step without markers borrows its modules and lines from the marked step, by matching their ops. Two branches
can run the same ops, so the trace alone cannot show that a step took another one. The module calls often can.
"""

import sys
from functools import wraps
from types import CodeType
from typing import Any

from torch.compiler import is_dynamo_compiling

from pyprof.nvtx import private
from pyprof.nvtx.markers.calls import calls
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import MODULE_CALL, not_compiled_itself

# The module's id, the code that called it, and the offset of the calling instruction.
Call = tuple[int, CodeType, int]


class ModuleCalls:
    def __init__(self, patches: Patches) -> None:
        self._called: list[Call] = []
        self._marked: list[Call] = []
        self._paths: dict[int, str] = {}
        self._is_on = True
        if not private.has_compiled():
            self._watch(patches)

    def _watch(self, patches: Patches) -> None:
        call, note, own = getattr(*private.MODULE_CALL_SLOT), self._called.append, Patches()

        @wraps(call)
        @not_compiled_itself
        def noted(*args: Any, **kwargs: Any) -> Any:  # Passing `args` on whole is much the cheapest call.
            if not is_dynamo_compiling() and self._is_on:
                frame: Any = sys._getframe(1)
                while frame and frame.f_code is not MODULE_CALL:  # Other patches may lie round this one.
                    frame = frame.f_back
                if frame := frame and frame.f_back:
                    note((id(args[0]), frame.f_code, frame.f_lasti))
            return call(*args, **kwargs)

        own.replace(*private.MODULE_CALL_SLOT, noted)

        @patches.callback
        def stop() -> None:
            self._is_on = False
            if not private.has_compiled():  # Removing the patch could make Dynamo compile again.
                own.close()

    def begin_step(self) -> None:
        self._called.clear()

    def end_marked_step(self) -> None:
        self._paths, self._marked = calls.module_paths(), list(self._called)

    def replaced_paths(self) -> tuple[str, ...]:
        """The modules of the marked step that this step has left out, or in whose place it called others."""
        if self._called == self._marked:
            return ()
        return _left_out(self._paths_of(self._marked), self._paths_of(self._called))

    def bypassed_lines(self) -> tuple[str, ...]:
        """The lines that called a module in the marked step, where this step has gone another way."""
        if self._called == self._marked:
            return ()
        lines = {site: _line_at(*site) for site in {call[1:] for call in (*self._marked, *self._called)}}
        marked, called = ([lines[call[1:]] for call in step] for step in (self._marked, self._called))
        return _left_out(marked, called)

    def _paths_of(self, step: list[Call]) -> list[str]:
        return [self._paths.get(module, "") for module, _, _ in step]


def _left_out(marked: list[str], called: list[str]) -> tuple[str, ...]:
    """The marked step's items that the other step lacks, or has at other positions in a list of equal length."""
    missing = set(marked).difference(called)
    if len(called) == len(marked):
        missing.update(theirs for theirs, ours in zip(marked, called, strict=True) if theirs != ours)
    return tuple(sorted(missing - {""}))


def _line_at(code: CodeType, offset: int) -> str:
    """Gives `file:line`. A frame's own `f_lineno` searches the same table, which is too slow for every call."""
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return f"{code.co_filename}:{line or 0}"
