"""Runs a script under a collector, and puts its trace in place."""

import os
import signal
import sys
from pathlib import Path

from pyprof.launch.launcher import Launcher
from pyprof.launch.plan import Program
from pyprof.model.messages import tell
from pyprof.recording import nvidia_tools
from pyprof.recording.task import TRACE_PATH_FILE, RecordingTask
from pyprof.recording.trace_names import DEFAULT_ENDINGS

# These signals end a process with no chance to save.
_SUDDEN_SIGNALS = ("SIGKILL", "SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE")


def record(launcher: Launcher, program: Program, task: RecordingTask) -> tuple[int, Path | None]:
    """Give the script's exit code and the trace's path. If there is no trace, say why."""
    code, saved = (_with_torch if task.collector == "torch" else _with_tool)(launcher, program, task)
    if saved is None:
        tell(f"error: nothing was recorded{_why_nothing(task.collector, code)}")
    return code, saved


def _with_torch(launcher: Launcher, program: Program, task: RecordingTask) -> tuple[int, Path | None]:
    """The trace is written straight to its place, so that it can be read while a long job runs on."""
    before = _version_of(task.trace)
    code = launcher.run(program, task)
    if (note := launcher.folder / TRACE_PATH_FILE).exists():
        return code, Path(os.fsdecode(note.read_bytes()))
    if launcher.has_lost_its_files() and _version_of(task.trace) != before:
        return code, task.trace
    return code, None


def _with_tool(launcher: Launcher, program: Program, task: RecordingTask) -> tuple[int, Path | None]:
    wants_report = task.collector == "nsys" and task.trace.suffix == ".nsys-rep"
    recorded = launcher.folder / (
        "trace.nsys-rep" if wants_report else f"trace{DEFAULT_ENDINGS[task.collector]}"
    )
    tool = nvidia_tools.tool_command(task.collector, recorded, windowed=task.choice.chosen_steps is not None)
    code = launcher.run(program, task, tool)
    if not recorded.exists():
        sys.stderr.write(launcher.tool_log.read_text(errors="replace"))
        return code, None
    saved = nvidia_tools.keep(recorded, task.trace)
    if killer := _killer(code):
        tell(
            f"warning: the script died of {killer}, and {task.collector} loses what it had not written "
            "by then: the last ops and steps may be missing from the trace"
        )
    return code, saved


def _version_of(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_ino, file.stat().st_mtime_ns) if file.exists() else None


def _killer(code: int) -> str | None:
    """The signal, if the script died of one that leaves no time to save."""
    return next((name for name in _SUDDEN_SIGNALS if code - 128 == getattr(signal, name, None)), None)


def _why_nothing(collector: str, code: int) -> str:
    if collector == "nvprof":
        return ": nvprof writes no file unless the script uses a GPU that it supports (Volta or older)"
    if _killer(code) and collector == "torch":
        return f": the script died of {_killer(code)} before the first piece of the trace was saved"
    return ""
