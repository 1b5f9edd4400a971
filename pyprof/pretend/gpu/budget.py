"""Counts a script's steps, and stops it when its time is up.

The peak of memory can come at any step, so the script runs on towards its end for as long as it may.
"""

import math
import sys
import threading
import time

from pyprof.nvtx.patches.step_finder import StepFinder
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.loops import Loops, mentions_training
from pyprof.pretend.protocol import LONG_LOOP, SECONDS, Extent

_LEAST_STEPS = 4  # The first makes the optimizer's state, and three more show whether memory grows.
_PATIENCE = 4  # how many budgets may go by before the optimizer and the least steps are given up on
_HOST_LAUNCHES_IN_ONE = 4  # Preparing data takes many small ops, so they count for less towards LONG_LOOP.
_SECONDS_BETWEEN_LOOKS = 0.05
_IDLE_SECONDS = 5  # A script that is out of time, and launches nothing for so long, is waiting for something.


class Budget:
    """The clock starts when the script is seen to repeat itself, so loading and set-up take none of it."""

    def __init__(self, extent: Extent) -> None:
        self._seconds = extent.seconds
        chosen = extent.chosen_steps
        asked = chosen.start + (extent.steps or 1) if chosen else 0
        # Whoever counts the steps out and allows no time beyond them does not ask whether memory grows.
        self._least_steps = asked if extent.steps and not extent.seconds else max(_LEAST_STEPS, asked)
        self._finder = StepFinder(self._step_ended, on_training=log.run.step_ends.clear)
        self._loops = Loops()
        self._started: float | None = None
        self._trained_since: float | None = None
        self._next_look = 0.0
        self._mentions_training = False

    def watch(self) -> None:
        self._finder.watch()
        log.after_launch = self._launched

    def end_step(self) -> None:
        self._step_ended(0)

    def _step_ended(self, missed: int) -> None:
        log.run.step_ends.append(log.launches)
        if self._finder.has_optimizer_stepped and self._trained_since is None:
            log.run.has_optimizer_stepped, self._trained_since = True, time.monotonic()
        if self._started is None:
            self._start()
        self._look()

    def _launched(self) -> None:
        if self._started is None:
            host_launches = log.launches - log.device_launches
            if log.device_launches + host_launches / _HOST_LAUNCHES_IN_ONE >= LONG_LOOP:
                self._start()
        elif not log.run.step_ends or log.launches - log.run.step_ends[-1] >= LONG_LOOP:
            self._look()

    def _look(self) -> None:
        """At the end of a step if one comes soon enough, as the loops' pace is then exact."""
        now = time.monotonic()
        is_over = now >= self._deadline()
        if is_over or now >= self._next_look:
            self._next_look = now + _SECONDS_BETWEEN_LOOKS
            self._loops.look(sys._getframe(), log.launches)
        if is_over:
            self._stop()

    def _start(self) -> None:
        self._started = time.monotonic()
        self._mentions_training = mentions_training(sys._getframe())
        threading.Thread(target=self._stop_when_idle, name="pyprof budget", daemon=True).start()

    def _awaits_optimizer(self) -> bool:
        finder = self._finder
        return finder.awaits_optimizer or (self._mentions_training and not finder.has_optimizer_stepped)

    def _deadline(self) -> float:
        if self._started is None:
            return math.inf
        deadline = (self._trained_since or self._started) + self._seconds
        if self._awaits_optimizer() or 0 < len(log.run.step_ends) < self._least_steps:
            return max(deadline, self._started + _PATIENCE * max(self._seconds, SECONDS))
        return deadline

    def _stop_when_idle(self) -> None:
        launches = None
        while log.launches != launches or time.monotonic() < self._deadline():
            launches = log.launches
            time.sleep(_IDLE_SECONDS)
        self._stop()

    def _stop(self) -> None:
        log.run.out_of_time_after = time.monotonic() - (self._started or 0)
        log.run.awaits_optimizer = self._awaits_optimizer()
        log.run.loops = self._loops.unfinished(log.launches)
        log.stop()
