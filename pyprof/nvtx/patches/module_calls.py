"""Which modules a timed step calls. Two modules can run the same ops, and a trace can't tell them apart."""

from functools import wraps
from typing import Any

from torch.compiler import is_dynamo_compiling

from pyprof.nvtx import private
from pyprof.nvtx.markers.calls import calls
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import not_compiled_itself


class ModuleCalls:
    def __init__(self, patches: Patches) -> None:
        self._called: list[int] = []
        self._marked: list[str] = []
        self._marked_ids: list[int] = []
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
                note(id(args[0]))
            return call(*args, **kwargs)

        own.replace(*private.MODULE_CALL_SLOT, noted)

        @patches.callback
        def stop() -> None:
            self._is_on = False
            if not private.has_compiled():
                own.close()

    def begin_step(self) -> None:
        self._called.clear()

    def end_marked_step(self) -> None:
        self._paths, self._marked_ids = calls.module_paths(), list(self._called)
        self._marked = self._called_paths()

    def replaced_paths(self) -> tuple[str, ...]:
        """The modules of the marked step that this step has left out, or in whose place it called others."""
        if self._called == self._marked_ids:
            return ()
        called = self._called_paths()
        replaced = set(self._marked).difference(called)
        if len(called) == len(self._marked):
            replaced.update(
                theirs for theirs, ours in zip(self._marked, called, strict=True) if theirs != ours
            )
        return tuple(sorted(replaced - {""}))

    def _called_paths(self) -> list[str]:
        return [self._paths.get(module, "") for module in self._called]
