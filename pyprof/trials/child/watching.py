"""Watches one process of a trial: applies the patches, times the steps, and reports when it has enough."""

import atexit
import multiprocessing.util
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import torch

from pyprof.fixes.patches.applying import apply
from pyprof.launch.processes import peak_bytes_with_descendants
from pyprof.model.errors import PyprofError
from pyprof.nvtx import gpus, private
from pyprof.nvtx.collectors.ranks import has_process_group
from pyprof.nvtx.collectors.step_clock import StepClock
from pyprof.nvtx.patches.step_finder import StepFinder
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled
from pyprof.trials.child.loaders import Loaders
from pyprof.trials.child.numbers import NumberLog
from pyprof.trials.child.queues import Queues
from pyprof.trials.child.stacks import hide_from_stack_traces
from pyprof.trials.child.workers import is_loader_worker, watch_workers
from pyprof.trials.protocol import FETCHES, LAST_REPORT, MOST_STEPS, PULSE, REPORT, TRACE, Orders, Report
from pyprof.trials.windows import steady_steps, unit_of

_RECORDED_STEPS = 3
# A run whose steps keep being left out, as when each compiles, ends after this many times the usual steps.
_PATIENCE = 4
_STEPS_PER_LOOK = 16  # Later looks at the times so far are rarer, since each takes longer.


