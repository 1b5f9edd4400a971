"""What `pyprof run` does inside the script's process: it counts the steps, and records the chosen ones."""

import atexit
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pyprof.launch.endings import Endings, PosixEndings
from pyprof.launch.plan import Plan, StepChoice, Task
from pyprof.model.errors import PyprofError
from pyprof.recording.rank_files import rank_and_size

if TYPE_CHECKING:
    from pyprof.nvtx.collectors.base import Collector

# This file in the launcher's folder holds the trace's path, which differs if another process had the name.
TRACE_PATH_FILE = "trace-path"
# Training is recognised only when its first step is over, and one more step is needed for the markers.
_LEAST_SKIP_OF_TRAINING = 2


def _say(message: str) -> None:
    # `print` will not do: the terminal may be gone, or a signal may have interrupted another `print`.
    with suppress(OSError):
        os.write(2, f"pyprof: {message}\n".encode(errors="backslashreplace"))


class _Recording:
    """Begins when the script imports torch, so that the variables which it sets first have their effect."""

    def __init__(self, task: "RecordingTask", folder: Path, signals: Endings) -> None:
        from pyprof.nvtx import gpus
        from pyprof.nvtx.collectors import child_processes
        from pyprof.nvtx.patches.step_finder import StepFinder

        self._task, self._folder, self._signals, self._pid = task, folder, signals, os.getpid()
        chosen = task.choice.chosen_steps
        self._is_windowed = chosen is not None
        self._skip, self._steps = chosen.start if chosen else 0, task.choice.steps
        self._has_recorded_evaluation = False
        if not gpus.is_gpu_build():
            # Kineto's progress lines can be silenced only along with its errors, which are all about GPUs.
            os.environ.setdefault("KINETO_LOG_LEVEL", "6")
        atexit.register(self.finish)
        StepFinder(self._step, writes_notes=not self._is_windowed, on_training=self._count_again).watch()
        self._children = child_processes.Children()
        self._collector = self._new_collector()
        self._begin()

    def _new_collector(self) -> "Collector":
        from pyprof.nvtx.collectors import allocations, nvtx_tools, torch_profiler

        if self._task.collector != "torch":
            return nvtx_tools.NvtxCollector(self._task.collector, self._is_windowed)
        kind = allocations.MemoryCollector if self._task.with_memory else torch_profiler.TorchCollector
        collector = kind(self._task.trace, rank_and_size())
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
        with suppress(OSError):  # A long run can outlast the temporary folder.
            (self._folder / TRACE_PATH_FILE).write_bytes(os.fsencode(trace))

    def _count_again(self) -> None:
        """Start counting again, because the steps so far turned out to be an evaluation before the training."""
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
        """Save without waiting for the GPU, which may be stuck waiting for another rank."""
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


@dataclass
class RecordingTask(Task):
    collector: str
    trace: Path  # where torch.profiler's trace goes; nsys and nvprof are told their own file
    choice: StepChoice
    with_memory: bool

    def prepare(self, plan: Plan) -> None:
        self._folder, self._pid = plan.folder, os.getpid()
        self._endings = PosixEndings(plan) if os.name == "posix" else Endings()

    def torch_imported(self) -> None:
        from pyprof.nvtx.private import never_compiled

        with self._endings.held():
            recording = _Recording(self, self._folder, self._endings)
            self._endings.save = never_compiled(lambda: recording.finish())
            self._endings.rescue_with(recording.finish_without_gpu)

    def script_ended(self, ending: SystemExit | None) -> None:
        if ending:
            self._endings.has_failed = bool(ending.code)
        elif "torch" not in sys.modules and os.getpid() == self._pid:
            _say("the script has not imported torch")
