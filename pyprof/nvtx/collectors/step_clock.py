"""Times the steps that are not recorded, without making the host wait for the GPU."""

import statistics
import time
from collections import deque
from itertools import dropwhile
from typing import Any, NamedTuple

import torch

from pyprof.nvtx.gpus import each_used_gpu

_MOST_STEPS = 200  # Only the latest steps are kept, since each holds events on the GPU.
_WARM_UP_FACTOR = 2  # A leading step that takes this many times the median is still warming up.


class _Moment(NamedTuple):
    host_ns: int
    # An event for each GPU, which it reaches once it has done all that was launched before this moment.
    events: dict[int, Any]


class StepClock:
    def __init__(self, most_steps: int = _MOST_STEPS) -> None:
        self._start: _Moment | None = None
        self._steps: deque[tuple[_Moment, _Moment]] = deque(maxlen=most_steps)
        self._streams: dict[int, Any] = {}

    def tick(self) -> None:
        """A step ends, and the next begins. The first step has no tick before it, so it is left out."""
        try:
            events = {gpu: self._event_on(gpu) for gpu in each_used_gpu()}
        except RuntimeError:  # A GPU's fault is for the program's own next call to raise.
            self.spoil()
            return
        now = _Moment(time.perf_counter_ns(), events)
        if self._start and self._start.events.keys() == events.keys():
            self._steps.append((self._start, now))
        self._start = now

    def _event_on(self, gpu: int) -> Any:
        event = torch.cuda.Event(enable_timing=True)
        event.record(self._streams.setdefault(gpu, torch.cuda.current_stream()))
        return event

    def spoil(self) -> None:
        """Leave the current step out, because something has disturbed it."""
        self._start = None

    def times_ns(self) -> tuple[int, ...]:
        """The times of the steps after the warm-up. This waits for the GPUs."""
        try:
            times = self.every_time_ns()
        except RuntimeError:
            return ()
        usual = statistics.median(times[1:] or times or [0])
        return tuple(dropwhile(lambda time: time > _WARM_UP_FACTOR * usual, times))

    def every_time_ns(self) -> list[int]:
        """The times of all the steps that are kept. This waits for the GPUs.

        One GPU is chosen for all steps, since taking each step's longest would add up the jitter of them all.
        """
        by_gpu = [[_between(*step, gpu) for step in self._steps] for gpu in self._streams or [0]]
        return max(by_gpu, key=sum)


def _between(start: _Moment, end: _Moment, gpu: int) -> int:
    if gpu not in end.events:
        return end.host_ns - start.host_ns
    end.events[gpu].synchronize()
    return round(start.events[gpu].elapsed_time(end.events[gpu]) * 1e6)
