"""Times a program's steps with no help from pyprof. Each program calls `tick()` once a step."""

import os
import time

_RESULT = os.environ.get("STOPWATCH")  # the file for the mean step in seconds; without it, nothing is timed
_WARM_UP_STEPS, _WARM_UP_SECONDS, _TIMED_SECONDS = 12, 1, 3
_ticks = []


def tick(whole=4):
    """It times a multiple of `whole` steps, such as those of an epoch. The benchmark then kills the program."""
    global _RESULT
    if not _RESULT or os.environ.get("RANK", "0") != "0":
        return
    _ticks.append(now := time.perf_counter())
    if len(_ticks) <= _WARM_UP_STEPS or now - _ticks[1] < _WARM_UP_SECONDS:
        tick.first = len(_ticks) - 1
    elif (steps := len(_ticks) - 1 - tick.first) % whole == 0 and now - _ticks[tick.first] > _TIMED_SECONDS:
        with open(_RESULT, "w") as file:
            file.write(str((now - _ticks[tick.first]) / steps))
        _RESULT = None
