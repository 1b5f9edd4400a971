"""`pyprof.profile`: record a block of code."""

import os
import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pyprof.launch.plan import StepChoice
from pyprof.model.errors import PyprofError, UsageError
from pyprof.nvtx.collectors.allocations import MemoryCollector
from pyprof.nvtx.collectors.call_timer import time_calls
from pyprof.nvtx.collectors.ranks import rank_and_job
from pyprof.nvtx.collectors.recorders import Recorder, Stage
from pyprof.nvtx.collectors.torch_profiler import TorchCollector
from pyprof.nvtx.private import never_compiled
from pyprof.recording.rank_files import Claim, for_this_rank, rank_and_size

if TYPE_CHECKING:
    from pyprof.api.loading import Profile

_PROFILED_CALLS = 5  # enough to average over, while the trace stays small


def profile(
    output: str | os.PathLike[str] | None = None,
    *,
    skip: int = 0,
    steps: int | None = None,
    memory: bool = False,
    device: str | os.PathLike[str] | None = None,
) -> "Recording":
    """Record a `with` block through torch.profiler, and keep the trace in `output` if given.

    Call `step()` at the end of each step. The first `skip` are left out, and recording ends after `steps`.
    With `skip`, only the last skipped step has markers, so the recorded ones run at nearly their true speed.
    `memory` records allocations too, with each tensor's kind, for `result.memory()`.
    `device` gives the result its peaks, as in `load`.
    """
    choice = StepChoice(skip, steps)
    if output == "-":
        raise UsageError("the trace must be read back, so it can't go to stdout; name a file")
    return Recording(output, choice, memory, device)


def time_and_profile(
    fn: Callable[[], object], warmup: int, iters: int, output: Path | None = None
) -> tuple[list[int], str, "Recording"]:
    """Run `fn` for `benchmark`, and give each call's nanoseconds, the clock's name, and the recording."""
    times, clock = time_calls(fn, warmup, iters)
    calls = min(iters, _PROFILED_CALLS)
    with profile(output, skip=1, steps=calls) as recording:
        for _ in range(1 + calls):
            fn()
            recording.step()
    return times, clock, recording


class Recording:
    """Prints as its summary. `trace` is the file, which is temporary unless an output was named."""

    def __init__(
        self,
        output: str | os.PathLike[str] | None,
        choice: StepChoice,
        memory: bool,
        device: str | os.PathLike[str] | None,
    ) -> None:
        if device is not None:  # A bad device is refused now, before the run.
            from pyprof.prof.hardware.devices import find_device

            find_device(None, os.fspath(device))
        job = None if output is None or rank_and_size() else rank_and_job()
        if output is None:
            folder = tempfile.mkdtemp(prefix="pyprof-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            output = os.path.join(folder, "profile.json")
        file = for_this_rank(Path(output).absolute())
        if not file.parent.is_dir():
            raise PyprofError(f"{output}: cannot write: {file.parent} is not a folder")
        if job and file.is_symlink():  # Renaming would replace the link itself.
            file = file.resolve()
        self._claim = Claim(file, *job) if job and (file.is_file() or not file.exists()) else None
        written = self._claim.own_file if self._claim else file
        for replaced in filter(Path.exists, {written, self._claim.trace if self._claim else file}):
            # Imported only here: otherwise, recording needs only torch and nvtx.
            from pyprof.parse.overwriting import check_replaceable

            check_replaceable(replaced, "recording")
        self._skip, self._device = choice.skip or 0, device
        collector = MemoryCollector if memory else TorchCollector
        self._collector = collector(written, rank_and_size())
        self._recorder = Recorder(self._collector, self._skip, choice.steps)
        self._asked_for = written
        self._was_entered = False

    @property
    def trace(self) -> Path:
        return self._claim.trace if self._claim else self._collector.file.path

    def __enter__(self) -> "Recording":
        if self._was_entered:
            raise UsageError("a profile records once; call pyprof.profile() again")
        self._was_entered = True
        try:
            self._recorder.begin()
        except BaseException:
            self._recorder.finish()
            raise
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            self._recorder.finish(bool(error.code) if isinstance(error, SystemExit) else error is not None)
        finally:
            self._settle()
        if self._collector.file.path != self._asked_for:
            print(f"pyprof: another process has that name, so the trace is in {self.trace}", file=sys.stderr)
        if self._recorder.was_displaced:
            warnings.warn("pyprof: recording ended early, when another profiler started", stacklevel=2)

    def step(self) -> None:
        """End a step. What runs after the last call belongs to no step."""
        self._recorder.step()
        if self._claim:
            self._settle()

    @never_compiled
    def _settle(self) -> None:
        if self._claim and not self._why_no_result():
            self._claim.settle(self._collector.file.path)

    def _why_no_result(self) -> str | None:
        if self._recorder.stage is not Stage.OVER:
            return "the result is ready when the `with` block ends"
        if not self._recorder.has_started:
            return (
                f"nothing was recorded: skip is {self._skip}, and {self._recorder.steps_done} step(s) ended"
            )
        return None

    @cached_property
    def result(self) -> "Profile":
        """What `pyprof.load` gives for the trace."""
        from pyprof.api.loading import load

        if reason := self._why_no_result():
            raise PyprofError(reason)
        self._settle()
        return load(self.trace, device=self._device)

    def __repr__(self) -> str:
        reason = self._why_no_result()
        return f"<pyprof.profile: {reason}>" if reason else repr(self.result)

    def _repr_html_(self) -> str | None:
        return None if self._why_no_result() else self.result._repr_html_()