class Watch:
    def __init__(self, orders: Orders, folder: Path, seed: int) -> None:
        self._orders, self._folder = orders, folder
        torch.manual_seed(seed)
        self._patched = apply(orders.choices, look_only=orders.only_looks)
        patches = Patches()
        hide_from_stack_traces(patches)
        self._loaders, self._queues = Loaders(patches, self._step_number), Queues(patches)
        self._numbers = NumberLog(patches)
        self._finder = StepFinder(self._step, on_training=self._train, on_output=self._numbers.note_output)
        self._finder.watch()
        watch_workers(patches, folder / FETCHES)
        patches.when_imported(
            "transformers.generation.utils",
            lambda module: patches.wrap(module.GenerationMixin, "generate", self._noting_generation),
        )
        self._has_begun_training = False
        self._recorder: Any = None
        self._begin()
        os.register_at_fork(after_in_child=self._begin_in_fork)

    def _begin(self) -> None:
        self._clock = StepClock(MOST_STEPS)
        self._report = Report(0, "model", False, [], [])
        self._pulse: int | None = None
        self._compilations = private.compilations()
        self._next_look = 0
        self._is_done = False

    def _begin_in_fork(self) -> None:
        """The new process may be a rank, whose steps are its own."""
        self._recorder = None
        self._begin()
        self._loaders.forget()
        self._numbers.forget()

    def _train(self) -> None:
        """The steps so far were an evaluation."""
        self._has_begun_training = True
        self._end_recording()
        for name in (PULSE, REPORT):
            self._file(name).unlink(missing_ok=True)
        self._begin()
        self._loaders.forget_steps()

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}{os.getpid()}"

    def _step_number(self) -> int | None:
        return None if self._is_done else len(self._report.ends_ns)

    def _noting_generation(self, generate: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(generate)
        def note_and_generate(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            configuration = kwargs.get("generation_config") or getattr(model, "generation_config", None)
            tokens = kwargs.get("max_new_tokens") or getattr(configuration, "max_new_tokens", None)
            if not (self._is_done or self._is_training()):
                self._report.generation_steps.append(len(self._report.ends_ns))
                self._report.generated_tokens = max(self._report.generated_tokens or 0, tokens or 0) or None
            return generate(model, *args, **kwargs)

        return note_and_generate

    def _is_training(self) -> bool:
        return self._has_begun_training or self._finder.has_optimizer_stepped or self._numbers.has_losses

    @never_compiled
    def _step(self, missed: int) -> None:
        if self._is_done or is_loader_worker() or gpus.is_capturing_graph():
            return
        if self._orders.needs_training and not self._is_training():
            return
        report, step = self._report, len(self._report.ends_ns)
        if step == 0:
            self._first_step()
        self._numbers.note_step(step)
        self._clock.tick()
        report.ends_ns.append(time.perf_counter_ns())
        if (compilations := private.compilations()) != self._compilations:
            self._compilations = compilations
            report.compiling_steps.append(step)
        assert self._pulse is not None
        with suppress(OSError):  # The script may close descriptors that it didn't open.
            os.pwrite(self._pulse, b"%d %d" % (self._is_training(), step), 0)
        if self._orders.records and not self._has_recorded(step):
            return
        if step >= self._next_look and self._has_enough(step):
            self._finish()

    def _first_step(self) -> None:
        self._pulse = os.open(self._file(PULSE), os.O_WRONLY | os.O_CREAT)
        self._report.host_bytes = peak_bytes_with_descendants()
        atexit.register(self.script_ended)
        multiprocessing.util.Finalize(None, self.script_ended, exitpriority=0)  # A fork has no `atexit`.
        gpus.wait_for_gpu()

    def _has_enough(self, step: int) -> bool:
        orders, window, report = self._orders, self._orders.window, self._report
        ends = report.ends_ns
        self._next_look = step + 1 + step // _STEPS_PER_LOOK
        if not self._is_training() and ends[-1] - ends[0] < orders.awaits_training_seconds * 1e9:
            return False
        if orders.hopeless_seconds and step >= 2 and step not in report.compiling_steps:
            compiling_ns = sum(ends[each] - ends[each - 1] for each in report.compiling_steps if each)
            if ends[-1] - ends[0] - compiling_ns > orders.hopeless_seconds * 1e9:
                return True
        if step + 1 < window.skip + window.least_steps:
            return False
        if window.is_exact or step + 1 >= MOST_STEPS:
            return True
        if ends[-1] - ends[0] < window.least_seconds * 1e9:
            return False
        report.loadings = self._loaders.loadings
        steps = steady_steps(report, window)
        timed_ns = sum(ends[each] - ends[each - 1] for each in steps)
        least = max(window.least_steps, unit_of(report, window))
        if len(steps) >= least and timed_ns >= window.least_seconds * 1e9:
            return True
        return len(steps) < least and step > window.skip + _PATIENCE * least

    # The recording

    def _has_recorded(self, step: int) -> bool:
        """Record a few steps after those that are skipped. Without a trace, the search goes on all the same."""
        from pyprof.nvtx.collectors.recorders import Recorder, Stage
        from pyprof.nvtx.collectors.torch_profiler import TorchCollector

        if step + 1 < self._orders.window.skip:
            return False
        try:
            if self._recorder is None:
                trace = self._file(TRACE).with_suffix(".json")
                trace.unlink(missing_ok=True)
                self._collector = TorchCollector(trace, None)
                self._recorder = Recorder(self._collector, 1, _RECORDED_STEPS)
                self._recorder.begin()
            else:
                self._recorder.step()
        except PyprofError:
            return True
        return self._recorder.stage is Stage.OVER or self._recorder.was_displaced

    def _end_recording(self) -> None:
        recorder, self._recorder = self._recorder, None
        with suppress(PyprofError):
            if recorder:
                recorder.finish()
                if recorder.steps_recorded:
                    self._report.trace = str(self._collector.file.path)

    # The report

    @never_compiled
    def script_ended(self) -> None:
        if self._report.ends_ns and not self._is_done:
            self._report.has_ended = True
            self._finish()

    def _finish(self) -> None:
        """The script then runs on until it is killed, since other ranks may still need this one."""
        self._is_done, report = True, self._report
        report.steps_ns = self._drained_times()
        self._end_recording()
        report.rank = torch.distributed.get_rank() if has_process_group() else int(os.environ.get("RANK", 0))
        report.step_kind = "optimizer" if self._finder.has_optimizer_stepped else "model"
        report.is_training = self._is_training()
        report.host_bytes = max(report.host_bytes or 0, peak_bytes_with_descendants())
        for gpu in gpus.each_used_gpu():
            report.device = torch.cuda.get_device_name(gpu)
            report.gpu_bytes = max(report.gpu_bytes or 0, torch.cuda.max_memory_allocated(gpu))
        report.loadings, report.backlogs = self._loaders.loadings, self._queues.finish()
        report.numbers = self._numbers.finish()
        report.outcomes, report.edits = self._patched.outcomes(), self._patched.edits()
        unfinished = self._file("unfinished-")
        unfinished.write_bytes(msgspec.msgpack.encode(report))
        unfinished.replace(self._file(LAST_REPORT if report.has_ended else REPORT))

    def _drained_times(self) -> list[int]:
        """The clock follows one stream, so what the others still have to do then is spread over the steps."""
        times = self._clock.every_time_ns()
        ends = self._report.ends_ns
        if len(times) != len(ends) - 1:  # The script began to use a GPU between two steps.
            on_host = [end - start for start, end in pairwise(ends)]
            times = on_host[: len(on_host) - len(times)] + times
        began = time.perf_counter_ns()
        gpus.drain()
        behind = (time.perf_counter_ns() - began) // max(len(times), 1)
        return [0, *(each + behind for each in times)]
