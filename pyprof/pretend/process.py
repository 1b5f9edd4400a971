"""What `pyprof predict` does inside a script's process: it pretends a GPU, and stores what the script did."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, NoReturn

import msgspec

from pyprof.launch.plan import Plan, Task
from pyprof.launch.protection.failures import explain
from pyprof.model.patch_outcomes import Choice
from pyprof.pretend.gpu_packages import remedy_for
from pyprof.pretend.protocol import RESULT_FILE, Card, Extent, Run, World

_ALLOCATOR_SETTINGS = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")


class PretendTask(Task):
    def __init__(self, card: Card, extent: Extent, world: World, choices: tuple[Choice, ...]) -> None:
        self._card, self._extent, self._world, self._choices = card, extent, world, choices
        self._patched: Any = None
        self._end_session: Callable[[], None] | None = None

    def prepare(self, plan: Plan) -> None:
        self._plan, self._run, self._pid = plan, Run(), os.getpid()
        sys.excepthook = self._show_error

    def torch_imported(self) -> None:
        from pyprof.pretend.distributed.joining import pretend_ranks
        from pyprof.pretend.gpu import session

        session.begin(self._card, self._extent, self._world, self._run, self._stop)
        self._end_session = session.end
        pretend_ranks(self._world)
        if self._choices:
            from pyprof.fixes.patches.applying import apply

            self._patched = apply(self._choices)

    def script_ended(self, ending: SystemExit | None) -> None:
        if ending and ending.code:
            if isinstance(ending.code, str):
                print(ending.code, file=sys.stderr)
            error = getattr(sys, "last_value", ending)
            self._run.error = self._explain(error) or self._plain_failure(ending)
            missing = error.args[0] if isinstance(error, KeyError) and error.args else None
            self._run.needs_a_launcher = isinstance(missing, str) and missing in self._world.variables()
        self._stop()

    def _explain(self, error: BaseException) -> str | None:
        return explain(error, str(self._plan.folder)) or remedy_for(error)

    def _plain_failure(self, ending: SystemExit) -> str:
        error = getattr(sys, "last_value", None)
        cause = f"{type(error).__name__}: {error}" if error else ending.code
        cause = cause.splitlines()[0].rstrip(":. ") if isinstance(cause, str) else f"exit code {cause}"
        message = f"{self._plan.program.target}: the script failed ({cause})"
        if made_up := self._run.made_up:
            return f"{message}, perhaps because a value read at {made_up[-1].line} was made up"
        return message

    def _show_error(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        """Print the traceback, unless the protection caused the error and we have a better explanation."""
        if not self._explain(error):
            sys.__excepthook__(kind, error, traceback)

    def _stop(self) -> NoReturn:
        """Store the result and exit at once, since all that a script does on its way out is to save things."""
        if os.getpid() == self._pid:
            if self._end_session:
                self._end_session()
            settings = (os.environ.get(name, "") for name in _ALLOCATOR_SETTINGS)
            self._run.expands_segments = any("expandable_segments:True" in each for each in settings)
            if self._patched:
                self._run.patches, self._run.edits = self._patched.outcomes(), self._patched.edits()
            (self._plan.folder / RESULT_FILE).write_bytes(msgspec.json.encode(self._run))
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):
                stream.flush()
        os._exit(0)
