"""The process that `pyprof run` starts: it runs the script as Python would, with a recorder around it."""

import atexit
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyprof.launch.endings import Endings, PosixEndings
from pyprof.launch.notes import NoteWriter
from pyprof.launch.script import run_as_main
from pyprof.model.errors import PyprofError
from pyprof.model.importing import when_imported
from pyprof.recording.rank_files import rank_and_size

if TYPE_CHECKING:
    from pyprof.nvtx.collectors.base import Collector

_LEAST_SKIP_OF_TRAINING = (
    2  # Its first step is over by the time that it shows itself, and one more is marked.
)


def _say(message: str) -> None:
    # The terminal may be gone, and a signal may have come in the middle of a `print`.
    with suppress(OSError):
        os.write(2, f"pyprof: {message}\n".encode(errors="backslashreplace"))


class _Recording:
    """Begins when the script imports torch, so that the variables which it sets first have their effect."""

    def __init__(self, plan: dict[str, Any], signals: Endings) -> None:
        from pyprof.nvtx import gpus
        from pyprof.nvtx.collectors import child_processes
        from pyprof.nvtx.patches.step_finder import StepFinder

        self._plan, self._signals, self._pid = plan, signals, os.getpid()
        self._is_windowed = plan["skip"] is not None
        self._skip, self._steps = plan["skip"] or 0, plan["steps"]
        self._has_recorded_evaluation = False
        if not gpus.is_gpu_build():
            # Its chatter can be silenced only along with its errors, and those are all about GPUs.
            os.environ.setdefault("KINETO_LOG_LEVEL", "6")
        atexit.register(self.finish)
        StepFinder(self._step, writes_notes=not self._is_windowed, on_training=self._count_again).watch()
        self._children = child_processes.Children()
        self._collector = self._new_collector()
        self._begin()

    def _new_collector(self) -> "Collector":
        from pyprof.nvtx.collectors import allocations, nvtx_tools, torch_profiler

        if self._plan["collector"] != "torch":
            return nvtx_tools.NvtxCollector(self._plan["collector"], self._is_windowed)
        kind = allocations.MemoryCollector if self._plan.get("memory") else torch_profiler.TorchCollector
        collector = kind(Path(self._plan["output"]), rank_and_size())
        collector.file.on_published, collector.before_saving = self._tell_where, self._children.tell
        return collector

    def _begin(self) -> None:
        from pyprof.nvtx.collectors.recorders import Recorder

        self._recorder = Recorder(
            self._collector,
            self._skip,
            self._steps,
            self._is_windowed,
            resumes=True,
            undisturbed=self._signals.held,
        )
        self._recorder.begin()

    def _tell_where(self, trace: Path) -> None:
        with suppress(OSError, KeyError):  # A long run can outlast the temporary folder.
            Path(self._plan["where"]).write_bytes(os.fsencode(trace))

    def _count_again(self) -> None:
        """The steps so far were passes of the model before its training."""
        if not self._is_windowed or os.getpid() != self._pid:
            return
        is_tool_collecting = self._recorder.has_started and not self._collector.is_torch_profiler
        if is_tool_collecting or not self._collector.can_switch_here():
            _say(
                "warning: the recording began in the passes before the training, and can't begin again; "
                f"add {self._recorder.steps_done} to --skip"
            )
            return
        with self._signals.held():
            self._has_recorded_evaluation |= self._recorder.has_started
            if self._recorder.has_started:
                _say("those steps came before the training, which is recorded in their place")
            self._finish_recorder()
            if self._collector.is_torch_profiler:
                self._collector = self._new_collector()
            self._skip = max(self._skip, _LEAST_SKIP_OF_TRAINING)
            self._begin()

    def _step(self, missed: int) -> None:
        recorder = self._recorder
        before = recorder.steps_recorded
        try:
            recorder.step(missed)
        except PyprofError as error:
            _say(f"error: {error}")
            return
        if before < recorder.steps_recorded == self._steps:
            _say("the steps are recorded; the script runs on without markers, and Ctrl-C is safe")

    def finish(self) -> None:
        if os.getpid() == self._pid:
            self._pid = 0
            with self._signals.held(is_last=True):
                self._save()

    def finish_without_gpu(self) -> None:
        """The script is stuck, as it may be on a GPU that waits for another rank."""
        self._collector.is_gpu_stuck = True
        self.finish()

    def _finish_recorder(self) -> None:
        try:
            self._recorder.finish(has_crashed=self._signals.has_failed)
        except PyprofError as error:
            _say(f"error: {error}")

    def _save(self) -> None:
        recorder = self._recorder
        self._finish_recorder()
        if recorder.was_displaced:
            _say("the script started its own profiler, and recording waited while that ran")
        if self._is_windowed and recorder.steps_recorded < (self._steps or 1):
            _say(f"the script ended after {recorder.steps_done} step(s), and --skip was {self._skip}")
        if self._has_recorded_evaluation and not recorder.has_started:
            _say("warning: so the trace is of the passes before the training")


def _begin(plan: dict[str, Any], endings: Endings) -> None:
    from pyprof.nvtx.private import never_compiled

    with endings.held():
        recording = _Recording(plan, endings)
        endings.save = never_compiled(lambda: recording.finish())
        endings.rescue_with(recording.finish_without_gpu)


def _take_output(stdout: int, stderr: int) -> None:
    for ours, descriptor in ((stdout, 1), (stderr, 2)):
        os.dup2(ours, descriptor)
        os.close(ours)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))  # type: ignore[union-attr]


def main() -> None:
    plan, pid = json.loads(sys.argv[1]), os.getpid()
    if "output_descriptors" in plan:
        with suppress(OSError):  # A tool that closes descriptors leaves the script with the tool's output.
            _take_output(*plan["output_descriptors"])
    endings = Endings()
    if "notes" in plan:
        endings = PosixEndings(
            NoteWriter(plan["notes"]), plan["ignored"], through_tool=plan["collector"] != "torch"
        )
    # A forked child that is first to import torch is not the process that was asked for.
    when_imported("torch", lambda _: _begin(plan, endings) if os.getpid() == pid else None)
    try:
        run_as_main(plan["target"], plan["arguments"], plan["is_module"])
    except SystemExit as ending:  # An uncaught exception becomes one too.
        endings.has_failed = bool(ending.code)
        raise
    if "torch" not in sys.modules and os.getpid() == pid:
        _say("the script has not imported torch")


if __name__ == "__main__":
    main()
