"""How much of a script a run with shapes only has covered, and where its memory was heading when it stopped."""

from itertools import pairwise

import numpy as np
import polars as pl

from pyprof.model.script_facts import Coverage, Growth
from pyprof.pretend.protocol import LONG_LOOP, Run
from pyprof.pretend.tables.launches import all_launches
from pyprof.pretend.tables.steps import Steps

_PARTS = 4  # of the run's later half. Growth is steady if each is higher than the one before...
_UNEVEN = 3  # ...and no rise is more than this many times another.
_LEAST_PARTS = 3


def coverage_of(run: Run, allocations: pl.DataFrame, steps: Steps) -> Coverage:
    is_stopped = run.out_of_time_after is not None
    return Coverage(
        0 if steps.source == "whole" else steps.total,
        run.out_of_time_after,
        run.error,
        run.awaits_optimizer,
        _growth(run, allocations, steps) if is_stopped else None,
    )


def _growth(run: Run, allocations: pl.DataFrame, steps: Steps) -> Growth | None:
    launches = len(all_launches(run))
    last_end = steps.bounds[-1] if steps.source != "whole" else steps.bounds[0]
    in_steps = steps.source != "whole" and launches - last_end < max(
        LONG_LOOP, 2 * np.diff(steps.bounds).max()
    )
    if in_steps:  # The first step is left out, as it makes the optimizer's state or reads the prompt.
        size = max(1, steps.total // (2 * _PARTS))
        edges = steps.bounds[:0:-size][: _PARTS + 1][::-1]
    else:
        edges = np.linspace((last_end + launches) // 2, launches, _PARTS + 1).astype(int).tolist()
    rows = np.searchsorted(allocations["launches_before"], edges)
    parts = [allocations["allocated"].to_numpy()[start:end] for start, end in pairwise(rows)]
    if len(parts) < _LEAST_PARTS or not all(map(len, parts)):
        return None
    peaks = np.array([part.max() for part in parts])
    rises = np.diff(peaks)
    if rises.min() <= 0 or rises.max() > _UNEVEN * rises.min():
        return None
    per_launch = (peaks[-1] - peaks[0]) / (edges[-1] - edges[1])
    per_step = round((peaks[-1] - peaks[0]) / ((len(parts) - 1) * size)) if in_steps else None
    # The innermost loop that has run all the while is the one in which memory grows.
    loop = next((each for each in reversed(run.loops) if each.running_since <= edges[0]), None)
    if loop is None:
        return Growth(per_step, int(peaks[-1]), None, None)
    final = peaks[-1] + per_launch * (launches - edges[-1] + loop.launches_left)
    return Growth(per_step, int(peaks[-1]), loop.line, round(final))
