"""While a loader's workers set the pace, the waits for their batches take up whatever a change gains or loses."""

import polars as pl

from pyprof.analysis.process import Process
from pyprof.analysis.what_if.change import Change
from pyprof.analysis.what_if.window import Window

WITH_WORKERS = "MultiProcessing"  # in the name of a DataLoader's call, if it has worker processes
MOST_REPLAYS = 20  # the search usually ends after two
CLOSE_ENOUGH = 0.0005  # of the replayed time; a smaller difference does not show in three digits
_LEAST_SHARE = 1e-6  # at 0 a call would no longer wait for work


def waits_that_keep_pace(rank: Process, change: Change) -> Change | None:
    """What becomes of the waits under `change`. None if it sets them itself, or would not move the time."""
    window = Window.of(rank)
    graph, length = window.graph, window.length_ns
    is_wait = graph.stretches.select(pl.col("activity").eq_missing("data")).to_series().to_numpy()
    before, after = (
        each[graph.rows.height :][is_wait] for each in (graph.duration, change.on(graph).duration)
    )
    if not before.any() or (before != after).any():
        return None
    share, waits = 1.0, None
    for _ in range(MOST_REPLAYS):
        gain = length - window.length_alone(change * (waits or Change()))
        if abs(gain) <= CLOSE_ENOUGH * length or share == _LEAST_SHARE:
            break
        # This falls short where work runs during the waits, and never overshoots.
        share = max(share + gain / int(before.sum()), _LEAST_SHARE)
        waits = Change(activities=(("data", share),))
    return waits
