"""Records a chosen run of steps.

Markers slow a step severalfold. So where the collector names ops by itself, only the last skipped step is marked. The
steps after it are timed without op markers, and the reader borrows their modules and lines from that one.
"""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from enum import Enum, auto

from pyprof.model.errors import PyprofError
from pyprof.model.marker import Note
from pyprof.nvtx import private
from pyprof.nvtx.collectors import safe_points
from pyprof.nvtx.collectors.base import Collector
from pyprof.nvtx.collectors.other_profilers import handle_emitters, watch_profilers
from pyprof.nvtx.collectors.step_clock import StepClock
from pyprof.nvtx.gpus import is_capturing_graph, wait_for_gpu, when_cuda_starts
from pyprof.nvtx.markers.ranges import Close, close_nothing, listeners, tally, write_note
from pyprof.nvtx.markers.user_ranges import track_record_functions
from pyprof.nvtx.patches.module_calls import ModuleCalls
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled
from pyprof.nvtx.session import session

# An op without a marker takes about a third of the memory, so it fills a piece more slowly.
_UNMARKED_OPS_PER_MARKER = 3
_OVERFULL = 3  # A piece that is this many times its size is saved without waiting for the end of the step.
# One that is this many times its size does not wait for other threads to rest either. The trace then says that their
# work in the pause is missing.
_OVERDUE = 10


class Stage(Enum):
    SKIPPING = auto()
    MARKED_STEP = auto()
    RECORDING = auto()
    OVER = auto()


