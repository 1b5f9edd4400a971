"""The `pyprof` command, and the one place that turns errors into exit codes.

A command's module has `add_arguments(parser)` and `run(args) -> int`. Only the chosen one is
imported, and it imports the stages inside `run`, so that `--help` is instant.
"""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any, TextIO, cast

from pyprof import __version__
from pyprof.cli.messages import tell
from pyprof.model.errors import PyprofError, UsageError

COMMANDS = {
    "run": "record a script, then print its summary",
    "try": "measure fixes on a script, and give the edits that gain",
    "parse": "link each kernel of a trace to its op, module and line",
    "prof": "print one priced row per kernel",
    "summary": "say where the time went and what to fix first",
    "critical": "show the chain of work and host time that sets the step time",
    "predict": "give the step time of a run with some changes, or of a run or a script on another GPU",
    "memory": "say what is alive at the peak of memory, and how to get it back",
    "report": "write one HTML file that works offline",
    "timeline": "write a Chrome trace with each kernel's op, module and cost",
    "diff": "compare two runs, per step",
    "doctor": "check what can be recorded on this machine",
}
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # imports and readers make many objects, and few cycles
_COLLECTIONS_BETWEEN_DEEPER_ONES = 50
_MODULES = {"memory": "memory_command", "try": "try_command"}  # the others have the command's name


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pyprof", description="A PyTorch kernel profiler.")
    parser.add_argument("--version", action="version", version=f"pyprof {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if name == chosen:
            module = import_module(f"pyprof.cli.{_MODULES.get(name, name)}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


class _MayGoUnread:
    """A text stream whose reader may leave, as with `| head`. The command goes on, to its true exit code."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except BrokenPipeError:
            _discard(self._stream)
            return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            _discard(self._stream)


def _discard(stream: TextIO) -> None:
    """Points the stream at the null device, so that Python's flush at exit does not fail again."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def main(argv: Sequence[str]) -> int:
    if argv and argv[0] in ("predict", "report"):
        argv = import_module("pyprof.cli.predict").with_options_ended(argv)
    args = _parser(argv[0] if argv else None).parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name in a trace can be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    with open(os.devnull, "w") as nowhere:  # for a stream that was closed from the start
        out, err = (cast(TextIO, _MayGoUnread(stream or nowhere)) for stream in (sys.stdout, sys.stderr))
        with redirect_stdout(out), redirect_stderr(err):
            code = _exit_code(args)
        err.flush()
    return code


def _exit_code(args: argparse.Namespace) -> int:
    try:
        code: int = args.run(args)
        sys.stdout.flush()
    except PyprofError as error:
        tell(f"error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:  # from rows that stream as bytes, after which nothing can fail
        _discard(sys.stdout)
        return 0
    except OSError as error:
        tell(f"error: {error.filename or 'output'}: {error.strerror or error}")
        return 1
    except ModuleNotFoundError as error:  # as in a clone, on a machine that only records
        tell(f"error: this needs {error.name}, which is not installed")
        return 1
    except KeyboardInterrupt:
        return 130
    return code


def _reuse_freed_memory() -> None:
    """Tells Polars' allocator to share freed memory between threads, and to keep it for a while.

    By default it soon returns that memory to the system, and then spends time in page faults to get it back.
    """
    arenas = -(-(os.cpu_count() or 1) // 2)
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"dirty_decay_ms:3000,oversize_threshold:0,narenas:{arenas}")


def entry_point(*command: str) -> int:
    """Runs `main` as the whole process, which allows process-wide settings."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, _COLLECTIONS_BETWEEN_DEEPER_ONES)
    argv = [*command, *sys.argv[1:]]
    if argv and argv[0] not in ("run", "try", "doctor"):  # what they run keeps the user's environment
        _reuse_freed_memory()
    if argv and argv[0] not in ("run", "try", "doctor", "predict", "report"):
        # NumPy's BLAS starts a thread for each core, and they spin for a while. Reading a trace needs none.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    code = main(argv)
    gc.freeze()  # skips the last collection, at exit
    return code
