"""The process that `pyprof predict` starts for a script: it runs it with shapes only, and leaves what it saw."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import NoReturn

import msgspec

from pyprof.launch.protection.failures import explain
from pyprof.launch.script import run_as_main
from pyprof.model.importing import when_imported
from pyprof.pretend.protocol import RESULT_FILE, Plan, Run


def main() -> None:
    plan, run, pid = msgspec.json.decode(sys.argv[1], type=Plan), Run(), os.getpid()

    def stop() -> NoReturn:
        """At once: what a script does on its way out is to save things."""
        if os.getpid() == pid:
            Path(plan.scratch, RESULT_FILE).write_bytes(msgspec.json.encode(run))
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):
                stream.flush()
        os._exit(0)

    def begin(_: object) -> None:
        from pyprof.pretend.gpu import session

        session.begin(plan, run, stop)

    def show(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if not explain(error, plan.scratch):
            sys.__excepthook__(kind, error, traceback)

    when_imported("torch", begin)
    sys.excepthook = show
    try:
        run_as_main(plan.script, list(plan.arguments), is_module=False)
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        if ending.code and (explanation := explain(getattr(sys, "last_value", ending), plan.scratch)):
            run.error = explanation
        elif ending.code:
            run.error = f"{plan.script}: the script failed"
            if run.made_up:
                run.error += f", perhaps because a value read at {run.made_up[-1].line} was made up"
    stop()