class Recorder:
    """Skips `skip` steps, and then records `steps` of them, or all the rest.

    It waits while another profiler runs, and steps that it has partly missed do not count. With `resumes` off, it
    ends there instead. `undisturbed` is entered round everything that a signal must not interrupt.
    """

    current: "Recorder | None" = None  # This is the innermost recorder that has begun and not finished.

    def __init__(
        self,
        collector: Collector,
        skip: int = 0,
        steps: int | None = None,
        marks_steps: bool = True,
        resumes: bool = False,
        undisturbed: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._collector, self._skip, self._steps = collector, skip, steps
        self._marks_steps, self._resumes, self._undisturbed = marks_steps, resumes, undisturbed
        self._pid: int | None = os.getpid()
        self._outer: Recorder | None = None
        self._clock = StepClock()
        self._patches, self._while_collecting = Patches(), Patches()
        self._while_timing, self._while_waiting = ExitStack(), ExitStack()
        self._module_calls: ModuleCalls | None = None
        self._is_collecting = self._is_waiting = self._is_step_whole = False
        self._open_step: int | None = None
        self._close_step: Close = close_nothing
        # These three are counted in markers.
        self._piece_began = self._step_began = self._markers_in_a_step = 0
        self._switching = threading.RLock()  # Steps can end, and pieces fill, on any thread.
        self._is_late_for_gpu = self._is_following_gpu = False
        self._failure: PyprofError | None = None
        self.stage = Stage.SKIPPING
        self.steps_done = self.steps_recorded = 0
        self.unrecorded_ns: tuple[int, ...] = ()
        self.has_started = False
        self.was_displaced = False

    def begin(self) -> None:
        self._outer, Recorder.current = Recorder.current, self
        if self._outer:
            self._outer._give_way(to_recorder=True)
        session.join(self)
        watch_profilers(self._patches, self._profiler_starts, self._profiler_stopped)
        if self._collector.is_torch_profiler:
            handle_emitters(self._patches, self._profiler_starts, self._profiler_stopped)
            track_record_functions(self._patches)
            when_cuda_starts(self._patches, self._follow_gpu)
        self._enter_step()

    @never_compiled
    def step(self, missed: int = 0) -> None:
        """End one step and begin the next. `missed` is the number of earlier steps that ended unnoticed."""
        # In a graph's capture nothing ran, and waiting for the GPU would break it.
        if not self._is_ours() or is_capturing_graph():
            return
        with self._switching:
            if self._is_ours():
                self._step(missed)

    def _step(self, missed: int) -> None:
        self._leave_step()
        self.steps_done += 1 + missed
        if self.stage is Stage.SKIPPING:
            if missed or listeners.any or self._is_waiting:
                self._clock.spoil()
            self._clock.tick()
        elif self.stage is not Stage.OVER and self._is_step_whole:
            self._count_step()
        self._enter_step()

    def finish(self, has_crashed: bool = False) -> None:
        if not self._is_ours():
            return
        if has_crashed and self._is_collecting:
            write_note(Note("crashed"))
        try:
            with self._switching:
                self._stop()
        finally:
            self._pid = None
            self._while_waiting.close()
            self._patches.close()
            session.leave(self)
            if Recorder.current is self:
                Recorder.current = self._outer
                if self._outer:
                    self._outer._profiler_stopped()
        if self._failure:
            raise self._failure

    def _is_ours(self) -> bool:
        """False in a forked worker, and once the recording has finished."""
        return os.getpid() == self._pid

    # Steps

    def _enter_step(self) -> None:
        self._is_step_whole = not self._is_waiting
        if self._is_waiting or self.stage is Stage.OVER:
            return
        if self.stage is Stage.SKIPPING:
            borrows = self._skip > 0 and self._collector.names_ops and not session.marks_every_op
            first_recorded = self._skip - 1 if borrows else self._skip
            if self.steps_done < first_recorded:
                return
            self._start(Stage.MARKED_STEP if borrows else Stage.RECORDING)
        elif self._collector.lacks_gpu:
            self._follow_gpu()
        elif self._fullness() >= 1:
            self._save_piece()
        if self._module_calls:
            self._module_calls.begin_step()
        self._step_began = tally.count
        if self.stage is Stage.RECORDING and self._marks_steps:
            self._open_step = self.steps_done
            self._close_step = self._collector.open_step(self.steps_done)

    def _leave_step(self) -> None:
        is_timed = self._open_step is not None and not listeners.ops
        self._close_step()
        if is_timed and self._module_calls:
            if paths := self._module_calls.replaced_paths():
                write_note(Note("replaced", (self.steps_done,), paths))
            if lines := self._module_calls.bypassed_lines():
                write_note(Note("bypassed", (self.steps_done,), lines))
        self._open_step, self._close_step = None, close_nothing

    def _count_step(self) -> None:
        if self.stage is Stage.MARKED_STEP:
            self._begin_timed_steps()
            return
        self.steps_recorded += 1
        if not listeners.ops:
            self._piece_began -= self._markers_in_a_step // _UNMARKED_OPS_PER_MARKER
        if self._steps and self.steps_recorded >= self._steps and self._collector.can_switch_here():
            self._stop()

    def _begin_timed_steps(self) -> None:
        self._markers_in_a_step = tally.count - self._step_began
        if self._module_calls:
            self._module_calls.end_marked_step()
        wait_for_gpu()
        write_note(Note("timed"))
        self._while_timing.enter_context(session.without_op_markers())
        self.stage, self.has_started = Stage.RECORDING, True
        self._collector.begin()

    # The collector

    def _start(self, stage: Stage) -> None:
        with self._undisturbed():
            self.stage = Stage.OVER  # It stays so if the collector cannot start.
            self._collect()
            self.stage, self.has_started = stage, stage is Stage.RECORDING
            self.unrecorded_ns = self._clock.times_ns()
            if self.unrecorded_ns:
                write_note(Note("unrecorded", self.unrecorded_ns))
            if (rate := private.cpu_bfloat16_rate()) > 1:
                write_note(Note("bfloat16", (rate,)))
            if self._skip and self._collector.is_torch_profiler and not self._collector.names_ops:
                write_note(Note("asleep"))
            if stage is Stage.MARKED_STEP:
                self._module_calls = ModuleCalls(self._while_collecting)
            else:
                self._collector.begin()

    def _collect(self) -> None:
        self._collector.start()
        self._is_collecting = True
        self._piece_began, tally.check = tally.count, self._check_piece

    def _stop(self) -> None:
        has_begun, self.stage = self.stage in (Stage.MARKED_STEP, Stage.RECORDING), Stage.OVER
        if self._is_collecting:
            self._is_collecting, tally.check = False, None
            if self._collector.lacks_gpu:
                write_note(Note("late"))
        with self._undisturbed(), self._while_collecting, self._while_timing:
            open_step = self._abandon_step()
            if has_begun:
                self._collector.stop(open_step, self.has_started)

    def _abandon_step(self) -> int | None:
        """Close the open step's range without counting the step. Returns its number."""
        number = self._open_step
        self._close_step()
        self._open_step, self._close_step, self._is_step_whole = None, close_nothing, False
        return number

    def _without_raising(self, action: Callable[[], None]) -> None:
        """Run an action in the midst of the program. A failure ends the recording, and `finish` raises it."""
        try:
            with self._undisturbed():
                action()
        except PyprofError as error:
            self._failure = error
            self._stop()

    # Pieces

    def _fullness(self) -> float:
        is_collecting = self._is_collecting and self._is_ours()
        return self._collector.fullness(tally.count - self._piece_began) if is_collecting else 0

    def _check_piece(self) -> None:
        if self._collector.lacks_gpu:
            safe_points.after_this_op(self._follow_gpu)
        elif self._fullness() >= _OVERFULL:
            safe_points.after_this_op(self._save_piece)

    def _save_piece(self) -> None:
        with self._switching:
            is_overdue = self._fullness() >= _OVERDUE and safe_points.is_safe_on_this_thread()
            if is_overdue or (self._fullness() >= 1 and safe_points.is_safe_now()):
                self._begin_next_piece()

    def _begin_next_piece(self) -> None:
        self._without_raising(lambda: self._collector.save_piece(self._open_step, self.has_started))
        self._piece_began = tally.count

    def _follow_gpu(self) -> None:
        """Switch to torch.profiler, which may touch the GPU now that the program has started CUDA."""
        if not (self._is_ours() and (self._is_following_gpu or self._collector.lacks_gpu)):
            return
        with self._switching:  # Another thread's first kernel waits too.
            if not (self._is_collecting and self._collector.lacks_gpu) or is_capturing_graph():
                return
            if self._collector.can_switch_here(for_gpu=True):
                self._is_following_gpu = True
                self._begin_next_piece()
                self._is_following_gpu = False
                if self._is_late_for_gpu:
                    write_note(Note("late"))
            else:
                self._is_late_for_gpu = True
                safe_points.after_this_op(self._follow_gpu)

    # Other profilers

    def _profiler_starts(self) -> None:
        if Recorder.current is self:
            self._give_way(to_recorder=False)

    def _give_way(self, to_recorder: bool) -> None:
        if self._is_waiting or not self._is_ours():
            return
        if to_recorder and not self._collector.is_torch_profiler:
            return  # Both get the same markers.
        self.was_displaced |= self._is_collecting
        if self.has_started and not self._resumes:
            self._stop()
        self._is_waiting = True
        self._clock.spoil()
        open_step = self._abandon_step()
        if self._is_collecting:
            self._is_collecting, tally.check = False, None
            self._without_raising(lambda: self._collector.suspend(open_step, self.has_started))
        self._while_timing.close()
        if not to_recorder:
            self._while_waiting.enter_context(session.giving_way())

    def _profiler_stopped(self) -> None:
        if not (self._is_waiting and Recorder.current is self and self._is_ours()):
            return
        if private.is_profiler_enabled():
            return
        self._is_waiting = False
        self._while_waiting.close()
        if self.stage in (Stage.MARKED_STEP, Stage.RECORDING):
            if self._module_calls and self.has_started:
                self._while_timing.enter_context(session.without_op_markers())
            self._without_raising(self._collect)
