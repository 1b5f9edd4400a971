"""Runs a script or a module as `__main__`, in the surroundings that `python` would give it."""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from pyprof.launch.plan import Program

_OUR_FOLDER = os.path.dirname(__file__)


def run_as_main(program: Program) -> None:
    """Run the program. An uncaught exception is printed as Python would print it, and becomes a `SystemExit`."""
    target, arguments, is_module = program.target, program.arguments, program.is_module
    interpreter = sys.orig_argv[: -len(sys.argv) - 1]
    sys.orig_argv = [*interpreter, *(["-m"] if is_module else []), target, *arguments]
    sys.argv = ["-m" if is_module else target, *arguments]
    # `runpy.run_path` would remove `__main__` on return, while threads and `atexit` functions still use it.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    try:
        if is_module:
            runpy._run_module_as_main(target)  # type: ignore[attr-defined]
        else:
            _run_path(os.path.join(os.getcwd(), target), main)
    except SystemExit:
        raise
    except BaseException as error:
        traceback = _without_our_frames(error.__traceback__)
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error, traceback
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
    else:
        return
    sys.exit(130 if isinstance(sys.last_value, KeyboardInterrupt) else 1)


def _run_path(path: str, main: ModuleType) -> None:
    is_safe_path = getattr(sys.flags, "safe_path", False) or sys.flags.isolated
    if not is_safe_path:
        del sys.path[0]
    if pkgutil.get_importer(path):  # a folder or a zip file
        sys.path.insert(0, path)
        runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        return
    if not is_safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    vars(main).update(__file__=path, __cached__=None)
    if path.endswith(".pyc"):
        loader = main.__loader__ = SourcelessFileLoader("__main__", path)
        code = loader.get_code("__main__")
        assert code
    else:
        main.__loader__ = SourceFileLoader("__main__", path)
        code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    exec(code, vars(main))


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback:
        frame = traceback.tb_frame
        if frame.f_globals is not vars(runpy) and os.path.dirname(frame.f_code.co_filename) != _OUR_FOLDER:
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        entry.tb_next, traceback = traceback, entry
    return traceback
