"""The process that the launcher starts: it runs the script as `__main__`, and calls the task's methods.

python -m pyprof.launch.child PLAN_FILE SCRIPT [ARG ...]

The plan holds everything. The script and its arguments are repeated only for `ps` and `pkill` to see.
"""

import os
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path

from pyprof.launch import tool_helpers
from pyprof.launch.plan import Plan
from pyprof.launch.protection.scratch import PLAN_VARIABLE
from pyprof.launch.ranks import become_a_rank
from pyprof.launch.script import run_as_main
from pyprof.model.importing import when_imported


def main() -> None:
    plan: Plan = pickle.loads(Path(sys.argv[1]).read_bytes())
    os.environ.pop(tool_helpers.MARK, None)
    if plan.output_descriptors:
        with suppress(OSError):  # If the tool has closed them, the script prints through the tool.
            _take_output(*plan.output_descriptors)
    for number in plan.ignored_signals:
        signal.signal(number, signal.SIG_IGN)
    if plan.program.ranks:
        become_a_rank(plan.program.ranks)
    task, pid = plan.task, os.getpid()
    if task.follows_children:
        os.environ[PLAN_VARIABLE] = sys.argv[1]
    task.prepare(plan)
    # A forked child may be the first to import torch, but it is not the process that the user asked about.
    when_imported(
        "torch", lambda _: task.torch_imported() if task.follows_children or os.getpid() == pid else None
    )
    try:
        run_as_main(plan.program)
    except SystemExit as ending:
        task.script_ended(ending)
        raise
    task.script_ended(None)


def follow(plan_file: str) -> None:
    """Give the task to a Python process that the script has started, which has just imported torch."""
    try:
        plan: Plan = pickle.loads(Path(plan_file).read_bytes())
    except ImportError:  # It is another environment's Python, which lacks what pyprof needs.
        return
    plan.task.prepare(plan)
    plan.task.torch_imported()


def _take_output(stdout: int, stderr: int) -> None:
    for inherited, descriptor in ((stdout, 1), (stderr, 2)):
        os.dup2(inherited, descriptor)
        os.close(inherited)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))  # type: ignore[union-attr]


if __name__ == "__main__":
    main()
