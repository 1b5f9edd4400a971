"""What `pyprof try` does inside the script's processes."""

import os
import random
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pyprof.launch.plan import Plan, Task
from pyprof.launch.protection.failures import explain
from pyprof.model.importing import when_imported
from pyprof.trials.protocol import ERROR, FOLDER, Orders

if TYPE_CHECKING:
    from pyprof.trials.child.watching import Watch


def _seed() -> int:
    """For a script that sets none. Its ranks would each draw other numbers, and they still do."""
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else 0


class TrialTask(Task):
    follows_children = True

    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._watch: Watch | None = None

    def prepare(self, plan: Plan) -> None:
        self._folder = plan.folder
        random.seed(_seed())
        when_imported("numpy.random", lambda module: module.seed(_seed()))
        with suppress(OSError):  # If memory runs out, Linux then kills the trial, and nothing of the user's.
            Path("/proc/self/oom_score_adj").write_text("1000")

    def torch_imported(self) -> None:
        from pyprof.trials.child.watching import Watch

        self._watch = Watch(self._orders, self._folder / FOLDER, _seed())

    def script_ended(self, ending: SystemExit | None) -> None:
        if ending and ending.code:
            with (
                suppress(FileExistsError),  # The first rank to fail has the cause.
                open(self._folder / FOLDER / ERROR, "x", errors="backslashreplace") as file,
            ):
                file.write(self._cause(ending))
        elif self._watch:
            self._watch.script_ended()

    def _cause(self, ending: SystemExit) -> str:
        if isinstance(ending.code, str):
            return ending.code
        if (error := getattr(sys, "last_value", None)) is None:
            return ""
        if explanation := explain(error, str(self._folder)):
            return explanation
        lines = str(error).strip().splitlines() or [""]
        if any(line.endswith("Traceback (most recent call last):") for line in lines):
            return lines[-1]  # It only passes on the error of a worker or a rank.
        return f"{type(error).__name__}: {' '.join(lines[:2])}".removesuffix(": ")
